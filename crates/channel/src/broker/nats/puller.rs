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
    jetstream::{self, consumer::pull::BatchConfig},
};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    api::{unavailable, unsubscribed},
    consumers::{self, ConsumerConfig, ConsumerInfo, Position},
    format,
    leases::{Leases, MIN_ACK_WAIT},
    read_ahead::{Expected, OWN_BYTES, PullPermit, PullSize, ReadAhead},
    receipt::{StreamHandle, StreamReceipt},
    streams::duration,
};
use crate::{
    broker::{Message, Receiver},
    model::storage::broker::BrokerError,
};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// After this long without a message or a heartbeat, a pull may have been lost with the consumer's leader.
const SILENCE: Duration = Duration::from_millis(2500);
/// How long after its expiry a short pull is given up on an older server, which can drop an expired pull without a word.
const EXPIRY_GRACE: Duration = Duration::from_millis(100);
/// How often a consumer without a leader is asked for. Such a request may get no answer at all.
const LEADER_POLL: Duration = Duration::from_millis(500);
const LEADER_POLLS: usize = 30;
/// How many pulls in a row may be lost, while the consumer has a leader, before that counts as a refusal.
const MAX_LOST_PULLS: usize = 3;

/// A message, and its share of the reader's one turn to pull.
type Pulled = Result<(Message, Arc<OwnedSemaphorePermit>), BrokerError>;

pub(super) struct Puller {
    pub stream: Arc<StreamHandle>,
    /// The name of the consumer.
    pub consumer: String,
    pub config: ConsumerConfig,
    pub ack_deadline: Duration,
    pub leases: Leases,
    pub read_ahead: ReadAhead,
    /// The consumer's count of deliveries at the last message, if none may be missed.
    pub last_delivery: Option<u64>,
}

struct Pulling {
    pulled: mpsc::UnboundedReceiver<Pulled>,
    /// The turn of the message that was handed out last. It counts as read ahead until the next is asked for.
    last: Option<Arc<OwnedSemaphorePermit>>,
}

#[async_trait]
impl Receiver for Pulling {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        self.last = None;
        let (message, turn) = self.pulled.recv().await.unwrap_or_else(|| Err(unavailable("the reader has stopped")))?;
        self.last = Some(turn);
        Ok(message)
    }
}

/// What one pull brought, and how it ended.
struct Outcome {
    count: usize,
    bytes: usize,
    end: End,
}

enum End {
    /// The pull was filled, or expired.
    Done,
    /// The next message did not fit.
    NextTooLarge,
    /// The server no longer has the pull.
    Lost,
    /// The server said no, in these words.
    Refused(String),
}

