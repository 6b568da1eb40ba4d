//! The names, labels and annotations of a Channel's children. They are knative-gcp v0.14's
//! wherever those are legal and free, so that its children are taken over as they are.

use std::collections::BTreeMap;

use reconcile_core::{
    Meta,
    labels::{MAX_VALUE_LEN, is_dns_subdomain},
};

use crate::{
    api::{ChannelObject, ChannelSpec},
    model::storage::{
        broker_id,
        child::{CHANNEL_NAME_LABEL, CONTROLLER_LABEL, OWN_NAME_LABEL, TOPIC_SUFFIX, hashed, label_value},
    },
};

const PREFIX: &str = "cre-";
pub(super) const PULL_SUBSCRIPTION_PREFIX: &str = "cre-sub-";

/// The names that a child may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Names {
    pub preferred: String,
    /// The name to use when another Channel's child has the preferred one. It is made from this Channel's broker id.
    pub unique: String,
}

impl Names {
    pub(super) fn of_topic(channel: &ChannelObject) -> Self {
        let name = &channel.meta.name;
        let stem = format!("{PREFIX}{}", name.strip_prefix(PREFIX).unwrap_or(name));
        let longest = MAX_VALUE_LEN - TOPIC_SUFFIX.len();
        let with_hash = |seed: &str| format!("{}{TOPIC_SUFFIX}", hashed(&stem, longest, seed));
        let preferred = if stem.len() > longest { with_hash(&stem) } else { format!("{stem}{TOPIC_SUFFIX}") };
        Self { preferred, unique: with_hash(broker_id::of_channel(channel)) }
    }

    pub(super) fn of_pull_subscription(channel: &ChannelObject, subscriber_uid: &str) -> Self {
        let seed = format!("{}/{subscriber_uid}", broker_id::of_channel(channel));
        let unique = hashed(PULL_SUBSCRIPTION_PREFIX, MAX_VALUE_LEN, &seed);
        let plain = format!("{PULL_SUBSCRIPTION_PREFIX}{subscriber_uid}");
        Self { preferred: if is_dns_subdomain(&plain) { plain } else { unique.clone() }, unique }
    }
}

/// The preferred names of all of a Channel's children.
pub(super) fn preferred(channel: &ChannelObject, spec: &ChannelSpec) -> Vec<String> {
    let subscribers = spec.all_subscribers();
    let pulls = subscribers.iter().map(|subscriber| Names::of_pull_subscription(channel, &subscriber.uid));
    pulls.chain([Names::of_topic(channel)]).map(|names| names.preferred).collect()
}

/// The labels that a child must have, and the annotations that it must have or lack.
#[derive(Debug, Default)]
pub(super) struct ManagedMetadata {
    pub labels: BTreeMap<&'static str, String>,
    pub annotations: BTreeMap<&'static str, Option<String>>,
}

impl ManagedMetadata {
    pub(super) fn of_topic(channel: &Meta) -> Self {
        let labels = [
            CONTROLLER_LABEL,
            (CHANNEL_NAME_LABEL, &channel.name),
            ("events.cloud.google.com/controller-uid", &channel.uid),
        ];
        Self { labels: labels.map(|(key, name)| (key, label_value(name))).into(), ..Self::default() }
    }

    pub(super) fn of_pull_subscription(channel: &Meta, name: &str) -> Self {
        let mut labels = Self::of_topic(channel).labels;
        labels.insert(OWN_NAME_LABEL, label_value(name));
        let annotations = [
            ("metrics-resource-group", "channels.messaging.cloud.google.com"),
            ("metrics-resource-name", &channel.name),
        ];
        Self { labels, annotations: annotations.map(|(key, value)| (key, Some(value.to_owned()))).into() }
    }

    /// Whether `child` has it all.
    pub(super) fn is_on(&self, child: &Meta) -> bool {
        self.labels.iter().all(|(key, value)| child.label(key) == Some(value))
            && self.annotations.iter().all(|(key, value)| child.annotation(key) == value.as_deref())
    }
}
