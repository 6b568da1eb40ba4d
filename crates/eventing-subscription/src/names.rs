//! The names of channels and Knative Subscriptions. They are Kyma's wherever Kyma's are legal.

use data_encoding::BASE32_NOPAD;
use reconcile_core::{
    Key,
    labels::{MAX_NAME_LEN, MAX_VALUE_LEN},
};
use sha1::{Digest, Sha1};

use crate::topic::Topic;

const SEPARATOR: &str = "--";

/// The name that a new channel for `topic` gets.
pub(crate) fn channel(topic: &Topic) -> String {
    format!("k{}", digest(&topic.parts().map(escape).join(SEPARATOR)))
}

/// The name of the Knative Subscription that serves `subscription`.
pub(crate) fn binding(subscription: &Key) -> String {
    let namespace = escape(subscription.namespace.as_deref().unwrap_or_default());
    // No whole name has a dot in its last part, so a shortened one cannot collide with it.
    shortened(format!("{}{SEPARATOR}{namespace}", subscription.name), MAX_NAME_LEN, '.')
}

/// The Subscription that [`binding`] would give this name for, unless it was shortened.
pub(crate) fn subscription_of(binding: &str) -> Option<Key> {
    let (name, namespace) = binding.rsplit_once(SEPARATOR)?;
    Some(Key::namespaced(namespace.replace("-d", "-"), name))
}

/// A part of a topic as a label value.
pub(crate) fn label_value(part: &str) -> String {
    // No topic has an underscore, so a shortened value cannot collide with a whole one.
    shortened(part.to_owned(), MAX_VALUE_LEN, '_')
}

fn shortened(text: String, limit: usize, separator: char) -> String {
    if text.len() <= limit {
        return text;
    }
    let digest = digest(&text);
    let start = &text[..text.floor_char_boundary(limit - digest.len() - 1)];
    format!("{}{separator}{digest}", start.trim_end_matches(['-', '.']))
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
    use reconcile_core::labels::{check_value, is_dns_subdomain};

    use super::*;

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
            assert_eq!(binding(&Key::namespaced(namespace, name)), joined);
        }
    }

    #[test]
    fn values_are_shortened_with_a_hash_only_when_they_do_not_fit() {
        assert_eq!(label_value(&"a".repeat(63)), "a".repeat(63));
        assert_eq!(label_value(&"a".repeat(64)), format!("{}_acmlvasllqlee66xuejcuwsefis6yzcn", "a".repeat(30)));
        assert_eq!(binding(&Key::namespaced("b", "a".repeat(250))), format!("{}--b", "a".repeat(250)));
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn a_name_leads_back_to_its_subscription(namespace in "[dp]([dp-]{0,6}[dp])?", name in "d([dp-]{0,6}\\.?p)?") {
            let key = Key::namespaced(namespace, name);
            prop_assert_eq!(subscription_of(&binding(&key)), Some(key));
        }

        #[test]
        fn the_longest_values_give_legal_and_distinct_names(start in "(a[.-]|ab){120,126}", namespace in "a[a-]{10,61}a") {
            let [one, other] = ["x", "y"].map(|end| format!("{start}{end}"));
            prop_assert_eq!(check_value(&label_value(&one)), Ok(()));
            prop_assert_ne!(label_value(&one), label_value(&other));

            let [one, other] = [one, other].map(|name| binding(&Key::namespaced(&namespace, name)));
            prop_assert!(is_dns_subdomain(&one), "{one}");
            prop_assert_ne!(one, other);
        }
    }
}
