//! Which broker an object lives on, and under which names. All of it is pure.

use std::time::Duration;

use jiff::SignedDuration;
use reconcile_core::{Meta, runtime::Notice};

use super::{
    broker::{BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Running},
    broker_id::{self, SUBSCRIPTION_PREFIX, TOPIC_PREFIX},
    child,
    size::parse_size,
};
use crate::{
    api::{
        CHANNEL_FINALIZER, ChannelObject, Check, GoogleAccess, NotReady, PullSubscriptionObject, PullSubscriptionSpec,
        Requeue, Size, TopicObject, TopicSpec,
    },
    model::event::order::Order,
};

/// Whether the `running` broker may serve an object whose status has `recorded` a broker.
pub(crate) fn check(running: Running, recorded: Option<&str>, access: &GoogleAccess) -> Check {
    let name = running.kind.name();
    if let Some(recorded) = other_durable_broker(running, recorded) {
        let can_drain = recorded == BrokerKind::Disk.name() && running.kind != BrokerKind::Memory;
        let remedy = if can_drain { "move them with --disk-drain" } else { "delete it and create it again" };
        let message = format!(
            "its events are on the {recorded} broker, but this controller runs with --broker={name}; \
             go back to {recorded}, or {remedy}"
        );
        return Err(NotReady::invalid("BrokerMismatch", message));
    }
    if !running.kind.is_google() && !access.is_empty() {
        let message = format!(
            "project, secret and googleServiceAccount are for Pub/Sub, but this controller runs with --broker={name}"
        );
        return Err(NotReady::invalid("BrokerNotPubSub", message));
    }
    Ok(())
}

/// The broker that holds an object's events, if this process cannot reach them and they are still there.
pub(crate) fn other_durable_broker(running: Running, recorded: Option<&str>) -> Option<&str> {
    let served = [Some(running.kind), Some(BrokerKind::Memory), running.drains_disk.then_some(BrokerKind::Disk)];
    recorded.filter(|&recorded| served.iter().flatten().all(|kind| kind.name() != recorded))
}

/// The warning for an object that has just been provisioned, if that means that events were lost.
pub(crate) fn loss_warning(
    running: BrokerKind,
    recorded: Option<&str>,
    provisioned: &Provisioned,
    recreated: &'static str,
) -> Option<Notice> {
    match recorded? {
        recorded if recorded != running.name() => Some(moved_warning(recorded, running.name())),
        _ if provisioned.created => {
            Some(Notice::warning(recreated, "it had vanished from the broker and was made again; its events are lost"))
        }
        _ => None,
    }
}

pub(crate) fn moved_warning(from: &str, to: &str) -> Notice {
    // Only a drain lets an object leave the disk.
    if from == BrokerKind::Disk.name() {
        return Notice::normal(
            "BrokerChanged",
            format!("moved from {from} to {to}; waiting events are still delivered"),
        );
    }
    Notice::warning("BrokerChanged", format!("moved from {from} to {to}; events that were not delivered are lost"))
}

/// A failed call to the broker, as a condition.
pub(crate) fn broker_failure(reason: &str, error: &BrokerError) -> NotReady {
    let requeue = if *error == BrokerError::TopicMissing { Requeue::OnChange } else { Requeue::WithBackoff };
    NotReady::new(requeue, reason, error)
}

/// The id of a Channel's topic, as knative-gcp v0.14 made it.
pub(crate) fn channel_topic_id(channel: &ChannelObject) -> String {
    format!("{TOPIC_PREFIX}{}", broker_id::of_channel(channel))
}

/// Whether a Channel may have anything on a broker, and has yet to delete it.
pub(crate) fn holds_topic(channel: &ChannelObject) -> bool {
    let is_finalized = channel.meta.is_terminating() && !channel.meta.has_finalizer(CHANNEL_FINALIZER);
    !is_finalized && (channel.status.broker.is_some() || broker_id::is_restored(channel))
}

/// Checks that a restored child has its Channel again. Only that knows which backlog the child stands for.
pub(crate) fn check_adopted(object: &Meta, recorded_broker: Option<&str>, has_channel: bool) -> Check {
    if child::is_labelled(object) && !has_channel && recorded_broker.is_none() {
        return Err(NotReady::pending(
            "ChannelMissing",
            "it has the labels of a Channel's child, and waits for that Channel",
        ));
    }
    Ok(())
}

/// An object that stands for something on a broker.
pub(crate) trait BrokerObject {
    type OnBroker;

    /// What it stands for, worked out from its spec, whether that exists or not.
    fn on_broker(&self) -> Option<Self::OnBroker>;

    /// The broker that its status records.
    fn recorded_broker(&self) -> Option<&str>;

    /// What it stands for, if that has been made on the `running` broker. The data plane goes by
    /// this and not by Ready, so that it resumes with the broker even while no status can be written.
    fn provisioned(&self, running: BrokerKind) -> Option<Self::OnBroker> {
        self.on_broker().filter(|_| self.recorded_broker() == Some(running.name()))
    }
}

/// A topic as `object` names it. `owner` is the broker id of the object that the topic is made for.
fn topic(object: &Meta, id: String, owner: &str, access: &GoogleAccess, recorded_project: Option<&str>) -> BrokerTopic {
    BrokerTopic {
        namespace: object.namespace.clone().unwrap_or_default(),
        id,
        owner: owner.to_owned(),
        restored: owner != object.uid,
        access: access.pinned(recorded_project),
        ..BrokerTopic::default()
    }
}

/// The bytes that a `maxSize` stands for. The schema admits no text that cannot be read.
fn bytes(size: Option<&Size>) -> Option<u64> {
    match size? {
        Size::Bytes(bytes) => Some(*bytes),
        Size::Text(text) => parse_size(text).ok(),
    }
}

