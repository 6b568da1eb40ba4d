//! The labels and annotations that say whose a channel or Knative Subscription is, and what it is for.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Expression, Selector};
use reconcile_core::{Key, Meta};
use serde::Serialize;
use serde_json::json;

use super::target::{OPTIONS_ANNOTATION, Options};
use crate::{
    api::{
        knative::KnSubscription,
        kyma::{SUBSCRIPTION_FINALIZER, Subscription, finalizer_of, topics_of},
    },
    topic::{Topic, names, subject},
};

/// Kyma's labels for a topic's source, type and version.
const TOPIC_LABELS: [&str; 3] = ["kyma-source-id", "kyma-event-type", "kyma-event-type-version"];
/// Annotations with a topic's source, type and version in full, since labels cannot hold long values.
const TOPIC_ANNOTATIONS: [&str; 3] =
    ["quintet.internal/source-id", "quintet.internal/event-type", "quintet.internal/event-type-version"];
/// Stands for the version of an unversioned topic. It is too long to be a real version.
const UNVERSIONED: &str = "v1alpha2";
const NAMESPACE_LABEL: &str = "kyma-ns";
/// Names a Knative Subscription's Subscription as `<namespace>/<name>`, because an owner reference cannot cross
/// namespaces.
const SUBSCRIPTION_ANNOTATION: &str = "quintet.internal/subscription";
const MANAGED_BY_LABEL: &str = "quintet.internal/managed-by";
const MANAGER: &str = "eventing-subscription";
/// A Subscription's own UID. A backup keeps the annotation, but a restored object gets a new UID.
pub(crate) const UID_ANNOTATION: &str = "quintet.internal/uid";

/// The metadata that we keep on an object. As a merge patch it leaves other keys alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct ManagedMetadata {
    labels: BTreeMap<&'static str, String>,
    annotations: BTreeMap<&'static str, String>,
}

impl ManagedMetadata {
    pub(crate) fn of_channel(topic: &Topic) -> Self {
        // The labels are the same for all spellings of a subject, so that one list finds them all.
        let labels = TOPIC_LABELS.into_iter().zip(label_values(&subject::canonical(topic)));
        Self {
            labels: labels.chain([(MANAGED_BY_LABEL, MANAGER.to_owned())]).collect(),
            annotations: TOPIC_ANNOTATIONS.into_iter().zip(stored_parts(topic).map(str::to_owned)).collect(),
        }
    }

    pub(crate) fn of_kn_subscription(topic: &Topic, subscription: &Key, options: &Options) -> Self {
        let mut metadata = Self::of_channel(topic);
        metadata.labels.insert(NAMESPACE_LABEL, subscription.namespace.clone().unwrap_or_default());
        metadata.annotations.insert(SUBSCRIPTION_ANNOTATION, subscription.to_string());
        metadata.annotations.insert(OPTIONS_ANNOTATION, json!(options).to_string());
        metadata
    }

    pub(crate) fn is_on(&self, object: &Meta) -> bool {
        self.labels.iter().all(|(key, value)| object.label(key) == Some(value))
            && self.annotations.iter().all(|(key, value)| object.annotation(key) == Some(value))
    }
}

fn stored_parts(topic: &Topic) -> [&str; 3] {
    if topic.is_versioned() { topic.parts() } else { [topic.source(), topic.type_(), UNVERSIONED] }
}

fn label_values(topic: &Topic) -> [String; 3] {
    stored_parts(topic).map(names::label_value)
}

