//! Objects for the unit tests: one Subscription, with everything for it in place and Ready.

use clap::Parser;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use reconcile_core::{Ignored, Key, Meta, Object};
use serde_json::{Value, from_value, json};

use crate::{
    Cli,
    api::{
        knative::{Channel, Delivery, Destination, KnSubscription, KnSubscriptionSpec, KnativeStatus},
        kyma::{Condition, SUBSCRIPTION_FINALIZER, Subscription, SubscriptionStatus},
    },
    model::{
        metadata::{ManagedMetadata, UID_ANNOTATION},
        settings::Settings,
        target::Target,
    },
    topic::{Topic, names, spec::ParsedSpec},
};

const ENDPOINT: &str = "http://billing.team-a";

pub(crate) fn settings(flags: &[&str]) -> Settings {
    Cli::parse_from(["test"].iter().chain(flags)).flags.settings()
}

pub(crate) fn time(second: i64) -> Time {
    Time(Timestamp::from_second(second).unwrap())
}

pub(crate) fn orders() -> Topic {
    Topic::new("shop", "order.created", "v1").unwrap()
}

pub(crate) fn meta_with(name: &str, metadata: &ManagedMetadata) -> Meta {
    Meta { name: name.to_owned(), generation: 1, ..from_value(json!(metadata)).unwrap() }
}

pub(crate) fn condition(type_: &str, holds: bool) -> Condition {
    Condition { type_: type_.to_owned(), status: holds.into(), ..Condition::default() }
}

/// A `v1alpha2` spec for the shop's orders, except as `changes` says.
pub(crate) fn v1alpha2_spec(changes: &Value) -> ParsedSpec {
    let sink = "http://billing.team-a.svc.cluster.local";
    let mut spec = json!({ "source": "shop", "types": ["order.created.v1"], "sink": sink });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    from_value(spec).unwrap()
}

pub(crate) fn subscription() -> Subscription {
    let meta = json!({
        "namespace": "team-a", "name": "billing", "uid": "1",
        "finalizers": [SUBSCRIPTION_FINALIZER], "annotations": { UID_ANNOTATION: "1" },
    });
    let spec =
        json!({ "source_id": "shop", "event_type": "order.created", "event_type_version": "v1", "endpoint": ENDPOINT });
    Object {
        meta: from_value(meta).unwrap(),
        spec: Ok(from_value(spec).unwrap()),
        status: SubscriptionStatus::default(),
    }
}

pub(crate) fn channel() -> Channel {
    let meta = meta_with(&names::channel(&orders()), &ManagedMetadata::of_channel(&orders()));
    Object { meta, spec: Ok(Ignored), status: ready() }
}

/// A channel for the same topic as later Kyma made it: with labels, under a generated name.
pub(crate) fn kyma_channel(name: &str) -> Channel {
    let mut channel = channel();
    channel.meta.name = name.to_owned();
    channel.meta.labels.retain(|key, _| key.starts_with("kyma-"));
    channel.meta.annotations.clear();
    channel
}

pub(crate) fn kn_subscription() -> KnSubscription {
    let (key, settings) = (Key::namespaced("team-a", "billing"), settings(&[]));
    let options = Target::of(&subscription(), &settings, |_| true).unwrap().options;
    let spec = KnSubscriptionSpec {
        channel: settings.channel_reference(&names::channel(&orders())),
        subscriber: Destination::at(ENDPOINT),
        reply: None,
        delivery: Delivery { retry: Some(10), ..settings.delivery },
    };
    Object {
        meta: meta_with(
            &names::sole_kn_subscription(&key),
            &ManagedMetadata::of_kn_subscription(&orders(), &key, &options),
        ),
        spec: Ok(spec),
        status: ready(),
    }
}

fn ready() -> KnativeStatus {
    let conditions = json!([{ "type": "Addressable", "status": "False" }, { "type": "Ready", "status": "True" }]);
    from_value(json!({ "observedGeneration": 1, "conditions": conditions, "address": { "url": "http://channel" } }))
        .unwrap()
}

pub(crate) fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs
        .iter()
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_bytes(value.as_bytes()).unwrap()))
        .collect()
}
