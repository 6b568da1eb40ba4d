//! A set's selector is edited, its Shards trade regions, a region empties, and the set is deleted.

use serde_json::{Value, json};

use super::{
    BYSTANDER, Drift, Scenario, Siblings, Step, Variants, at, create, delete, owned, pairs, patch, readiness, relabel,
};
use crate::harness::{Kind, World};

const SET: Kind = Kind { api_version: "topology.kcp.io/v1alpha1", name: "PartitionSet", namespace: None };
const PARTITION: Kind = Kind { name: "Partition", ..SET };
const SHARD: Kind = Kind { api_version: "core.kcp.io/v1alpha1", name: "Shard", namespace: None };

pub(crate) fn scenario() -> Scenario {
    let shard =
        |name, region| create(SHARD, name, json!({ "metadata": { "labels": { "region": region, "tier": "a" } } }));
    let in_region = |region| json!({ "spec": { "selector": { "matchLabels": { "region": region } } } });
    let tier = json!({ "matchLabels": { "tier": "a" } });
    let siblings = Siblings { kind: SET, stuck: "workers", other: "zones ready 1" };
    Scenario {
        helm: &["--set=deletionGrace=0s"],
        children: &[PARTITION],
        bystanders: vec![create(PARTITION, BYSTANDER, in_region("east"))],
        steps: vec![
            Step {
                moves: vec![
                    shard("one", "east"),
                    shard("three", "west"),
                    shard("two", "west"),
                    create(SET, "workers", json!({ "spec": { "dimensions": ["region"] } })),
                    create(SET, "zones", json!({ "spec": { "dimensions": ["tier"] } })),
                ],
                outcome: "workers ready 2; workers has region=east; workers has region=west
                          one in east; two in west; three in west; zones ready 1; zones has tier=a",
            },
            Step {
                moves: vec![patch(SET, "workers", json!({ "spec": { "shardSelector": tier } }))],
                outcome: "workers ready 2; workers has region=east tier=a; workers has region=west tier=a
                          one in east; two in west; three in west; zones ready 1; zones has tier=a",
            },
            // East is never empty, except to a cache that has listed `one` and not yet `two`.
            Step {
                moves: vec![
                    relabel(SHARD, "two", "region", Some("east")),
                    relabel(SHARD, "one", "region", Some("north")),
                    delete(SHARD, "three"),
                ],
                outcome: "workers ready 2; workers has region=east tier=a; workers has region=north tier=a
                          one in north; two in east; zones ready 1; zones has tier=a",
            },
            Step {
                moves: vec![delete(SET, "workers")],
                outcome: "one in north; two in east; zones ready 1; zones has tier=a",
            },
        ],
        drift: vec![Drift(PARTITION, in_region("nowhere"))],
        variants: Some(Variants {
            kind: SET,
            name: "workers",
            valid: vec![
                json!({ "dimensions": ["region", "tier"] }),
                json!({ "dimensions": ["tier"], "shardSelector": { "matchLabels": { "region": "east" } } }),
                json!({ "dimensions": [], "shardSelector": tier }),
                json!({ "dimensions": ["region"], "shardSelector": {} }),
                json!({}),
            ],
            invalid: json!({ "shardSelector": { "matchExpressions": [{ "key": "tier", "operator": "In" }] } }),
            undecodable: json!({ "dimensions": 7 }),
        }),
        longest_names: &[("workers", 253), ("east", 63)],
        is_honest,
        ..Scenario::of("partitionset", &[SET, PARTITION, SHARD], siblings, describe)
    }
}

fn describe(kind: Kind, object: &Value) -> String {
    let name = at(object, "/metadata/name");
    match kind {
        SET => format!("{name} {} {}", readiness(object), at(object, "/status/count")),
        SHARD => format!("{name} in {}", at(object, "/metadata/labels/region")),
        _ => {
            let owner = at(object, "/metadata/ownerReferences/0/name");
            format!("{owner} has {}", pairs(&object["spec"]["selector"]["matchLabels"]))
        }
    }
}

/// As many Partitions as the set counts have its present selector.
fn is_honest(_: Kind, set: &Value, world: &World) -> bool {
    let wanted = set["spec"]["shardSelector"]["matchLabels"].as_object();
    let in_place = owned(world, PARTITION, set).filter(|partition| {
        wanted.into_iter().flatten().all(|(key, value)| partition["spec"]["selector"]["matchLabels"][key] == *value)
    });
    in_place.count() as u64 >= set["status"]["count"].as_u64().unwrap_or(0)
}
