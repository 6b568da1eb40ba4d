//! The embedded broker: bounded queues in this process, lost when it exits.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::sleep};

use super::{
    Broker, Message, Receipt, Receiver,
    contents::{Contents, Cursor, StoredEvent},
    deduplication::Deduplicator,
    limits::{Held, Limits},
};
use crate::model::{
    event::Event,
    storage::{
        broker::{
            Admission, BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Published,
            SubscriptionSettings, Usage,
        },
        parked,
    },
};

/// What a stored event costs beyond its own bytes.
const OVERHEAD: u64 = 256;
const DRAIN_POLL: Duration = Duration::from_millis(20);

pub(crate) struct MemoryBroker {
    limits: Limits,
    /// The topics, by namespace and then by id.
    topics: RwLock<HashMap<String, HashMap<String, StoredTopic>>>,
    total: Arc<AtomicU64>,
    next_number: AtomicU64,
    deduplicator: Mutex<Deduplicator>,
}

struct StoredTopic {
    /// No other topic has had it.
    number: u64,
    meter: Arc<Meter>,
    queues: HashMap<String, Arc<Queue>>,
    /// How many events it has taken.
    count: AtomicU64,
}

/// The bytes that a topic holds, which also count towards the broker's total.
struct Meter {
    used: AtomicU64,
    total: Arc<AtomicU64>,
}

/// An event, shared by the queues of its topic. Its bytes stop counting when the last queue drops it.
struct Stored {
    event: Event,
    published: SystemTime,
    /// Its place among the events of its topic.
    sequence: u64,
    meter: Arc<Meter>,
}

#[derive(Default)]
struct Queue {
    events: Mutex<Unacknowledged>,
    deleted: AtomicBool,
    changed: Notify,
}

#[derive(Default)]
struct Unacknowledged {
    waiting: VecDeque<Arc<Stored>>,
    leased: BTreeMap<u64, Arc<Stored>>,
    /// No event from this sequence on has ever been leased.
    unread_from: u64,
}

fn cost(event: &Event) -> u64 {
    event.size() as u64 + OVERHEAD
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.meter.used.fetch_sub(cost(&self.event), Relaxed);
        self.meter.total.fetch_sub(cost(&self.event), Relaxed);
    }
}

impl Queue {
    /// Returns how many events it still held.
    fn delete(&self) -> u64 {
        self.deleted.store(true, Relaxed);
        let count = self.backlog();
        *self.events.lock() = Unacknowledged::default();
        self.changed.notify_waiters();
        count
    }

    fn backlog(&self) -> u64 {
        let events = self.events.lock();
        (events.waiting.len() + events.leased.len()) as u64
    }

    fn pop(&self) -> Option<Arc<Stored>> {
        let mut events = self.events.lock();
        let Some(next) = events.waiting.pop_front() else {
            // The queue shrinks when it is empty, so that a burst does not cost memory for ever.
            events.waiting.shrink_to(64);
            return None;
        };
        events.unread_from = events.unread_from.max(next.sequence + 1);
        events.leased.insert(next.sequence, Arc::clone(&next));
        Some(next)
    }

    /// Adds its events to `all`, by sequence.
    fn browse(&self, all: &mut BTreeMap<u64, Arc<Stored>>) -> Cursor {
        let events = self.events.lock();
        let mut cursor = Cursor { unread_from: u64::MAX, ..Cursor::default() };
        for stored in events.leased.values().chain(&events.waiting) {
            all.entry(stored.sequence).or_insert_with(|| Arc::clone(stored));
            if stored.sequence < events.unread_from {
                cursor.pending.insert(stored.sequence, None);
            } else {
                cursor.unread_from = cursor.unread_from.min(stored.sequence);
            }
        }
        cursor
    }
}

impl MemoryBroker {
    pub(crate) fn new(limits: Limits) -> Self {
        let (topics, total, next_number, deduplicator) = Default::default();
        Self { limits, topics, total, next_number, deduplicator }
    }

    /// Adds a topic, and returns whether it is new.
    pub(crate) fn add_topic(&self, topic: &BrokerTopic) -> bool {
        let mut topics = self.topics.write();
        let topics = topics.entry(topic.namespace.clone()).or_default();
        let absent = !topics.contains_key(&topic.id);
        if absent {
            let meter = Arc::new(Meter { used: AtomicU64::new(0), total: Arc::clone(&self.total) });
            let (number, queues, count) = (self.next_number.fetch_add(1, Relaxed), HashMap::new(), AtomicU64::new(0));
            topics.insert(topic.id.clone(), StoredTopic { number, meter, queues, count });
        }
        absent
    }

    /// Removes a topic, and returns how many events each of its subscriptions still held.
    pub(crate) fn remove_topic(&self, topic: &BrokerTopic) -> Vec<(String, u64)> {
        let mut namespaces = self.topics.write();
        let Some(topics) = namespaces.get_mut(&topic.namespace) else { return Vec::new() };
        let removed = topics.remove(&topic.id);
        if topics.is_empty() {
            namespaces.remove(&topic.namespace);
        }
        removed.into_iter().flat_map(|stored| stored.queues).map(|(id, queue)| (id, queue.delete())).collect()
    }

