//! The one place where the two planes meet.

use std::sync::Arc;

use super::{caches::Caches, drops::Drops, repair::Repairs, topics::TopicStates};
use crate::{
    broker::Broker,
    model::broker::{Topic, TopicName},
};

const SHORT_OF_SPACE_PERCENT: u8 = 90;

pub(crate) struct State {
    pub caches: Caches,
    pub broker: Arc<dyn Broker>,
    pub repairs: Repairs,
    pub topics: TopicStates,
    pub drops: Arc<Drops>,
}

impl State {
    /// Whether a topic is so full that backlogs which may be given up should make space.
    pub(crate) async fn is_short_of_space(&self, topic: &Topic) -> bool {
        self.topics.get(&TopicName::from(topic)).has_just_refused()
            || self.broker.usage(topic).await.is_some_and(|usage| usage.reaches(SHORT_OF_SPACE_PERCENT))
    }
}
