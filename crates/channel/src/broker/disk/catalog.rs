//! All topics as the writer sees them, and the transaction that applies a batch to them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::de::IgnoredAny;

use super::{
    cache::Chunk,
    error::DiskError,
    fingerprints::Fingerprints,
    format::{ALL_KEYS, Entry, ProgressRecord, SubscriptionRecord, Table, TopicRecord},
    inbox::{BATCH_BYTES, LeaseId, Reply, Request},
    store::Store,
    topic::{Settlement, StoredSubscription, StoredTopic},
    transaction::Transaction,
};
use crate::{
    broker::limits::{Held, Limits},
    model::{
        event::Event,
        storage::{
            broker::{Admission, BrokerError, TopicName},
            parked,
        },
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
    /// The topics that have a replay window.
    windowed: BTreeSet<u64>,
    /// Whether the windows are to be checked for events that have become too old.
    are_windows_due: bool,
    /// Whether [`Table::Names`] is known to be up to date.
    are_names_checked: bool,
    fingerprints: Fingerprints,
    /// The size of all chunks.
    pub bytes: u64,
}

/// What a transaction did.
#[derive(Default)]
pub(super) struct Applied {
    /// A reply for each request.
    pub replies: Vec<Reply>,
    pub changed_topics: BTreeSet<u64>,
    /// The new chunks, in the order of their keys.
    pub written: Vec<Arc<Chunk>>,
}

impl Catalog {
    pub(super) fn load(store: &Store) -> Result<Self, DiskError> {
        let mut catalog = Self { fingerprints: Fingerprints::load(store)?, ..Self::default() };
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
        if topic.record.window.is_some() {
            self.windowed.insert(topic.number);
        }
        self.bytes += topic.record.bytes;
        self.topics.insert(topic.number, topic);
    }

    /// Whether a transaction has something to do even with an empty batch.
    pub(super) fn has_work(&self) -> bool {
        !self.are_names_checked
            || self.fingerprints.needs_save()
            || !self.unswept.is_empty()
            || (self.are_windows_due && !self.windowed.is_empty())
    }

    /// Has the next transaction end the windows of events that have become too old.
    pub(super) fn note_time_passed(&mut self) {
        self.are_windows_due = true;
        self.fingerprints.expire(SystemTime::now());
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
        if !mem::replace(&mut self.are_names_checked, true) {
            self.update_names(transaction)?;
        }
        let mut applied = Applied::default();
        for (lease, &settlement) in settlements {
            if let Some(topic) = self.topics.get_mut(&lease.topic) {
                topic.settle(transaction, lease.subscription, lease.sequence, settlement)?;
                self.unswept.insert(lease.topic);
                applied.changed_topics.insert(lease.topic);
            }
        }
        // Twice a batch, so that deleting keeps up with publishing.
        let mut budget = 2 * BATCH_BYTES as u64;
        self.sweep(transaction, &mut budget, &mut applied.changed_topics)?;
        self.move_windows(transaction, &requests, ceiling, &mut budget, &mut applied.changed_topics)?;
        let now = SystemTime::now();
        for request in requests {
            let (topic, reply) = self.serve(transaction, request, ceiling, now)?;
            applied.changed_topics.extend(topic);
            applied.replies.push(reply);
        }
        self.fingerprints.save(transaction, now)?;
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

    fn update_names(&self, transaction: &mut Transaction<'_>) -> Result<(), DiskError> {
        let names = transaction.records::<IgnoredAny>(Table::Names, ALL_KEYS)?;
        let mut unmatched: BTreeSet<_> = names.into_iter().map(|(key, _)| key).collect();
        for topic in self.topics.values().filter(|topic| !topic.record.deleted) {
            if !unmatched.remove(&(topic.number, 0)) {
                transaction.put_record(Table::Names, (topic.number, 0), &topic.record)?;
            }
            for (&number, subscription) in &topic.subscriptions {
                if !unmatched.remove(&(number, 0)) {
                    transaction.put_record(Table::Names, (number, 0), &subscription.record)?;
                }
            }
        }
        for key in unmatched {
            transaction.remove(Table::Names, key);
        }
        Ok(())
    }

    fn sweep(
        &mut self,
        transaction: &mut Transaction<'_>,
        budget: &mut u64,
        changed: &mut BTreeSet<u64>,
    ) -> Result<(), DiskError> {
        while *budget > 0
            && let Some(topic) = self.unswept.pop_first().and_then(|number| self.topics.get_mut(&number))
        {
            let before = topic.record.bytes;
            topic.sweep(transaction, budget)?;
            self.bytes -= before - topic.record.bytes;
            changed.insert(topic.number);
        }
        Ok(())
    }

    /// Shortens replay windows, so that the events of `requests` leave their topics and the total a quarter free.
    fn move_windows(
        &mut self,
        transaction: &mut Transaction<'_>,
        requests: &[Request],
        ceiling: u64,
        budget: &mut u64,
        changed: &mut BTreeSet<u64>,
    ) -> Result<(), DiskError> {
        if self.windowed.is_empty() {
            return Ok(());
        }
        let (mut topics_allowed, mut total_allowed, mut incoming) = (HashMap::new(), ceiling, 0);
        for request in requests {
            if let Request::Publish { topic, limits, event, .. } = request {
                let cost = Entry::size_of(event) as u64;
                // An event that can never fit must not empty the window.
                if limits.admit(cost, Held::default(), || 0).is_ok() {
                    let allowed = topics_allowed.entry(*topic).or_insert(limits.topic / 4 * 3);
                    *allowed = allowed.saturating_sub(cost);
                    (total_allowed, incoming) = (total_allowed.min(limits.total / 4 * 3), incoming + cost);
                }
            }
        }
        for number in &self.windowed {
            let Some(topic) = self.topics.get_mut(number) else { continue };
            let (before, allowed) = (topic.record.bytes, topics_allowed.get(number).copied().unwrap_or(u64::MAX));
            let excess = before.saturating_sub(allowed).max((self.bytes + incoming).saturating_sub(total_allowed));
            if excess > 0 || self.are_windows_due {
                topic.move_window(transaction, excess, budget)?;
                self.bytes -= before - topic.record.bytes;
                changed.insert(*number);
            }
        }
        self.are_windows_due &= *budget == 0;
        Ok(())
    }

    /// Returns the number of the topic that the request may have changed, and its reply.
    fn serve(
        &mut self,
        transaction: &mut Transaction<'_>,
        request: Request,
        ceiling: u64,
        now: SystemTime,
    ) -> Result<(Option<u64>, Reply), DiskError> {
        Ok(match request {
            Request::Publish { topic, admission: Admission::Unique(fingerprint, window), .. }
                if self.fingerprints.is_repeat(topic, fingerprint, window, now) =>
            {
                (None, Ok(false))
            }
            Request::Publish { topic, limits, event, admission } => {
                let published = self.publish(topic, limits, ceiling, event, admission);
                if let (Ok(()), Admission::Unique(fingerprint, window)) = (&published, admission) {
                    self.fingerprints.insert(topic, fingerprint, window, now);
                }
                (Some(topic), published.map(|()| true))
            }
            Request::EnsureTopic(name, window) => {
                let (number, is_new) = self.ensure_topic(transaction, name, window)?;
                (Some(number), Ok(is_new))
            }
            Request::DeleteTopic(name) => {
                if let Some(topic) = self.named(&name) {
                    topic.delete(transaction);
                }
                let number = self.numbers.remove(&name);
                self.windowed.retain(|&windowed| Some(windowed) != number);
                (number, Ok(false))
            }
            Request::Subscribe(name, id) => match self.named(&name) {
                Some(topic) => (Some(topic.number), Ok(topic.subscribe(transaction, &id)?)),
                None => (None, Err(BrokerError::TopicMissing)),
            },
            Request::Unsubscribe(name, id) => match self.subscription(&name, &id) {
                Some((topic, number)) => {
                    topic.unsubscribe(transaction, number);
                    (Some(topic.number), Ok(false))
                }
                None => (None, Ok(false)),
            },
            Request::Seek(name, id, to) => match self.subscription(&name, &id) {
                Some((topic, number)) => (Some(topic.number), Ok(topic.seek(transaction, number, to).map(|()| false)?)),
                None => (None, Err(BrokerError::SubscriptionMissing)),
            },
        })
    }

    fn publish(
        &mut self,
        number: u64,
        limits: Limits,
        ceiling: u64,
        event: Event,
        admission: Admission,
    ) -> Result<(), BrokerError> {
        let record = self.topics.get(&number).map(|topic| &topic.record).filter(|record| !record.deleted);
        let TopicRecord { namespace, id, bytes, .. } = record.ok_or(BrokerError::TopicMissing)?;
        let cost = Entry::size_of(&event) as u64;
        let is_replacement = admission == Admission::Replacement || parked::owner_of(id).is_some();
        let held = Held { topic: *bytes, total: self.bytes, is_replacement };
        let limits = Limits { topic: admission.limit(limits.topic, cost), ..limits };
        let in_namespace = self.topics.values().filter(|other| other.record.namespace == *namespace);
        limits.admit(cost, held, || in_namespace.map(|other| other.record.bytes).sum())?;
        let topic = self.topics.get_mut(&number).ok_or(BrokerError::TopicMissing)?;
        if topic.subscriptions.is_empty() && topic.record.window.is_none() {
            return Ok(());
        }
        if self.bytes + cost > ceiling {
            return Err((&DiskError::VolumeFull).into());
        }
        topic.append(event);
        self.bytes += cost;
        Ok(())
    }

    /// Returns the topic's number, and whether it is new.
    fn ensure_topic(
        &mut self,
        transaction: &mut Transaction<'_>,
        name: TopicName,
        window: Option<Duration>,
    ) -> Result<(u64, bool), DiskError> {
        let (number, is_new) = if let Some(topic) = self.named(&name) {
            topic.set_window(window);
            (topic.number, false)
        } else {
            let (number, TopicName { namespace, id }) = (transaction.new_number()?, name);
            let mut topic = StoredTopic::new(number, TopicRecord { namespace, id, ..TopicRecord::default() });
            topic.set_window(window);
            transaction.put_record(Table::Names, (number, 0), &topic.record)?;
            self.insert(topic);
            (number, true)
        };
        if window.is_some() {
            self.windowed.insert(number);
        } else {
            self.windowed.remove(&number);
        }
        Ok((number, is_new))
    }

    fn named(&mut self, name: &TopicName) -> Option<&mut StoredTopic> {
        self.topics.get_mut(self.numbers.get(name)?)
    }

    /// A subscription's topic and number.
    fn subscription(&mut self, name: &TopicName, id: &str) -> Option<(&mut StoredTopic, u64)> {
        let topic = self.named(name)?;
        let number = topic.subscription_number(id)?;
        Some((topic, number))
    }
}
