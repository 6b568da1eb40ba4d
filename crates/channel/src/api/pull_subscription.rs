//! The PullSubscription.

use std::collections::BTreeMap;

use internment::ArcIntern;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ActionsDone, Condition, Delivery, Destination, GoogleAccess, Reference, SubscriberOptions, WhenFull};

pub(crate) const PULL_SUBSCRIPTION_FINALIZER: &str = "pullsubscriptions.pubsub.cloud.google.com";
/// One for each destination of a Subscription, and one for the dead-letter sink of its Channel.
pub(crate) const MAX_ADDRESSABLES: usize = 4;

/// Which topic to read, and where to send its events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "pubsub.cloud.google.com", version = "v1alpha1", kind = "PullSubscription", namespaced)]
#[kube(status = "PullSubscriptionStatus", category = "all", category = "knative", category = "pubsub")]
#[kube(doc = "A PullSubscription keeps a subscription on the broker, and delivers its events to a sink.")]
#[serde(rename_all = "camelCase")]
pub(crate) struct PullSubscriptionSpec {
    /// The topic's id on the broker. It cannot be changed.
    #[schemars(length(min = 1, max = 255))]
    #[schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "topic is immutable" }]))]
    pub topic: String,
    /// Receives the events. A `ref` is looked up in this namespace.
    pub sink: Destination,
    /// Receives the events first. The sink then gets the events that it answers with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transformer: Option<Destination>,
    /// Changes to the events that the sink gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ce_overrides: Option<Overrides>,
    /// What to do when a delivery fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Delivery>")]
    pub delivery: Option<ArcIntern<Delivery>>,
    /// How the sink is served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<SubscriberOptions>,
    /// The attribute within whose values events keep their order. On Pub/Sub it must be that of the Topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]+$"), length(max = 64))]
    pub ordering_key: Option<String>,
    /// How events are sent. The default is CloudEventsBinary; `delivery.format` overrides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// How soon an event is redelivered after its replica has died: up to 10m. The default is 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack_deadline: Option<String>,
    /// How long an undelivered event is kept: from 10s to 744h. The default is 168h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_duration: Option<String>,
    /// For Pub/Sub: whether delivered messages are kept too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retain_acked_messages: Option<bool>,
    /// The Kyma Subscription that it delivers for, as `<namespace>/<name>`. In a namespace of the event bus, and only
    /// there, its deliveries are judged and identified by that namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub on_behalf_of: Option<String>,
    /// The Addressables of its own namespace whose published addresses its URLs may be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ADDRESSABLES))]
    pub addressables: Vec<Reference>,
    /// Accepted for compatibility; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter_type: Option<String>,
    #[serde(flatten)]
    pub google: GoogleAccess,
}

impl PullSubscriptionSpec {
    pub(crate) fn transformer(&self) -> Option<&Destination> {
        self.transformer.as_ref().filter(|transformer| !transformer.is_empty())
    }

    /// Its options over the controller's `defaults`. An operator's Shed wins, so that no tenant blocks the others.
    pub(crate) fn options_over(&self, defaults: &SubscriberOptions) -> SubscriberOptions {
        let options = self.options.as_ref().map_or_else(|| defaults.clone(), |own| own.or(defaults));
        let when_full = defaults.when_full.filter(|&policy| policy == WhenFull::Shed).or(options.when_full);
        SubscriberOptions { when_full, ..options }
    }

    pub(crate) fn dead_letter_sink(&self) -> Option<&Destination> {
        Delivery::sink_of(self.delivery.as_deref())
    }
}

/// Changes to outgoing events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Overrides {
    /// Extension attributes to set, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "any_values")]
    pub extensions: BTreeMap<String, serde_json::Value>,
}

/// YAML reads an unquoted `3` or `true` as no string, and both are fine as extensions.
fn any_values(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Mode {
    #[default]
    CloudEventsBinary,
    CloudEventsStructured,
    PushCompatible,
}

/// What the controller last saw of a subscription.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PullSubscriptionStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and what it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The URL of the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sink_uri: Option<String>,
    /// The certificate authorities of the sink.
    #[serde(rename = "sinkCACerts", skip_serializing_if = "Option::is_none")]
    pub sink_ca_certs: Option<String>,
    /// The URL of the transformer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transformer_uri: Option<String>,
    /// The certificate authorities of the transformer.
    #[serde(rename = "transformerCACerts", skip_serializing_if = "Option::is_none")]
    pub transformer_ca_certs: Option<String>,
    /// The URL of the dead-letter sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_uri: Option<String>,
    /// The certificate authorities of the dead-letter sink.
    #[serde(rename = "deadLetterSinkCACerts", skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_ca_certs: Option<String>,
    /// Those of the URLs that are allowed because an Addressable of its namespace has published them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub published_uris: Vec<String>,
    /// The subject as which its events go to our own Channels and Topics, if any do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// The broker on which the subscription was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    /// The topic's id on that broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// The subscription's id on that broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription_id: Option<String>,
    #[serde(flatten)]
    pub done: ActionsDone,
    /// For Pub/Sub: the subscription's project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    /// For Pub/Sub: the ServiceAccount that workload identity uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
}
