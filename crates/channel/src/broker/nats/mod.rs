//! NATS JetStream: a stream for each topic, and a durable pull consumer for each subscription.

mod api;
mod args;
mod auth;
mod browse;
mod connection;
mod consumers;
mod format;
mod in_order;
mod leases;
mod puller;
mod read_ahead;
mod receipt;
mod replay;
mod size_limits;
mod sole_reader;
mod streams;
#[cfg(test)]
mod tests;

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_trait::async_trait;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::{sync::Semaphore, time::timeout};

use self::{
    api::{STREAM_PREFIX, refused, stream_name, subject, unavailable, unsubscribed},
    args::StreamSettings,
    connection::{CALL_TIMEOUT, Connection},
    consumers::ConsumerInfo,
    leases::{Leases, MIN_ACK_WAIT},
    puller::Puller,
    read_ahead::ReadAhead,
    receipt::StreamHandle,
    size_limits::SizeLimits,
    sole_reader::SoleReader,
};
use super::{Broker, Receiver, contents::Contents};
use crate::model::{
    event::Event,
    storage::broker::{
        Admission, BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Published,
        SubscriptionSettings, TopicName, Usage,
    },
};

pub(crate) use self::args::NatsArgs;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a producer waits to learn whether a stream is gone. One without a leader may not answer at all.
const MISSING_CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// How many messages are read again at once. More could overrun the server's buffer for our connection.
const MAX_REREADS: usize = 8;
/// How full a stream may be before the events that it keeps only for a replay make space.
const MAX_PERCENT_WITH_WINDOW: u8 = 75;

pub(crate) struct NatsBroker {
    /// The connection for publishing and for the API.
    writer: Connection,
    /// The connection for deliveries. It is separate, so that a producer's answer never queues behind them.
    reader: Connection,
    stream: StreamSettings,
    size_limits: SizeLimits,
    leases: Leases,
    read_ahead: ReadAhead,
    rereads: Arc<Semaphore>,
}

/// One page of a list of streams or of consumers.
#[derive(Deserialize)]
struct Page<Item> {
    total: usize,
    #[serde(alias = "streams", alias = "consumers")]
    items: Option<Vec<Item>>,
}

impl NatsBroker {
    /// Makes the broker without waiting for a server. The returned task must run until the process exits.
    pub(crate) async fn new(args: &NatsArgs) -> anyhow::Result<(Self, impl Future<Output = ()> + use<>)> {
        let writer = Connection::open(args, "quintet-channel").await?;
        let reader = Connection::open(args, "quintet-channel-reader").await?;
        let (leases, task) = Leases::new(reader.client().clone());
        let broker = Self {
            writer,
            reader,
            stream: args.stream,
            size_limits: SizeLimits::default(),
            leases,
            read_ahead: ReadAhead::default(),
            rereads: Arc::new(Semaphore::new(MAX_REREADS)),
        };
        Ok((broker, task))
    }

    fn limit(&self, topic: &BrokerTopic) -> u64 {
        topic.limit(self.stream.max_size)
    }

    async fn consumer_info(&self, subscription: &BrokerSubscription) -> Result<ConsumerInfo, BrokerError> {
        consumers::info(&self.writer, &stream_name(&subscription.topic), &subscription.id).await.map_err(unsubscribed)
    }

    async fn consumer_names(&self, topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        self.list(&format!("CONSUMER.NAMES.{}", stream_name(topic))).await
    }

    async fn delete_consumer(&self, topic: &BrokerTopic, name: &str) -> Result<(), BrokerError> {
        consumers::delete(&self.writer, topic, name).await
    }

    async fn list<Item: DeserializeOwned>(&self, call: &str) -> Result<Vec<Item>, BrokerError> {
        let mut all = Vec::new();
        loop {
            let page: Page<Item> = self.writer.call(call, &json!({ "offset": all.len() })).await?;
            let items = page.items.unwrap_or_default();
            let is_last = items.is_empty() || all.len() + items.len() >= page.total;
            all.extend(items);
            if is_last {
                return Ok(all);
            }
        }
    }

    /// How many bytes a topic holds. If that is much, its replay window is shortened first.
    async fn used_after_making_space(&self, topic: &BrokerTopic) -> Result<u64, BrokerError> {
        let state = streams::info(&self.writer, topic).await?.state;
        let usage = Usage { used: state.bytes, limit: self.limit(topic) };
        if topic.replay_window.is_none() || !usage.reaches(MAX_PERCENT_WITH_WINDOW) {
            return Ok(state.bytes);
        }
        self.halve_window(topic, &state).await?;
        Ok(streams::info(&self.writer, topic).await?.state.bytes)
    }

    async fn store(
        &self,
        topic: &BrokerTopic,
        subject: &String,
        event: &Event,
        admission: Admission,
    ) -> Result<Published, BrokerError> {
        let used = || Box::pin(self.used_after_making_space(topic));
        let size = format::stored_size(subject, event, admission);
        let (limit, acquire) = (self.limit(topic), |limit| self.size_limits.acquire(subject, size, limit, used));
        // The plain limit is tried first, as each change of the limit costs a question to the server.
        let _permit = match acquire(limit).await {
            Err(BrokerError::Full) if admission == Admission::Replacement => {
                acquire(admission.limit(limit, size)).await?
            }
            permit => permit?,
        };
        let (headers, body) = (format::headers(event, admission), event.body().clone());
        let sent = self.writer.jetstream().publish_with_headers(subject.clone(), headers, body).await;
        let answer = sent.map_err(|error| not_published(&error))?.await;
        match answer.map_err(|error| not_published(&error)) {
            // Nothing answers for a stream that is electing a leader either.
            Err(BrokerError::TopicMissing) => {
                match Box::pin(timeout(MISSING_CHECK_TIMEOUT, streams::info(&self.writer, topic))).await {
                    Ok(Err(error)) => Err(error),
                    Ok(Ok(_)) | Err(_) => Err(unavailable("no server takes the stream's messages")),
                }
            }
            // A cluster gives no sequence while it has yet to store the first, which may still fail.
            Ok(ack) if ack.duplicate && ack.sequence == 0 => Err(unavailable("an equal event is still being stored")),
            answer => answer.map(|ack| if ack.duplicate { Published::Duplicate } else { Published::Stored }),
        }
    }
}

