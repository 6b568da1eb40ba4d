//! kcp's PartitionSet, Partition and Shard. Our CRDs accept all that kcp's do.
//!
//! Doc comments on these types become the descriptions that `kubectl explain` shows.

#![expect(clippy::duplicated_attributes, reason = "two printer columns may have one type")]

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON, JSONSchemaProps},
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, Time},
        util::intstr::IntOrString,
    },
};
use kube::{CustomResource, CustomResourceExt};
use reconcile_core::{Object, condition::ConditionStatus, runtime::Cache};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) type PartitionSet = Object<PartitionSetSpec, PartitionSetStatus>;
pub(crate) type Partition = Object<PartitionSpec>;
pub(crate) type SetCache = Cache<PartitionSetSpec, PartitionSetStatus>;
pub(crate) type PartitionCache = Cache<PartitionSpec>;
pub(crate) type Labels = BTreeMap<String, String>;

/// Which Shards to group, and by what.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "topology.kcp.io",
    version = "v1alpha1",
    kind = "PartitionSet",
    root = "PartitionSetKind",
    doc = "A PartitionSet keeps one Partition for each combination of label values among its Shards.",
    category = "kcp",
    status = "PartitionSetStatus",
    printcolumn(name = "Count", type_ = "string", json_path = ".status.count"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PartitionSetSpec {
    /// The label keys to group by. A Shard that lacks one of them is skipped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) dimensions: Vec<String>,
    /// The Shards to group. Absent or empty selects all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "shard_selector_schema")]
    pub(crate) shard_selector: Option<LabelSelector>,
}

/// What the controller last found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PartitionSetStatus {
    /// How many of the wanted Partitions are in place. Absent means none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<i64>,
    /// PartitionSetValid, PartitionsReady and Ready; also Stalled and Contested while they are true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
    /// The generation that this status describes. It is -1 until a controller has seen the set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
}

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    /// Which aspect.
    #[serde(rename = "type")]
    pub(crate) type_: String,
    /// True, False or Unknown.
    #[schemars(with = "String")]
    pub(crate) status: ConditionStatus,
    /// When the status last changed.
    pub(crate) last_transition_time: Option<Time>,
    /// How much it matters that the status is False.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) severity: Option<String>,
    /// The cause in one word, for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// The cause, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
}

impl reconcile_core::condition::Condition for Condition {
    fn type_(&self) -> &str {
        &self.type_
    }
    fn status(&self) -> ConditionStatus {
        self.status
    }
    fn transition_time(&self) -> Option<&Time> {
        self.last_transition_time.as_ref()
    }
    fn set_transition_time(&mut self, time: Time) {
        self.last_transition_time = Some(time);
    }
}

/// Which Shards belong to the Partition.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "topology.kcp.io",
    version = "v1alpha1",
    kind = "Partition",
    root = "PartitionKind",
    doc = "A Partition gives a name to a selection of Shards.",
    category = "kcp",
    printcolumn(name = "Owner", type_ = "string", json_path = ".metadata.ownerReferences[*].name"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub(crate) struct PartitionSpec {
    /// Matched against the labels of each Shard.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub(crate) selector: LabelSelector,
}

/// Where the Shard is reached. Grouping reads none of this.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kcp.io",
    version = "v1alpha1",
    kind = "Shard",
    root = "ShardKind",
    doc = "A Shard is one server of a fleet. PartitionSets group Shards by their labels.",
    category = "kcp",
    status = "ShardStatus",
    printcolumn(name = "Region", type_ = "string", json_path = ".metadata.labels['region']"),
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.baseURL"),
    printcolumn(name = "External URL", type_ = "string", json_path = ".spec.externalURL"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub(crate) struct ShardSpec {
    /// The URL for direct connections.
    #[serde(rename = "baseURL")]
    #[schemars(url, length(min = 1))]
    base: String,
    /// The URL that users see.
    #[serde(rename = "externalURL")]
    #[schemars(url, length(min = 1))]
    external: Option<String>,
    /// The URL of its virtual workspaces.
    #[serde(rename = "virtualWorkspaceURL")]
    #[schemars(url, length(min = 1))]
    virtual_workspace: Option<String>,
}

/// The Shard's state, as whoever runs it reports it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ShardStatus {
    /// How much of each resource it offers.
    capacity: Option<BTreeMap<String, IntOrString>>,
    /// Its health.
    conditions: Option<Vec<Condition>>,
}

pub(crate) fn crds() -> [CustomResourceDefinition; 3] {
    // A Shard needs only labels, but the derive makes every spec required.
    let mut shards = ShardKind::crd();
    for root in root_schemas(&mut shards) {
        root.required = None;
    }
    // kstatus takes an object without a status for healthy, so a new set starts one generation behind.
    let mut sets = PartitionSetKind::crd();
    for status in root_schemas(&mut sets).filter_map(|root| root.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(json!({ "observedGeneration": -1 })));
    }
    [sets, PartitionKind::crd(), shards]
}

fn root_schemas(crd: &mut CustomResourceDefinition) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A label selector with Kubernetes' own syntax. kcp's schema is narrower: no dot in a key's
/// prefix, no empty value, and ten entries at most.
fn shard_selector_schema(_: &mut SchemaGenerator) -> Schema {
    const MAX_ENTRIES: usize = 64;
    const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    let key = format!("^({DNS_LABEL}([.]{DNS_LABEL})*/)?{NAME}$");
    let value = json_schema!({ "type": "string", "maxLength": 63, "pattern": format!("^({NAME})?$") });
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": {
                "description": "Labels that a Shard must have. Each Partition repeats them.",
                "type": "object",
                "maxProperties": MAX_ENTRIES,
                "additionalProperties": value,
                "x-kubernetes-validations": [{
                    "rule": format!("self.all(key, key.matches('{key}'))"),
                    "message": "each key must be a label key, such as region or topology.kubernetes.io/region",
                }],
            },
            "matchExpressions": {
                "description": "Requirements that a Shard must all meet. Each Partition repeats them.",
                "type": "array",
                "maxItems": MAX_ENTRIES,
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "properties": {
                        "key": { "type": "string", "maxLength": 317, "pattern": key },
                        "operator": { "type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"] },
                        "values": { "type": "array", "items": value },
                    },
                    "x-kubernetes-validations": [{
                        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                        "message": "In and NotIn need values; Exists and DoesNotExist take none",
                    }],
                },
            },
        },
    })
}
