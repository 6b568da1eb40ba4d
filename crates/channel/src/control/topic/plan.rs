//! From a Topic to the calls that the broker needs.

use crate::{
    api::{ChannelObject, NotReady, TopicObject},
    model::storage::{
        broker::{BrokerTopic, Running},
        placement::{self, BrokerObject},
    },
};

pub(super) const FAILED: &str = "TopicReconcileFailed";

#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    pub topic: BrokerTopic,
    pub if_missing: IfMissing,
}

/// What to do if the broker does not have the topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IfMissing {
    Report,
    Create,
    /// Replicas take events for it, so they must be told before it is made again.
    Recreate,
}

/// `channel` is the Channel that owns the Topic, if any does.
pub(super) fn plan(object: &TopicObject, channel: Option<&ChannelObject>, running: Running) -> Result<Plan, NotReady> {
    let spec = object.spec.as_ref().map_err(|error| NotReady::invalid(FAILED, error))?;
    placement::check(running, object.recorded_broker(), &spec.google)?;
    placement::check_adopted(&object.meta, object.recorded_broker(), channel.is_some())?;
    let if_missing = match (spec.creates(), object.provisioned(running.kind)) {
        (false, _) => IfMissing::Report,
        (true, None) => IfMissing::Create,
        (true, Some(_)) => IfMissing::Recreate,
    };
    Ok(Plan { topic: placement::as_child(placement::topic_of(object, spec), channel), if_missing })
}

/// The topic that goes with a deleted Topic, unless something else still needs it.
pub(super) fn to_delete(object: &TopicObject, channel: Option<&ChannelObject>) -> Option<BrokerTopic> {
    let spec = object.spec.as_ref().ok()?;
    let is_adopted = placement::check_adopted(&object.meta, object.recorded_broker(), channel.is_some()).is_ok();
    (spec.deletes() && is_adopted).then(|| placement::as_child(placement::topic_of(object, spec), channel))
}

/// A subscription of ours on the broker, and how many events it holds.
#[derive(Debug)]
pub(super) struct Backlog {
    pub id: String,
    pub events: u64,
}

/// The orphans that fill a topic: those that hold more than any subscription that an object names.
pub(super) fn blocking_orphans<'a>(orphans: &'a [Backlog], named: &[Backlog]) -> Vec<&'a Backlog> {
    let largest = named.iter().map(|backlog| backlog.events).max().unwrap_or_default();
    orphans.iter().filter(|orphan| orphan.events > largest).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::storage::broker::BrokerKind;
    use crate::{api::fixture, model::storage::child::CONTROLLER_LABEL};

    fn topic(changes: &Value) -> TopicObject {
        let metadata = json!({ "namespace": "ns", "name": "cre-a-chan", "uid": "u" });
        let mut topic =
            json!({ "metadata": metadata, "spec": { "topic": "cre-chan-old", "propagationPolicy": "CreateDelete" } });
        json_patch::merge(&mut topic, changes);
        fixture(&topic)
    }

    #[test]
    fn only_a_topic_that_was_in_use_is_announced_before_it_is_made() {
        let cases = [
            (json!({}), IfMissing::Create),
            (json!({ "status": { "broker": "memory" } }), IfMissing::Create),
            (json!({ "status": { "broker": "nats" } }), IfMissing::Recreate),
            (json!({ "spec": { "propagationPolicy": "NoCreateNoDelete" } }), IfMissing::Report),
        ];
        for (changes, expected) in cases {
            assert_eq!(
                plan(&topic(&changes), None, BrokerKind::Nats.into()).unwrap().if_missing,
                expected,
                "{changes}"
            );
        }
    }

    #[test]
    fn a_restored_child_neither_makes_nor_deletes_its_topic_without_its_channel() {
        let restored = topic(&json!({ "metadata": { "labels": { CONTROLLER_LABEL.0: CONTROLLER_LABEL.1 } } }));
        assert_eq!(plan(&restored, None, BrokerKind::Nats.into()).unwrap_err().reason, "ChannelMissing");
        assert_eq!(to_delete(&restored, None), None);

        let channel = fixture(&json!({ "metadata": { "uid": "new" }, "status": { "topicId": "cre-chan-old" } }));
        assert_eq!(plan(&restored, Some(&channel), BrokerKind::Nats.into()).unwrap().topic.owner, "old");
        assert_eq!(to_delete(&topic(&json!({})), None).unwrap().owner, "u");
    }

    #[test]
    fn an_orphan_is_spared_while_deleting_it_would_free_nothing() {
        let backlogs =
            |counts: &[u64]| counts.iter().map(|&events| Backlog { id: String::new(), events }).collect::<Vec<_>>();
        let blocking = |orphans, named| blocking_orphans(&backlogs(orphans), &backlogs(named)).len();
        assert_eq!([blocking(&[9, 3], &[5]), blocking(&[9], &[9]), blocking(&[0], &[])], [1, 0, 0]);
    }
}
