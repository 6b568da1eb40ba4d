//! The topics as of the last commit, which every caller can read without waiting for the writer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::RwLock;

use super::{catalog::Catalog, queue::Queue, topic::StoredTopic};
use crate::model::storage::broker::{BrokerSubscription, BrokerTopic, TopicName};

#[derive(Default)]
pub(super) struct View {
    topics: RwLock<HashMap<TopicName, TopicView>>,
}

pub(super) struct TopicView {
    pub number: u64,
    pub bytes: u64,
    pub window: Option<Duration>,
    /// The subscriptions, by id.
    pub queues: HashMap<String, Arc<Queue>>,
}

impl Drop for TopicView {
    fn drop(&mut self) {
        self.queues.values().for_each(|queue| queue.delete());
    }
}

impl View {
    pub(super) fn with_topic<T>(&self, topic: &BrokerTopic, read: impl FnOnce(&TopicView) -> T) -> Option<T> {
        self.topics.read().get(&TopicName::from(topic)).map(read)
    }

    pub(super) fn queue(&self, subscription: &BrokerSubscription) -> Option<Arc<Queue>> {
        self.with_topic(&subscription.topic, |topic| topic.queues.get(&subscription.id).cloned())?
    }

    pub(super) fn topic_names(&self) -> Vec<TopicName> {
        self.topics.read().keys().cloned().collect()
    }

    /// What all topics hold together.
    pub(super) fn total_bytes(&self) -> u64 {
        self.topics.read().values().map(|topic| topic.bytes).sum()
    }

    /// The subscriptions that have events, each with its topic, its id and their number.
    pub(super) fn backlogs(&self) -> Vec<(TopicName, String, u64)> {
        let topics = self.topics.read();
        let queues = topics.iter().flat_map(|(name, topic)| topic.queues.iter().map(move |queue| (name, queue)));
        let waiting = queues.filter(|(_, (_, queue))| queue.backlog() > 0);
        waiting.map(|(name, (id, queue))| (name.clone(), id.clone(), queue.backlog())).collect()
    }

    /// Shows all of a catalog that was just loaded. The queues that it still has keep their leases.
    pub(super) fn replace(&self, catalog: &Catalog) {
        self.topics.write().retain(|_, topic| catalog.topics.contains_key(&topic.number));
        self.update(catalog.topics.values());
    }

    pub(super) fn update<'a>(&self, changed: impl Iterator<Item = &'a StoredTopic>) {
        let mut topics = self.topics.write();
        for stored in changed {
            let name = stored.name();
            // A deleted topic may have a successor of its name. That has a higher number.
            if topics.get(&name).is_some_and(|shown| shown.number < stored.number + u64::from(stored.record.deleted)) {
                topics.remove(&name);
            }
            if !stored.record.deleted {
                let new = || TopicView { number: stored.number, bytes: 0, window: None, queues: HashMap::new() };
                topics.entry(name).or_insert_with(new).update(stored);
            }
        }
    }
}

impl TopicView {
    fn update(&mut self, stored: &StoredTopic) {
        self.bytes = stored.record.bytes;
        self.window = stored.record.window.map(|window| window.length);
        for (_, queue) in self.queues.extract_if(|_, queue| !stored.subscriptions.contains_key(&queue.number)) {
            queue.delete();
        }
        for (&number, subscription) in &stored.subscriptions {
            if let Some(queue) = self.queues.get(&subscription.record.id) {
                queue.extend_to(stored.record.end);
            } else {
                let queue = Queue::new(number, subscription, stored.record.end);
                self.queues.insert(subscription.record.id.clone(), Arc::new(queue));
            }
        }
    }
}
