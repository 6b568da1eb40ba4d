//! All topics as the writer sees them, and the transaction that applies a batch to them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    cache::Chunk,
    error::DiskError,
    format::{Entry, ProgressRecord, SubscriptionRecord, TopicRecord},
    inbox::{BATCH_BYTES, LeaseId, Reply, Request},
    store::{Store, Table, Transaction},
    topic::{Settlement, StoredSubscription, StoredTopic},
};
use crate::{
    broker::limits::Limits,
    model::{
        broker::{BrokerError, TopicName},
        event::Event,
    },
};

/// It is ahead of the file during a transaction. If that fails, it must be loaded again.
#[derive(Default)]
pub(super) struct Catalog {
    pub topics: BTreeMap<u64, StoredTopic>,
    /// The numbers of the topics that are not deleted.
    numbers: HashMap<TopicName, u64>,
    /// The topics that need a sweep.
    unswept: BTreeSet<u64>,
    /// The size of all chunks.
    pub bytes: u64,
}

/// What a transaction did.
#[derive(Default)]
pub(super) struct Applied {
    /// A reply for each request.
    pub replies: Vec<Reply>,
    pub changed_topics: BTreeSet<u64>,
    pub written: Vec<Chunk>,
}

impl Catalog {
    pub(super) fn load(store: &Store) -> Result<Self, DiskError> {
        let mut catalog = Self::default();
        for ((number, _), record) in store.records::<TopicRecord>(Table::Topics)? {
            catalog.insert(StoredTopic::new(number, record));
        }
        let mut subscriptions = BTreeMap::new();
        for ((number, _), record) in store.records::<SubscriptionRecord>(Table::Subscriptions)? {
            subscriptions.insert(number, StoredSubscription::new(record));
        }
        let lacks = |what| DiskError::Damaged(format!("the record of a {what} is missing"));
        for ((number, sequence), progress) in store.records::<Option<ProgressRecord>>(Table::Pending)? {
            let subscription = subscriptions.get_mut(&number).ok_or_else(|| lacks("subscription"))?;
            subscription.pending.insert(sequence, progress.map(Into::into));
        }
        for (number, subscription) in subscriptions {
            let topic = catalog.topics.get_mut(&subscription.record.topic).ok_or_else(|| lacks("topic"))?;
            topic.subscriptions.insert(number, subscription);
        }
        Ok(catalog)
    }

    fn insert(&mut self, topic: StoredTopic) {
        if !topic.record.deleted {
            self.numbers.insert(topic.name(), topic.number);
        }
        if topic.needs_sweep() {
            self.unswept.insert(topic.number);
        }
        self.bytes += topic.record.bytes;
        self.topics.insert(topic.number, topic);
    }

    pub(super) fn needs_sweep(&self) -> bool {
        !self.unswept.is_empty()
    }

    /// Applies a batch. Events are refused past `ceiling` bytes in all, which is what the volume has space for.
    ///
    /// The sweep comes before the requests. So the events of a deleted subscription go in a later commit, when its
    /// readers know of the deletion, and do not take them for damaged.
    pub(super) fn apply(
        &mut self,
        transaction: &mut Transaction<'_>,
        settlements: &BTreeMap<LeaseId, Settlement>,
        requests: Vec<Request>,
        ceiling: u64,
    ) -> Result<Applied, DiskError> {
        let mut applied = Applied::default();
        for (lease, &settlement) in settlements {
            if let Some(topic) = self.topics.get_mut(&lease.topic) {
                topic.settle(transaction, lease.subscription, lease.sequence, settlement)?;
                self.unswept.insert(lease.topic);
                applied.changed_topics.insert(lease.topic);
            }
        }
        self.sweep(transaction, &mut applied.changed_topics)?;
        for request in requests {
            let changed = match request {
                Request::Publish { topic, limits, event } => self.publish(topic, limits, ceiling, event),
                Request::CreateTopic(name) => Ok(self.create_topic(transaction, name)?),
                Request::DeleteTopic(name) => Ok(self.delete_topic(transaction, &name)?),
                Request::Subscribe(name, id) => match self.named(&name) {
                    Some(topic) => Ok(topic.subscribe(transaction, &id)?.then_some(topic.number)),
                    None => Err(BrokerError::TopicMissing),
                },
                Request::Unsubscribe(name, id) => Ok(self.unsubscribe(transaction, &name, &id)?),
            };
            applied.changed_topics.extend(changed.iter().flatten());
            applied.replies.push(changed.map(|topic| topic.is_some()));
        }
        for number in &applied.changed_topics {
            let Some(topic) = self.topics.get_mut(number) else { continue };
            topic.save(transaction, &mut applied.written)?;
            if topic.needs_sweep() {
                self.unswept.insert(*number);
            } else if topic.is_gone() {
                self.bytes = self.bytes.saturating_sub(topic.record.bytes);
                self.topics.remove(number);
            }
        }
        Ok(applied)
    }

    fn sweep(&mut self, transaction: &mut Transaction<'_>, changed: &mut BTreeSet<u64>) -> Result<(), DiskError> {
        // Twice a batch, so that deleting keeps up with publishing.
        let mut budget = 2 * BATCH_BYTES as u64;
        while budget > 0
            && let Some(topic) = self.unswept.pop_first().and_then(|number| self.topics.get_mut(&number))
        {
            let before = topic.record.bytes;
            topic.sweep(transaction, &mut budget)?;
            self.bytes -= before - topic.record.bytes;
            changed.insert(topic.number);
        }
        Ok(())
    }

    // Each of these returns the number of the topic that it changed, if any.

    fn publish(&mut self, number: u64, limits: Limits, ceiling: u64, event: Event) -> Result<Option<u64>, BrokerError> {
        let topic = self.topics.get_mut(&number).filter(|it| !it.record.deleted).ok_or(BrokerError::TopicMissing)?;
        let cost = Entry::size_of(&event) as u64;
        limits.admit(cost, topic.record.bytes, self.bytes)?;
        if topic.subscriptions.is_empty() {
            return Ok(None);
        }
        if self.bytes + cost > ceiling {
            return Err((&DiskError::VolumeFull).into());
        }
        topic.append(event);
        self.bytes += cost;
        Ok(Some(number))
    }

    fn create_topic(&mut self, transaction: &mut Transaction<'_>, name: TopicName) -> Result<Option<u64>, DiskError> {
        if self.numbers.contains_key(&name) {
            return Ok(None);
        }
        let (number, TopicName { namespace, id }) = (transaction.new_number()?, name);
        self.insert(StoredTopic::new(number, TopicRecord { namespace, id, ..TopicRecord::default() }));
        Ok(Some(number))
    }

    fn delete_topic(&mut self, transaction: &mut Transaction<'_>, name: &TopicName) -> Result<Option<u64>, DiskError> {
        let Some(topic) = self.named(name) else { return Ok(None) };
        topic.delete(transaction)?;
        Ok(self.numbers.remove(name))
    }

    fn unsubscribe(
        &mut self,
        transaction: &mut Transaction<'_>,
        name: &TopicName,
        id: &str,
    ) -> Result<Option<u64>, DiskError> {
        let Some(topic) = self.named(name) else { return Ok(None) };
        let Some(subscription) = topic.subscription_number(id) else { return Ok(None) };
        topic.unsubscribe(transaction, subscription)?;
        Ok(Some(topic.number))
    }

    fn named(&mut self, name: &TopicName) -> Option<&mut StoredTopic> {
        self.topics.get_mut(self.numbers.get(name)?)
    }
}
