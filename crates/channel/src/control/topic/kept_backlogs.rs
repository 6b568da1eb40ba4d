//! Ends a Topic that keeps the backlogs of a deleted Channel.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    api::{CHANNEL_FINALIZER, ChannelObject, Check, TopicObject},
    control::{cleanup::Cleanup, context::Context},
    model::storage::{
        backlogs,
        broker::{BrokerTopic, TopicName},
        child::SubscriberNames,
        placement,
    },
};

/// How soon to look again while the deleted Channel is still handing over. If the Topic ended first, the memory broker
/// would discard the backlogs with the Channel, and no Event would tell.
const HANDOVER_WAIT: Duration = Duration::from_millis(500);

/// How much longer such a Topic is needed. `None` for any other Topic.
pub(super) async fn time_left(Context { state, backlog_grace, .. }: &Context, topic: &TopicObject) -> Option<Duration> {
    backlogs::deleted_channel(topic)?;
    let name = TopicName::new(&topic.meta, &topic.spec.as_ref().ok()?.topic);
    let is_successor = |channel: &ChannelObject| !channel.meta.is_terminating() && placement::holds_topic(channel);
    if state.caches.channels_by_topic.any(&name, is_successor) {
        return Some(Duration::ZERO);
    }
    if state
        .caches
        .channels_by_topic
        .any(&name, |channel| channel.meta.has_finalizer(CHANNEL_FINALIZER) && channel.meta.is_terminating())
    {
        return Some(HANDOVER_WAIT);
    }
    let (deleted_at, is_short) = (topic.meta.creation_timestamp.as_ref()?.0, state.is_broker_short_of_space().await);
    Some(backlogs::grace_left(deleted_at, *backlog_grace, is_short, Timestamp::now()))
}

/// Deletes the backlogs one by one, so that each is counted under its subscriber's name. Pub/Sub would keep them too.
pub(super) async fn delete(cleanup: &Cleanup<'_>, object: &TopicObject, topic: &BrokerTopic) -> Check {
    let channel = backlogs::deleted_channel(object).map(|(name, _)| name);
    for (uid, backlog) in backlogs::kept_by(object) {
        let names = SubscriberNames::new(&object.meta, channel, &format!("cre-sub-{uid}"), backlog.name.as_deref());
        cleanup.delete_subscription(&placement::subscription(topic.clone(), &backlog.id), &names).await?;
    }
    Ok(())
}
