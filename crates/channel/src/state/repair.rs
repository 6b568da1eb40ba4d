//! Sends Topics and PullSubscriptions back to their reconcilers when the broker may have lost them.

use std::time::Duration;

use jiff::Timestamp;
use reconcile_core::{Key, Next, Outcome, runtime::Queue};
use serde_json::json;
use tokio::{sync::Notify, time::timeout};

use super::caches::Caches;
use crate::{
    api::{NotReady, Requeue},
    model::storage::broker::{self, TopicName},
};

/// The annotation in which a replica reports that a publish found the topic missing. Only a change of its
/// value matters.
pub(crate) const MISSING_AT: &str = "quintet.internal/missing-at";
/// The delay that gathers the reports of many failing requests into one reconcile.
const BATCH: Duration = Duration::from_millis(500);
/// The same for a Topic. It is short, so that a full channel can make space while the ingress holds a producer.
const TOPIC_BATCH: Duration = Duration::from_millis(100);
/// The longest wait after a failed broker call. Backoff alone grows to minutes, and nothing announces that a
/// broker is back.
const LONGEST_RETRY: Duration = Duration::from_secs(15);

pub(crate) struct Repairs {
    pub topics: Queue,
    pub pull_subscriptions: Queue,
    /// Tells the leader that the broker is short of space.
    pub space_wanted: Notify,
    caches: Caches,
    check_interval: Duration,
}

impl Repairs {
    pub(crate) fn new(caches: &Caches, check_interval: Duration) -> Self {
        Self {
            topics: Queue::default(),
            pull_subscriptions: Queue::default(),
            space_wanted: Notify::new(),
            caches: caches.clone(),
            check_interval,
        }
    }

    /// Queues the Topics of a topic that is missing, or has become or stopped being full.
    pub(crate) fn topic_changed(&self, topic: &broker::BrokerTopic) {
        for key in self.caches.topics_by_id.keys(&TopicName::from(topic)) {
            self.topics.add_after(key, TOPIC_BATCH);
        }
    }

    /// Reports a missing topic to every replica through its watch, as nothing reads the queue on a standby.
    pub(crate) async fn announce_topic_missing(&self, topic: &broker::BrokerTopic) {
        let patch = json!({ "metadata": { "annotations": { MISSING_AT: Timestamp::now() } } });
        for object in self.caches.topics_by_id.get(&TopicName::from(topic)) {
            // If this fails, a later request or the periodic check follows.
            let _ = timeout(BATCH, self.caches.topics.patch(&object.meta, patch.clone())).await;
        }
    }

    /// Queues the PullSubscriptions of a topic that was just made, as it has none of an earlier topic's subscriptions.
    pub(crate) fn topic_created(&self, topic: &broker::BrokerTopic) {
        for key in self.caches.pull_subscriptions_by_topic.keys(&TopicName::from(topic)) {
            self.pull_subscriptions.add(key);
        }
    }

    pub(crate) fn subscription_missing(&self, pull_subscription: Key) {
        self.pull_subscriptions.add_after(pull_subscription, BATCH);
    }

    /// Queues a PullSubscription whose status is wrong about its parked events.
    pub(crate) fn parked_changed(&self, pull_subscription: Key) {
        self.pull_subscriptions.add(pull_subscription);
    }

    /// Has the reconciler find out for itself, and report, that a destination gets no token.
    pub(crate) fn token_missing(&self, pull_subscription: Key) {
        self.pull_subscriptions.add_after(pull_subscription, LONGEST_RETRY);
    }

    /// Ends a pass that found these faults, and schedules the next check of the broker. `soon` asks for an early one.
    pub(crate) fn check_again(&self, queue: &Queue, key: Key, faults: &[&NotReady], soon: bool) -> Outcome {
        let soon = soon || faults.iter().any(|fault| fault.requeue == Requeue::WithBackoff);
        queue.add_after(key, if soon { LONGEST_RETRY.min(self.check_interval) } else { self.check_interval });
        NotReady::outcome(faults.iter().copied(), Next::OnChange)
    }
}