impl Puller {
    pub(super) fn start(mut self) -> Box<dyn Receiver> {
        let (sender, pulled) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut permit = PullPermit::default();
            if let Err(error) = self.serve(&sender, &mut permit).await {
                let _ = sender.send(Err(error));
                // The permit covers the messages that are still queued before the error.
                sender.closed().await;
            }
        });
        Box::new(Pulling { pulled, last: None })
    }

    /// Pulls until the receiver has gone. What has arrived by then is given back, or it would wait out the ack deadline.
    async fn serve(
        &mut self,
        sender: &mpsc::UnboundedSender<Pulled>,
        permit: &mut PullPermit,
    ) -> Result<(), BrokerError> {
        let stream = Arc::clone(&self.stream);
        let inbox = stream.connection.client().new_inbox();
        let mut answers = stream.connection.client().subscribe(format!("{inbox}.*")).await.map_err(unavailable)?;
        // The subjects for pulls, acknowledgements and info all name the stream and the consumer.
        let subject = format!("{}.{}", stream.name, self.consumer);
        let ended = tokio::select! {
            Err(error) = stream.connection.run(&subject, self.keep_pulling(&inbox, &mut answers, sender, permit)) => Err(error),
            () = sender.closed() => Ok(()),
        };
        while let Some(Some(answer)) = answers.next().now_or_never() {
            drop(self.leased(answer));
        }
        ended
    }

    /// From now on, a delivery that goes to another reader or is lost on its way is an error.
    pub(super) fn follow_deliveries_after(&mut self, count: u64) {
        self.last_delivery = Some(count);
    }

    /// The next message, with its sequence in the stream, if there is one now.
    pub(super) async fn pull_one(&mut self) -> Result<Option<(u64, Message)>, BrokerError> {
        let stream = Arc::clone(&self.stream);
        let (client, subject) = (stream.connection.client(), format!("{}.{}", stream.name, self.consumer));
        let (size, _permit) = self.read_ahead.acquire(Expected::Large { over: usize::MAX }, client.max_payload()).await;
        let (request, reply, mut pulled) = (request(size, &self.config), Subject::from(client.new_inbox()), None);
        let mut answers = client.subscribe(reply.clone()).await.map_err(unavailable)?;
        let pull =
            self.pull(&request, SILENCE, &reply, &mut answers, |sequence, message| pulled = Some((sequence, message)));
        if let End::Refused(words) = stream.connection.run(&subject, pull).await?.end {
            self.adopt_limits(size, &request, &words).await?;
        }
        Ok(pulled)
    }

    async fn keep_pulling(
        &mut self,
        inbox: &str,
        answers: &mut Subscriber,
        sender: &mpsc::UnboundedSender<Pulled>,
        permit: &mut PullPermit,
    ) -> Result<Infallible, BrokerError> {
        let client = self.stream.connection.client().clone();
        let turns = Arc::new(Semaphore::new(1));
        let (mut expected, mut number, mut lost) = (Expected::Little, 0_u64, 0);
        let mut large_due_until = Instant::now();
        loop {
            let turn = Arc::new(Arc::clone(&turns).acquire_owned().await.map_err(unavailable)?);
            *permit = PullPermit::default();
            let size;
            (size, *permit) = self.read_ahead.acquire(expected, client.max_payload()).await;
            let request = request(size, &self.config);
            // Each pull has its own subject, so that a late status is not taken for the next pull's.
            number += 1;
            let reply = Subject::from(format!("{inbox}.{number}"));
            let forward = |_, message| drop(sender.send(Ok((message, Arc::clone(&turn)))));
            let silence = silence(size, client.is_server_compatible(2, 11, 0));
            let Outcome { count, bytes, end } = self.pull(&request, silence, &reply, answers, forward).await?;
            permit.shrink_to(bytes);

            lost = if matches!(end, End::Lost) && count == 0 && silence == SILENCE { lost + 1 } else { 0 };
            expected = Expected::after(count, bytes);
            match end {
                End::NextTooLarge if count == 0 => {
                    expected = Expected::Large { over: size.bytes.unwrap_or_default() };
                    // Before 2.10.16 a redelivery that does not fit is put off for an ack wait, each time again.
                    if !client.is_server_compatible(2, 10, 16) {
                        large_due_until = Instant::now() + duration(self.config.ack_wait) * 2;
                    }
                }
                End::Lost if lost == MAX_LOST_PULLS => {
                    return Err(BrokerError::Refused("NATS does not answer requests for messages".to_owned()));
                }
                End::Refused(words) => self.adopt_limits(size, &request, &words).await?,
                _ if bytes > OWN_BYTES => large_due_until = Instant::now(),
                _ if Instant::now() < large_due_until => expected = Expected::Large { over: 0 },
                End::Done | End::NextTooLarge | End::Lost => {}
            }
        }
    }

    /// Sends one pull, and forwards its messages with their sequences in the stream.
    async fn pull(
        &mut self,
        request: &BatchConfig,
        silence: Duration,
        reply: &Subject,
        answers: &mut Subscriber,
        mut forward: impl FnMut(u64, Message),
    ) -> Result<Outcome, BrokerError> {
        let StreamHandle { connection, name, .. } = &*self.stream;
        let subject = connection.api_subject(&format!("CONSUMER.MSG.NEXT.{name}.{}", self.consumer));
        let payload = serde_json::to_vec(request).map_err(unavailable)?;
        connection.client().publish_with_reply(subject, reply.clone(), payload.into()).await.map_err(unavailable)?;
        let (mut outcome, mut due) = (Outcome { count: 0, bytes: 0, end: End::Done }, request.batch);
        // A pull that reaches its count or its bytes exactly may end without a word from the server.
        while outcome.count < due && (request.max_bytes == 0 || outcome.bytes < request.max_bytes) {
            let Some(answer) = self.next_answer(answers, silence).await? else {
                return Ok(Outcome { end: End::Lost, ..outcome });
            };
            let Some(status) = answer.status.filter(|&status| status != StatusCode::OK) else {
                outcome.count += 1;
                outcome.bytes += answer.length;
                if let Some((position, message)) = self.leased(answer) {
                    self.count_delivery(position.consumer_seq)?;
                    forward(position.stream_seq, message);
                }
                continue;
            };
            if answer.subject != *reply {
                continue;
            }
            outcome.end = match (status, answer.description.as_deref().unwrap_or_default()) {
                (StatusCode::IDLE_HEARTBEAT, _) | (_, "Batch Completed") => continue,
                (StatusCode::TIMEOUT, _) => End::Done,
                (_, "Message Size Exceeds MaxBytes") => End::NextTooLarge,
                (StatusCode::NO_RESPONDERS, _) | (_, "Leadership Change" | "Server Shutdown" | "Consumer Deleted") => {
                    sleep(LEADER_POLL).await;
                    Box::pin(self.consumer_info()).await?;
                    End::Lost
                }
                (_, description) => End::Refused(format!("{status} {description}")),
            };
            // In a cluster the status can overtake messages, which wait for a quorum. It tells how many were sent.
            due = unsent(&answer).map_or(0, |unsent| request.batch.saturating_sub(unsent));
        }
        Ok(outcome)
    }

    fn count_delivery(&mut self, count: u64) -> Result<(), BrokerError> {
        match &mut self.last_delivery {
            Some(last) if count != *last + 1 => return Err(unavailable("a message did not reach its ordered reader")),
            Some(last) => *last = count,
            None => {}
        }
        Ok(())
    }

    /// The next message or status. `None` if the pull is lost.
    async fn next_answer(
        &self,
        answers: &mut Subscriber,
        silence: Duration,
    ) -> Result<Option<async_nats::Message>, BrokerError> {
        // The consumer's info comes over the same connection, so it cannot overtake answers that are merely slow.
        let lost = async {
            sleep(silence).await;
            Box::pin(self.consumer_info()).await
        };
        tokio::select! {
            biased;
            answer = answers.next() => answer.map(Some).ok_or_else(|| unavailable("the client has closed")),
            info = lost => info.map(|_| None),
        }
    }

    /// The consumer's info, as soon as it has a leader. Not every server tells a pull that its consumer is gone.
    pub(super) async fn consumer_info(&self) -> Result<ConsumerInfo, BrokerError> {
        let StreamHandle { connection, name, .. } = &*self.stream;
        for _ in 0..LEADER_POLLS {
            let pause = sleep(LEADER_POLL);
            match timeout(LEADER_POLL, consumers::info(connection, name, &self.consumer)).await {
                Ok(Ok(info)) if info.awaits_leader() => pause.await,
                Ok(Err(BrokerError::Unavailable(_))) | Err(_) => pause.await,
                Ok(answer) => return answer.map_err(unsubscribed),
            }
        }
        Err(unavailable("the consumer has no leader"))
    }

    /// Reads the consumer's limits again after a refusal. It is an error if they do not explain it.
    async fn adopt_limits(&mut self, size: PullSize, refused: &BatchConfig, words: &str) -> Result<(), BrokerError> {
        let info = self.consumer_info().await?;
        if request(size, &info.config) == *refused {
            return Err(BrokerError::Refused(format!("NATS refused a request for messages: {words}")));
        }
        self.config = info.config;
        Ok(())
    }

    /// `None` for a stray message, which JetStream did not send.
    fn leased(&self, message: async_nats::Message) -> Option<(Position, Message)> {
        let message = jetstream::Message { message, context: self.stream.connection.jetstream().clone() };
        let info = message.info().ok()?;
        let (sequence, published) = (info.stream_sequence, SystemTime::from(info.published));
        let position = Position { consumer_seq: info.consumer_sequence, stream_seq: sequence };
        // The leader may be about to change the consumer, so a lease must suit the old and the new wait.
        let ack_wait = duration(self.config.ack_wait).min(self.ack_deadline).max(MIN_ACK_WAIT);
        let lease = self.leases.hold(message.reply.clone()?, sequence, ack_wait);
        let receipt = Box::new(StreamReceipt { lease, stream: Arc::clone(&self.stream), sequence, published });
        let event = format::event(message.headers.as_ref(), &message.payload);
        Some((position, Message { event, published, receipt }))
    }
}