#[async_trait]
impl Broker for NatsBroker {
    fn kind(&self) -> BrokerKind {
        BrokerKind::Nats
    }

    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError> {
        if !create {
            return streams::info(&self.writer, topic).await.map(|_| Provisioned::default());
        }
        let created = streams::ensure(&self.writer, topic, self.stream, self.limit(topic)).await?;
        if !created || topic.replay_window.is_some() {
            self.move_window(topic).await?;
        }
        Ok(Provisioned { created, project: None })
    }

    async fn delete_topic(&self, topic: &BrokerTopic) -> Result<(), BrokerError> {
        self.writer.delete(&format!("STREAM.DELETE.{}", stream_name(topic))).await
    }

    async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        let created = consumers::ensure(&self.writer, subscription, settings.ack_deadline.max(MIN_ACK_WAIT)).await?;
        Ok(Provisioned { created, project: None })
    }

    async fn delete_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        self.delete_consumer(&subscription.topic, &subscription.id).await
    }

    async fn publish_as(
        &self,
        topic: &BrokerTopic,
        event: &Event,
        admission: Admission,
    ) -> Result<Published, BrokerError> {
        let subject = subject(topic);
        let stored =
            timeout(CALL_TIMEOUT, self.writer.run(&subject, self.store(topic, &subject, event, admission))).await;
        stored.unwrap_or_else(|_| Err(unavailable("an event was not stored in time")))
    }

    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        let (name, config) = (stream_name(&subscription.topic), self.consumer_info(subscription).await?.config);
        let sole_reader = if settings.ordered {
            Some(SoleReader::acquire(&self.reader, &name, &subscription.id).await?)
        } else {
            None
        };
        let rereads = Arc::clone(&self.rereads);
        let stream = StreamHandle { connection: self.reader.clone(), name, rereads, _sole_reader: sole_reader };
        let puller = Puller {
            config,
            stream: Arc::new(stream),
            consumer: subscription.id.clone(),
            ack_deadline: settings.ack_deadline,
            leases: self.leases.clone(),
            read_ahead: self.read_ahead.clone(),
            last_delivery: None,
        };
        if settings.ordered { in_order::open(puller).await } else { Ok(puller.start()) }
    }

    async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        self.consumer_info(subscription).await.map(drop)
    }

    async fn list_topics(&self) -> Result<Vec<TopicName>, BrokerError> {
        #[derive(Deserialize)]
        struct Listed {
            config: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
            description: Option<String>,
        }
        let topic_of = |Listed { config }| {
            let (namespace, id) = config.description.as_ref()?.split_once('/')?;
            let topic = TopicName { namespace: namespace.to_owned(), id: id.to_owned() };
            config.name.starts_with(STREAM_PREFIX).then_some(topic)
        };
        Ok(self.list("STREAM.LIST").await?.into_iter().filter_map(topic_of).collect())
    }

    async fn list_subscriptions(&self, topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        let mut names = self.consumer_names(topic).await?;
        names.retain(|name| !name.starts_with(replay::WINDOW_PREFIX) && !name.starts_with(browse::BROWSE_PREFIX));
        Ok(names)
    }

    async fn usage(&self, topic: &BrokerTopic) -> Option<Usage> {
        let info = streams::info(&self.writer, topic).await.ok()?;
        let servers_limit = u64::try_from(info.config.max_bytes).unwrap_or(u64::MAX);
        Some(Usage { used: info.state.bytes, limit: self.limit(topic).min(servers_limit) })
    }

    async fn backlog(&self, subscription: &BrokerSubscription) -> Option<u64> {
        let info = self.consumer_info(subscription).await.ok()?;
        let events = info.num_pending + info.num_ack_pending;
        if info.num_pending == 0 || info.num_ack_pending == 0 {
            return Some(events);
        }
        // NATS 2.9.10 counts a message in both figures after one is given back while nobody reads.
        Some(events.min(streams::info(&self.writer, &subscription.topic).await.ok()?.state.messages))
    }

    async fn oldest(&self, subscription: &BrokerSubscription) -> Option<SystemTime> {
        self.oldest_unacknowledged(subscription).await.ok()?.map(SystemTime::from)
    }

    async fn browse(&self, topic: &BrokerTopic) -> Result<Vec<Contents>, BrokerError> {
        Ok(vec![self.contents(topic).await?])
    }

    async fn seek(&self, subscription: &BrokerSubscription, to: SystemTime) -> Result<(), BrokerError> {
        self.move_back(subscription, to.try_into().map_err(unavailable)?).await
    }

    async fn close(&self) {
        let _ = timeout(FLUSH_TIMEOUT, self.leases.flush()).await;
    }
}

fn not_published(error: &PublishError) -> BrokerError {
    match (error.kind(), error.source().and_then(|source| source.downcast_ref())) {
        (PublishErrorKind::StreamNotFound, _) => BrokerError::TopicMissing,
        (PublishErrorKind::MaxPayloadExceeded, _) => BrokerError::TooLarge,
        (_, Some(answer)) => refused(answer),
        (_, None) => unavailable(error),
    }
}
