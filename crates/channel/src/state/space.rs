//! Whether space is short, and who holds it.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{State, topics::Level};
use crate::model::storage::{
    broker::{BrokerSubscription, BrokerTopic, TopicName},
    broker_id::SUBSCRIPTION_PREFIX,
    child::SUBSCRIBER_ANNOTATION,
    placement::BrokerObject,
};

const SHORT_OF_SPACE_PERCENT: u8 = 90;
/// The same for the broker's total. It is lower, as large channels are refused before the total is reached.
const BROKER_SHORT_OF_SPACE_PERCENT: u8 = 85;
/// How long the answer about who holds the space stands, as every refused producer asks.
const HOLDER_KEPT_FOR: Duration = Duration::from_secs(1);
/// How many subscriptions the broker is asked about at once.
const CONCURRENCY: usize = 8;

impl State {
    /// Whether a topic is so full that backlogs which may be given up should make space.
    pub(crate) async fn is_short_of_space(&self, topic: &BrokerTopic) -> bool {
        let name = TopicName::from(topic);
        if self.topics.get(&name).has_just_refused() {
            return true;
        }
        // A subscription names its topic without the size limit, which only the Topic has.
        let max_size =
            self.caches.topics_by_id.get(&name).iter().filter_map(|object| object.on_broker()?.max_size).min();
        let usage = self.broker.usage(&BrokerTopic { max_size, ..topic.clone() }).await;
        usage.is_some_and(|usage| usage.reaches(SHORT_OF_SPACE_PERCENT))
    }

    /// Whether all topics together hold so much that the backlogs of removed subscribers should make space.
    pub(crate) async fn is_broker_short_of_space(&self) -> bool {
        self.broker.total_usage().await.is_some_and(|usage| usage.reaches(BROKER_SHORT_OF_SPACE_PERCENT))
    }

    /// Who holds the space of a topic at this `level`, if that is high enough to matter.
    pub(crate) async fn holder_at(&self, level: Level, topic: &BrokerTopic) -> Option<String> {
        if level > Level::Low { self.space_holder(topic).await } else { None }
    }

    /// The subscriber with the largest backlog on a topic, as its user calls it. An event takes space until the last
    /// subscriber has it, so that one holds it all.
    pub(crate) async fn space_holder(&self, topic: &BrokerTopic) -> Option<String> {
        let state = self.topics.get(&TopicName::from(topic));
        let mut known = state.space_holder.lock().await;
        if let Some((_, holder)) = known.as_ref().filter(|(asked, _)| asked.elapsed() < HOLDER_KEPT_FOR) {
            return holder.clone();
        }
        let backlogs = stream::iter(self.broker.list_subscriptions(topic).await.ok()?).map(|id| async move {
            let subscription = BrokerSubscription { topic: topic.clone(), id };
            Some((self.broker.backlog(&subscription).await.filter(|&events| events > 0)?, subscription.id))
        });
        let largest = backlogs.buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten().max();
        let holder = largest.map(|(_, id)| self.name_of(&BrokerSubscription { topic: topic.clone(), id }));
        *known = Some((Instant::now(), holder.clone()));
        holder
    }

    fn name_of(&self, subscription: &BrokerSubscription) -> String {
        let namespace = &subscription.topic.namespace;
        if let Some(pull) = self.caches.readers_of(subscription).first() {
            let on_behalf_of = pull.spec.as_ref().ok().and_then(|spec| spec.on_behalf_of.as_deref());
            return match (on_behalf_of, pull.meta.annotation(SUBSCRIBER_ANNOTATION)) {
                (Some(subscription), _) => format!("Subscription {}", checked(subscription)),
                (None, Some(name)) => format!("Subscription {namespace}/{}", checked(name)),
                (None, None) => format!("PullSubscription {}", pull.meta.key()),
            };
        }
        let id = subscription.id.strip_prefix(SUBSCRIPTION_PREFIX);
        let recorded = self.caches.backlogs_on(&subscription.topic).into_iter().find(|it| Some(&*it.id) == id);
        let name = recorded.and_then(|backlog| backlog.name);
        format!("the removed subscriber {}", checked(name.as_ref().unwrap_or(&subscription.id)))
    }
}

/// A tenant's text as it may stand in a metric's label.
fn checked(name: &str) -> String {
    name.chars().filter(|&c| c.is_ascii_alphanumeric() || "-./".contains(c)).take(320).collect()
}
