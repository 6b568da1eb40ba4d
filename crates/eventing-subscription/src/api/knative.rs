//! What we read and write of Knative's kinds.
//!
//! In names, Knative's Subscription is `KnSubscription`, and Kyma's is `Subscription`.

use std::{collections::BTreeMap, time::Duration};

use http::Uri;
use jiff::SignedDuration;
use kube::core::GroupVersionKind;
use reconcile_core::{Ignored, Object, condition::ConditionStatus};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The API group of Quintet's channel, the only kind that knows subscriber options.
const QUINTET_GROUP: &str = "messaging.cloud.google.com";

/// A channel of any Channelable kind. Its spec is not read: the list of subscribers lags, and the generic
/// Channel has none.
pub(crate) type Channel = Object<Ignored, KnativeStatus>;
/// A Knative Subscription.
pub(crate) type KnSubscription = Object<KnSubscriptionSpec, KnativeStatus>;

/// Whether `api_version` is one of Quintet's channel.
pub(crate) fn is_quintets(api_version: &str) -> bool {
    api_version.split('/').next() == Some(QUINTET_GROUP)
}

pub(crate) fn kn_subscription_kind() -> GroupVersionKind {
    GroupVersionKind::gvk("messaging.knative.dev", "v1", "Subscription")
}

/// The fields of a Knative Subscription that we own. An unset one is written as null, so that the
/// same value serves to create the object and to patch another's edit away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct KnSubscriptionSpec {
    pub(crate) channel: ChannelReference,
    pub(crate) subscriber: Destination,
    #[serde(deserialize_with = "unless_empty")]
    pub(crate) reply: Option<Destination>,
    pub(crate) delivery: Delivery,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ChannelReference {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl ChannelReference {
    /// Whether both name one object. The version only says how it is read.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.kind == other.kind
            && self.api_version.split('/').next() == other.api_version.split('/').next()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub(crate) uri: Option<String>,
    /// An object reference. We only ever remove one, so its shape does not matter.
    #[serde(rename = "ref")]
    pub(crate) reference: Option<Box<Value>>,
}

impl Destination {
    pub(crate) fn at(uri: &str) -> Self {
        Self { uri: Some(uri.to_owned()), reference: None }
    }
}

/// Reads an empty destination as none, because Kyma wrote `reply: {}` for no reply.
fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Destination>, D::Error> {
    Ok(Option::deserialize(deserializer)?.filter(|destination| *destination != Destination::default()))
}

/// How a channel treats a failed delivery. Durations are ISO 8601.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delivery {
    pub(crate) retry: Option<i64>,
    pub(crate) backoff_policy: Option<String>,
    pub(crate) backoff_delay: Option<String>,
    pub(crate) timeout: Option<String>,
    pub(crate) dead_letter_sink: Option<Destination>,
}

/// A duration as [`Delivery`] holds it.
pub(crate) fn iso_8601(duration: Duration) -> Option<String> {
    SignedDuration::try_from(duration).ok().map(|duration| duration.to_string())
}

/// The status of a channel or Knative Subscription.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireStatus")]
pub(crate) struct KnativeStatus {
    pub(crate) observed_generation: i64,
    pub(crate) ready: Option<KnativeCondition>,
    /// Boxed, as only channels have one.
    pub(crate) address: Option<Box<Address>>,
    /// Whether a generic Channel has a Quintet channel behind it. `None` until it says what it has.
    pub(crate) is_backed_by_quintet: Option<bool>,
    pub(crate) has_dead_letter_sink: bool,
    /// What Quintet's binder says of a Knative Subscription.
    pub(crate) health: Health,
    /// The same for each subscriber of a Quintet channel, by the UID of its Knative Subscription.
    pub(crate) health_by_uid: BTreeMap<String, Health>,
}

/// The conditions in which Quintet's channel says how a subscriber's events fare. The rare ones are boxed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Health {
    pub(crate) delivering: Option<KnativeCondition>,
    pub(crate) all_delivered: Option<Box<KnativeCondition>>,
    pub(crate) has_space: Option<Box<KnativeCondition>>,
}

/// A condition, without its type.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct KnativeCondition {
    pub(crate) status: ConditionStatus,
    pub(crate) reason: String,
    pub(crate) message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    observed_generation: i64,
    conditions: Vec<WireCondition>,
    address: Option<Address>,
    addresses: Option<Vec<Address>>,
    subscribers: Option<Vec<WireSubscriber>>,
    channel: Option<ChannelReference>,
    dead_letter_sink_uri: Option<String>,
}

#[derive(Deserialize)]
struct WireCondition {
    #[serde(rename = "type")]
    type_: String,
    #[serde(flatten)]
    condition: KnativeCondition,
}

#[derive(Deserialize)]
struct WireSubscriber {
    uid: Option<String>,
    #[serde(flatten)]
    health: Health,
}

impl From<WireStatus> for KnativeStatus {
    fn from(status: WireStatus) -> Self {
        let WireStatus { observed_generation, conditions, address, addresses, subscribers, channel, .. } = status;
        let find = |type_| conditions.iter().find(|it| it.type_ == type_).map(|it| it.condition.clone());
        let reporting = subscribers.into_iter().flatten().filter(|it| it.health != Health::default());
        Self {
            observed_generation,
            ready: find("Ready"),
            // While a channel offers both, https is taken if it says whom to trust.
            address: addresses.into_iter().flatten().find(|it| it.ca_certs.is_some()).or(address).map(Box::new),
            is_backed_by_quintet: channel.map(|it| is_quintets(&it.api_version)),
            has_dead_letter_sink: status.dead_letter_sink_uri.is_some_and(|uri| !uri.is_empty()),
            health: Health {
                delivering: find("Delivering"),
                all_delivered: find("AllDelivered").map(Box::new),
                has_space: find("HasSpace").map(Box::new),
            },
            health_by_uid: reporting.filter_map(|it| Some((it.uid?, it.health))).collect(),
        }
    }
}

/// Where a channel takes events.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Address {
    #[serde(deserialize_with = "http_url", default)]
    pub(crate) url: Option<Uri>,
    /// The PEM certificates to trust for it.
    #[serde(rename = "CACerts")]
    pub(crate) ca_certs: Option<String>,
    /// The audience that a token for it must have.
    pub(crate) audience: Option<String>,
}

fn http_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Uri>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.as_deref().and_then(parse_http_url))
}

impl KnativeStatus {
    /// `Ok` if the object said Ready at its last report, whichever generation that was about.
    /// The error continues a sentence that starts with the object's name.
    pub(crate) fn readiness(&self) -> Result<(), String> {
        match &self.ready {
            Some(KnativeCondition { status: ConditionStatus::True, .. }) => Ok(()),
            Some(KnativeCondition { reason, message, .. }) => {
                let parts = ["is not ready", reason, message];
                Err(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
            }
            None => Err("has no Ready condition yet".to_owned()),
        }
    }

    /// As [`Self::readiness`], for a channel, which also needs an address.
    pub(crate) fn ingress(&self) -> Result<&Uri, String> {
        self.readiness()?;
        let url = self.address.as_ref().and_then(|address| address.url.as_ref());
        url.ok_or_else(|| "has no http or https address".to_owned())
    }
}

/// Whether the status speaks of the object's present generation.
pub(crate) fn is_current<Spec>(object: &Object<Spec, KnativeStatus>) -> bool {
    object.status.observed_generation >= object.meta.generation
}

/// Reads a URL as Knative wants a destination: absolute, and with a host.
pub(crate) fn parse_http_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    (matches!(url.scheme_str()?, "http" | "https") && !url.host()?.is_empty()).then_some(url)
}