/// The subscriber options that `kn_subscription` has now.
pub(crate) fn options(kn_subscription: &Meta) -> Options {
    kn_subscription.annotation(OPTIONS_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Whether we made or adopted `object`.
pub(crate) fn is_managed(object: &Meta) -> bool {
    object.label(MANAGED_BY_LABEL) == Some(MANAGER)
}

/// Whether `subscription` has our finalizer, and its own UID on record.
pub(crate) fn is_claimed(subscription @ Subscription { meta, .. }: &Subscription) -> bool {
    meta.has_finalizer(finalizer_of(subscription)) && meta.annotation(UID_ANNOTATION) == Some(&meta.uid)
}

/// Whether `subscription` may be a copy of an earlier one, as a restore from a backup makes it.
pub(crate) fn looks_restored(subscription: &Meta) -> bool {
    match subscription.annotation(UID_ANNOTATION) {
        Some(recorded) => recorded != subscription.uid,
        // Kyma 1.x and version 0.1 recorded no UID. Today's Kyma has no channels that a restore could bring.
        None => subscription.has_finalizer(SUBSCRIPTION_FINALIZER),
    }
}

/// The topic that `object` says it carries.
pub(crate) fn topic(object: &Meta) -> Option<Topic> {
    let part = |index: usize| object.annotation(TOPIC_ANNOTATIONS[index]).or_else(|| object.label(TOPIC_LABELS[index]));
    match part(2)? {
        UNVERSIONED => Some(Topic::unversioned(part(0)?, part(1)?)),
        version => Topic::new(part(0)?, part(1)?, version).ok(),
    }
}

/// The Subscription that we made or adopted `kn_subscription` for. A copy under another name has none.
pub(crate) fn subscription(kn_subscription: &Meta) -> Option<Key> {
    let (namespace, name) = kn_subscription.annotation(SUBSCRIPTION_ANNOTATION)?.split_once('/')?;
    let is_for_a_type =
        |key| topic(kn_subscription).is_some_and(|topic| names::kn_subscription(key, &topic) == kn_subscription.name);
    let key = Key::namespaced(namespace, name);
    (names::sole_kn_subscription(&key) == kn_subscription.name || is_for_a_type(&key)).then_some(key)
}

/// Whether `kn_subscription`, which has a name for `subscription`, is ours or was Kyma's. Early Kyma left
/// no label, so there the channel's name is the evidence.
pub(crate) fn serves(kn_subscription: &KnSubscription, subscription: Option<&Subscription>) -> bool {
    let is_on_channel =
        |topic| kn_subscription.spec.as_ref().is_ok_and(|spec| spec.channel.name == names::channel(topic));
    self::subscription(&kn_subscription.meta).is_some()
        || subscription.is_some_and(|subscription| {
            topic(&kn_subscription.meta).is_some() || topics_of(subscription).iter().any(is_on_channel)
        })
}

/// Picks the channels of all spellings of the canonical `topics`, and possibly a few that mix their parts.
pub(crate) fn selector<'a>(topics: impl IntoIterator<Item = &'a Topic>) -> Selector {
    let mut values = <[BTreeSet<String>; 3]>::default();
    for topic in topics {
        for (values, value) in values.iter_mut().zip(label_values(topic)) {
            values.insert(value);
        }
    }
    TOPIC_LABELS.into_iter().zip(values).map(|(label, values)| Expression::In(label.to_owned(), values)).collect()
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;
    use crate::fixtures::{meta_with, orders};

    #[test]
    fn a_topic_too_long_for_labels_is_kept_in_full_and_found_by_its_selector() {
        let long = Topic::new(&"s".repeat(253), &"t".repeat(64), "v1").unwrap();
        let channel = meta_with("channel", &ManagedMetadata::of_channel(&long));
        assert!(channel.labels.iter().all(|(_, value)| value.len() <= 63));
        assert_eq!(topic(&channel).as_ref(), Some(&long));
        assert!(selector([&orders(), &long]).matches(&channel.labels.unpack()));
        assert!(!selector([&orders()]).matches(&channel.labels.unpack()));
    }

    #[test]
    fn a_knative_subscription_maps_back_by_exact_namespace_and_name() {
        let key = Key::namespaced("team-a", "n".repeat(253));
        for topic in [orders(), Topic::unversioned("/shop", "order.created.v1")] {
            let metadata = ManagedMetadata::of_kn_subscription(&topic, &key, &Options::new());
            assert_eq!(subscription(&meta_with(&names::kn_subscription(&key, &topic), &metadata)), Some(key.clone()));
            assert_eq!(subscription(&meta_with("a-copy", &metadata)), None);
        }
    }

    #[test]
    fn an_unversioned_topic_keeps_its_spelling_and_is_found_by_its_subject() {
        let spelt = Topic::unversioned("https://shop.example/eu", "order_created.v1");
        let channel = meta_with("channel", &ManagedMetadata::of_channel(&spelt));
        assert_eq!(topic(&channel), Some(spelt));
        assert!(
            selector([&subject::to_topic("https:shopexampleeu.order_created.v1")]).matches(&channel.labels.unpack())
        );
    }
}
