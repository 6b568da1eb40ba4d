//! The names of channels and Knative Subscriptions. They are Kyma's wherever Kyma's are legal.

use data_encoding::{BASE32_NOPAD, HEXLOWER};
use reconcile_core::{
    Key,
    labels::{MAX_NAME_LEN, MAX_VALUE_LEN, check_value},
};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{Topic, subject};

const SEPARATOR: &str = "--";
const CONSUMER_LEN: usize = 32;

/// The name that a new channel for `topic` gets.
pub(crate) fn channel(topic: &Topic) -> String {
    format!("k{}", digest(&topic.parts().map(escape).join(SEPARATOR)))
}

/// The name of the Knative Subscription that brings `topic` to `subscription`.
pub(crate) fn kn_subscription(subscription: &Key, topic: &Topic) -> String {
    if topic.is_versioned() {
        return sole_kn_subscription(subscription);
    }
    format!("{}.{}", start(&joined(subscription), MAX_NAME_LEN - CONSUMER_LEN - 1), consumer(subscription, topic))
}

/// The name of the one Knative Subscription of a `v1alpha1` Subscription, whatever its topic.
pub(crate) fn sole_kn_subscription(subscription: &Key) -> String {
    // No whole name has a dot in its last part, so a shortened one cannot collide with it.
    shortened(joined(subscription), MAX_NAME_LEN, '.')
}

/// The name that Kyma gives the NATS consumer for one type of a `v1alpha2` Subscription.
pub(crate) fn consumer(subscription: &Key, topic: &Topic) -> String {
    let hash = Sha256::digest(format!("{subscription}/kyma.{}", subject::of_topic(topic)));
    HEXLOWER.encode(&hash[..CONSUMER_LEN / 2])
}

fn joined(subscription: &Key) -> String {
    format!("{}{SEPARATOR}{}", subscription.name, escape(subscription.namespace.as_deref().unwrap_or_default()))
}

/// The Subscription that [`kn_subscription`] would give this name for, unless it was shortened.
pub(crate) fn subscription_of(kn_subscription: &str) -> Option<Key> {
    let (name, rest) = kn_subscription.rsplit_once(SEPARATOR)?;
    let namespace = rest.split_once('.').map_or(rest, |(namespace, _consumer)| namespace);
    Some(Key::namespaced(namespace.replace("-d", "-"), name))
}

/// A part of a topic as a label value. Two parts may get one value, so a label only narrows a search.
pub(crate) fn label_value(part: &str) -> String {
    let value = shortened(part.to_owned(), MAX_VALUE_LEN, '_');
    if check_value(&value).is_ok() { value } else { digest(part) }
}

fn shortened(text: String, limit: usize, separator: char) -> String {
    if text.len() <= limit {
        return text;
    }
    let digest = digest(&text);
    format!("{}{separator}{digest}", start(&text, limit - digest.len() - 1))
}

/// As much of `text` as fits `limit` and can end a DNS label.
fn start(text: &str, limit: usize) -> &str {
    text[..text.floor_char_boundary(limit)].trim_end_matches(['-', '.'])
}

fn escape(text: &str) -> String {
    text.replace('-', "-d").replace('.', "-p")
}

fn digest(text: &str) -> String {
    BASE32_NOPAD.encode(&Sha1::digest(text)).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use reconcile_core::labels::is_dns_subdomain;

    use super::*;
    use crate::fixtures::orders;

    fn topics() -> [Topic; 2] {
        [orders(), Topic::unversioned("/shop", "order.created.v1")]
    }

    #[test]
    fn a_v1alpha2_kn_subscription_ends_in_the_name_of_kymas_consumer() {
        let name = kn_subscription(&Key::namespaced("team-a", "billing"), &topics()[1]);
        assert_eq!(name, "billing--team-da.051f4c6cf0a71ae5914b859137c3269a");
    }

    #[test]
    fn channels_get_the_names_that_kyma_gave_them() {
        for (source, name) in [
            ("ec-default", "kf5wxkg4bobejchlt6ekbpuwiixddqenw"),
            ("EC-default", "kiwkvf6ghidtzeudjuui3ijt55l2lb4ag"),
            ("stage.commerce.kyma.local", "kqnl6ovmmw7eipqv6dhiikfbysxw4womo"),
        ] {
            assert_eq!(channel(&Topic::new(source, "order.created", "v1").unwrap()), name);
        }
    }

    #[test]
    fn knative_subscriptions_get_the_names_that_kyma_gave_them() {
        for (namespace, name, joined) in
            [("team-a", "my-sub", "my-sub--team-da"), ("c", "a--b", "a--b--c"), ("b--c", "a", "a--b-d-dc")]
        {
            assert_eq!(sole_kn_subscription(&Key::namespaced(namespace, name)), joined);
        }
    }

    #[test]
    fn values_are_shortened_with_a_hash_only_when_they_do_not_fit() {
        assert_eq!(label_value(&"a".repeat(63)), "a".repeat(63));
        assert_eq!(label_value(&"a".repeat(64)), format!("{}_acmlvasllqlee66xuejcuwsefis6yzcn", "a".repeat(30)));
        assert_eq!(sole_kn_subscription(&Key::namespaced("b", "a".repeat(250))), format!("{}--b", "a".repeat(250)));
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn a_name_leads_back_to_its_subscription(namespace in "[dp]([dp-]{0,6}[dp])?", name in "d([dp-]{0,6}\\.?p)?") {
            let key = Key::namespaced(namespace, name);
            for topic in topics() {
                prop_assert_eq!(subscription_of(&kn_subscription(&key, &topic)), Some(key.clone()));
            }
        }

        #[test]
        fn the_longest_values_give_legal_and_distinct_names(start in "(a[.-]|ab){120,126}", namespace in "a[a-]{10,61}a") {
            let [one, other] = ["x", "y"].map(|end| format!("{start}{end}"));
            prop_assert_eq!(check_value(&label_value(&one)), Ok(()));
            prop_assert_ne!(label_value(&one), label_value(&other));

            for topic in topics() {
                let [one, other] = [&one, &other].map(|name| kn_subscription(&Key::namespaced(&namespace, name), &topic));
                prop_assert!(is_dns_subdomain(&one), "{one}");
                prop_assert_ne!(one, other);
            }
        }

        #[test]
        fn any_text_has_a_legal_label_value(part in "[a:é _.-]{1,70}") {
            prop_assert_eq!(check_value(&label_value(&part)), Ok(()));
        }
    }
}
