//! Two Nodes change their image and role, and one leaves the selector.

use serde_json::{Value, json};

use super::{BYSTANDER, Drift, Move, NODE, Scenario, Siblings, Step, at, create, delete, pairs, relabel};
use crate::harness::Kind;

pub(crate) fn scenario() -> Scenario {
    let image = |name| json!({ "nodeInfo": { "osImage": name } });
    let node = |name| {
        create(NODE, name, json!({ "metadata": { "labels": { "managed": "yes" } }, "status": image("Ubuntu 24.04") }))
    };
    let siblings = Siblings {
        kind: NODE,
        stuck: "node-one",
        other: "node-two managed=yes team=a x-kubernetes.io/distribution=ubuntu",
    };
    Scenario {
        helm: &[
            "--set=labels.team=a",
            "--set=removalGrace=0s,rollout.batch=100%",
            "--set=targetNodeSelector=managed",
            r#"--set-json=rules=[{"selector":"role=gpu","labels":{"fast":"yes"}}]"#,
        ],
        bystanders: vec![create(NODE, BYSTANDER, json!({ "metadata": { "labels": { "team": "b" } } }))],
        steps: vec![
            Step {
                moves: vec![node("node-one"), node("node-two")],
                outcome: "node-one managed=yes team=a x-kubernetes.io/distribution=ubuntu
                          node-two managed=yes team=a x-kubernetes.io/distribution=ubuntu",
            },
            Step {
                moves: vec![
                    Move::PatchStatus(NODE, "node-one".to_owned(), image("Talos (v1.11.2)")),
                    relabel(NODE, "node-two", "role", Some("gpu")),
                ],
                outcome: "node-one managed=yes team=a x-kubernetes.io/distribution=talos
                          node-two fast=yes managed=yes role=gpu team=a x-kubernetes.io/distribution=ubuntu",
            },
            Step {
                moves: vec![relabel(NODE, "node-one", "managed", None), relabel(NODE, "node-two", "role", None)],
                outcome: "node-one
                          node-two managed=yes team=a x-kubernetes.io/distribution=ubuntu",
            },
            Step {
                moves: vec![delete(NODE, "node-one")],
                outcome: "node-two managed=yes team=a x-kubernetes.io/distribution=ubuntu",
            },
        ],
        drift: [json!({ "labels": { "team": "b" } }), json!({ "labels": { "team": null }, "annotations": null })]
            .map(|metadata| Drift(NODE, json!({ "metadata": metadata })))
            .into(),
        longest_names: &[("node-two", 253)],
        ..Scenario::of("nodelabeler", &[NODE], siblings, describe)
    }
}

fn describe(_: Kind, node: &Value) -> String {
    format!("{} {}", at(node, "/metadata/name"), pairs(&node["metadata"]["labels"]))
}
