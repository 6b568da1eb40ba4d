//! Finds out how many of a stalled subscriber's events must give way.

use std::sync::Arc;

use super::subscriber::Subscriber;
use crate::{
    api::{PullSubscriptionObject, is_ready},
    model::{
        delivery::{
            failing::Failing,
            source::{Source, events_to_shed},
        },
        storage::{broker::TopicName, placement::BrokerObject},
    },
};

/// It is zero unless the channel is short of space, and another subscriber would gain by it.
pub(super) async fn to_shed(subscriber: Arc<Subscriber>, source: Arc<Source>) -> usize {
    let (state, subscription) = (subscriber.state(), &source.subscription);
    if !state.is_short_of_space(&subscription.topic).await {
        return 0;
    }
    let mut pulls = state.caches.pull_subscriptions_by_topic.get(&TopicName::from(&subscription.topic));
    pulls.retain(|pull| pull.meta.name != subscriber.key.name);
    let is_healthy =
        |pull: &PullSubscriptionObject| is_ready(&pull.status.conditions) && Failing::of(&pull.meta).is_none();
    if !pulls.iter().any(|pull| is_healthy(pull)) {
        return 0;
    }
    let mut others = Vec::new();
    for pull in &pulls {
        if let Some(other) = pull.provisioned(state.broker.kind())
            && let Some(backlog) = state.broker.backlog(&other).await
        {
            others.push((backlog, state.options_of(pull).when_full.unwrap_or_default()));
        }
    }
    // Its own backlog is read last, so that events which arrive meanwhile never make it seem the smaller.
    let backlog = state.broker.backlog(subscription).await.unwrap_or_default();
    usize::try_from(events_to_shed(backlog, &others)).unwrap_or(usize::MAX)
}
