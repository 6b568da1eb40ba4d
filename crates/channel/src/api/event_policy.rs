//! Knative's EventPolicy, and the identities that it refers to.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Filter, Reference, Unknown};

/// Who may send which events to which objects of this namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "eventing.knative.dev", version = "v1alpha1", kind = "EventPolicy", namespaced)]
#[kube(status = "EventPolicyStatus", category = "all", category = "knative", category = "eventing")]
#[kube(doc = "An EventPolicy names the callers that may send events to Channels and Topics.")]
pub(crate) struct EventPolicySpec {
    /// The objects that the policy is for. Without any: all in this namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<PolicyTarget>,
    /// The callers that may send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<PolicySource>,
    /// Filters that their events must all pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<Filter>,
}

/// One object, or those with some labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.ref) != has(self.selector)",
    "message": "set either ref or selector",
}]))]
pub(crate) struct PolicyTarget {
    /// One object.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<TargetReference>,
    /// The objects with these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<TargetSelector>,
}

/// Names an object in the policy's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetReference {
    /// The object's API group and version. Only the group is compared.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's name.
    pub name: String,
}

/// Picks objects in the policy's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetSelector {
    /// The objects' API group and version. Only the group is compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// The objects' kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Labels that they must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that their labels must meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<LabelSelectorRequirement>>,
}

/// One caller, or several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.ref) != has(self.sub)",
    "message": "set either ref or sub",
}]))]
pub(crate) struct PolicySource {
    /// A Subscription, or another object that names its ServiceAccounts in `status.auth`.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Reference>,
    /// A token's subject, such as `system:serviceaccount:shop:checkout`. A final `*` makes it a prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub: Option<String>,
}

/// What the binder last saw of a policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EventPolicyStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and what it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The subjects that `spec.from` stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
}

/// An EventPolicy that is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppliedPolicy {
    /// The policy's API group and version.
    pub api_version: String,
    /// The policy's name.
    pub name: String,
}

/// The ServiceAccounts, in its own namespace, as which an object sends events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Auth {
    /// The name of its ServiceAccount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// The names of its ServiceAccounts, if it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_names: Option<Vec<String>>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Auth {
    pub(crate) fn of(account: String) -> Self {
        Self { service_account_name: Some(account), ..Self::default() }
    }

    pub(crate) fn accounts(&self) -> impl Iterator<Item = &str> {
        let names = self.service_account_name.iter().chain(self.service_account_names.iter().flatten());
        names.map(String::as_str).filter(|name| !name.is_empty())
    }
}
