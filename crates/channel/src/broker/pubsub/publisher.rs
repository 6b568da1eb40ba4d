//! Publishing to one topic, in batches.

use std::{sync::Arc, time::Duration};

use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::{
    client::{BasePublisher, Publisher},
    error::PublishError,
    model::Message,
};
use tokio::{sync::Semaphore, time::timeout};

use super::{message, session::Session};
use crate::{
    broker::BrokerError,
    google::call::{CallError, DEADLINE, unavailable},
};

/// How long an event waits for others to share its request.
const BATCH_DELAY: Duration = Duration::from_millis(2);
/// How many bytes may be on their way to one topic. Google's publisher has no bound of its own.
const ROOM: usize = 32 << 20;
/// What a message on its way costs beyond its own bytes.
const OVERHEAD: usize = 1 << 10;

pub(super) struct TopicPublisher {
    topic: String,
    publisher: Publisher,
    room: Arc<Semaphore>,
}

impl TopicPublisher {
    pub(super) fn new(client: &BasePublisher, topic: &str) -> Self {
        let publisher = client.publisher(topic).set_delay_threshold(BATCH_DELAY).build();
        Self { topic: topic.to_owned(), publisher, room: Arc::new(Semaphore::new(ROOM)) }
    }

    pub(super) async fn publish(&self, message: Message, session: &Session) -> Result<(), BrokerError> {
        let cost = u32::try_from(message::size(&message) + OVERHEAD).map_err(|_| BrokerError::TooLarge)?;
        let room = Arc::clone(&self.room).try_acquire_many_owned(cost).map_err(|_| BrokerError::Full)?;
        let stored = self.publisher.publish(message);
        // The message stays in memory even if its producer hangs up, and so must keep its room.
        let stored = tokio::spawn(async move { (stored.await, room).0 });
        let error = match timeout(DEADLINE, stored).await {
            Ok(Ok(Ok(_id))) => return Ok(()),
            Ok(Ok(Err(PublishError::Rpc(error)))) => CallError::from(&*error),
            Ok(Ok(Err(error))) => return Err(unavailable("publish", &error)),
            Ok(Err(error)) => return Err(unavailable("publish", &error)),
            Err(_) => CallError::timed_out(),
        };
        session.note(&error);
        Err(match error.code {
            Some(Code::NotFound) => BrokerError::TopicMissing,
            _ => error.doing(format_args!("publish to {}", self.topic)),
        })
    }
}
