//! What the API server itself saw of the controllers' requests.

use std::{fs, path::Path};

use serde::Deserialize;

use crate::Result;

pub(super) const LOG: &str = "audit.log";
pub(super) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - {level: None, verbs: [watch]}
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// One finished request, other than a watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiRequest {
    /// Such as `get`, `list`, `create`, `patch` or `delete`.
    pub verb: String,
    /// Such as `nodes` or `nodepools/status`. Empty for discovery.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u16,
}

impl ApiRequest {
    /// Whether it asked for a change.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    verb: String,
    user: User,
    #[serde(default)]
    object_ref: ObjectRef,
    response_status: Status,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: Option<String>,
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct Status {
    code: u16,
}

pub(crate) fn requests_by(directory: &Path, username: &str) -> Result<Vec<ApiRequest>> {
    let log = fs::read_to_string(directory.join(LOG))?;
    // The last line may be half written.
    let entries = log.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(serde_json::from_str::<Entry>);
    let mut requests = Vec::new();
    for entry in entries {
        let Entry { verb, user, object_ref, response_status } = entry?;
        let ObjectRef { resource, subresource, namespace, name } = object_ref;
        if user.username == username {
            let resource = subresource.map_or_else(|| resource.clone(), |part| format!("{resource}/{part}"));
            requests.push(ApiRequest { verb, resource, namespace, name, code: response_status.code });
        }
    }
    Ok(requests)
}