    /// Adds a subscription, and returns whether it is new.
    pub(crate) fn add_subscription(&self, subscription: &BrokerSubscription) -> Result<bool, BrokerError> {
        self.change_topic(&subscription.topic, |stored| {
            let absent = !stored.queues.contains_key(&subscription.id);
            stored.queues.entry(subscription.id.clone()).or_default();
            absent
        })
        .ok_or(BrokerError::TopicMissing)
    }

    /// Removes a subscription, and returns how many events it still held.
    pub(crate) fn remove_subscription(&self, subscription: &BrokerSubscription) -> u64 {
        let removed = self.change_topic(&subscription.topic, |topic| topic.queues.remove(&subscription.id));
        removed.flatten().map_or(0, |queue| queue.delete())
    }

    /// How many deliveries are still to be made, for each subscription that has any.
    pub(crate) fn undelivered(&self) -> Vec<(String, u64)> {
        let topics = self.topics.read();
        let queues = topics.values().flat_map(HashMap::values).flat_map(|topic| &topic.queues);
        let counts = queues.map(|(id, queue)| (id, queue.backlog()));
        counts.filter(|&(_, count)| count > 0).map(|(id, count)| (id.clone(), count)).collect()
    }

    fn with_topic<T>(&self, topic: &BrokerTopic, read: impl FnOnce(&StoredTopic) -> T) -> Option<T> {
        self.topics.read().get(&topic.namespace)?.get(&topic.id).map(read)
    }

    fn change_topic<T>(&self, topic: &BrokerTopic, change: impl FnOnce(&mut StoredTopic) -> T) -> Option<T> {
        self.topics.write().get_mut(&topic.namespace)?.get_mut(&topic.id).map(change)
    }

    fn queue(&self, subscription: &BrokerSubscription) -> Option<Arc<Queue>> {
        self.with_topic(&subscription.topic, |topic| topic.queues.get(&subscription.id).cloned())?
    }

    fn store(&self, target: &BrokerTopic, event: &Event, admission: Admission) -> Result<(), BrokerError> {
        let namespaces = self.topics.read();
        let namespace = namespaces.get(&target.namespace).ok_or(BrokerError::TopicMissing)?;
        let topic = namespace.get(&target.id).ok_or(BrokerError::TopicMissing)?;
        let cost = cost(event);
        // The bytes are counted before the check and released by dropping `stored`, so two calls cannot both
        // take the last of them.
        let (used, total) = (topic.meter.used.fetch_add(cost, Relaxed), self.total.fetch_add(cost, Relaxed));
        let (published, sequence) = (SystemTime::now(), topic.count.fetch_add(1, Relaxed));
        let stored = Stored { event: event.clone(), published, sequence, meter: Arc::clone(&topic.meter) };
        let is_replacement = admission == Admission::Replacement || parked::owner_of(&target.id).is_some();
        let held = Held { topic: used, total, is_replacement };
        let in_namespace =
            || namespace.values().map(|it| it.meter.used.load(Relaxed)).sum::<u64>().saturating_sub(cost);
        let limit = admission.limit(target.limit(self.limits.topic), cost);
        Limits { topic: limit, ..self.limits }.admit(cost, held, in_namespace)?;
        let stored = Arc::new(stored);
        for queue in topic.queues.values() {
            queue.events.lock().waiting.push_back(Arc::clone(&stored));
            queue.changed.notify_one();
        }
        Ok(())
    }
}

#[async_trait]
impl Broker for MemoryBroker {
    fn kind(&self) -> BrokerKind {
        BrokerKind::Memory
    }

    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError> {
        let created = create && self.add_topic(topic);
        self.with_topic(topic, |_| Provisioned { created, project: None }).ok_or(BrokerError::TopicMissing)
    }

    async fn delete_topic(&self, topic: &BrokerTopic) -> Result<(), BrokerError> {
        self.remove_topic(topic);
        Ok(())
    }

