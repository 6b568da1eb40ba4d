//! Objects and generators for the unit tests.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
};
use reconcile_core::{Ignored, Meta};
use serde_json::{Value, json};

use crate::{
    api::{Labels, Partition, PartitionSet, PartitionSpec},
    grouping::Grouping,
    spec::ValidatedSpec,
};

/// Reads `a=1 b=2`.
pub(crate) fn labels(text: &str) -> Labels {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub(crate) fn selector(json: &Value) -> LabelSelector {
    serde_json::from_value(json.clone()).unwrap()
}

/// A set named `fleet`.
pub(crate) fn set(spec: &Value) -> PartitionSet {
    let set = json!({ "metadata": { "name": "fleet", "uid": "fleet-uid", "generation": 1 }, "spec": spec });
    serde_json::from_str(&set.to_string()).unwrap()
}

/// A reference to the set of that name and UID.
pub(crate) fn owner(name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: "topology.kcp.io/v1alpha1".to_owned(),
        kind: "PartitionSet".to_owned(),
        name: name.to_owned(),
        uid: uid.to_owned(),
        ..OwnerReference::default()
    }
}

pub(crate) fn partition(name: &str, owner_references: Vec<OwnerReference>) -> Partition {
    let meta = Meta { name: name.to_owned(), owner_references, ..Meta::default() };
    Partition { meta, spec: Ok(PartitionSpec::default()), status: Ignored }
}

pub(crate) fn grouping(set: &PartitionSet, shards: &[&str]) -> Grouping {
    let shards: Vec<_> = shards.iter().map(|shard| labels(shard).into()).collect();
    Grouping::new(ValidatedSpec::of(set).unwrap(), &shards)
}

// Few keys and values, so that they often meet. Some values differ only where names cannot.
const KEY: &str = "a|b|example\\.com/c";
const VALUE: &str = "|x|X|y_z|y-z";

pub(crate) fn any_labels() -> impl Strategy<Value = Labels> {
    btree_map(KEY, VALUE, 0..=3)
}

pub(crate) fn any_set() -> impl Strategy<Value = PartitionSet> {
    let expression = prop_oneof![
        (KEY, "In|NotIn", vec(VALUE, 1..4))
            .prop_map(|(key, operator, values)| json!({ "key": key, "operator": operator, "values": values })),
        (KEY, "Exists|DoesNotExist").prop_map(|(key, operator)| json!({ "key": key, "operator": operator })),
    ];
    (vec(KEY, 0..4), btree_map(KEY, VALUE, 0..2), vec(expression, 0..3)).prop_map(
        |(dimensions, labels, expressions)| {
            set(&json!({
                "dimensions": dimensions,
                "shardSelector": { "matchLabels": labels, "matchExpressions": expressions },
            }))
        },
    )
}
