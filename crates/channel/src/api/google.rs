//! The fields that say where in Google Cloud an object lives, and as whom it acts there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Google project and credentials.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GoogleAccess {
    /// For Pub/Sub: the Google Cloud project. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// For Pub/Sub: a service account key in a Secret of this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<SecretKey>,
    /// For Pub/Sub: the Google service account to act as, through workload identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([a-z][a-z0-9-]{5,29}@[a-z][a-z0-9-]{5,29}\.iam\.gserviceaccount\.com)?$"))]
    pub google_service_account: Option<String>,
}

/// One key of a Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.name) && self.name != '') == (has(self.key) && self.key != '')",
    "message": "a secret needs both name and key",
}]))]
pub(crate) struct SecretKey {
    /// The Secret's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The key within the Secret.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Accepted for compatibility; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

impl GoogleAccess {
    /// The settings without the empty values that Go clients write for fields that are not set.
    pub(crate) fn normalized(&self) -> Self {
        Self {
            project: self.project.clone().filter(|project| !project.is_empty()),
            secret: self.secret.clone().filter(|secret| !secret.name.is_empty()),
            google_service_account: self.google_service_account.clone().filter(|account| !account.is_empty()),
        }
    }

    /// The settings with the project that the status has recorded, which outlasts a change of the default project.
    pub(crate) fn pinned(&self, recorded_project: Option<&str>) -> Self {
        let access = self.normalized();
        Self { project: access.project.or_else(|| recorded_project.map(str::to_owned)), ..access }
    }

    /// Whether it names neither a project nor credentials.
    pub(crate) fn is_empty(&self) -> bool {
        self.normalized() == Self::default()
    }

    /// Whether both mean the same. knative-gcp's webhook wrote its default Secret into every child.
    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        let defaulted = |access: &Self| {
            let access = access.normalized();
            let default = || SecretKey { name: "google-cloud-key".into(), key: "key.json".into(), optional: None };
            Self { secret: Some(access.secret.unwrap_or_else(default)), ..access }
        };
        defaulted(self) == defaulted(other)
    }
}
