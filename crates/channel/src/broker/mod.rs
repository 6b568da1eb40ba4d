//! What a broker must do. Every implementation passes the tests in `suite`.
//!
//! The interface asks for little, so that very different brokers fit: no count of
//! attempts and no delayed redelivery. The dispatcher counts and waits, while the broker keeps the
//! message leased.

pub(crate) mod contents;
mod deduplication;
pub(crate) mod disk;
pub(crate) mod limits;
pub(crate) mod memory;
pub(crate) mod nats;
pub(crate) mod pubsub;
#[cfg(test)]
mod suite;

use std::{sync::Weak, time::SystemTime};

use async_trait::async_trait;

use self::contents::Contents;
use crate::model::{
    delivery::retry::Progress,
    event::{Event, InvalidEvent, filter::Outline},
    storage::broker::{
        Admission, BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Published, Running,
        SubscriptionSettings, TopicName, Usage,
    },
};

/// Stores events, and hands each to every subscription of its topic at least once.
///
/// All calls end within seconds, apart from [`Broker::drained`], [`Broker::health_changed`],
/// [`Receiver::next`] and an ordered
/// [`Broker::receive`], and may be cancelled. Topics and subscriptions can vanish at any time.
#[async_trait]
pub(crate) trait Broker: Send + Sync {
    fn kind(&self) -> BrokerKind;

    /// Which objects it may serve.
    fn running(&self) -> Running {
        self.kind().into()
    }

    /// Checks that a topic exists, and makes it if it does not and `create` is set.
    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError>;

    /// Deletes a topic. One that is absent is no error.
    async fn delete_topic(&self, topic: &BrokerTopic) -> Result<(), BrokerError>;

    /// Makes a subscription, or updates it and keeps its backlog.
    async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError>;

    /// Deletes a subscription with its backlog. One that is absent is no error.
    async fn delete_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError>;

    /// Returns once the event is stored, or the one that it repeats. Nothing that was stored is dropped to make room.
    async fn publish_as(
        &self,
        topic: &BrokerTopic,
        event: &Event,
        admission: Admission,
    ) -> Result<Published, BrokerError>;

    /// Stores an event if it fits.
    async fn publish(&self, topic: &BrokerTopic, event: &Event) -> Result<(), BrokerError> {
        self.publish_as(topic, event, Admission::Plain).await.map(drop)
    }

    /// Starts to read a subscription. Receivers of one subscription share its messages.
    ///
    /// An ordered receiver gets the messages of each key in the order in which they were stored, beginning with the
    /// oldest that is not acknowledged. The caller must have dropped all receipts of its last one. The call waits for as
    /// long as another process has such a receiver, on a broker that cannot divide the keys among them.
    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError>;

    /// Lets the broker ask `sieve` about a subscription's new events, for as long as that exists. A broker need not ask.
    fn offer_sieve(&self, _subscription: &BrokerSubscription, _sieve: Weak<Sieve>) {}

    /// Checks that a subscription exists and is attached to its topic. It changes nothing.
    async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError>;

    /// The topics that this controller has made, on a broker where they can outlive their objects unseen.
    async fn list_topics(&self) -> Result<Vec<TopicName>, BrokerError> {
        Ok(Vec::new())
    }

    /// The ids of a topic's subscriptions, on a broker where a forgotten one would fill the topic.
    async fn list_subscriptions(&self, _topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        Ok(Vec::new())
    }

    /// How full a topic is, if it has a limit and the broker tells.
    async fn usage(&self, topic: &BrokerTopic) -> Option<Usage>;

    /// How full all topics are together, on a broker that limits that.
    async fn total_usage(&self) -> Option<Usage> {
        None
    }

    /// How many events a subscription has not acknowledged, if the broker tells.
    async fn backlog(&self, subscription: &BrokerSubscription) -> Option<u64>;

    /// When the oldest event that a subscription has not acknowledged was stored, if the broker tells. It may leave out
    /// events that are leased to this process.
    async fn oldest(&self, _subscription: &BrokerSubscription) -> Option<SystemTime> {
        None
    }

    /// Reads what a topic holds, and takes none of it. A topic has two parts while a disk is drained. Only a broker
    /// whose kind [is bounded](BrokerKind::is_bounded) tells all of it.
    async fn browse(&self, _topic: &BrokerTopic) -> Result<Vec<Contents>, BrokerError> {
        Ok(Vec::new())
    }

    /// Has a subscription get every event again that its topic has kept since `to`. It never skips an event that is
    /// still waiting, however old. Only a broker whose kind [can replay](BrokerKind::can_replay) is asked.
    async fn seek(&self, _subscription: &BrokerSubscription, _to: SystemTime) -> Result<(), BrokerError> {
        Err(BrokerError::Refused("this broker does not replay".to_owned()))
    }

    /// Resolves when the broker has become unable to store any event, or able again. [`Self::ensure_topic`] gives the cause.
    async fn health_changed(&self) {
        std::future::pending::<()>().await;
    }

    /// Resolves when this process can exit without losing events.
    async fn drained(&self) {}

    /// Sends what is still buffered, acknowledgements above all. It is the last call.
    async fn close(&self) {}
}

/// Says how many events in a row a subscriber does not want. The broker acknowledges those, and wakes no receiver.
pub(crate) type Sieve = dyn Fn(&[Outline]) -> usize + Send + Sync;

/// The messages of one subscription. It reads only a bounded amount ahead.
#[async_trait]
pub(crate) trait Receiver: Send {
    /// Waits for a message; none is lost if the call is cancelled. An error ends the receiver.
    async fn next(&mut self) -> Result<Message, BrokerError>;
}

/// A message that is leased to this process until its receipt is used or dropped, however long
/// that takes. The lease outlives the receiver.
pub(crate) struct Message {
    /// Others may write to a broker too, so not every message is an event.
    pub event: Result<Event, InvalidEvent>,
    pub published: SystemTime,
    pub receipt: Box<dyn Receipt>,
}

/// Settles a message. Dropping it gives the message back for redelivery.
#[async_trait]
pub(crate) trait Receipt: Send {
    /// Removes the message from the subscription. If that fails, it is delivered again.
    fn ack(self: Box<Self>);

    /// The message's place in its topic, on a broker that can [browse](Broker::browse).
    fn position(&self) -> u64 {
        0
    }

    /// Keeps `progress` with the message, on a broker that has a place for it.
    fn save(&mut self, _progress: Progress) {}

    /// What was last saved for the message, by this process or an earlier one.
    fn saved(&self) -> Option<Progress> {
        None
    }

    /// Whether [`Self::reread`] works, so that an event need not stay in memory while it waits.
    fn can_reread(&self) -> bool {
        false
    }

    /// Reads the message's event again. `None` if the broker no longer has it.
    async fn reread(&mut self) -> Result<Option<Event>, BrokerError> {
        Ok(None)
    }
}
