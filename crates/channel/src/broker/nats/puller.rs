//! Reads one consumer.
//!
//! The client's own message stream hides what it has read ahead, so those messages would lose their
//! leases behind a slow subscriber. Here each is leased from the moment that it arrives.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_nats::{
    StatusCode, Subject, Subscriber,
    jetstream::{
        self,
        consumer::{PullConsumer, pull::BatchConfig},
    },
};
use async_trait::async_trait;
use futures::StreamExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    format,
    leases::Leases,
    receipt::{StreamHandle, StreamReceipt},
    unavailable,
};
use crate::{
    broker::{Message, Receiver},
    model::broker::BrokerError,
};

const BATCH_MESSAGES: usize = 256;
/// A batch's bytes are those of the largest message, which is the server's limit and its subjects.
const SUBJECT_BYTES: usize = 4096;
/// One is asked for while the other is worked off.
const BATCHES_AHEAD: usize = 2;
const BATCH_EXPIRY: Duration = Duration::from_secs(15);
/// A server that has not even reported the expiry by then has lost the request.
const BATCH_DEADLINE: Duration = Duration::from_secs(18);

/// The batch's permit is freed with its last message.
type Pulled = Result<(Message, Arc<OwnedSemaphorePermit>), BrokerError>;

pub(super) struct Puller {
    pub stream: Arc<StreamHandle>,
    pub consumer: PullConsumer,
    pub leases: Leases,
    pub connection_lost: watch::Receiver<()>,
}

struct Pulling {
    pulled: mpsc::UnboundedReceiver<Pulled>,
    _task: AbortOnDropHandle<()>,
}

#[async_trait]
impl Receiver for Pulling {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        let pulled = self.pulled.recv().await.unwrap_or_else(|| Err(unavailable("the reader has stopped")));
        pulled.map(|(message, _)| message)
    }
}

impl Puller {
    pub(super) fn start(self) -> Box<dyn Receiver> {
        let (sender, pulled) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let mut connection_lost = self.connection_lost.clone();
            let Err(error) = tokio::select! {
                failed = self.pull(&sender) => failed,
                _ = connection_lost.changed() => Err(unavailable("the connection was lost")),
            };
            let _ = sender.send(Err(error));
        });
        Box::new(Pulling { pulled, _task: AbortOnDropHandle::new(task) })
    }

    async fn pull(&self, sender: &mpsc::UnboundedSender<Pulled>) -> Result<Infallible, BrokerError> {
        let client = self.stream.jetstream.client();
        let inbox = Subject::from(client.new_inbox());
        let mut answers = client.subscribe(inbox.clone()).await.map_err(unavailable)?;
        let batches = Arc::new(Semaphore::new(BATCHES_AHEAD));
        loop {
            let permit = Arc::new(Arc::clone(&batches).acquire_owned().await.map_err(unavailable)?);
            let max_bytes = client.max_payload() + SUBJECT_BYTES;
            let batch =
                BatchConfig { batch: BATCH_MESSAGES, max_bytes, expires: Some(BATCH_EXPIRY), ..Default::default() };
            self.consumer.request_batch(batch, inbox.clone()).await.map_err(unavailable)?;
            let forward = |message| drop(sender.send(Ok((message, Arc::clone(&permit)))));
            let trouble = match timeout(BATCH_DEADLINE, self.read_batch(&mut answers, max_bytes, forward)).await {
                Ok(Ok(())) => continue,
                Ok(Err(trouble)) => trouble,
                Err(_) => "a request for messages went unanswered".to_owned(),
            };
            // Not every version of the server says so when the consumer is gone.
            let info = self.consumer.cached_info();
            super::consumer_info(&self.stream.jetstream, &info.stream_name, &info.name)
                .await
                .map_err(super::unsubscribed)?;
            return Err(unavailable(trouble));
        }
    }

    /// A batch that reaches its count or its bytes exactly ends without a word from the server.
    async fn read_batch(
        &self,
        answers: &mut Subscriber,
        max_bytes: usize,
        forward: impl Fn(Message),
    ) -> Result<(), String> {
        let (mut count, mut bytes) = (0, 0);
        while count < BATCH_MESSAGES && bytes < max_bytes {
            let answer = answers.next().await.ok_or("the client has closed")?;
            match (answer.status, answer.description.as_deref().unwrap_or_default()) {
                (None | Some(StatusCode::OK), _) => {}
                (Some(StatusCode::TIMEOUT), _) => break,
                (Some(_), "Message Size Exceeds MaxBytes" | "Batch Completed") if count > 0 => break,
                (Some(status), description) => {
                    return Err(format!("a request for messages got {status} {description}"));
                }
            }
            (count, bytes) = (count + 1, bytes + answer.length);
            self.leased(answer).map(&forward);
        }
        Ok(())
    }

    /// `None` for a stray message, which JetStream did not send.
    fn leased(&self, message: async_nats::Message) -> Option<Message> {
        let message = jetstream::Message { message, context: self.stream.jetstream.clone() };
        let info = message.info().ok()?;
        let (sequence, published) = (info.stream_sequence, SystemTime::from(info.published));
        let lease = self.leases.hold(message.reply.clone()?, self.consumer.cached_info().config.ack_wait);
        let receipt = Box::new(StreamReceipt { lease, stream: Arc::clone(&self.stream), sequence, published });
        Some(Message { event: format::event(message.headers.as_ref(), &message.payload), published, receipt })
    }
}
