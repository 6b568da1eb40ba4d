//! NATS JetStream: a stream for each topic, and a durable pull consumer for each subscription.

mod connection;
mod format;
mod leases;
mod puller;
mod read_ahead;
mod receipt;
#[cfg(test)]
mod tests;

use std::{error::Error, fmt::Display, sync::Arc, time::Duration};

use async_nats::jetstream::{
    self, ErrorCode,
    consumer::{self, AckPolicy, Consumer, DeliverPolicy, pull},
    context::{PublishError, PublishErrorKind},
    response::Response,
    stream::{self, DiscardPolicy, RetentionPolicy, StorageType},
};
use async_trait::async_trait;
use data_encoding::HEXLOWER;
use futures::TryStreamExt;
use reconcile_core::service::Fatal;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::{sync::Semaphore, time::timeout};

use self::{
    connection::{Connection, StreamSettings},
    leases::{Leases, MIN_ACK_WAIT},
    puller::Puller,
    read_ahead::ReadAhead,
    receipt::StreamHandle,
};
use super::{Broker, Receiver};
use crate::model::{
    broker::{BrokerError, BrokerKind, Provisioned, Subscription, SubscriptionSettings, Topic, TopicName, Usage},
    event::Event,
};

pub(crate) use self::connection::NatsArgs;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// How many messages are read again at once. More could overrun the server's buffer for our connection.
const MAX_REREADS: usize = 8;
/// The limit on unacknowledged messages. It is well above what one replica holds, so waiting retries do not
/// stop the consumer.
const MAX_ACK_PENDING: i64 = 100_000;

pub(crate) struct NatsBroker {
    /// The connection for publishing and for the API.
    writer: Connection,
    /// The connection for deliveries. It is separate, so that a producer's answer never queues behind them.
    reader: Connection,
    stream: StreamSettings,
    leases: Leases,
    read_ahead: ReadAhead,
    rereads: Arc<Semaphore>,
}

impl NatsBroker {
    /// Makes the broker without waiting for a server. The returned task must run until the process exits.
    pub(crate) async fn new(args: &NatsArgs) -> Result<(Self, impl Future<Output = ()> + use<>), Fatal> {
        let (writer, reader) = (args.connect("quintet-channel").await?, args.connect("quintet-channel-reader").await?);
        let (leases, task) = Leases::new(reader.client());
        let (read_ahead, rereads) = (ReadAhead::default(), Arc::new(Semaphore::new(MAX_REREADS)));
        Ok((Self { writer, reader, stream: args.stream, leases, read_ahead, rereads }, task))
    }

    async fn connected(&self) -> Result<&jetstream::Context, BrokerError> {
        self.writer.connected().await
    }

    async fn stream_info(&self, topic: &Topic) -> Result<stream::Info, BrokerError> {
        call(self.connected().await?, format!("STREAM.INFO.{}", stream_name(topic)), &()).await
    }

    async fn consumer_info(&self, subscription: &Subscription) -> Result<consumer::Info, BrokerError> {
        consumer_info(self.connected().await?, &stream_name(&subscription.topic), &subscription.id).await
    }

