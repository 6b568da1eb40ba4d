//! Nodes and NodePools, as far as they are read.

mod crd;
mod names;

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::Time};
use kube::Client;
use reconcile_core::{Cache, Index, Object, Source, labels::NODE_IDENTITY_KEYS};
use serde::{Deserialize, Serialize};

pub(crate) use self::{crd::crd, names::*};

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

/// Our three fields of the status. As a merge patch, `None` removes a field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PoolStatus {
    pub(crate) ready_node_num: Option<usize>,
    pub(crate) unready_node_num: Option<usize>,
    pub(crate) nodes: Option<Vec<String>>,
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
    Source::preferred(client, "apps.openyurt.io", "nodepools").trimmed(|meta| {
        meta.labels.retain(|key, _| key == TYPE_LABEL);
        meta.annotations.retain(|key, _| key == SET_ONCE_ANNOTATION || key == HOST_NETWORK_KEY);
    })
}

/// All that is known of the cluster. Clones share their contents.
#[derive(Clone)]
pub(crate) struct Caches {
    pub(crate) nodes: Cache<NodeSpec, NodeStatus>,
    pub(crate) pools: Cache<PoolSpec, PoolStatus>,
    /// Nodes by the pool that they name.
    pub(crate) members: Index<String, NodeSpec, NodeStatus>,
}

impl Caches {
    pub(crate) fn new(nodes: Cache<NodeSpec, NodeStatus>, pools: Cache<PoolSpec, PoolStatus>) -> Self {
        Self { members: nodes.index(|node| pool_name(node).map(str::to_owned)), nodes, pools }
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
