//! The topics as of the last commit, which every caller can read without waiting for the writer.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::RwLock;
use tokio::sync::Notify;

use super::{catalog::Catalog, queue::Queue, topic::StoredTopic};
use crate::model::storage::broker::{BrokerError, BrokerSubscription, BrokerTopic, TopicName};

#[derive(Default)]
pub(super) struct View {
    topics: RwLock<HashMap<TopicName, TopicView>>,
    /// The size of all topics.
    pub stored_bytes: AtomicU64,
    pub volume_bytes: AtomicU64,
    /// Why no event can be stored, for as long as that is so.
    fault: RwLock<Option<BrokerError>>,
    pub fault_changed: Notify,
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
    pub(super) fn fault(&self) -> Option<BrokerError> {
        self.fault.read().clone()
    }

    pub(super) fn set_fault(&self, fault: Option<BrokerError>) {
        let mut shown = self.fault.write();
        if *shown != fault {
            *shown = fault;
            self.fault_changed.notify_one();
        }
    }

    pub(super) fn with_topic<T>(&self, topic: &BrokerTopic, read: impl FnOnce(&TopicView) -> T) -> Option<T> {
        self.topics.read().get(&TopicName::from(topic)).map(read)
    }

    pub(super) fn queue(&self, subscription: &BrokerSubscription) -> Option<Arc<Queue>> {
        self.with_topic(&subscription.topic, |topic| topic.queues.get(&subscription.id).cloned())?
    }

    pub(super) fn topic_names(&self) -> Vec<TopicName> {
        self.topics.read().keys().cloned().collect()
    }

    /// The subscriptions that have events, each with its topic, its id and their number.
    pub(super) fn backlogs(&self) -> Vec<(TopicName, String, u64)> {
        let topics = self.topics.read();
        let queues = topics.iter().flat_map(|(name, topic)| topic.queues.iter().map(move |queue| (name, queue)));
        let waiting = queues.filter(|(_, (_, queue))| queue.backlog() > 0);
        waiting.map(|(name, (id, queue))| (name.clone(), id.clone(), queue.backlog())).collect()
    }

    /// Shows all of a catalog that was just loaded. The queues that it still has keep their leases.
    pub(super) fn replace(&self, catalog: &Catalog) -> Vec<Arc<Queue>> {
        self.topics.write().retain(|_, topic| catalog.topics.contains_key(&topic.number));
        self.update(catalog, catalog.topics.keys())
    }

    /// Returns the queues that have grown, topic by topic. Their readers are yet to be woken.
    pub(super) fn update<'a>(&self, catalog: &Catalog, changed: impl Iterator<Item = &'a u64>) -> Vec<Arc<Queue>> {
        self.stored_bytes.store(catalog.bytes, Relaxed);
        let (mut topics, mut grown) = (self.topics.write(), Vec::new());
        for stored in changed.filter_map(|number| catalog.topics.get(number)) {
            let name = stored.name();
            // A deleted topic may have a successor of its name. That has a higher number.
            if topics.get(&name).is_some_and(|shown| shown.number < stored.number + u64::from(stored.record.deleted)) {
                topics.remove(&name);
            }
            if !stored.record.deleted {
                let new = || TopicView { number: stored.number, bytes: 0, window: None, queues: HashMap::new() };
                topics.entry(name).or_insert_with(new).update(stored, &mut grown);
            }
        }
        grown
    }
}

impl TopicView {
    fn update(&mut self, stored: &StoredTopic, grown: &mut Vec<Arc<Queue>>) {
        self.bytes = stored.record.bytes;
        self.window = stored.record.window.map(|window| window.length);
        for (_, queue) in self.queues.extract_if(|_, queue| !stored.subscriptions.contains_key(&queue.number)) {
            queue.delete();
        }
        for (&number, subscription) in &stored.subscriptions {
            if let Some(queue) = self.queues.get(&subscription.record.id) {
                grown.extend(queue.extend_to(stored.record.end).then(|| Arc::clone(queue)));
            } else {
                let queue = Queue::new(number, subscription, stored.record.end);
                self.queues.insert(subscription.record.id.clone(), Arc::new(queue));
            }
        }
    }
}
