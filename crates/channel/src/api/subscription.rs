//! Knative's Subscription, for clusters that have no Knative.

use internment::ArcIntern;
use kube::{CustomResource, Resource};
use reconcile_core::{Key, Meta, Undecodable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Auth, Channel, Condition, Delivery, Destination, Reference};

/// The annotation in which the event bus names the Kyma Subscription that a Subscription delivers for.
pub(crate) const BUS_SUBSCRIPTION_ANNOTATION: &str = "quintet.internal/subscription";

/// Which channel to subscribe to, and where its events go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "messaging.knative.dev", version = "v1", kind = "Subscription", namespaced)]
#[kube(status = "SubscriptionStatus", shortname = "sub", category = "all", category = "knative")]
#[kube(category = "messaging", doc = "A Subscription sends the events of a channel to a subscriber.")]
pub(crate) struct SubscriptionSpec {
    /// A channel in this namespace. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "channel is immutable" }]))]
    #[schemars(with = "Reference")]
    pub channel: ArcIntern<Reference>,
    /// Receives the events.
    pub subscriber: Destination,
    /// Receives the events that the subscriber answers with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Destination>,
    /// What to do when a delivery fails. Without it the channel's settings apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Delivery>")]
    pub delivery: Option<ArcIntern<Delivery>>,
}

/// A spec whose channel is known even when the rest cannot be read. Knative's own CRD checks
/// little, as it relies on a webhook.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct SubscriptionView {
    /// The channel's name, if it is of our kind.
    channel_name: Option<String>,
    pub spec: Result<SubscriptionSpec, Undecodable>,
}

impl From<Value> for SubscriptionView {
    fn from(spec: Value) -> Self {
        let channel = spec.get("channel").and_then(|channel| Reference::deserialize(channel).ok());
        let ours = |channel: &Reference| {
            channel.kind == Channel::kind(&()) && channel.group_and_version().0 == Channel::group(&())
        };
        Self {
            channel_name: channel.filter(ours).map(|channel| channel.name),
            spec: serde_json::from_value(spec).map_err(|error| Undecodable(error.to_string())),
        }
    }
}

impl SubscriptionSpec {
    pub(crate) fn destinations(&self) -> impl Iterator<Item = &Destination> {
        [&self.subscriber].into_iter().chain(&self.reply).chain(Delivery::sink_of(self.delivery.as_deref()))
    }
}

impl SubscriptionView {
    /// The Channel that the Subscription with this metadata is for, unless it is for another kind.
    pub(crate) fn channel(&self, subscription: &Meta) -> Option<Key> {
        self.channel_name.as_ref().map(|name| subscription.key().sibling(name))
    }
}

/// What the binder last saw of a subscription.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SubscriptionStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and what it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the destinations resolved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub physical_subscription: Option<PhysicalSubscription>,
    /// The identity as which its events are sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
}

/// The addresses behind a subscription's destinations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PhysicalSubscription {
    /// The URL of the subscriber.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriber_uri: Option<String>,
    /// The certificate authorities of the subscriber.
    #[serde(rename = "subscriberCACerts", skip_serializing_if = "Option::is_none")]
    pub subscriber_ca_certs: Option<String>,
    /// The OIDC audience of the subscriber.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriber_audience: Option<String>,
    /// The URL for replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_uri: Option<String>,
    /// The certificate authorities of the URL for replies.
    #[serde(rename = "replyCACerts", skip_serializing_if = "Option::is_none")]
    pub reply_ca_certs: Option<String>,
    /// The OIDC audience of the URL for replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_audience: Option<String>,
    /// The URL of the dead-letter sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_uri: Option<String>,
    /// The certificate authorities of the dead-letter sink.
    #[serde(rename = "deadLetterSinkCACerts", skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_ca_certs: Option<String>,
    /// The OIDC audience of the dead-letter sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_audience: Option<String>,
}
