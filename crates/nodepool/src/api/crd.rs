//! The NodePool CRD: OpenYurt's fields, with its webhooks' defaults and checks as schema and CEL.
//!
//! The doc comments of these types are what `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time},
};
use kube::{CustomResource, CustomResourceExt};
use reconcile_core::{
    crd::also_serving,
    labels::{MAX_NAME_LEN, MAX_VALUE_LEN},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::names::{INTERNAL_DOMAIN, MAX_ANNOTATION_BYTES, RECORD_ANNOTATION, TAINT_EFFECTS, reserved_labels};

/// The most labels, annotations or taints in a pool. The API server refuses CEL rules over unbounded maps.
const MAX_ENTRIES: usize = 512;
const MAX_KEY_LEN: usize = MAX_NAME_LEN + 1 + MAX_VALUE_LEN;
const KEY_PATTERN: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?\
                           [A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const VALUE_PATTERN: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

/// Serves all three of OpenYurt's versions with the fields of all three, so none needs converting.
pub(crate) fn crd() -> CustomResourceDefinition {
    let mut crd = also_serving(NodePool::crd(), &["v1beta1", "v1alpha1"]);
    for version in &mut crd.spec.versions {
        if version.name == "v1alpha1" {
            version.deprecated = Some(true);
        }
        if let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            // A pool needs no spec, and its defaults and rules must hold without one.
            root.required = None;
            prune_nulls(root);
        }
    }
    crd
}

/// The path of the first field in a pool's manifest that the schema lacks. kubectl would refuse it.
pub(crate) fn unknown_field(manifest: &Value) -> Option<String> {
    let crd = NodePool::crd();
    let mut schema = crd.spec.versions.into_iter().next()?.schema?.open_api_v3_schema?;
    for field in ["apiVersion", "kind", "metadata", "status"] {
        schema.properties.get_or_insert_default().insert(field.to_owned(), JSONSchemaProps::default());
    }
    unknown_below(manifest, &schema).map(|path| path.trim_start_matches('.').to_owned())
}

fn unknown_below(value: &Value, schema: &JSONSchemaProps) -> Option<String> {
    match (value, &schema.properties, &schema.items) {
        (Value::Object(fields), Some(known), _) => fields.iter().find_map(|(name, field)| match known.get(name) {
            Some(schema) => unknown_below(field, schema).map(|path| format!(".{name}{path}")),
            None => Some(format!(".{name}")),
        }),
        (Value::Array(items), _, Some(JSONSchemaPropsOrArray::Schema(schema))) => {
            items.iter().find_map(|item| unknown_below(item, schema)).map(|path| format!("[]{path}"))
        }
        _ => None,
    }
}

/// Has the API server drop a null, such as a bare `labels:` in YAML, as it does under OpenYurt's CRD.
fn prune_nulls(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    schema.properties.iter_mut().flat_map(BTreeMap::values_mut).for_each(prune_nulls);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        prune_nulls(item);
    }
}

/// What the pool's members get.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "apps.openyurt.io",
    version = "v1beta2",
    kind = "NodePool",
    shortname = "np",
    category = "yurt",
    status = "NodePoolStatus",
    doc = "A group of Nodes: those whose label apps.openyurt.io/nodepool has the pool's name.",
    printcolumn = r#"{"name":"Type","type":"string","jsonPath":".spec.type"}"#,
    printcolumn = r#"{"name":"ReadyNodes","type":"integer","jsonPath":".status.readyNodeNum"}"#,
    printcolumn = r#"{"name":"NotReadyNodes","type":"integer","jsonPath":".status.unreadyNodeNum"}"#,
    printcolumn = r#"{"name":"SyncedNodes","type":"integer","jsonPath":".status.syncedNodeNum"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"LeaderNodes","type":"integer","jsonPath":".status.leaderNum"}"#,
    printcolumn = r#"{"name":"LeaderElectionAge","type":"date","jsonPath":".status.leaderLastElectedTime"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = { "type": "Edge" }, "x-kubernetes-validations" = spec_rules()))]
struct NodePoolSpec {
    /// Where the members run. It cannot change.
    #[serde(default)]
    r#type: PoolType,

    /// Whether the members do without a pod network. Only for Edge pools. It cannot change.
    host_network: Option<bool>,

    /// The labels that every member gets.
    #[schemars(extend("maxProperties" = MAX_ENTRIES, "x-kubernetes-validations" = label_rules()))]
    labels: Option<BTreeMap<String, LabelValue>>,

    /// The annotations that every member gets.
    #[schemars(extend("maxProperties" = MAX_ENTRIES, "x-kubernetes-validations" = annotation_rules()))]
    annotations: Option<BTreeMap<String, String>>,

    /// The taints that every member gets. Of two with the same key and effect, the first counts.
    #[schemars(length(max = MAX_ENTRIES))]
    taints: Option<Vec<Taint>>,

    /// Has no effect. Manifests for v1alpha1 may have it.
    selector: Option<LabelSelector>,

    /// For OpenYurt: whether the members can reach each other. It cannot change.
    inter_connectivity: Option<bool>,

    /// For OpenYurt: whether the members elect hub leaders.
    enable_leader_election: Option<bool>,

