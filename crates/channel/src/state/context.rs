//! The one place where the two planes meet.

use std::sync::Arc;

use super::{caches::Caches, drops::Drops, repair::Repairs, topics::TopicStates};
use crate::{
    broker::Broker,
    model::storage::{
        broker::{BrokerError, BrokerSubscription, BrokerTopic, TopicName},
        parked,
        placement::BrokerObject,
    },
    security::Security,
};

const SHORT_OF_SPACE_PERCENT: u8 = 90;

pub(crate) struct State {
    pub caches: Caches,
    pub broker: Arc<dyn Broker>,
    pub repairs: Repairs,
    pub topics: TopicStates,
    pub drops: Arc<Drops>,
    pub security: Arc<Security>,
}

impl State {
    /// How many events are parked for `subscription`, if the broker tells.
    pub(crate) async fn parked_count(&self, subscription: &BrokerSubscription) -> Option<u64> {
        let parked = parked::subscription(subscription);
        match self.broker.check_subscription(&parked).await {
            Err(BrokerError::SubscriptionMissing) => Some(0),
            _ => self.broker.backlog(&parked).await,
        }
    }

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
}
