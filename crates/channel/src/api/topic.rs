//! The Topic.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, AppliedPolicy, Condition, GoogleAccess, Size};

pub(crate) const TOPIC_FINALIZER: &str = "topics.pubsub.cloud.google.com";

/// Which topic of the broker is meant, and whether to create and delete it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "pubsub.cloud.google.com", version = "v1alpha1", kind = "Topic", namespaced, status = "TopicStatus")]
#[kube(doc = "A Topic keeps a topic on the broker, and gives it an address that takes CloudEvents.")]
#[kube(category = "all", category = "knative", category = "pubsub", label("duck.knative.dev/addressable", "true"))]
#[serde(rename_all = "camelCase")]
pub(crate) struct TopicSpec {
    /// The topic's id on the broker. It cannot be changed.
    #[schemars(length(min = 1, max = 255))]
    #[schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "topic is immutable" }]))]
    pub topic: String,
    /// Whether the topic is created and deleted with this object. The default is CreateNoDelete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagation_policy: Option<PropagationPolicy>,
    /// The most that the topic may hold, such as 64Mi. It can only lower the controller's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_size: Option<Size>,
    /// For Pub/Sub: the attribute whose value becomes each message's ordering key. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]+$"), length(max = 64))]
    pub ordering_key: Option<String>,
    /// How long delivered events are kept for a replay, such as 24h. They go first when space is short.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$"), length(min = 2))]
    pub replay_window: Option<String>,
    /// For how long an event with the source and id of a stored one is accepted and left out, such as 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$"), length(min = 2))]
    pub deduplication_window: Option<String>,
    #[serde(flatten)]
    pub google: GoogleAccess,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(clippy::enum_variant_names, reason = "these are the API's values")]
pub(crate) enum PropagationPolicy {
    CreateDelete,
    #[default]
    CreateNoDelete,
    NoCreateNoDelete,
}

impl TopicSpec {
    pub(crate) fn creates(&self) -> bool {
        self.propagation_policy != Some(PropagationPolicy::NoCreateNoDelete)
    }

    pub(crate) fn deletes(&self) -> bool {
        self.propagation_policy == Some(PropagationPolicy::CreateDelete)
    }
}

/// What the controller last saw of a topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TopicStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and what it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Where to post events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// With TLS: every address that takes events, the preferred one first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    /// The EventPolicies that say who may send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<AppliedPolicy>,
    /// The broker on which the topic was found or made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    /// The topic's id on that broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// For Pub/Sub: the topic's project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    /// For Pub/Sub: the ServiceAccount that workload identity uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
}
