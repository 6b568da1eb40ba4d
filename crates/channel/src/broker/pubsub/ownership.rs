//! Which topics we may delete. A Topic can name any topic that its credentials reach.

use std::collections::HashMap;

use crate::model::storage::broker::BrokerTopic;

const NAMESPACE: &str = "quintet-namespace";
const OWNER: &str = "quintet-owner";

/// The labels of what is created for `topic`.
pub(super) fn labels(topic: &BrokerTopic) -> [(&'static str, &str); 2] {
    [(NAMESPACE, &topic.namespace), (OWNER, &topic.owner)]
}

/// Whether a topic with these labels was created for its owner. knative-gcp set none, but put the UID into the id.
pub(super) fn is_ours(topic: &BrokerTopic, labels: &HashMap<String, String>) -> bool {
    let named = !topic.owner.is_empty() && topic.id.contains(&topic.owner);
    let in_its_namespace = match labels.get(NAMESPACE) {
        Some(namespace) => *namespace == topic.namespace,
        None => !topic.restored,
    };
    in_its_namespace && (named || labels.get(OWNER) == Some(&topic.owner))
}

/// Whether a subscription with these labels was created for another namespace than that of `topic`.
pub(super) fn is_foreign(topic: &BrokerTopic, labels: &HashMap<String, String>) -> bool {
    labels.get(NAMESPACE).is_some_and(|namespace| *namespace != topic.namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(namespace: &str, id: &str, owner: &str) -> BrokerTopic {
        BrokerTopic { namespace: namespace.into(), id: id.into(), owner: owner.into(), ..BrokerTopic::default() }
    }

    #[test]
    fn a_topic_is_ours_if_we_labelled_it_or_its_id_holds_its_owners_uid() {
        let made_for =
            |topic: &BrokerTopic| labels(topic).map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let (orders, channel) = (topic("shop", "orders", "u1"), topic("shop", "cre-chan-u1", "u1"));
        let cases = [
            (&orders, made_for(&orders), true),
            (&orders, HashMap::new(), false),
            (&orders, made_for(&topic("shop", "orders", "u2")), false),
            (&channel, HashMap::new(), true),
            (&channel, made_for(&topic("blog", "cre-chan-u1", "u1")), false),
            (&BrokerTopic { restored: true, ..channel.clone() }, made_for(&channel), true),
            (&BrokerTopic { restored: true, ..channel.clone() }, HashMap::new(), false),
            (&topic("shop", "orders", ""), HashMap::new(), false),
        ];
        for (topic, labels, expected) in cases {
            assert_eq!(is_ours(topic, &labels), expected, "{topic} {labels:?}");
        }
    }
}
