//! How a Topic or PullSubscription shows that it is a Channel's child, and for which subscriber.

use data_encoding::HEXLOWER;
use kube::Resource;
use md5::{Digest, Md5};
use reconcile_core::{
    Meta,
    labels::{MAX_VALUE_LEN, is_dns_subdomain},
    runtime::Labels,
};

use crate::api::Channel;

/// The labels are knative-gcp v0.14's.
pub(crate) const CONTROLLER_LABEL: (&str, &str) =
    ("events.cloud.google.com/channel", "cloud-run-events-channel-controller");
pub(crate) const CHANNEL_NAME_LABEL: &str = "events.cloud.google.com/channel-name";
pub(crate) const OWN_NAME_LABEL: &str = "events.cloud.google.com/channel-subscriber";
pub(crate) const TOPIC_SUFFIX: &str = "-chan";
/// The annotation that holds the `name` of a PullSubscription's entry in its Channel.
pub(crate) const SUBSCRIBER_ANNOTATION: &str = "quintet.internal/subscriber";
const HASH_LEN: usize = 32;

/// The name and UID of the Channel that owns a Topic or PullSubscription.
pub(crate) fn owning_channel(child: &Meta) -> Option<(&str, &str)> {
    let owner = child.owner_references.iter().find(|owner| {
        owner.kind == Channel::kind(&()) && owner.api_version.split('/').next() == Some(&Channel::group(&()))
    });
    owner.map(|owner| (owner.name.as_str(), owner.uid.as_str()))
}

/// Whether an object has the labels of a Channel's child, which a backup keeps. A renamed copy of one does not count.
pub(crate) fn is_labelled(child: &Meta) -> bool {
    let has_its_name = match child.label(OWN_NAME_LABEL) {
        Some(value) => value == label_value(&child.name),
        None => child.name.ends_with(TOPIC_SUFFIX),
    };
    child.label(CONTROLLER_LABEL.0) == Some(CONTROLLER_LABEL.1) && has_its_name
}

/// Whether an object must record its own broker id. A Channel does that for its children, restored ones included.
pub(crate) fn stands_alone(object: &Meta, recorded_broker: Option<&str>) -> bool {
    owning_channel(object).is_none() && (!is_labelled(object) || recorded_broker.is_some())
}

/// An object's name as a label's value, shortened if it is longer than that may be.
pub(crate) fn label_value(name: &str) -> String {
    if name.len() > MAX_VALUE_LEN { hashed(name, MAX_VALUE_LEN, name) } else { name.to_owned() }
}

/// The start of `text` and the hash of `seed`, in at most `len` bytes.
pub(crate) fn hashed(text: &str, len: usize, seed: &str) -> String {
    format!("{}{}", &text[..text.floor_char_boundary(len - HASH_LEN)], HEXLOWER.encode(&Md5::digest(seed)))
}

/// The names under which a subscriber appears in metrics and logs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SubscriberNames {
    pub namespace: String,
    /// The Channel's name, or empty if there is none.
    pub channel: String,
    /// The PullSubscription's name.
    pub subscription: String,
    /// The name of its entry in the Channel, or empty if there is none.
    pub subscriber: String,
}

impl SubscriberNames {
    pub(crate) fn of(pull: &Meta) -> Self {
        Self::new(pull, owning_channel(pull).map(|(name, _)| name), &pull.name, pull.annotation(SUBSCRIBER_ANNOTATION))
    }

    /// Names for a subscriber in the namespace of `object`.
    pub(crate) fn new(object: &Meta, channel: Option<&str>, subscription: &str, subscriber: Option<&str>) -> Self {
        Self {
            namespace: object.namespace.clone().unwrap_or_default(),
            channel: checked(channel),
            subscription: checked(Some(subscription)),
            subscriber: checked(subscriber),
        }
    }

    pub(crate) fn labels(&self) -> Labels {
        let Self { namespace, channel, subscription, subscriber } = self.clone();
        vec![("namespace", namespace), ("channel", channel), ("subscription", subscription), ("subscriber", subscriber)]
    }
}

/// The labels of a Topic's metrics.
pub(crate) fn topic_labels(topic: &Meta) -> Labels {
    let channel = checked(owning_channel(topic).map(|(name, _)| name));
    vec![
        ("namespace", topic.namespace.clone().unwrap_or_default()),
        ("channel", channel),
        ("topic", topic.name.clone()),
    ]
}

/// A name that is safe in a metric's label. The API server checks neither an owner's name nor an annotation.
fn checked(name: Option<&str>) -> String {
    name.filter(|name| is_dns_subdomain(name)).unwrap_or_default().to_owned()
}
