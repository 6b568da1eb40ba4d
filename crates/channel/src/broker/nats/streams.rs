//! Makes streams, and keeps our settings on them.

use std::time::Duration;

use async_nats::jetstream::{ErrorCode, response::Response};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    api::{refused, stream_name, subject},
    args::StreamSettings,
    connection::Connection,
};
use crate::model::storage::{
    broker::{BrokerError, BrokerTopic},
    parked,
};

/// As `max_bytes`, this reserves nothing. See [`super::size_limits`].
const UNLIMITED: i64 = -1;

#[derive(Deserialize)]
pub(super) struct StreamInfo {
    pub config: StreamConfig,
    pub state: StreamState,
}

#[derive(Deserialize)]
pub(super) struct StreamState {
    pub bytes: u64,
    pub messages: u64,
    pub last_seq: u64,
    /// When the first and the last message were stored.
    pub first_ts: Timestamp,
    pub last_ts: Timestamp,
}

/// The settings of a stream that are ours to change. Times are in nanoseconds.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct StreamConfig {
    num_replicas: u8,
    max_age: i64,
    pub max_bytes: i64,
    duplicate_window: i64,
    discard: String,
    /// All other settings. An update replaces the whole, so those that we do not know must be sent back.
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl StreamConfig {
    fn new(topic: &BrokerTopic) -> Self {
        let other = [
            ("name", json!(stream_name(topic))),
            ("description", json!(topic.to_string())),
            ("subjects", json!([subject(topic)])),
            ("retention", json!("interest")),
            ("storage", json!("file")),
        ];
        Self { other: other.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(), ..Self::default() }
    }

    fn with(self, settings: StreamSettings, topic: &BrokerTopic) -> Self {
        let max_age = nanoseconds(settings.max_age);
        let duplicate_window = topic.deduplication_window.map_or(self.duplicate_window, nanoseconds);
        Self {
            num_replicas: settings.replicas,
            max_age,
            max_bytes: UNLIMITED,
            // The server refuses a window longer than the age.
            duplicate_window: if max_age == 0 { duplicate_window } else { duplicate_window.min(max_age) },
            discard: "new".to_owned(),
            ..self
        }
    }
}

pub(super) fn nanoseconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

pub(super) fn duration(nanoseconds: i64) -> Duration {
    Duration::from_nanos(nanoseconds.unsigned_abs())
}

pub(super) async fn info(connection: &Connection, topic: &BrokerTopic) -> Result<StreamInfo, BrokerError> {
    connection.call(&format!("STREAM.INFO.{}", stream_name(topic)), &json!({})).await
}

/// Makes or updates a topic's stream, and returns whether it is new. `limit` is the most that the topic may hold.
pub(super) async fn ensure(
    connection: &Connection,
    topic: &BrokerTopic,
    settings: StreamSettings,
    limit: u64,
) -> Result<bool, BrokerError> {
    let current = match info(connection, topic).await {
        Err(BrokerError::TopicMissing) => None,
        result => Some(result?.config),
    };
    // Parked events stay until they are delivered or discarded, and to NATS an age of zero is no limit.
    let max_age = if parked::owner_of(&topic.id).is_some() { Duration::ZERO } else { settings.max_age };
    let settings = StreamSettings { max_age, ..settings };
    let mut wanted = current.clone().unwrap_or_else(|| StreamConfig::new(topic)).with(settings, topic);
    if let Some(current) = &current {
        check_replicas(connection, current, &wanted)?;
    }
    let verb = if current.is_some() { "UPDATE" } else { "CREATE" };
    while current.as_ref() != Some(&wanted) {
        match connection.request::<IgnoredAny>(&format!("STREAM.{verb}.{}", stream_name(topic)), &wanted).await? {
            Response::Ok(_) => break,
            Response::Err { error }
                if error.error_code() == ErrorCode::STREAM_MAX_BYTES_REQUIRED && wanted.max_bytes == UNLIMITED =>
            {
                // The account insists on a reservation. It is never lowered, as NATS would delete events to fit it.
                let reserved = current.as_ref().map_or(0, |current| current.max_bytes);
                wanted.max_bytes = i64::try_from(limit).unwrap_or(i64::MAX).max(reserved);
            }
            Response::Err { error } => return Err(refused(&error)),
        }
    }
    Ok(current.is_none())
}

fn check_replicas(connection: &Connection, current: &StreamConfig, wanted: &StreamConfig) -> Result<(), BrokerError> {
    let client = connection.client();
    if current.num_replicas == 1 && wanted.num_replicas > 1 && !client.is_server_compatible(2, 10, 0) {
        return Err(BrokerError::Refused(format!(
            "the stream has one replica, and NATS {} stops removing delivered events from a stream that is given more; \
             set --nats-stream-replicas back to 1, or upgrade NATS to 2.10 or later",
            client.server_info().version
        )));
    }
    Ok(())
}