/// The time that a `replayWindow` or `deduplicationWindow` stands for. The schema admits no text that cannot be read.
fn window(text: Option<&str>) -> Option<Duration> {
    text?.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive)?.try_into().ok()
}

/// A Channel's topic, which it has even while its spec cannot be read.
pub(crate) fn topic_of_channel(channel: &ChannelObject) -> BrokerTopic {
    let access = channel.spec.as_ref().map(|spec| spec.google.clone()).unwrap_or_default();
    let project = channel.status.project_id.as_deref();
    let spec = channel.spec.as_ref().ok();
    BrokerTopic {
        max_size: spec.and_then(|spec| bytes(spec.max_size.as_ref())),
        order: spec.and_then(|spec| spec.ordering_key.clone()).map(Order::ByAttribute),
        replay_window: spec.and_then(|spec| window(spec.replay_window.as_deref())),
        deduplication_window: spec.and_then(|spec| window(spec.deduplication_window.as_deref())),
        ..topic(&channel.meta, channel_topic_id(channel), broker_id::of_channel(channel), &access, project)
    }
}

pub(crate) fn topic_of(object: &TopicObject, spec: &TopicSpec) -> BrokerTopic {
    let owner = broker_id::annotated(&object.meta).unwrap_or(&object.meta.uid);
    BrokerTopic {
        max_size: bytes(spec.max_size.as_ref()),
        order: spec.ordering_key.clone().map(Order::ByAttribute),
        replay_window: window(spec.replay_window.as_deref()),
        deduplication_window: window(spec.deduplication_window.as_deref()),
        ..topic(&object.meta, spec.topic.clone(), owner, &spec.google, object.status.project_id.as_deref())
    }
}

/// A PullSubscription's subscription. It needs no status, so one that was never recorded is found too.
pub(crate) fn subscription_of(object: &PullSubscriptionObject, spec: &PullSubscriptionSpec) -> BrokerSubscription {
    let id = broker_id::of_pull(object);
    subscription(topic(&object.meta, spec.topic.clone(), id, &spec.google, object.status.project_id.as_deref()), id)
}

/// The subscription to `topic` that has this broker id.
pub(crate) fn subscription(topic: BrokerTopic, broker_id: &str) -> BrokerSubscription {
    BrokerSubscription { topic, id: format!("{SUBSCRIPTION_PREFIX}{broker_id}") }
}

/// Puts a child's topic into its Channel's project, which may no longer be the default one, and under its ownership.
pub(crate) fn as_child(topic: BrokerTopic, channel: Option<&ChannelObject>) -> BrokerTopic {
    let Some(channel) = channel else { return topic };
    let access = topic.access.pinned(channel.status.project_id.as_deref());
    if topic.id == channel_topic_id(channel) {
        BrokerTopic { access, ..topic_of_channel(channel) }
    } else {
        BrokerTopic { access, ..topic }
    }
}

impl BrokerObject for ChannelObject {
    type OnBroker = BrokerTopic;

    fn on_broker(&self) -> Option<BrokerTopic> {
        self.spec.is_ok().then(|| topic_of_channel(self))
    }

    fn recorded_broker(&self) -> Option<&str> {
        self.status.broker.as_deref()
    }
}

impl BrokerObject for TopicObject {
    type OnBroker = BrokerTopic;

    fn on_broker(&self) -> Option<BrokerTopic> {
        self.spec.as_ref().ok().map(|spec| topic_of(self, spec))
    }

    fn recorded_broker(&self) -> Option<&str> {
        self.status.broker.as_deref()
    }
}

impl BrokerObject for PullSubscriptionObject {
    type OnBroker = BrokerSubscription;

    fn on_broker(&self) -> Option<BrokerSubscription> {
        self.spec.as_ref().ok().map(|spec| subscription_of(self, spec))
    }

    fn recorded_broker(&self) -> Option<&str> {
        self.status.broker.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    #[test]
    fn an_object_may_leave_memory_but_no_durable_broker_and_needs_pubsub_for_google_settings() {
        let cases = [
            (BrokerKind::Nats, None, json!({ "project": "", "secret": {} }), None),
            (BrokerKind::Nats, Some("memory"), json!({}), None),
            (BrokerKind::Nats, Some("nats"), json!({}), None),
            (BrokerKind::Memory, Some("nats"), json!({}), Some("BrokerMismatch")),
            (BrokerKind::Nats, Some("disk"), json!({}), Some("BrokerMismatch")),
            (BrokerKind::Disk, Some("memory"), json!({}), None),
            (BrokerKind::Nats, Some("pubsub"), json!({}), Some("BrokerMismatch")),
            (BrokerKind::Nats, None, json!({ "project": "p" }), Some("BrokerNotPubSub")),
            (BrokerKind::Memory, None, json!({ "secret": { "name": "s", "key": "k" } }), Some("BrokerNotPubSub")),
        ];
        for (running, recorded, access, reason) in cases {
            let refusal = check(running.into(), recorded, &fixture(&access)).err();
            assert_eq!(
                refusal.map(|not_ready| not_ready.reason).as_deref(),
                reason,
                "{running:?} {recorded:?} {access}"
            );
        }
    }

    #[test]
    fn a_subscription_that_never_reached_the_status_can_be_deleted_but_is_not_read() {
        let pull: PullSubscriptionObject =
            fixture(&json!({ "metadata": { "uid": "u" }, "spec": { "topic": "t", "sink": {} } }));
        assert_eq!(pull.on_broker().unwrap().id, "cre-pull-u");
        assert_eq!(pull.provisioned(BrokerKind::Memory), None);
    }
}
