//! The part of a Node that is read.

use std::collections::BTreeMap;

use kube::Client;
use reconcile_core::{Cache, Ignored, Object, Source};
use serde::Deserialize;

/// Each installation's record is the annotation with this prefix and its name.
pub(crate) const RECORD_PREFIX: &str = "nodelabeler.quintet.internal/";
/// The label that names a Node's pool.
pub(crate) const POOL_LABEL: &str = "apps.openyurt.io/nodepool";
/// The annotation that lists what a Node's pool has set.
pub(crate) const POOL_RECORD: &str = "nodepool.openyurt.io/previous-attributes";

pub(crate) type Labels = BTreeMap<String, String>;
pub(crate) type Node = Object<Ignored, NodeStatus>;
pub(crate) type Nodes = Cache<Ignored, NodeStatus>;

/// A Node's status without its conditions, so that a heartbeat is no change.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeStatus {
    pub(crate) node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeInfo {
    pub(crate) os_image: Box<str>,
    architecture: Box<str>,
    #[serde(rename = "bootID")]
    boot_id: Box<str>,
    container_runtime_version: Box<str>,
    kernel_version: Box<str>,
    kube_proxy_version: Box<str>,
    kubelet_version: Box<str>,
    #[serde(rename = "machineID")]
    machine_id: Box<str>,
    operating_system: Box<str>,
    #[serde(rename = "systemUUID")]
    system_uuid: Box<str>,
}

/// A text of a Node that a rule can match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Field {
    Name,
    Architecture,
    #[serde(rename = "bootID")]
    BootId,
    ContainerRuntimeVersion,
    KernelVersion,
    KubeProxyVersion,
    KubeletVersion,
    #[serde(rename = "machineID")]
    MachineId,
    OperatingSystem,
    OsImage,
    #[serde(rename = "systemUUID")]
    SystemUuid,
}

impl Field {
    pub(crate) fn of(self, node: &Node) -> &str {
        let info = &node.status.node_info;
        match self {
            Self::Name => &node.meta.name,
            Self::Architecture => &info.architecture,
            Self::BootId => &info.boot_id,
            Self::ContainerRuntimeVersion => &info.container_runtime_version,
            Self::KernelVersion => &info.kernel_version,
            Self::KubeProxyVersion => &info.kube_proxy_version,
            Self::KubeletVersion => &info.kubelet_version,
            Self::MachineId => &info.machine_id,
            Self::OperatingSystem => &info.operating_system,
            Self::OsImage => &info.os_image,
            Self::SystemUuid => &info.system_uuid,
        }
    }
}

/// The source of Nodes. It ignores `--node-selector`: a Node that stopped matching must be cleaned too.
pub(crate) fn nodes(client: &Client) -> Source {
    Source::of::<k8s_openapi::api::core::v1::Node>(client)
        .trimmed(|meta| meta.annotations.retain(|key, _| key.starts_with(RECORD_PREFIX) || key == POOL_RECORD))
}

#[cfg(test)]
pub(crate) mod fixtures {
    use serde_json::json;

    use super::{Labels, Node};

    /// `labels` is written `k=v,k=v`.
    pub(crate) fn node(name: &str, os_image: &str, labels: &str) -> Node {
        let node = json!({
            "metadata": { "name": name, "labels": pairs(labels) },
            "status": { "nodeInfo": { "osImage": os_image, "kubeletVersion": "v1.31.5+k3s1" } },
        });
        serde_json::from_str(&node.to_string()).unwrap()
    }

    pub(crate) fn pairs(text: &str) -> Labels {
        let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}
