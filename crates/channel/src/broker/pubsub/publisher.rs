//! Publishing to one topic, in batches.

use std::{sync::Arc, time::Duration};

use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::{
    client::{BasePublisher, Publisher},
    error::PublishError,
    model::Message,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::message;
use crate::{
    google::call::{CallError, DEADLINE, unavailable},
    model::storage::broker::BrokerError,
};

/// How long an event waits for others to share its request.
const BATCH_DELAY: Duration = Duration::from_millis(2);
/// How many bytes may be on their way to one topic. Google's publisher has no bound of its own.
const MAX_PENDING_BYTES: usize = 32 << 20;
/// The part of that which only small messages may use, so that large ones cannot shut them out.
const RESERVED_BYTES: usize = 4 << 20;
const SMALL_MESSAGE_BYTES: usize = 64 << 10;
/// What a message on its way costs beyond its own bytes.
const OVERHEAD: usize = 1 << 10;

pub(super) struct TopicPublisher {
    client: BasePublisher,
    topic: String,
    batched: Publisher,
    memory: Arc<Semaphore>,
}

impl TopicPublisher {
    pub(super) fn new(client: &BasePublisher, topic: &str) -> Self {
        Self {
            batched: client.publisher(topic).set_delay_threshold(BATCH_DELAY).build(),
            client: client.clone(),
            topic: topic.to_owned(),
            memory: Arc::new(Semaphore::new(MAX_PENDING_BYTES)),
        }
    }

    /// Publishes a message. The outer error is this process's own, and the inner one is Pub/Sub's answer.
    pub(super) async fn publish(&self, message: Message) -> Result<Result<(), CallError>, BrokerError> {
        let single = || self.client.publisher(&self.topic).set_message_count_threshold(1).build();
        let answer = async {
            // A publisher keeps a task for every ordering key that it has seen, and refuses a key after one failure.
            if !message.ordering_key.is_empty() {
                return self.send(&single(), message).await;
            }
            match self.send(&self.batched, message.clone()).await? {
                // One invalid message fails its whole batch, and the answer does not say which.
                Err(error) if error.is(Code::InvalidArgument) => self.send(&single(), message).await,
                answer => Ok(answer),
            }
        };
        timeout(DEADLINE, answer).await.unwrap_or_else(|_| Ok(Err(CallError::timed_out())))
    }

    async fn send(&self, publisher: &Publisher, message: Message) -> Result<Result<(), CallError>, BrokerError> {
        let memory = acquire(&self.memory, message::size(&message))?;
        let stored = publisher.publish(message);
        // The permit moves to a task, because the message stays in memory even if its producer hangs up.
        let stored = tokio::spawn(async move { (stored.await, memory).0 });
        match stored.await.map_err(|error| unavailable("publish", &error))? {
            Ok(_id) => Ok(Ok(())),
            Err(PublishError::Rpc(error)) => Ok(Err(CallError::from(&*error))),
            Err(error) => Err(unavailable("publish", &error)),
        }
    }
}

fn acquire(memory: &Arc<Semaphore>, size: usize) -> Result<OwnedSemaphorePermit, BrokerError> {
    let cost = size + OVERHEAD;
    if size > SMALL_MESSAGE_BYTES && memory.available_permits() < cost + RESERVED_BYTES {
        return Err(BrokerError::Full);
    }
    let cost = u32::try_from(cost).map_err(|_| BrokerError::TooLarge)?;
    Arc::clone(memory).try_acquire_many_owned(cost).map_err(|_| BrokerError::Full)
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    #[test]
    fn large_messages_leave_room_for_small_ones() {
        let memory = Arc::new(Semaphore::new(MAX_PENDING_BYTES));
        let fill = |size| from_fn(|| acquire(&memory, size).ok()).collect::<Vec<_>>();
        let (large, small) = (fill(SMALL_MESSAGE_BYTES + 1), fill(SMALL_MESSAGE_BYTES));
        assert_eq!((large.len(), small.len()), (441, 63));
    }
}