    async fn delete(&self, subject: String) -> Result<(), BrokerError> {
        match call::<Deleted>(self.connected().await?, subject, &json!({})).await {
            Ok(_) | Err(BrokerError::TopicMissing | BrokerError::SubscriptionMissing) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// `config` with the settings that follow our flags.
    fn configured(&self, config: stream::Config) -> stream::Config {
        stream::Config {
            num_replicas: self.stream.replicas.into(),
            max_age: self.stream.max_age,
            max_bytes: i64::try_from(self.stream.max_size).unwrap_or(i64::MAX),
            // The server refuses a window longer than the age.
            duplicate_window: config.duplicate_window.min(self.stream.max_age),
            discard: DiscardPolicy::New,
            ..config
        }
    }
}

#[async_trait]
impl Broker for NatsBroker {
    fn kind(&self) -> BrokerKind {
        BrokerKind::Nats
    }

    async fn ensure_topic(&self, topic: &Topic, create: bool) -> Result<Provisioned, BrokerError> {
        let name = stream_name(topic);
        let current = match self.stream_info(topic).await {
            Err(BrokerError::TopicMissing) if create => None,
            result => Some(result?.config),
        };
        let wanted = self.configured(current.clone().unwrap_or_else(|| stream::Config {
            name: name.clone(),
            description: Some(topic.to_string()),
            subjects: vec![subject(topic)],
            retention: RetentionPolicy::Interest,
            storage: StorageType::File,
            ..stream::Config::default()
        }));
        if create && current.as_ref() != Some(&wanted) {
            let verb = if current.is_some() { "UPDATE" } else { "CREATE" };
            call::<stream::Info>(self.connected().await?, format!("STREAM.{verb}.{name}"), &wanted).await?;
        }
        Ok(Provisioned { created: current.is_none(), project: None })
    }

    async fn delete_topic(&self, topic: &Topic) -> Result<(), BrokerError> {
        self.delete(format!("STREAM.DELETE.{}", stream_name(topic))).await
    }

    async fn ensure_subscription(
        &self,
        subscription: &Subscription,
        settings: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        let current = match self.consumer_info(subscription).await {
            Err(BrokerError::SubscriptionMissing) => None,
            result => Some(result?.config),
        };
        let (created, ack_wait) = (current.is_none(), settings.ack_deadline.max(MIN_ACK_WAIT));
        if current.as_ref().is_none_or(|current| current.ack_wait != ack_wait) {
            let config = current.unwrap_or_else(|| consumer::Config {
                durable_name: Some(subscription.id.clone()),
                deliver_policy: DeliverPolicy::New,
                ack_policy: AckPolicy::Explicit,
                max_ack_pending: MAX_ACK_PENDING,
                ..consumer::Config::default()
            });
            let stream = stream_name(&subscription.topic);
            let request = json!({ "stream_name": stream, "config": consumer::Config { ack_wait, ..config } });
            let subject = format!("CONSUMER.CREATE.{stream}.{}", subscription.id);
            call::<consumer::Info>(self.connected().await?, subject, &request).await?;
        }
        Ok(Provisioned { created, project: None })
    }

    async fn delete_subscription(&self, subscription: &Subscription) -> Result<(), BrokerError> {
        self.delete(format!("CONSUMER.DELETE.{}.{}", stream_name(&subscription.topic), subscription.id)).await
    }

    async fn publish(&self, topic: &Topic, event: &Event) -> Result<(), BrokerError> {
        // NATS reports an event larger than the stream as "full". Answer 413 here, or the producer retries for ever.
        if event.size() as u64 >= self.stream.max_size {
            return Err(BrokerError::TooLarge);
        }
        let (jetstream, mut connection_lost) = (self.connected().await?, self.writer.lost());
        let sent = jetstream.publish_with_headers(subject(topic), format::headers(event), event.body().clone()).await;
        let stored = sent.map_err(|error| not_published(&error))?.into_future();
        tokio::select! {
            biased;
            answer = stored => answer.map(drop).map_err(|error| not_published(&error)),
            // The answer will not come, and the client would wait out its timeout.
            _ = connection_lost.changed() => Err(unavailable("the connection was lost")),
        }
    }

    async fn receive(
        &self,
        subscription: &Subscription,
        settings: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        let (jetstream, connection_lost) = (self.reader.connected().await?, self.reader.lost());
        let info = self.consumer_info(subscription).await.map_err(unsubscribed)?;
        let stream = StreamHandle {
            jetstream: jetstream.clone(),
            name: stream_name(&subscription.topic),
            rereads: Arc::clone(&self.rereads),
        };
        let puller = Puller {
            stream: Arc::new(stream),
            // The leader may be about to change the consumer, so leases must suit the old and the new wait.
            ack_wait: info.config.ack_wait.min(settings.ack_deadline).max(MIN_ACK_WAIT),
            consumer: Consumer::new(pull::Config::default(), info, jetstream.clone()),
            leases: self.leases.clone(),
            read_ahead: self.read_ahead.clone(),
        };
        Ok(puller.start(connection_lost))
    }

    async fn check_subscription(&self, subscription: &Subscription) -> Result<(), BrokerError> {
        self.consumer_info(subscription).await.map(drop).map_err(unsubscribed)
    }

    async fn list_topics(&self) -> Result<Vec<TopicName>, BrokerError> {
        let streams: Vec<_> = self.connected().await?.streams().try_collect().await.map_err(unavailable)?;
        let topic_of = |stream: &stream::Info| {
            let (namespace, id) = stream.config.description.as_ref()?.split_once('/')?;
            Some(TopicName { namespace: namespace.to_owned(), id: id.to_owned() })
        };
        Ok(streams.iter().filter(|stream| stream.config.name.starts_with("quintet-")).filter_map(topic_of).collect())
    }

    async fn list_subscriptions(&self, topic: &Topic) -> Result<Vec<String>, BrokerError> {
        let stream = self.connected().await?.get_stream_no_info(stream_name(topic)).await.map_err(unavailable)?;
        stream.consumer_names().try_collect().await.map_err(unavailable)
    }

    async fn usage(&self, topic: &Topic) -> Option<Usage> {
        let info = self.stream_info(topic).await.ok()?;
        Some(Usage { used: info.state.bytes, limit: info.config.max_bytes.try_into().ok()? })
    }

    async fn backlog(&self, subscription: &Subscription) -> Option<u64> {
        let info = self.consumer_info(subscription).await.ok()?;
        let events = info.num_pending + info.num_ack_pending as u64;
        if info.num_pending == 0 || info.num_ack_pending == 0 {
            return Some(events);
        }
        // NATS 2.9.10 counts a message in both figures after one is given back while nobody reads.
        Some(events.min(self.stream_info(&subscription.topic).await.ok()?.state.messages))
    }

    async fn close(&self) {
        let _ = timeout(FLUSH_TIMEOUT, self.leases.flush()).await;
    }
}

#[derive(serde::Deserialize)]
struct Deleted {
    #[serde(rename = "success")]
    _success: IgnoredAny,
}

/// The hash that stands for a topic in NATS. An id is a tenant's text, and must not be able to name another
/// namespace's stream.
fn digest(topic: &Topic) -> String {
    HEXLOWER.encode(
        &Sha256::new().chain_update(&topic.namespace).chain_update("/").chain_update(&topic.id).finalize()[..12],
    )
}

fn stream_name(topic: &Topic) -> String {
    format!("quintet-{}", digest(topic))
}

fn subject(topic: &Topic) -> String {
    format!("quintet.{}.{}", topic.namespace, digest(topic))
}

/// A call to JetStream's API. The client's own wrappers each have a different error type.
async fn call<Answer: DeserializeOwned>(
    jetstream: &jetstream::Context,
    subject: String,
    request: &(impl Serialize + Sync),
) -> Result<Answer, BrokerError> {
    match jetstream.request(subject, request).await.map_err(|error| unavailable(format!("JetStream: {error}")))? {
        Response::Ok(answer) => Ok(answer),
        Response::Err { error } => Err(refused(&error)),
    }
}

async fn consumer_info(
    jetstream: &jetstream::Context,
    stream: &str,
    name: &str,
) -> Result<consumer::Info, BrokerError> {
    call(jetstream, format!("CONSUMER.INFO.{stream}.{name}"), &json!({})).await
}

fn refused(error: &jetstream::Error) -> BrokerError {
    match error.error_code() {
        ErrorCode::STREAM_NOT_FOUND => BrokerError::TopicMissing,
        ErrorCode::CONSUMER_NOT_FOUND => BrokerError::SubscriptionMissing,
        ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM | ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM => BrokerError::TooLarge,
        ErrorCode::CLUSTER_NOT_AVAILABLE | ErrorCode::STREAM_OFFLINE | ErrorCode::CONSUMER_OFFLINE => {
            unavailable(error)
        }
        // A failing disk has the same code.
        ErrorCode::STREAM_STORE_FAILED if error.to_string().contains("maximum") => BrokerError::Full,
        _ => BrokerError::Refused(format!("NATS refused: {error}")),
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

/// Reports a missing stream as a missing subscription, since a consumer is deleted with its stream.
fn unsubscribed(error: BrokerError) -> BrokerError {
    if error == BrokerError::TopicMissing { BrokerError::SubscriptionMissing } else { error }
}

fn unavailable(cause: impl Display) -> BrokerError {
    BrokerError::Unavailable(format!("NATS is unavailable: {cause}"))
}
