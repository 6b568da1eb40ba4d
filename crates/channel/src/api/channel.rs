//! The Channel, with the subscriber lists of both today's Knative and knative-gcp's time.

use std::{borrow::Cow, collections::HashSet};

use internment::ArcIntern;
use kube::CustomResource;
use reconcile_core::condition::ConditionStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ActionsDone, Address, AppliedPolicy, Auth, Check, Condition, Delivery, Destination, GoogleAccess, Health, NotReady,
    Size, SubscriberOptions, SubscriberOptionsItem, Unknown, delivery::unknown_field,
};

pub(crate) const CHANNEL_FINALIZER: &str = "channels.messaging.cloud.google.com";

/// The value of `managedBy` that tells the binder's entries from hand-written ones, which have no Subscription either.
pub(crate) const BINDER: &str = "quintet.internal/binder";

/// The subscribers of a channel, and how events are delivered to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "messaging.cloud.google.com", version = "v1alpha1", kind = "Channel", namespaced)]
#[kube(status = "ChannelStatus", shortname = "pschan")]
#[kube(doc = "A Channel stores the CloudEvents posted to its address and delivers each to every subscriber.")]
#[kube(category = "all", category = "knative", category = "pubsub", category = "messaging", category = "channel")]
#[kube(label("messaging.knative.dev/subscribable", "true"), label("duck.knative.dev/addressable", "true"))]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.secret) && has(self.secret.name) && self.secret.name != '' && has(self.googleServiceAccount) && self.googleServiceAccount != '')",
    "message": "set either secret or googleServiceAccount, not both",
}]))]
pub(crate) struct ChannelSpec {
    /// The subscribers. Subscriptions add theirs; others may be written by hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribers: Vec<Subscriber>,
    /// More subscribers, in the form that knative-gcp v0.14 used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscribable: Option<Subscribable>,
    /// The delivery settings of subscribers that have none of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Delivery>")]
    pub delivery: Option<ArcIntern<Delivery>>,
    /// Options for all subscribers, or for single ones.
    #[serde(rename = "subscriberOptions", default, skip_serializing_if = "Vec::is_empty")]
    pub subscriber_options: Vec<SubscriberOptionsItem>,
    /// The most that the channel may hold, such as 64Mi. It can only lower the controller's limit.
    #[serde(rename = "maxSize", skip_serializing_if = "Option::is_none")]
    pub max_size: Option<Size>,
    /// The attribute, such as partitionkey, within whose values events keep their order. It cannot be changed.
    #[serde(rename = "orderingKey", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]+$"), length(max = 64))]
    pub ordering_key: Option<String>,
    /// How long delivered events are kept for a replay, such as 24h. They go first when space is short.
    #[serde(rename = "replayWindow", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$"), length(min = 2))]
    pub replay_window: Option<String>,
    /// For how long an event with the source and id of a stored one is accepted and left out, such as 10m.
    #[serde(rename = "deduplicationWindow", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([0-9]{1,3}h)?([0-9]{1,4}m)?([0-9]{1,5}s)?$"), length(min = 2))]
    pub deduplication_window: Option<String>,
    /// Accepted for the manifests of knative-gcp, and without effect. See googleServiceAccount.
    #[serde(rename = "serviceAccountName", skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    #[serde(flatten)]
    pub google: GoogleAccess,
}

impl ChannelSpec {
    /// The subscribers of both lists. Of two with one UID the first counts.
    pub(crate) fn all_subscribers(&self) -> Vec<Cow<'_, Subscriber>> {
        let older = self.subscribable.iter().flat_map(|subscribable| &subscribable.subscribers);
        let both = self.subscribers.iter().map(Cow::Borrowed).chain(older.map(|older| Cow::Owned(older.upgraded())));
        let mut seen = HashSet::new();
        both.filter(|subscriber| seen.insert(subscriber.uid.clone())).collect()
    }
}

