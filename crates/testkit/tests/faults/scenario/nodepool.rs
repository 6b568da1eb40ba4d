//! A pool is edited, loses a member to another, drops its taint, and is deleted and left.

use serde_json::{Value, json};

use super::{
    BYSTANDER, Drift, NODE, Scenario, Siblings, Step, Variants, at, create, delete, items, pairs, patch, readiness,
    relabel,
};
use crate::harness::Kind;

const POOL: Kind = Kind { api_version: "apps.openyurt.io/v1beta2", name: "NodePool", namespace: None };
const POOL_LABEL: &str = "apps.openyurt.io/nodepool";

pub(crate) fn scenario() -> Scenario {
    let taints = |key, value| json!([{ "key": key, "value": value, "effect": "NoSchedule" }]);
    let spec = |site, edge| json!({ "spec": { "labels": { "site": site }, "taints": taints("edge", edge) } });
    let node = |labels| json!({ "metadata": { "labels": labels }, "spec": { "taints": taints("own", "1") } });
    let siblings = Siblings { kind: NODE, stuck: "node-one", other: "node-two in factory site=north edge=1 own=1" };
    Scenario {
        // A slower pace would leave times on the objects, which differ from run to run.
        helm: &["--set=rollout.batch=100%"],
        bystanders: vec![create(NODE, BYSTANDER, node(json!({ "site": "north" })))],
        steps: vec![
            Step {
                moves: vec![
                    create(NODE, "node-one", node(json!({ POOL_LABEL: "factory", "site": "own" }))),
                    create(NODE, "node-two", node(json!({ POOL_LABEL: "factory" }))),
                    create(POOL, "factory", spec("north", "1")),
                ],
                outcome: r#"factory edge ready ["node-one","node-two"]
                            node-one in factory site=north edge=1 own=1
                            node-two in factory site=north edge=1 own=1"#,
            },
            Step {
                moves: vec![patch(POOL, "factory", spec("south", "2"))],
                outcome: r#"factory edge ready ["node-one","node-two"]
                            node-one in factory site=south edge=2 own=1
                            node-two in factory site=south edge=2 own=1"#,
            },
            Step {
                moves: vec![
                    relabel(NODE, "node-two", POOL_LABEL, Some("office")),
                    create(POOL, "office", json!({ "spec": { "type": "Cloud", "labels": { "desk": "1" } } })),
                    patch(POOL, "factory", json!({ "spec": { "taints": null } })),
                ],
                outcome: r#"factory edge ready ["node-one"]
                            office cloud ready ["node-two"]
                            node-one in factory site=south own=1
                            node-two in office desk=1 own=1"#,
            },
            Step {
                moves: vec![delete(POOL, "factory"), relabel(NODE, "node-one", POOL_LABEL, None)],
                outcome: r#"office cloud ready ["node-two"]
                            node-one site=own own=1
                            node-two in office desk=1 own=1"#,
            },
        ],
        drift: vec![
            Drift(NODE, json!({ "metadata": { "labels": { "site": null } } })),
            Drift(NODE, json!({ "spec": { "taints": taints("own", "1") } })),
            Drift(POOL, json!({ "metadata": { "labels": null } })),
        ],
        variants: Some(Variants {
            kind: POOL,
            name: "factory",
            valid: vec![
                json!({ "labels": { "a": "1" }, "annotations": { "b": "1" }, "taints": taints("own", "2") }),
                json!({ "labels": { "a": "" }, "annotations": { "b": "2" }, "taints": taints("edge", "") }),
                json!({ "labels": {}, "annotations": {}, "taints": [] }),
                json!({}),
            ],
            invalid: json!({ "labels": { POOL_LABEL: "other" } }),
            undecodable: json!({ "labels": 7 }),
        }),
        longest_names: &[("node-one", 253), ("factory", 63)],
        ..Scenario::of("nodepool", &[NODE, POOL], siblings, describe)
    }
}

fn describe(kind: Kind, object: &Value) -> String {
    let name = at(object, "/metadata/name");
    if kind == POOL {
        let type_ = at(object, "/metadata/labels/nodepool.openyurt.io~1type");
        return format!("{name} {type_} {} {}", readiness(object), at(object, "/status/nodes"));
    }
    let labels = pairs(&object["metadata"]["labels"]).replace(&format!("{POOL_LABEL}="), "in ");
    let taints = items(&object["spec"]["taints"]).map(|taint| format!("{}={}", at(taint, "/key"), at(taint, "/value")));
    format!("{name} {labels} {} {}", taints.collect::<Vec<_>>().join(" "), at(object, "/metadata/annotations/b"))
}