    async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        _: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        self.add_subscription(subscription).map(|created| Provisioned { created, project: None })
    }

    async fn delete_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        self.remove_subscription(subscription);
        Ok(())
    }

    async fn publish_as(
        &self,
        topic: &BrokerTopic,
        event: &Event,
        admission: Admission,
    ) -> Result<Published, BrokerError> {
        let Admission::Unique(fingerprint, window) = admission else {
            return self.store(topic, event, admission).map(|()| Published::Stored);
        };
        let number = self.with_topic(topic, |topic| topic.number).ok_or(BrokerError::TopicMissing)?;
        let (mut deduplicator, now, ignore) = (self.deduplicator.lock(), SystemTime::now(), &mut |_, _| {});
        if deduplicator.is_repeat(number, fingerprint, window, now, ignore) {
            return Ok(Published::Duplicate);
        }
        self.store(topic, event, admission)?;
        deduplicator.insert(number, fingerprint, window, now);
        deduplicator.trim(now, ignore);
        Ok(Published::Stored)
    }

    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        _: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        Ok(Box::new(self.queue(subscription).ok_or(BrokerError::SubscriptionMissing)?))
    }

    async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        self.queue(subscription).map(drop).ok_or(BrokerError::SubscriptionMissing)
    }

    async fn list_subscriptions(&self, topic: &BrokerTopic) -> Result<Vec<String>, BrokerError> {
        self.with_topic(topic, |topic| topic.queues.keys().cloned().collect()).ok_or(BrokerError::TopicMissing)
    }

    async fn usage(&self, topic: &BrokerTopic) -> Option<Usage> {
        let limit = topic.limit(self.limits.topic);
        self.with_topic(topic, |topic| Usage { used: topic.meter.used.load(Relaxed), limit })
    }

    async fn total_usage(&self) -> Option<Usage> {
        Some(Usage { used: self.total.load(Relaxed), limit: self.limits.total })
    }

    async fn backlog(&self, subscription: &BrokerSubscription) -> Option<u64> {
        self.queue(subscription).map(|queue| queue.backlog())
    }

    async fn oldest(&self, subscription: &BrokerSubscription) -> Option<SystemTime> {
        self.queue(subscription)?.events.lock().waiting.front().map(|stored| stored.published)
    }

    async fn browse(&self, topic: &BrokerTopic) -> Result<Vec<Contents>, BrokerError> {
        let queues = self.with_topic(topic, |topic| topic.queues.clone()).ok_or(BrokerError::TopicMissing)?;
        let mut all = BTreeMap::new();
        let cursors = queues.into_iter().map(|(id, queue)| (id, queue.browse(&mut all))).collect();
        let events = stream::iter(all).map(|(position, stored)| {
            Ok(StoredEvent { position, published: stored.published, event: Ok(stored.event.clone()) })
        });
        Ok(vec![Contents { cursors, events: events.boxed() }])
    }

    async fn drained(&self) {
        // Parked events would not leave, however long the wait.
        while self.undelivered().iter().any(|(id, _)| parked::owner_of(id).is_none()) {
            sleep(DRAIN_POLL).await;
        }
    }
}

#[async_trait]
impl Receiver for Arc<Queue> {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        loop {
            let changed = self.changed.notified();
            if self.deleted.load(Relaxed) {
                return Err(BrokerError::SubscriptionMissing);
            }
            if let Some(stored) = self.pop() {
                let (event, published) = (Ok(stored.event.clone()), stored.published);
                let receipt =
                    Box::new(AckLease { queue: Arc::clone(self), sequence: stored.sequence, is_acknowledged: false });
                return Ok(Message { event, published, receipt });
            }
            changed.await;
        }
    }
}

struct AckLease {
    queue: Arc<Queue>,
    sequence: u64,
    is_acknowledged: bool,
}

#[async_trait]
impl Receipt for AckLease {
    fn ack(mut self: Box<Self>) {
        self.is_acknowledged = true;
    }

    fn position(&self) -> u64 {
        self.sequence
    }

    fn can_reread(&self) -> bool {
        true
    }

    async fn reread(&mut self) -> Result<Option<Event>, BrokerError> {
        Ok(self.queue.events.lock().leased.get(&self.sequence).map(|stored| stored.event.clone()))
    }
}

impl Drop for AckLease {
    fn drop(&mut self) {
        let mut events = self.queue.events.lock();
        if let Some(stored) = events.leased.remove(&self.sequence).filter(|_| !self.is_acknowledged) {
            let place = events.waiting.partition_point(|other| other.sequence < stored.sequence);
            events.waiting.insert(place, stored);
            self.queue.changed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        broker::suite::{self, Fixture},
        model::event::sample,
    };

    fn fixture(total: u64) -> Fixture {
        Fixture::new(MemoryBroker::new(Limits { topic: suite::TOPIC_LIMIT, total }), ())
    }

    suite::every_broker!(fixture(u64::MAX));
    suite::bounded_broker!(fixture(u64::MAX));
    suite::broker_with_a_total!(fixture(suite::TOTAL_LIMIT));

    #[tokio::test]
    async fn the_total_limit_holds_and_large_events_leave_room_for_small_ones() {
        let (total, large, small) = (2 << 20, sample("large", &vec![0; 900_000]), sample("small", &vec![0; 60_000]));
        let fixture = fixture(total);
        let (mut accepted, mut used) = ([0, 0], 0);
        for number in 0..48 {
            let topic = fixture.subscribed(&number.to_string()).await.topic;
            match fixture.broker.publish(&topic, [&large, &small][number / 24]).await {
                Ok(()) => accepted[number / 24] += 1,
                Err(error) => assert_eq!(error, BrokerError::Full),
            }
            used += fixture.broker.usage(&topic).await.unwrap().used;
        }
        assert_eq!(accepted, [2, 3]);
        assert!(used <= total);
    }

    #[tokio::test]
    async fn an_event_that_the_total_can_never_hold_is_too_large() {
        let fixture = fixture(100_000);
        let topic = fixture.subscribed("orders").await.topic;
        assert_eq!(fixture.broker.publish(&topic, &sample("1", &vec![0; 90_000])).await, Err(BrokerError::TooLarge));
    }
}