/// A request for `size`, cut down to the consumer's limits. A limit of zero is none.
fn request(size: PullSize, limits: &ConsumerConfig) -> BatchConfig {
    let within = |wanted: usize, limit: i64| match usize::try_from(limit) {
        Ok(0) | Err(_) => wanted,
        Ok(limit) => wanted.min(limit),
    };
    let expiry = if limits.max_expires == 0 { size.expiry } else { size.expiry.min(duration(limits.max_expires)) };
    BatchConfig {
        batch: within(size.messages, limits.max_batch),
        max_bytes: size.bytes.map_or(0, |bytes| within(bytes, limits.max_bytes)),
        expires: Some(expiry),
        // The server wants room for two heartbeats. A shorter pull reports its expiry soon enough.
        idle_heartbeat: if expiry >= HEARTBEAT * 2 { HEARTBEAT } else { Duration::ZERO },
        ..BatchConfig::default()
    }
}

/// How long a pull of `size` may stay without an answer. Messages that come later still reach the next pull.
fn silence(size: PullSize, reports_every_expiry: bool) -> Duration {
    if reports_every_expiry { SILENCE } else { SILENCE.min(size.expiry + EXPIRY_GRACE) }
}

/// How many of a pull's messages the server has not sent, as the status that ends the pull tells.
fn unsent(status: &async_nats::Message) -> Option<usize> {
    status.headers.as_ref()?.get("Nats-Pending-Messages")?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_short_pull_that_an_older_server_drops_is_given_up_soon_after_its_expiry() {
        let size = async |expected| ReadAhead::default().acquire(expected, 1 << 20).await.0;
        let (short, long) = (size(Expected::Backlog).await, size(Expected::Little).await);
        assert_eq!(silence(short, false), Duration::from_millis(200));
        assert_eq!([silence(short, true), silence(long, false)], [SILENCE; 2]);
    }
}
