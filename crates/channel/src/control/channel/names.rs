//! The names, labels and annotations of a Channel's children. They are knative-gcp v0.14's
//! wherever those are legal and free, so that its children are taken over as they are.

use std::collections::BTreeMap;

use data_encoding::HEXLOWER;
use md5::{Digest, Md5};
use reconcile_core::{
    Meta,
    labels::{MAX_VALUE_LEN, is_dns_subdomain},
};

use crate::api::ChannelSpec;

const PREFIX: &str = "cre-";
const TOPIC_SUFFIX: &str = "-chan";
const HASH_LEN: usize = 32;

/// The names that a child may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Names {
    pub preferred: String,
    /// The name to use when another Channel's child has the preferred one. It includes this Channel's UID.
    pub unique: String,
}

impl Names {
    pub(super) fn of_topic(channel: &Meta) -> Self {
        let stem = format!("{PREFIX}{}", channel.name.strip_prefix(PREFIX).unwrap_or(&channel.name));
        let longest = MAX_VALUE_LEN - TOPIC_SUFFIX.len();
        let hashed = |text: &str| format!("{}{}{TOPIC_SUFFIX}", start(&stem, longest - HASH_LEN), hash(text));
        let preferred = if stem.len() > longest { hashed(&stem) } else { format!("{stem}{TOPIC_SUFFIX}") };
        Self { preferred, unique: hashed(&channel.uid) }
    }

    pub(super) fn of_pull_subscription(channel: &Meta, subscriber_uid: &str) -> Self {
        let unique = format!("{PREFIX}sub-{}", hash(&format!("{}/{subscriber_uid}", channel.uid)));
        let plain = format!("{PREFIX}sub-{subscriber_uid}");
        Self { preferred: if is_dns_subdomain(&plain) { plain } else { unique.clone() }, unique }
    }
}

/// The preferred names of all of a Channel's children.
pub(super) fn preferred(channel: &Meta, spec: &ChannelSpec) -> Vec<String> {
    let subscribers = spec.all_subscribers();
    let pulls = subscribers.iter().map(|subscriber| Names::of_pull_subscription(channel, &subscriber.uid));
    pulls.chain([Names::of_topic(channel)]).map(|names| names.preferred).collect()
}

/// The labels and annotations that a child must have.
#[derive(Debug, Default)]
pub(super) struct ManagedMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl ManagedMetadata {
    pub(super) fn of_topic(channel: &Meta) -> Self {
        let labels = [
            label("channel", "cloud-run-events-channel-controller"),
            label("channel-name", &channel.name),
            label("controller-uid", &channel.uid),
        ];
        Self { labels: labels.into(), ..Self::default() }
    }

    pub(super) fn of_pull_subscription(channel: &Meta, name: &str) -> Self {
        let mut labels = Self::of_topic(channel).labels;
        labels.extend([label("channel-subscriber", name)]);
        let annotations = [
            ("metrics-resource-group", "channels.messaging.cloud.google.com"),
            ("metrics-resource-name", &channel.name),
        ];
        Self { labels, annotations: annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into() }
    }
}

/// A label for an object's name, shortened if the name is longer than a label's value may be.
fn label(key: &str, name: &str) -> (String, String) {
    let shortened = || format!("{}{}", start(name, MAX_VALUE_LEN - HASH_LEN), hash(name));
    (format!("events.cloud.google.com/{key}"), if name.len() > MAX_VALUE_LEN { shortened() } else { name.to_owned() })
}

fn start(text: &str, len: usize) -> &str {
    &text[..text.floor_char_boundary(len)]
}

fn hash(text: &str) -> String {
    HEXLOWER.encode(&Md5::digest(text))
}
