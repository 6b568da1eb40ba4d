//! Two Subscriptions share a channel. One moves to another type and is deleted; then access is revoked.

use serde_json::{Value, json};

use super::{BYSTANDER, Drift, HOME, Scenario, Siblings, Step, TEAM, Variants, at, create, delete, patch, readiness};
use crate::harness::{Kind, World};

const SUBSCRIPTION: Kind =
    Kind { api_version: "eventing.kyma-project.io/v1alpha1", name: "Subscription", namespace: Some(TEAM) };
const ACTIVATION: Kind =
    Kind { api_version: "applicationconnector.kyma-project.io/v1alpha1", name: "EventActivation", ..SUBSCRIPTION };
const CHANNEL: Kind = Kind { api_version: "messaging.knative.dev/v1", name: "Channel", namespace: Some(HOME) };
const BINDING: Kind = Kind { name: "Subscription", ..CHANNEL };

pub(crate) fn scenario() -> Scenario {
    let spec = |type_, endpoint| json!({ "source_id": "shop", "event_type": type_, "event_type_version": "v1", "endpoint": endpoint });
    let subscribe = |name, endpoint| create(SUBSCRIPTION, name, json!({ "spec": spec("created", endpoint) }));
    let binding = json!({ "channel": { "name": BYSTANDER }, "subscriber": { "uri": "http://other" } });
    let siblings = Siblings { kind: SUBSCRIPTION, stuck: "billing", other: "shipping ready" };
    Scenario {
        helm: &["--set=recoveryGrace=1ms"],
        foreign_crds: Some(include_str!(
            "../../../../eventing-subscription/tests/eventing-subscription/knative-crds.yaml"
        )),
        children: &[CHANNEL, BINDING],
        bystanders: vec![create(CHANNEL, BYSTANDER, json!({})), create(BINDING, BYSTANDER, json!({ "spec": binding }))],
        steps: vec![
            Step {
                moves: vec![
                    create(ACTIVATION, "access", json!({ "spec": { "sourceId": "shop" } })),
                    subscribe("billing", "http://a"),
                    subscribe("shipping", "http://b"),
                ],
                outcome: r#"access ["eventactivation.finalizers.kyma-project.io"]; billing ready; shipping ready
                            channel for created; created to http://a; created to http://b"#,
            },
            Step {
                moves: vec![
                    patch(SUBSCRIPTION, "billing", json!({ "spec": { "endpoint": "http://c" } })),
                    patch(SUBSCRIPTION, "shipping", json!({ "spec": { "event_type": "paid" } })),
                ],
                outcome: r#"access ["eventactivation.finalizers.kyma-project.io"]; billing ready; shipping ready
                            channel for created; created to http://c; channel for paid; paid to http://b"#,
            },
            Step {
                moves: vec![delete(SUBSCRIPTION, "shipping")],
                outcome: r#"access ["eventactivation.finalizers.kyma-project.io"]; billing ready
                            channel for created; created to http://c"#,
            },
            Step { moves: vec![delete(ACTIVATION, "access")], outcome: "billing unready" },
        ],
        drift: vec![
            Drift(BINDING, json!({ "spec": { "subscriber": { "uri": "http://elsewhere" } } })),
            Drift(SUBSCRIPTION, json!({ "metadata": { "finalizers": null } })),
        ],
        variants: Some(Variants {
            kind: SUBSCRIPTION,
            name: "billing",
            valid: vec![
                spec("paid", "https://c/path"),
                json!({ "source_id": "depot", "event_type": "paid", "event_type_version": "v1", "endpoint": "http://a" }),
                json!({ "source_id": "shop", "event_type": "paid", "event_type_version": "v2", "endpoint": "http://a" }),
            ],
            invalid: spec("created", "http://[broken"),
            undecodable: json!({ "source_id": 7 }),
        }),
        longest_names: &[("billing", 253), ("access", 253)],
        is_honest,
        neighbour: play_knative,
        ..Scenario::of("eventing-subscription", &[SUBSCRIPTION, ACTIVATION, CHANNEL, BINDING], siblings, describe)
    }
}

fn describe(kind: Kind, object: &Value) -> String {
    let (name, type_) = (at(object, "/metadata/name"), event_type(object));
    match kind {
        SUBSCRIPTION => format!("{name} {}", readiness(object)),
        ACTIVATION => format!("{name} {}", at(object, "/metadata/finalizers")),
        CHANNEL => format!("channel for {type_}"),
        _ => format!("{type_} to {}", at(object, "/spec/subscriber/uri")),
    }
}

fn event_type(child: &Value) -> String {
    at(child, "/metadata/labels/kyma-event-type")
}

/// A ready Subscription has a ready Knative Subscription, for its type and to its endpoint.
fn is_honest(kind: Kind, subscription: &Value, world: &World) -> bool {
    let spec = &subscription["spec"];
    let delivers = |binding: &Value| {
        binding["spec"]["subscriber"]["uri"] == spec["endpoint"]
            && spec["event_type"] == event_type(binding)
            && readiness(binding) == "ready"
    };
    kind != SUBSCRIPTION || world.iter().any(|((kind, _), object)| *kind == BINDING && delivers(object))
}

fn play_knative(kind: Kind, object: &Value) -> Option<Value> {
    ([CHANNEL, BINDING].contains(&kind) && readiness(object) != "ready").then(|| {
        json!({
            "observedGeneration": object["metadata"]["generation"],
            "conditions": [{ "type": "Ready", "status": "True" }],
            "address": { "url": "http://channel" },
        })
    })
}
