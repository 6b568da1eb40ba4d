//! Makes consumers that fit the server's limits, and keeps our settings on them.

use std::time::Duration;

use async_nats::jetstream::{self, ErrorCode, response::Response};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    api::{refused, stream_name},
    connection::Connection,
    streams::nanoseconds,
};
use crate::model::storage::broker::{BrokerError, BrokerSubscription, BrokerTopic};

/// The `max_ack_pending` that is asked for first. If the server has a limit, it names that in its refusal.
const TRIAL_ACK_PENDING: i64 = 100_000;
/// The `max_ack_pending` on a server without a limit. With any number, the server would discard the consumer and its
/// backlog when it is restarted with a lower limit.
const UNLIMITED: i64 = -1;
const TEMPORARY_FOR: Duration = Duration::from_mins(2);

#[derive(Deserialize)]
pub(super) struct ConsumerInfo {
    pub config: ConsumerConfig,
    pub num_pending: u64,
    pub num_ack_pending: u64,
    pub delivered: Position,
    ack_floor: Position,
    created: Timestamp,
    cluster: Option<Cluster>,
}

#[derive(Deserialize)]
pub(super) struct Position {
    /// A count of deliveries, repeated ones included.
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

#[derive(Deserialize)]
struct Cluster {
    leader: Option<String>,
}

impl ConsumerInfo {
    /// A sequence in the stream before which everything is acknowledged. `None` if nothing waits.
    pub(super) fn first_unacknowledged(&self) -> Option<u64> {
        match (self.num_ack_pending, self.num_pending) {
            (0, 0) => None,
            (0, _) => Some(self.delivered.stream_seq + 1),
            _ => Some((self.ack_floor.stream_seq + 1).max(self.config.opt_start_seq.unwrap_or_default())),
        }
    }

    /// The time before which it gets no message, unless it has been moved back.
    pub(super) fn start_time(&self) -> Option<Timestamp> {
        self.config.opt_start_seq.is_none().then_some(self.created)
    }

    pub(super) fn awaits_leader(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.leader.is_none())
    }
}

/// The settings of a consumer that we read or change. Times are in nanoseconds, and a limit of zero is none.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct ConsumerConfig {
    pub ack_wait: i64,
    max_ack_pending: i64,
    pub max_batch: i64,
    pub max_bytes: i64,
    pub max_expires: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    opt_start_seq: Option<u64>,
    /// All other settings. An update replaces the whole, so those that we do not know must be sent back.
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl ConsumerConfig {
    fn new(name: &str) -> Self {
        let other = [("durable_name", name), ("deliver_policy", "new"), ("ack_policy", "explicit")];
        let other = other.into_iter().map(|(name, value)| (name.to_owned(), json!(value))).collect();
        Self { max_ack_pending: TRIAL_ACK_PENDING, other, ..Self::default() }
    }

    /// Lowers the setting that `error` refuses to the limit that it names. Returns whether that changed anything.
    fn fit(&mut self, error: &jetstream::Error) -> bool {
        let setting = match error.error_code() {
            ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS => &mut self.max_ack_pending,
            ErrorCode::CONSUMER_MAX_REQUEST_BATCH_EXCEEDED => &mut self.max_batch,
            _ => return false,
        };
        let text = error.to_string();
        let limit = text.split_once("limit of ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let Some(limit) = limit.filter(|limit| (1..*setting).contains(limit)) else { return false };
        *setting = limit;
        true
    }
}

pub(super) async fn info(connection: &Connection, stream: &str, name: &str) -> Result<ConsumerInfo, BrokerError> {
    connection.call(&format!("CONSUMER.INFO.{stream}.{name}"), &json!({})).await
}

/// Makes a consumer that is never read, and so keeps the messages since `start` in the stream.
pub(super) async fn create_unread(
    connection: &Connection,
    topic: &BrokerTopic,
    name: &str,
    start: Timestamp,
) -> Result<(), BrokerError> {
    let mut config = ConsumerConfig { max_ack_pending: 1, ..ConsumerConfig::new(name) };
    config.other.insert("deliver_policy".to_owned(), json!("by_start_time"));
    config.other.insert("opt_start_time".to_owned(), json!(start));
    create(connection, topic, name, config).await
}

/// Makes a consumer of all that a stream holds, which the server removes when it has not been read for a while.
pub(super) async fn create_temporary(
    connection: &Connection,
    BrokerSubscription { topic, id }: &BrokerSubscription,
) -> Result<(), BrokerError> {
    let mut config = ConsumerConfig::new(id);
    config.other.insert("deliver_policy".to_owned(), json!("all"));
    config.other.insert("inactive_threshold".to_owned(), json!(nanoseconds(TEMPORARY_FOR)));
    config.other.insert("mem_storage".to_owned(), json!(true));
    create(connection, topic, id, config).await
}

/// Makes a subscription's consumer with this `config`, to start at `sequence`.
pub(super) async fn create_at(
    connection: &Connection,
    subscription: &BrokerSubscription,
    config: ConsumerConfig,
    sequence: u64,
) -> Result<(), BrokerError> {
    let mut config = ConsumerConfig { opt_start_seq: Some(sequence), ..config };
    config.other.insert("deliver_policy".to_owned(), json!("by_start_sequence"));
    create(connection, &subscription.topic, &subscription.id, config).await
}

async fn create(
    connection: &Connection,
    topic: &BrokerTopic,
    name: &str,
    mut config: ConsumerConfig,
) -> Result<(), BrokerError> {
    let stream = stream_name(topic);
    let subject = format!("CONSUMER.CREATE.{stream}.{name}");
    loop {
        match connection.request::<IgnoredAny>(&subject, &json!({ "stream_name": stream, "config": config })).await? {
            Response::Ok(_) => return Ok(()),
            Response::Err { error } if config.fit(&error) => {}
            Response::Err { error } => return Err(refused(&error)),
        }
    }
}

pub(super) async fn delete(connection: &Connection, topic: &BrokerTopic, name: &str) -> Result<(), BrokerError> {
    connection.delete(&format!("CONSUMER.DELETE.{}.{name}", stream_name(topic))).await
}

/// Makes or updates a subscription's consumer, and returns whether it is new.
pub(super) async fn ensure(
    connection: &Connection,
    subscription: &BrokerSubscription,
    ack_wait: Duration,
) -> Result<bool, BrokerError> {
    let (stream, name) = (stream_name(&subscription.topic), &subscription.id);
    let current = match info(connection, &stream, name).await {
        Err(BrokerError::SubscriptionMissing) => None,
        result => Some(result?.config),
    };
    let mut wanted = current.clone().unwrap_or_else(|| ConsumerConfig::new(name));
    wanted.ack_wait = nanoseconds(ack_wait);
    if current.as_ref() == Some(&wanted) && wanted.max_ack_pending != TRIAL_ACK_PENDING {
        return Ok(false);
    }
    if wanted.max_ack_pending == UNLIMITED {
        wanted.max_ack_pending = TRIAL_ACK_PENDING;
    }
    let subject = format!("CONSUMER.CREATE.{stream}.{name}");
    loop {
        match connection.request::<IgnoredAny>(&subject, &json!({ "stream_name": stream, "config": wanted })).await? {
            Response::Ok(_) if wanted.max_ack_pending == TRIAL_ACK_PENDING => wanted.max_ack_pending = UNLIMITED,
            Response::Ok(_) => return Ok(current.is_none()),
            Response::Err { error } => {
                if !wanted.fit(&error) {
                    return Err(refused(&error));
                }
            }
        }
    }
}
