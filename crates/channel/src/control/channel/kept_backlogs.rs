//! Hands a deleted Channel's backlogs to a Topic, and from there to a new Channel of the same name.
//!
//! The Topic is in the Channel's namespace, so a namespace that is made again inherits nothing. Its own reconciler ends
//! it when the grace is over.

use std::sync::Arc;

use http::StatusCode;
use kube::api::ObjectMeta;
use reconcile_core::ApiError;

use crate::{
    api::{ChannelObject, PropagationPolicy, TOPIC_FINALIZER, Topic, TopicObject, TopicSpec},
    model::storage::{
        backlogs::{self, Backlogs, DELETED_CHANNEL_ANNOTATION},
        broker_id, placement,
    },
    state::State,
};

/// Leaves the backlogs of a deleted Channel to a Topic, and returns whether one has them.
pub(super) async fn keep(state: &State, channel: &ChannelObject) -> Result<bool, ApiError> {
    let key = channel.meta.key().sibling(format!("cre-deleted-{}", channel.meta.uid));
    if let Some(topic) = state.caches.topics.get(&key) {
        return Ok(!topic.meta.is_terminating());
    }
    let backlogs = backlogs::of(channel);
    let is_served = placement::other_durable_broker(state.broker.running(), channel.status.broker.as_deref()).is_none();
    if !is_served || !may_hold_events(state, channel, &backlogs).await {
        return Ok(false);
    }
    let annotations = [
        broker_id::annotation(&key, broker_id::of_channel(channel)),
        (DELETED_CHANNEL_ANNOTATION, channel.meta.name.clone()),
        (backlogs::ANNOTATION, backlogs::annotation(channel, &backlogs).unwrap_or_default()),
    ];
    let metadata = ObjectMeta {
        name: Some(key.name.clone()),
        annotations: Some(annotations.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()),
        finalizers: Some(vec![TOPIC_FINALIZER.to_owned()]),
        ..ObjectMeta::default()
    };
    let of_channel = channel.spec.clone().unwrap_or_default();
    let spec = TopicSpec {
        topic: placement::channel_topic_id(channel),
        propagation_policy: Some(PropagationPolicy::CreateDelete),
        max_size: of_channel.max_size,
        ordering_key: of_channel.ordering_key,
        replay_window: of_channel.replay_window,
        deduplication_window: of_channel.deduplication_window,
        google: of_channel.google.normalized().pinned(channel.status.project_id.as_deref()),
    };
    match state.caches.topics.create(&key, &Topic { metadata, spec, status: None }).await {
        // The namespace or the kind is being deleted too, or a quota forbids it.
        Err(error) if matches!(error.code(), Some(StatusCode::FORBIDDEN | StatusCode::METHOD_NOT_ALLOWED)) => Ok(false),
        Err(error) if error.is_not_found() => Ok(false),
        created => created.map(|_| true),
    }
}

/// A broker that does not tell may hold some.
async fn may_hold_events(state: &State, channel: &ChannelObject, backlogs: &Backlogs) -> bool {
    for backlog in backlogs.values() {
        let subscription = placement::subscription(placement::topic_of_channel(channel), &backlog.id);
        if state.waiting_count(&subscription).await != Some(0) || state.parked_count(&subscription).await != Some(0) {
            return true;
        }
    }
    false
}

/// The Topic whose backlogs a new Channel continues.
pub(super) fn find(state: &State, channel: &ChannelObject) -> Option<Arc<TopicObject>> {
    let spec = channel.spec.as_ref().ok().filter(|_| broker_id::recorded_by_channel(channel).is_none())?;
    // Pub/Sub can neither move a subscription to another project nor change its order.
    let fits = |kept: &TopicSpec| {
        !state.broker.kind().is_google()
            || (kept.ordering_key == spec.ordering_key
                && spec.google.project.as_ref().is_none_or(|project| Some(project) == kept.google.project.as_ref()))
    };
    let kept = state.caches.topics_by_deleted_channel.get(&channel.meta.key()).into_iter();
    kept.filter(|topic| !topic.meta.is_terminating() && topic.spec.as_ref().is_ok_and(fits))
        .max_by_key(|topic| topic.meta.creation_timestamp.clone())
}
