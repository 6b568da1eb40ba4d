//! The part of a Node that is read.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
};

use kube::Client;
use reconcile_core::{
    Object, PackedMap,
    runtime::{Cache, Source},
};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::Value;

/// Each installation's record is the annotation with this prefix and its name.
pub(crate) const RECORD_PREFIX: &str = "nodelabeler.quintet.internal/";
/// The label that names a Node's pool.
pub(crate) const POOL_LABEL: &str = "apps.openyurt.io/nodepool";
/// The annotation that lists what a Node's pool has set.
pub(crate) const POOL_RECORD: &str = "nodepool.openyurt.io/previous-attributes";
/// The annotation that holds what a Node's pool has overwritten.
pub(crate) const POOL_EXTRAS: &str = "quintet.internal/nodepool-ledger";

/// Whether Nodes are decoded with their details: the provider ID, the resources and the pool's
/// extras. Few configurations read those. It is a static because serde passes a decoder no context.
static KEEP_DETAILS: AtomicBool = AtomicBool::new(false);

/// Has every Node that is decoded from now on keep its details.
pub(crate) fn keep_details() {
    KEEP_DETAILS.store(true, Ordering::Relaxed);
}

fn keeps_details() -> bool {
    KEEP_DETAILS.load(Ordering::Relaxed)
}

pub(crate) type Labels = BTreeMap<String, String>;
pub(crate) type Node = Object<NodeSpec, NodeStatus>;
pub(crate) type Nodes = Cache<NodeSpec, NodeStatus>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    #[serde(rename = "providerID", deserialize_with = "detail")]
    provider_id: Box<str>,
}

/// A Node's status without its conditions, so that a heartbeat is no change.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeStatus {
    #[serde(default)]
    pub(crate) node_info: NodeInfo,
    #[serde(default, deserialize_with = "detail")]
    pub(crate) capacity: Resources,
    #[serde(default, deserialize_with = "detail")]
    pub(crate) allocatable: Resources,
    /// Whether the Node was decoded after [`keep_details`].
    #[serde(skip_deserializing, default = "keeps_details")]
    pub(crate) has_details: bool,
}

/// Decodes a field only if details are kept.
fn detail<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    if keeps_details() {
        T::deserialize(deserializer)
    } else {
        IgnoredAny::deserialize(deserializer).map(|_| T::default())
    }
}

/// Quantities by the name of their resource. The default takes the room of one pointer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
pub(crate) struct Resources(Option<Box<PackedMap>>);

impl Resources {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.get(name)
    }
}

impl From<BTreeMap<String, Value>> for Resources {
    fn from(quantities: BTreeMap<String, Value>) -> Self {
        // A manifest may have a number where the API server writes text.
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let texts: Labels = quantities.into_iter().map(|(name, value)| (name, text(&value))).collect();
        Self(Some(Box::new(texts.into())))
    }
}

/// The texts of `status.nodeInfo`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "NodeInfoFields")]
pub(crate) struct NodeInfo {
    pub(crate) os_image: Box<str>,
    /// The other texts, in the order of [`Field`] and separated by NUL. One allocation takes half the
    /// memory of nine.
    others: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfoFields {
    os_image: Box<str>,
    architecture: String,
    #[serde(rename = "bootID")]
    boot_id: String,
    container_runtime_version: String,
    kernel_version: String,
    kube_proxy_version: String,
    kubelet_version: String,
    #[serde(rename = "machineID")]
    machine_id: String,
    operating_system: String,
    #[serde(rename = "systemUUID")]
    system_uuid: String,
}

impl From<NodeInfoFields> for NodeInfo {
    fn from(info: NodeInfoFields) -> Self {
        let others = [
            info.architecture,
            info.boot_id,
            info.container_runtime_version,
            info.kernel_version,
            info.kube_proxy_version,
            info.kubelet_version,
            info.machine_id,
            info.operating_system,
            info.system_uuid,
        ];
        Self { os_image: info.os_image, others: others.join("\0").into() }
    }
}

/// A text of a Node that a rule can match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Field {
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
    #[serde(rename = "systemUUID")]
    SystemUuid,
    // These are not in `NodeInfo::others`.
    Name,
    OsImage,
    #[serde(rename = "providerID")]
    ProviderId,
}

impl Field {
    pub(crate) fn of(self, node: &Node) -> &str {
        let info = &node.status.node_info;
        match self {
            Self::Name => &node.meta.name,
            Self::OsImage => &info.os_image,
            Self::ProviderId => node.spec.as_ref().map_or("", |spec| &spec.provider_id),
            other => info.others.split('\0').nth(other as usize).unwrap_or_default(),
        }
    }
}

/// The source of Nodes. It ignores `--node-selector`: a Node that stopped matching must be cleaned too.
pub(crate) fn nodes(client: &Client) -> Source {
    Source::of::<k8s_openapi::api::core::v1::Node>(client).trimmed(|meta| {
        meta.annotations.retain(|key, _| {
            key.starts_with(RECORD_PREFIX) || key == POOL_RECORD || (key == POOL_EXTRAS && keeps_details())
        });
    })
}

#[cfg(test)]
pub(crate) mod fixtures {
    use serde_json::json;

    use super::{Labels, Node};

    /// `labels` is written `k=v,k=v`.
    pub(crate) fn node(name: &str, os_image: &str, labels: &str) -> Node {
        let node = json!({
            "metadata": { "name": name, "labels": pairs(labels) },
            "spec": { "providerID": "aws:///eu-west-1a/i-0abc" },
            "status": {
                "nodeInfo": { "osImage": os_image, "kubeletVersion": "v1.31.5+k3s1", "systemUUID": "uuid", "architecture": "arm64" },
                "capacity": { "cpu": 8, "memory": "32Gi" },
                "allocatable": { "cpu": "7910m" },
            },
        });
        super::keep_details();
        serde_json::from_str(&node.to_string()).unwrap()
    }

    pub(crate) fn pairs(text: &str) -> Labels {
        let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}