    /// For OpenYurt: how hub leaders are chosen.
    #[serde(default)]
    leader_election_strategy: ElectionStrategy,

    /// For OpenYurt: how many hub leaders there are.
    #[serde(default = "one")]
    leader_replicas: i32,

    /// For OpenYurt: the labels of the candidates under the strategy `mark`.
    leader_node_label_selector: Option<BTreeMap<String, String>>,

    /// For OpenYurt: the resources that hub leaders share with the pool.
    #[serde(default = "shared_resources")]
    pool_scope_metadata: Vec<SharedResource>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
enum PoolType {
    #[default]
    Edge,
    Cloud,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ElectionStrategy {
    #[default]
    Random,
    Mark,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct LabelValue(#[schemars(length(max = MAX_VALUE_LEN), pattern(VALUE_PATTERN))] String);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Taint {
    /// The taint's key.
    #[schemars(length(max = MAX_KEY_LEN), pattern(KEY_PATTERN))]
    #[schemars(extend("x-kubernetes-validations" = [rule(&has_short_prefix("self"), "the key's prefix is too long")]))]
    key: String,
    /// The taint's value.
    value: Option<LabelValue>,
    /// What happens to pods that do not tolerate it. NoExecute evicts running ones.
    #[schemars(extend("enum" = TAINT_EFFECTS))]
    effect: String,
    /// Copied to a member when the taint is added.
    time_added: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct SharedResource {
    group: String,
    version: String,
    resource: String,
}

/// Who is in the pool, and whether they have what it asks for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = { "observedGeneration": -1 }))]
struct NodePoolStatus {
    /// The generation that this status describes. It is -1 until a controller has seen the pool.
    #[schemars(extend("default" = -1))]
    observed_generation: Option<i64>,
    /// How many members are Ready.
    ready_node_num: Option<i32>,
    /// How many members are not.
    unready_node_num: Option<i32>,
    /// How many members have all that the spec asks for.
    synced_node_num: Option<i32>,
    /// The names of all members, sorted.
    nodes: Option<Vec<String>>,
    /// The Nodes whose turn in a rollout lies less than an interval back. Each still counts against the batch.
    recent_turns: Option<Vec<RecentTurn>>,
    /// Written by OpenYurt: the hub leaders.
    leader_endpoints: Option<Vec<Leader>>,
    /// Written by OpenYurt: how many hub leaders there are.
    leader_num: Option<i32>,
    /// Written by OpenYurt: when they were elected.
    leader_last_elected_time: Option<Time>,
    /// Ready, Reconciling and Stalled, and those in which OpenYurt reports the election.
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct RecentTurn {
    node: String,
    time: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Leader {
    node_name: String,
    address: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<Time>,
}

fn one() -> i32 {
    1
}

fn shared_resources() -> Vec<SharedResource> {
    [("", "services"), ("discovery.k8s.io", "endpointslices")]
        .map(|(group, resource)| SharedResource {
            group: group.into(),
            version: "v1".into(),
            resource: resource.into(),
        })
        .into()
}

fn spec_rules() -> [Value; 4] {
    let is_set = |object: &str, flag: &str| format!("(has({object}.{flag}) && {object}.{flag})");
    let fixed = |flag: &str| {
        rule(&format!("{} == {}", is_set("self", flag), is_set("oldSelf", flag)), &format!("{flag} cannot change"))
    };
    [
        rule("self.type == oldSelf.type", "type cannot change"),
        fixed("hostNetwork"),
        fixed("interConnectivity"),
        rule(
            &format!("self.type != 'Cloud' || !{}", is_set("self", "hostNetwork")),
            "a Cloud pool cannot use hostNetwork",
        ),
    ]
}

fn label_rules() -> [Value; 2] {
    let reserved: Vec<_> = reserved_labels().map(|key| format!("'{key}'")).collect();
    [
        each_key(&is_qualified("k"), "is not a valid label key"),
        each_key(&format!("!(k in [{}])", reserved.join(", ")), "is reserved"),
    ]
}

fn annotation_rules() -> [Value; 3] {
    [
        each_key(&is_qualified("k.lowerAscii()"), "is not a valid annotation key"),
        each_key(&format!("k != '{RECORD_ANNOTATION}' && !('.' + k).contains('{INTERNAL_DOMAIN}')"), "is reserved"),
        rule(
            &format!("self.map(k, size(k) + size(self[k])).sum() <= {MAX_ANNOTATION_BYTES}"),
            "annotations must fit in 256 KiB",
        ),
    ]
}

fn is_qualified(key: &str) -> String {
    format!("{key}.matches('{KEY_PATTERN}') && {}", has_short_prefix("k"))
}

fn has_short_prefix(key: &str) -> String {
    format!("{key}.indexOf('/') <= {MAX_NAME_LEN}")
}

/// A rule that `test` holds for each key `k` of a map. Its message names the keys that fail.
fn each_key(test: &str, problem: &str) -> Value {
    json!({
        "rule": format!("self.all(k, {test})"),
        "message": format!("a key {problem}"),
        "messageExpression": format!("'%s {problem}'.format([self.filter(k, !({test}))[0]])"),
    })
}

fn rule(rule: &str, message: &str) -> Value {
    json!({ "rule": rule, "message": message })
}