/// One receiver of a channel's events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.subscriberUri) || has(self.replyUri) || has(self.managedBy)",
    "message": "a subscriber needs subscriberUri or replyUri",
}]))]
#[expect(clippy::struct_field_names, reason = "these are the API's names")]
pub(crate) struct Subscriber {
    /// Identifies the subscriber and its backlog: the UID of its Subscription, or any unique text.
    #[schemars(length(min = 1))]
    pub uid: String,
    /// The name of its Subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The generation of its Subscription, which the status repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// Where events are sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriber_uri: Option<String>,
    /// Certificate authorities for `subscriberUri`, in PEM.
    #[serde(rename = "subscriberCACerts", skip_serializing_if = "Option::is_none")]
    pub subscriber_ca_certs: Option<String>,
    /// The audience of the tokens for `subscriberUri`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscriber_audience: Option<String>,
    /// Where the events that the subscriber answers with are sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_uri: Option<String>,
    /// Certificate authorities for `replyUri`, in PEM.
    #[serde(rename = "replyCACerts", skip_serializing_if = "Option::is_none")]
    pub reply_ca_certs: Option<String>,
    /// The audience of the tokens for `replyUri`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_audience: Option<String>,
    /// What to do when a delivery fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Delivery>")]
    pub delivery: Option<ArcIntern<Delivery>>,
    /// The identity in those tokens. It must belong to the entry's Subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// Set by the binder on its entries, which it removes when their Subscription is gone. Such an entry has no URI
    /// until its Subscription has been resolved, and its events wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Subscriber {
    /// What its user calls it: the name of its Subscription, or else its UID.
    pub(crate) fn display_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.uid)
    }

    /// Whether an item of `spec.subscriberOptions` names this subscriber.
    pub(crate) fn is_named_by(&self, item: &SubscriberOptionsItem) -> bool {
        !item.is_default()
            && (item.name.is_none() || item.name == self.name)
            && item.uid.as_ref().is_none_or(|uid| *uid == self.uid)
    }

    /// As [`Delivery::check_fields`], for the whole entry.
    pub(crate) fn check_fields(&self) -> Check {
        match self.unknown.keys().next() {
            Some(field) => Err(unknown_field(field)),
            None => Delivery::check_fields(self.delivery.as_deref()),
        }
    }

    pub(crate) fn address(&self) -> Option<Address> {
        let (ca_certs, audience) = (self.subscriber_ca_certs.as_deref(), self.subscriber_audience.as_deref());
        Address::from_fields(self.subscriber_uri.as_deref(), ca_certs, audience)
    }

    pub(crate) fn reply_address(&self) -> Option<Address> {
        Address::from_fields(self.reply_uri.as_deref(), self.reply_ca_certs.as_deref(), self.reply_audience.as_deref())
    }
}

/// Subscribers in the form that knative-gcp v0.14 used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Subscribable {
    /// The subscribers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribers: Vec<OlderSubscriber>,
}

/// One receiver of a channel's events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.subscriberURI) || has(self.replyURI)",
    "message": "a subscriber needs subscriberURI or replyURI",
}]))]
pub(crate) struct OlderSubscriber {
    /// Identifies the subscriber and its backlog.
    #[schemars(length(min = 1))]
    uid: String,
    /// The generation of its Subscription, which the status repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
    /// Where events are sent.
    #[serde(rename = "subscriberURI", skip_serializing_if = "Option::is_none")]
    subscriber_uri: Option<String>,
    /// Where the events that the subscriber answers with are sent.
    #[serde(rename = "replyURI", skip_serializing_if = "Option::is_none")]
    reply_uri: Option<String>,
    /// The URL that receives the events that cannot be delivered. It replaces the one in `delivery`.
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_letter_sink: Option<String>,
    /// What to do when a delivery fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<Delivery>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl OlderSubscriber {
    fn upgraded(&self) -> Subscriber {
        let mut delivery = self.delivery.clone();
        if let Some(sink) = Address::from_fields(self.dead_letter_sink.as_deref(), None, None) {
            delivery.get_or_insert_default().dead_letter_sink = Some(Destination::from(sink));
        }
        Subscriber {
            uid: self.uid.clone(),
            generation: self.generation,
            subscriber_uri: self.subscriber_uri.clone(),
            reply_uri: self.reply_uri.clone(),
            delivery: delivery.map(ArcIntern::new),
            unknown: self.unknown.clone(),
            ..Subscriber::default()
        }
    }
}

