//! The one place where the two planes meet.

use std::sync::Arc;

use super::{
    caches::Caches, drops::Drops, given_up::GivenUpReports, repair::Repairs, topics::TopicStates, webhooks::Webhooks,
};
use crate::{
    api::{PullSubscriptionObject, SubscriberOptions},
    broker::Broker,
    model::{
        delivery::egress::EgressPolicy,
        event::Event,
        storage::{
            broker::{BrokerError, BrokerSubscription},
            parked::{self, Note},
        },
    },
    security::Security,
};

pub(crate) struct State {
    pub caches: Caches,
    pub broker: Arc<dyn Broker>,
    pub repairs: Repairs,
    pub topics: TopicStates,
    pub drops: Arc<Drops>,
    pub given_up: GivenUpReports,
    pub security: Arc<Security>,
    pub webhooks: Arc<Webhooks>,
    pub egress: Arc<EgressPolicy>,
    pub default_options: SubscriberOptions,
}

impl State {
    /// The options in force for a PullSubscription.
    pub(crate) fn options_of(&self, pull: &PullSubscriptionObject) -> SubscriberOptions {
        pull.spec.as_ref().map(|spec| spec.options_over(&self.default_options)).unwrap_or_default()
    }

    /// Stores an event among the parked ones of `subscription`.
    pub(crate) async fn park(
        &self,
        subscription: &BrokerSubscription,
        event: &Event,
        note: &Note,
    ) -> Result<(), BrokerError> {
        let (broker, to) = (&self.broker, parked::subscription(subscription));
        // This is checked for each event, as a topic without its subscription would take one and keep nothing.
        if broker.check_subscription(&to).await.is_err() {
            broker.ensure_topic(&to.topic, true).await?;
            broker.ensure_subscription(&to, parked::settings()).await?;
        }
        match broker.publish(&to.topic, &note.attach_to(event)).await {
            Err(BrokerError::TooLarge) => broker.publish(&to.topic, event).await,
            result => result,
        }
    }

    /// How many events are parked for `subscription`, if the broker tells.
    pub(crate) async fn parked_count(&self, subscription: &BrokerSubscription) -> Option<u64> {
        self.waiting_count(&parked::subscription(subscription)).await
    }

    /// How many events wait on a subscription, if the broker tells. One that does not exist has none.
    pub(crate) async fn waiting_count(&self, subscription: &BrokerSubscription) -> Option<u64> {
        match self.broker.check_subscription(subscription).await {
            Err(BrokerError::SubscriptionMissing) => Some(0),
            _ => self.broker.backlog(subscription).await,
        }
    }
}
