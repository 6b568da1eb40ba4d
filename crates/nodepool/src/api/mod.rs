//! Nodes and NodePools, as far as they are read.

mod crd;
mod names;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::Time};
use kube::Client;
use reconcile_core::{
    Meta, Object,
    condition::{self, ConditionStatus},
    labels::NODE_IDENTITY_KEYS,
    runtime::{Cache, Index, Source},
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    crd::{crd, unknown_field},
    names::*,
};

/// The group and kind of a Node.
pub(crate) const NODE_KIND: (&str, &str) = ("", "Node");
/// The group and kind of a pool.
pub(crate) const POOL_KIND: (&str, &str) = ("apps.openyurt.io", "NodePool");

/// Stands for the pool of a Node that names none. No pool can have this name.
pub(crate) const NO_POOL: &str = "";

pub(crate) type Node = Object<NodeSpec, NodeStatus>;
pub(crate) type Pool = Object<PoolSpec, PoolStatus>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    pub(crate) taints: Box<[Taint]>,
}

/// A Node's status. Only readiness is kept, so that a heartbeat is no change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "NodeConditions")]
pub(crate) struct NodeStatus {
    pub(crate) ready: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeConditions {
    conditions: Vec<NodeCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeCondition {
    r#type: String,
    status: String,
}

impl From<NodeConditions> for NodeStatus {
    fn from(NodeConditions { conditions }: NodeConditions) -> Self {
        Self { ready: conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True") }
    }
}

/// A taint. The fields are in the order in which OpenYurt writes them into the record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Taint {
    pub(crate) key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) value: String,
    pub(crate) effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_added: Option<Time>,
}

/// A pool's spec. It is unchecked, since OpenYurt's CRDs check nothing. `Template` is the checked form.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PoolSpec {
    pub(crate) r#type: String,
    pub(crate) host_network: bool,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
}

/// Our fields of the status, and everyone's conditions. As a merge patch, `None` removes a field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PoolStatus {
    /// Our CRD gives it a default, so it is absent only under a CRD that cannot store it.
    pub(crate) observed_generation: Option<i64>,
    pub(crate) ready_node_num: Option<usize>,
    pub(crate) unready_node_num: Option<usize>,
    pub(crate) synced_node_num: Option<usize>,
    pub(crate) nodes: Option<Vec<String>>,
    pub(crate) recent_turns: Option<Vec<RecentTurn>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
}

/// A Node whose turn in a rollout lies less than an interval back. The pool keeps this, because a drained Node is
/// often deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecentTurn {
    pub(crate) node: String,
    pub(crate) time: Timestamp,
}

impl PoolStatus {
    /// Whether `node` was a member when the status was written.
    pub(crate) fn lists(&self, node: &str) -> bool {
        self.nodes.as_ref().is_some_and(|names| names.binary_search_by(|name| name.as_str().cmp(node)).is_ok())
    }
}

/// A pool's condition. Every field is optional, so that OpenYurt's are written back as they were read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) r#type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_transition_time: Option<Time>,
}

impl condition::Condition for Condition {
    fn type_(&self) -> &str {
        &self.r#type
    }

    fn status(&self) -> ConditionStatus {
        match self.status.as_str() {
            "True" => ConditionStatus::True,
            "False" => ConditionStatus::False,
            _ => ConditionStatus::Unknown,
        }
    }

    fn transition_time(&self) -> Option<&Time> {
        self.last_transition_time.as_ref()
    }

    fn set_transition_time(&mut self, time: Time) {
        self.last_transition_time = Some(time);
    }
}

impl Taint {
    /// The taints that close a Node while it is drained. The second steers away the pods that tolerate every
    /// `NoSchedule` taint, for which the scheduler would otherwise pick the emptied Node first.
    pub(crate) fn draining() -> [Self; 2] {
        [NO_SCHEDULE, PREFER_NO_SCHEDULE].map(|effect| Self {
            key: DRAINING_TAINT.to_owned(),
            effect: effect.to_owned(),
            ..Self::default()
        })
    }
}

/// Whether a rollout has begun to drain the Node.
pub(crate) fn is_draining(node: &Node) -> bool {
    node.spec.as_ref().is_ok_and(|spec| spec.taints.iter().any(|taint| taint.key == DRAINING_TAINT))
}

/// Whether an annotation that works as a switch is on. Any value but `false` counts, since each one protects.
pub(crate) fn is_switched_on(object: &Meta, annotation: &str) -> bool {
    object.annotation(annotation).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// Whether a Node carries a record of any pool's work.
pub(crate) fn is_marked(node: &Node) -> bool {
    [RECORD_ANNOTATION, EXTRAS_ANNOTATION].iter().any(|key| node.meta.annotations.contains_key(key))
}

/// The pool that a Node names, whether or not it exists.
pub(crate) fn pool_name(node: &Node) -> Option<&str> {
    node.meta.label(POOL_LABEL).filter(|name| !name.is_empty())
}

/// The source of Nodes. It has every Node, since one that has left its pool carries no label to select it by.
pub(crate) fn node_source(client: &Client) -> Source {
    Source::of::<v1::Node>(client).trimmed(|meta| {
        meta.finalizers = Vec::new();
        meta.owner_references = Vec::new();
        // The other keys must all stay: a pool may come to want any, and then notes its value.
        meta.labels.retain(|key, _| !NODE_IDENTITY_KEYS.contains(&key));
    })
}

/// The source of pools. In each known CRD the preferred version is the stored one, which needs no
/// conversion webhook.
pub(crate) fn pool_source(client: &Client) -> Source {
    Source::preferred(client, POOL_KIND.0, "nodepools").trimmed(trim_pool)
}

/// Drops the metadata of a pool that is never read.
pub(crate) fn trim_pool(meta: &mut Meta) {
    meta.labels.retain(|key, _| key == TYPE_LABEL);
    meta.annotations.retain(|key, _| key.starts_with(SETTINGS_PREFIX) || key == HOST_NETWORK_KEY);
}

/// All that is known of the cluster. Clones share their contents.
#[derive(Clone)]
pub(crate) struct Caches {
    pub(crate) nodes: Cache<NodeSpec, NodeStatus>,
    pub(crate) pools: Cache<PoolSpec, PoolStatus>,
    /// Nodes by the pool that they name. Under [`NO_POOL`] are those that have left one and are not released yet.
    pub(crate) members: Index<String, NodeSpec, NodeStatus>,
}

impl Caches {
    pub(crate) fn new(nodes: Cache<NodeSpec, NodeStatus>, pools: Cache<PoolSpec, PoolStatus>) -> Self {
        let group = |node: &Node| pool_name(node).or_else(|| is_marked(node).then_some(NO_POOL)).map(str::to_owned);
        Self { members: nodes.index(group), nodes, pools }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_true_ready_condition_counts_as_ready() {
        let condition = |kind: &str, status: &str| json!({ "type": kind, "status": status });
        for (conditions, ready) in [
            (json!([condition("DiskPressure", "True"), condition("Ready", "True")]), true),
            (json!([condition("DiskPressure", "True"), condition("Ready", "False")]), false),
            (json!([condition("Ready", "Unknown")]), false),
            (json!([]), false),
        ] {
            let status: NodeStatus = serde_json::from_value(json!({ "conditions": conditions })).unwrap();
            assert_eq!(status.ready, ready, "{conditions}");
        }
    }
}
