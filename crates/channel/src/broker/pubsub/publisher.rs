//! Publishing to one topic, in batches.

use std::{sync::Arc, time::Duration};

use google_cloud_pubsub::{
    client::{BasePublisher, Publisher},
    error::PublishError,
    model::Message,
};
use tokio::{sync::Semaphore, time::timeout};

use super::message;
use crate::{
    google::call::{CallError, DEADLINE, unavailable},
    model::broker::BrokerError,
};

/// How long an event waits for others to share its request.
const BATCH_DELAY: Duration = Duration::from_millis(2);
/// How many bytes may be on their way to one topic. Google's publisher has no bound of its own.
const MAX_PENDING_BYTES: usize = 32 << 20;
/// What a message on its way costs beyond its own bytes.
const OVERHEAD: usize = 1 << 10;

pub(super) struct TopicPublisher {
    publisher: Publisher,
    memory: Arc<Semaphore>,
}

impl TopicPublisher {
    pub(super) fn new(client: &BasePublisher, topic: &str) -> Self {
        let publisher = client.publisher(topic).set_delay_threshold(BATCH_DELAY).build();
        Self { publisher, memory: Arc::new(Semaphore::new(MAX_PENDING_BYTES)) }
    }

    /// Publishes a message. The outer error is this process's own, and the inner one is Pub/Sub's answer.
    pub(super) async fn publish(&self, message: Message) -> Result<Result<(), CallError>, BrokerError> {
        let cost = u32::try_from(message::size(&message) + OVERHEAD).map_err(|_| BrokerError::TooLarge)?;
        let memory = Arc::clone(&self.memory).try_acquire_many_owned(cost).map_err(|_| BrokerError::Full)?;
        let stored = self.publisher.publish(message);
        // The permit moves to a task, because the message stays in memory even if its producer hangs up.
        let stored = tokio::spawn(async move { (stored.await, memory).0 });
        let Ok(joined) = timeout(DEADLINE, stored).await else { return Ok(Err(CallError::timed_out())) };
        match joined.map_err(|error| unavailable("publish", &error))? {
            Ok(_id) => Ok(Ok(())),
            Err(PublishError::Rpc(error)) => Ok(Err(CallError::from(&*error))),
            Err(error) => Err(unavailable("publish", &error)),
        }
    }
}