/// What the controller last saw of a channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChannelStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, and what it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Where to post events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// With TLS: every address that takes events, the preferred one first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    /// The EventPolicies that say who may send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<AppliedPolicy>,
    /// The broker that holds the channel's events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    /// The channel's topic on that broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// For Pub/Sub: the topic's project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    /// For Pub/Sub: the ServiceAccount that workload identity uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// The URL of `spec.delivery.deadLetterSink`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_uri: Option<String>,
    /// The certificate authorities of the dead-letter sink.
    #[serde(rename = "deadLetterSinkCACerts", skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_ca_certs: Option<String>,
    /// The OIDC audience of the dead-letter sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink_audience: Option<String>,
    /// The state of each subscriber.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribers: Vec<SubscriberStatus>,
    /// The same, where knative-gcp v0.14 put it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscribable_status: Option<SubscribableStatus>,
}

impl ChannelStatus {
    pub(crate) fn dead_letter_sink(&self) -> Option<Address> {
        let (ca_certs, audience) = (&self.dead_letter_sink_ca_certs, &self.dead_letter_sink_audience);
        Address::from_fields(self.dead_letter_sink_uri.as_deref(), ca_certs.as_deref(), audience.as_deref())
    }
}

/// The state of each subscriber.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SubscribableStatus {
    /// One entry for each subscriber.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscribers: Vec<SubscriberStatus>,
}

/// The state of one subscriber.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SubscriberStatus {
    /// The subscriber's UID.
    pub uid: String,
    /// The subscriber's generation that this entry describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// True when every event accepted from now on is delivered to it.
    pub ready: ConditionStatus,
    /// Why it is not ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Why events do not reach it now. Absent while they do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivering: Option<Box<Fault>>,
    /// What looks like a mistake in its settings. Absent if nothing does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub well_configured: Option<Box<Fault>>,
    /// That events of its are parked, or were dropped lately. Absent if none are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_delivered: Option<Box<Fault>>,
    /// That the channel is over half full, and who holds the space. Absent while it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_space: Option<Box<Fault>>,
    #[serde(flatten)]
    pub applied: AppliedOptions,
}

/// The options that are in force for a subscriber, and what has been done for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppliedOptions {
    /// The options in force, from the Channel and the Subscription's annotation together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Box<SubscriberOptions>>,
    #[serde(flatten)]
    pub done: ActionsDone,
}

/// A condition of one subscriber that does not hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Fault {
    /// The condition's status.
    pub status: ConditionStatus,
    /// Why it does not hold, in one word.
    pub reason: String,
    /// Why it does not hold, for people.
    pub message: String,
}

impl Fault {
    pub(crate) fn of(check: &Check) -> Option<Box<Self>> {
        let NotReady { status, reason, message, .. } = check.clone().err()?;
        Some(Box::new(Self { status, reason, message }))
    }
}

impl SubscriberStatus {
    pub(crate) fn health(&self) -> Health {
        let check = |fault: &Option<Box<Fault>>| match fault {
            Some(fault) => Err(NotReady::blocked(&fault.reason, &fault.message)),
            None => Ok(()),
        };
        Health {
            delivering: check(&self.delivering),
            well_configured: check(&self.well_configured),
            all_delivered: check(&self.all_delivered),
            has_space: check(&self.has_space),
        }
    }
}
