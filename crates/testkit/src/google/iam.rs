//! The IAM policies of service accounts. A write that could lose another's is refused, where Google would take it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use data_encoding::BASE64;
use http::{StatusCode, request::Parts};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, Call, Google, Refusal, State, require};

/// How long a new grant takes to work.
const GRANT_DELAY: Duration = Duration::from_secs(1);
const WORKLOAD_IDENTITY_USER: &str = "roles/iam.workloadIdentityUser";

#[derive(Default)]
pub(super) struct Policy {
    pub(super) bindings: Vec<Binding>,
    revision: u64,
    /// The members that may act as the account, and since when.
    users: HashMap<String, Instant>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Binding {
    role: String,
    members: Vec<String>,
    /// None is ever met.
    #[serde(skip_serializing_if = "Option::is_none")]
    condition: Option<Value>,
}

impl Policy {
    pub(super) fn replace(&mut self, bindings: Vec<Binding>) {
        let granting =
            bindings.iter().filter(|binding| binding.role == WORKLOAD_IDENTITY_USER && binding.condition.is_none());
        let since = |member: &String| (member.clone(), self.users.get(member).copied().unwrap_or_else(Instant::now));
        self.users = granting.flat_map(|binding| &binding.members).map(since).collect();
        (self.bindings, self.revision) = (bindings, self.revision + 1);
    }

    pub(super) fn admits(&self, member: &str) -> bool {
        self.users.get(member).is_some_and(|since| since.elapsed() >= GRANT_DELAY)
    }

    fn version(&self) -> u64 {
        if self.bindings.iter().any(|binding| binding.condition.is_some()) { 3 } else { 1 }
    }

    fn etag(&self) -> String {
        BASE64.encode(&self.revision.to_be_bytes())
    }

    fn to_json(&self) -> Value {
        json!({ "version": self.version(), "etag": self.etag(), "bindings": self.bindings })
    }

    fn write(&mut self, new: &Value) -> Answer<()> {
        let invalid = StatusCode::BAD_REQUEST;
        require(new["etag"].is_string(), invalid, "The policy has no etag")?;
        require(new["etag"] == self.etag(), StatusCode::CONFLICT, "There were concurrent policy changes")?;
        require(new["version"].as_u64() >= Some(self.version()), invalid, "The policy's version is too low")?;
        let bindings = Option::<Vec<Binding>>::deserialize(&new["bindings"]);
        let bindings = bindings.map_err(|error| Refusal(invalid, error.to_string()))?.unwrap_or_default();
        require(bindings.iter().all(|binding| !binding.members.is_empty()), invalid, "A binding has no member")?;
        self.replace(bindings);
        Ok(())
    }
}

impl State {
    pub(super) fn iam(&mut self, head: &Parts, account: &str, method: &str, body: &Value) -> Answer {
        let caller = self.caller(&head.headers, "https://iam.googleapis.com/")?;
        let mut rights = [Google::READ_POLICIES, Google::WRITE_POLICIES].map(Value::from).to_vec();
        rights.retain(|permission| permission.as_str().is_some_and(|permission| self.may(&caller, permission)));
        let allowed =
            method == "testIamPermissions" || rights.contains(&json!(format!("iam.serviceAccounts.{method}")));
        require(allowed, StatusCode::FORBIDDEN, "Permission is required to perform this operation")?;
        let policy = self.policies.get_mut(account);
        let policy = policy.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, "Unknown service account".to_owned()))?;
        self.calls.push(Call { caller, method: method.to_owned(), target: account.to_owned() });

        match method {
            "getIamPolicy" => {
                let mut query = head.uri.query().unwrap_or_default().split('&');
                let sees_conditions = query.any(|pair| pair == "options.requestedPolicyVersion=3");
                require(sees_conditions || policy.version() == 1, StatusCode::BAD_REQUEST, "Request version 3")?;
            }
            "setIamPolicy" => {
                policy.revision += u64::from(self.conflicts > 0);
                self.conflicts = self.conflicts.saturating_sub(1);
                policy.write(&body["policy"])?;
            }
            _ => {
                rights.retain(|permission| {
                    body["permissions"].as_array().is_some_and(|asked| asked.contains(permission))
                });
                return Ok(json!({ "permissions": rights }));
            }
        }
        Ok(policy.to_json())
    }
}
