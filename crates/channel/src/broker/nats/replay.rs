//! Keeps delivered events for a replay, and moves a consumer back.
//!
//! A stream keeps a message for as long as a consumer has not acknowledged it. So a consumer that nobody reads keeps all
//! from its start time on. Replacing it with one that starts later frees the rest, and can never free an event that a
//! subscriber still needs, as a purge could.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{
    NatsBroker,
    api::{stream_name, subject},
    consumers, streams,
};
use crate::model::storage::broker::{BrokerError, BrokerSubscription, BrokerTopic};

/// The start of the name of the consumer that keeps the window. Its start time follows.
pub(super) const WINDOW_PREFIX: &str = "replay-";

impl NatsBroker {
    /// Makes the topic keep what its window covers now, and no more.
    pub(super) async fn move_window(&self, topic: &BrokerTopic) -> Result<(), BrokerError> {
        let starts = self.unread_consumers(topic, WINDOW_PREFIX).await?;
        let Some(window) = topic.replay_window else {
            return self.delete_unread(topic, WINDOW_PREFIX, &starts).await;
        };
        let wanted = Timestamp::now().checked_sub(window).unwrap_or(Timestamp::UNIX_EPOCH);
        let state = streams::info(&self.writer, topic).await?.state;
        if starts.len() == 1 && (state.messages == 0 || state.first_ts >= wanted) {
            return Ok(());
        }
        self.keep_only_since(topic, &starts, wanted).await
    }

    /// Frees the older half of the window, to make space.
    pub(super) async fn halve_window(
        &self,
        topic: &BrokerTopic,
        state: &streams::StreamState,
    ) -> Result<(), BrokerError> {
        let starts = self.unread_consumers(topic, WINDOW_PREFIX).await?;
        let Some(start) = starts.iter().max().map(|&start| start.max(state.first_ts)) else { return Ok(()) };
        let Ok(span) = Duration::try_from(state.last_ts.duration_since(start)) else { return Ok(()) };
        let later = start.checked_add(span / 2 + Duration::from_micros(1)).unwrap_or(start);
        self.keep_only_since(topic, &starts, later).await
    }

    /// Only consumers that start earlier are deleted, so replicas that do this at once always leave one.
    async fn keep_only_since(
        &self,
        topic: &BrokerTopic,
        starts: &[Timestamp],
        wanted: Timestamp,
    ) -> Result<(), BrokerError> {
        let start = starts.iter().copied().fold(wanted, Timestamp::max);
        if !starts.contains(&start) {
            consumers::create_unread(&self.writer, topic, &name(WINDOW_PREFIX, start), start).await?;
        }
        let earlier: Vec<_> = starts.iter().copied().filter(|&other| other < start).collect();
        self.delete_unread(topic, WINDOW_PREFIX, &earlier).await
    }

    /// Makes the consumer again, as its start cannot be changed. An unread one keeps its events meanwhile. If that is left
    /// by a crash, the next try finds it, and otherwise it counts as an orphaned subscription.
    pub(super) async fn move_back(&self, subscription: &BrokerSubscription, to: Timestamp) -> Result<(), BrokerError> {
        let (topic, prefix) = (&subscription.topic, format!("{}-seek-", subscription.id));
        let mut starts = self.unread_consumers(topic, &prefix).await?;
        let oldest = self.oldest_unacknowledged(subscription).await?;
        let start = starts.iter().copied().chain(oldest).fold(to, Timestamp::min);
        if !starts.contains(&start) {
            consumers::create_unread(&self.writer, topic, &name(&prefix, start), start).await?;
            starts.push(start);
        }
        let unread = consumers::info(&self.writer, &stream_name(topic), &name(&prefix, start)).await?;
        let config = self.consumer_info(subscription).await?.config;
        self.delete_consumer(topic, &subscription.id).await?;
        consumers::create_at(&self.writer, subscription, config, unread.delivered.stream_seq + 1).await?;
        self.delete_unread(topic, &prefix, &starts).await
    }

    /// When the oldest event that a subscription has not acknowledged was stored.
    pub(super) async fn oldest_unacknowledged(
        &self,
        subscription: &BrokerSubscription,
    ) -> Result<Option<Timestamp>, BrokerError> {
        #[derive(Deserialize)]
        struct Found {
            message: Stored,
        }
        #[derive(Deserialize)]
        struct Stored {
            time: Timestamp,
        }
        let (topic, info) = (&subscription.topic, self.consumer_info(subscription).await?);
        let Some(sequence) = info.first_unacknowledged() else { return Ok(None) };
        let request = json!({ "seq": sequence, "next_by_subj": subject(topic) });
        let found: Found = self.writer.call(&format!("STREAM.MSG.GET.{}", stream_name(topic)), &request).await?;
        Ok(Some(info.start_time().map_or(found.message.time, |start| start.max(found.message.time))))
    }

    /// The start times of the consumers whose names begin with `prefix`.
    async fn unread_consumers(&self, topic: &BrokerTopic, prefix: &str) -> Result<Vec<Timestamp>, BrokerError> {
        let start = |name: &String| Timestamp::from_nanosecond(name.strip_prefix(prefix)?.parse().ok()?).ok();
        Ok(self.consumer_names(topic).await?.iter().filter_map(start).collect())
    }

    async fn delete_unread(&self, topic: &BrokerTopic, prefix: &str, starts: &[Timestamp]) -> Result<(), BrokerError> {
        for &start in starts {
            self.delete_consumer(topic, &name(prefix, start)).await?;
        }
        Ok(())
    }
}

fn name(prefix: &str, start: Timestamp) -> String {
    format!("{prefix}{}", start.as_nanosecond())
}
