//! A Channel gains two Subscriptions through the binder. One is edited, one deleted, and then the Channel.

use serde_json::{Value, json};

use super::{
    BYSTANDER, Drift, Move, Scenario, Siblings, Step, TEAM, Variants, at, create, delete, items, owned, patch,
    readiness,
};
use crate::harness::{Kind, World};

const CHANNEL: Kind =
    Kind { api_version: "messaging.cloud.google.com/v1alpha1", name: "Channel", namespace: Some(TEAM) };
const TOPIC: Kind = Kind { api_version: "pubsub.cloud.google.com/v1alpha1", name: "Topic", ..CHANNEL };
const PULL: Kind = Kind { name: "PullSubscription", ..TOPIC };
const SUBSCRIPTION: Kind = Kind { api_version: "messaging.knative.dev/v1", name: "Subscription", ..CHANNEL };
/// Never called, as no event is sent.
const SUBSCRIBERS: &str = "http://127.0.0.1:9";

pub(crate) fn scenario() -> Scenario {
    let to = |path| json!({ "uri": format!("{SUBSCRIBERS}/{path}") });
    let channel = json!({ "apiVersion": CHANNEL.api_version, "kind": CHANNEL.name, "name": "orders" });
    let spec = |path| json!({ "channel": channel, "subscriber": to(path) });
    let subscribe = |name, path| create(SUBSCRIPTION, name, json!({ "spec": spec(path) }));
    let other_channel =
        json!({ "apiVersion": "messaging.knative.dev/v1", "kind": "InMemoryChannel", "name": "orders" });
    let siblings = Siblings { kind: SUBSCRIPTION, stuck: "billing", other: "shipping ready" };
    Scenario {
        // Some faults need two processes at once, and a disk has one owner. It has its own tests.
        helm: &["--set=broker=memory", "--set=bindSubscriptions=true", "--set=allowLoopbackDestinations=true"],
        // In a cluster all replicas announce one Service.
        flags: &["--ingress-url=http://channel"],
        children: &[TOPIC, PULL],
        bystanders: vec![
            create(SUBSCRIPTION, BYSTANDER, json!({ "spec": { "channel": other_channel, "subscriber": to("other") } })),
            // A status shows that another controller serves its kind of channel.
            Move::PatchStatus(
                SUBSCRIPTION,
                BYSTANDER.to_owned(),
                json!({ "conditions": [{ "type": "Ready", "status": "Unknown" }] }),
            ),
        ],
        steps: vec![
            Step {
                moves: vec![
                    create(CHANNEL, "orders", json!({ "spec": {} })),
                    subscribe("billing", "a"),
                    subscribe("shipping", "b"),
                ],
                outcome: "orders ready for 2; billing ready; shipping ready
                          topic of orders ready; orders to /a ready; orders to /b ready",
            },
            Step {
                moves: vec![patch(SUBSCRIPTION, "billing", json!({ "spec": spec("c") }))],
                outcome: "orders ready for 2; billing ready; shipping ready
                          topic of orders ready; orders to /c ready; orders to /b ready",
            },
            Step {
                moves: vec![delete(SUBSCRIPTION, "shipping")],
                outcome: "orders ready for 1; billing ready; topic of orders ready; orders to /c ready",
            },
            Step { moves: vec![delete(CHANNEL, "orders")], outcome: "billing pending" },
        ],
        drift: vec![
            Drift(PULL, json!({ "spec": { "sink": to("elsewhere") } })),
            Drift(TOPIC, json!({ "metadata": { "finalizers": null } })),
        ],
        variants: Some(Variants {
            kind: SUBSCRIPTION,
            name: "billing",
            valid: vec![
                json!({ "channel": channel, "subscriber": to("a"), "reply": to("r"), "delivery": { "retry": 2 } }),
                json!({ "channel": channel, "subscriber": to("c"), "delivery": { "deadLetterSink": to("d") } }),
                json!({ "channel": channel, "subscriber": to("c"), "reply": {}, "delivery": {} }),
            ],
            invalid: json!({ "channel": channel, "subscriber": { "uri": "http://[broken" } }),
            undecodable: json!({ "channel": channel, "subscriber": 7 }),
        }),
        longest_names: &[("orders", 253), ("billing", 253)],
        is_honest,
        ..Scenario::of("channel", &[CHANNEL, TOPIC, PULL, SUBSCRIPTION], siblings, describe)
    }
}

fn describe(kind: Kind, object: &Value) -> String {
    let (name, owner) = (at(object, "/metadata/name"), at(object, "/metadata/ownerReferences/0/name"));
    let ready = readiness(object);
    match kind {
        CHANNEL => {
            let served = items(&object["status"]["subscribers"]).filter(|subscriber| subscriber["ready"] == "True");
            format!("{name} {ready} for {}", served.count())
        }
        TOPIC => format!("topic of {owner} {ready}"),
        PULL => {
            let [sink, reply, delivery] =
                ["/spec/sink/uri", "/spec/transformer/uri", "/spec/delivery"].map(|it| at(object, it));
            format!("{owner} to {sink} {reply} {delivery} {ready}").replace(SUBSCRIBERS, "")
        }
        _ => format!("{name} {ready}"),
    }
}

/// A ready Channel has a ready Topic, and a ready Subscription a ready PullSubscription to its subscriber.
fn is_honest(kind: Kind, object: &Value, world: &World) -> bool {
    match kind {
        CHANNEL => owned(world, TOPIC, object).any(|topic| readiness(topic) == "ready"),
        SUBSCRIPTION => world.iter().any(|((kind, _), pull)| {
            *kind == PULL
                && pull["spec"]["sink"]["uri"] == object["spec"]["subscriber"]["uri"]
                && readiness(pull) == "ready"
        }),
        _ => true,
    }
}
