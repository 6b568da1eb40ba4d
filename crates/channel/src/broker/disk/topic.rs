//! One topic as the writer sees it: its events, and how far each subscription has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::SystemTime,
};

use super::{
    cache::{CachedEvent, Chunk},
    error::DiskError,
    format::{CHUNK_BYTES, Entry, ProgressRecord, SubscriptionRecord, Table, TopicRecord},
    transaction::{StoredChunk, Transaction},
};
use crate::model::{delivery::retry::Progress, event::Event, storage::broker::TopicName};

/// What has become of a leased event.
#[derive(Clone, Copy, Debug)]
pub(super) enum Settlement {
    Acknowledged,
    Retrying(Progress),
    /// It is acknowledged without a lease, and so is every event from this sequence up to it.
    UnwantedFrom(u64),
}

pub(super) struct StoredTopic {
    pub number: u64,
    pub record: TopicRecord,
    /// The record as the file has it.
    saved: Option<TopicRecord>,
    /// The subscriptions, by number.
    pub subscriptions: BTreeMap<u64, StoredSubscription>,
    /// The sequences that were acknowledged, and whose chunks [`Self::sweep`] has yet to look at.
    acknowledged: BTreeSet<u64>,
    /// The sequence from which [`Self::sweep`] has yet to look at every chunk.
    unswept_from: Option<u64>,
    /// The events that were appended in this transaction.
    appended: Vec<Event>,
}

pub(super) struct StoredSubscription {
    pub record: SubscriptionRecord,
    /// The events before `record.next` that are not acknowledged.
    pub pending: BTreeMap<u64, Option<Progress>>,
    is_changed: bool,
}

impl StoredSubscription {
    pub(super) fn new(record: SubscriptionRecord) -> Self {
        Self { record, pending: BTreeMap::new(), is_changed: false }
    }

    fn set_pending(
        &mut self,
        transaction: &mut Transaction<'_>,
        (number, sequence): (u64, u64),
        progress: Option<Progress>,
    ) -> Result<(), DiskError> {
        self.pending.insert(sequence, progress);
        transaction.put_record(Table::Pending, (number, sequence), &progress.map(ProgressRecord::from))
    }
}

impl StoredTopic {
    pub(super) fn new(number: u64, record: TopicRecord) -> Self {
        // An earlier process may have left a sweep unfinished.
        let unswept_from = (record.bytes > 0 || record.deleted).then_some(0);
        let (subscriptions, acknowledged, appended) = Default::default();
        Self { number, record, saved: None, subscriptions, acknowledged, unswept_from, appended }
    }

    pub(super) fn name(&self) -> TopicName {
        TopicName { namespace: self.record.namespace.clone(), id: self.record.id.clone() }
    }

    /// Adds a subscription, and returns whether it is new.
    pub(super) fn subscribe(&mut self, transaction: &mut Transaction<'_>, id: &str) -> Result<bool, DiskError> {
        let is_new = self.subscription_number(id).is_none();
        if is_new {
            let record = SubscriptionRecord { topic: self.number, id: id.to_owned(), next: self.record.end };
            self.add_subscription(transaction, record, BTreeMap::new())?;
        }
        Ok(is_new)
    }

    pub(super) fn add_subscription(
        &mut self,
        transaction: &mut Transaction<'_>,
        record: SubscriptionRecord,
        pending: BTreeMap<u64, Option<Progress>>,
    ) -> Result<(), DiskError> {
        let number = transaction.new_number()?;
        transaction.put_record(Table::Names, (number, 0), &record)?;
        let mut subscription = StoredSubscription { is_changed: true, ..StoredSubscription::new(record) };
        for (sequence, progress) in pending {
            subscription.set_pending(transaction, (number, sequence), progress)?;
        }
        self.subscriptions.insert(number, subscription);
        Ok(())
    }

    pub(super) fn subscription_number(&self, id: &str) -> Option<u64> {
        self.subscriptions.iter().find(|(_, subscription)| subscription.record.id == id).map(|(&number, _)| number)
    }

    pub(super) fn unsubscribe(&mut self, transaction: &mut Transaction<'_>, number: u64) {
        let Some(subscription) = self.subscriptions.remove(&number) else { return };
        self.sweep_all();
        for &sequence in subscription.pending.keys() {
            transaction.remove(Table::Pending, (number, sequence));
        }
        transaction.remove(Table::Names, (number, 0));
        transaction.remove(Table::Subscriptions, (number, 0));
    }

    pub(super) fn delete(&mut self, transaction: &mut Transaction<'_>) {
        while let Some(&number) = self.subscriptions.keys().next() {
            self.unsubscribe(transaction, number);
        }
        (self.record.deleted, self.record.window) = (true, None);
        self.sweep_all();
        transaction.remove(Table::Names, (self.number, 0));
    }

    /// Records a settlement. Doing so twice changes nothing.
    pub(super) fn settle(
        &mut self,
        transaction: &mut Transaction<'_>,
        number: u64,
        sequence: u64,
        settlement: Settlement,
    ) -> Result<(), DiskError> {
        let Some(subscription) = self.subscriptions.get_mut(&number) else { return Ok(()) };
        if sequence >= subscription.record.next {
            let first = if let Settlement::UnwantedFrom(first) = settlement { first } else { sequence };
            for passed in subscription.record.next..first {
                subscription.set_pending(transaction, (number, passed), None)?;
            }
            (subscription.record.next, subscription.is_changed) = (sequence + 1, true);
        } else if subscription.pending.remove(&sequence).is_some() {
            transaction.remove(Table::Pending, (number, sequence));
        } else {
            return Ok(());
        }
        match settlement {
            Settlement::Retrying(progress) => {
                subscription.set_pending(transaction, (number, sequence), Some(progress))?;
            }
            Settlement::Acknowledged => drop(self.acknowledged.insert(sequence)),
            Settlement::UnwantedFrom(first) => self.unswept_from = Some(self.unswept_from.unwrap_or(first).min(first)),
        }
        Ok(())
    }

    /// Adds an event, which [`Self::save`] then writes.
    pub(super) fn append(&mut self, event: Event) {
        self.record.bytes += Entry::size_of(&event) as u64;
        self.appended.push(event);
    }

    /// Writes what has changed, and adds the new chunks to `written`.
    pub(super) fn save(
        &mut self,
        transaction: &mut Transaction<'_>,
        written: &mut Vec<Arc<Chunk>>,
    ) -> Result<(), DiskError> {
        let published = SystemTime::now();
        let mut appended = mem::take(&mut self.appended).into_iter().peekable();
        while appended.peek().is_some() {
            let (mut bytes, mut events) = (0, Vec::new());
            while let Some(event) = appended.next_if(|event| bytes == 0 || bytes + Entry::size_of(event) <= CHUNK_BYTES)
            {
                bytes += Entry::size_of(&event);
                events.push(event);
            }
            let mut content = Vec::with_capacity(bytes + size_of::<u32>());
            let write = |(sequence, event)| {
                Entry::write(&mut content, sequence, published, &event);
                CachedEvent { sequence, published, event: Ok(event) }
            };
            let events: Vec<_> = (self.record.end..).zip(events).map(write).collect();
            self.record.end += events.len() as u64;
            let key = (self.number, self.record.end - 1);
            written.push(Arc::new(Chunk { key, bytes, events }));
            transaction.put(Table::Events, key, content);
        }
        for (&number, subscription) in &mut self.subscriptions {
            if mem::take(&mut subscription.is_changed) {
                transaction.put_record(Table::Subscriptions, (number, 0), &subscription.record)?;
            }
        }
        if self.is_gone() {
            transaction.remove(Table::Topics, (self.number, 0));
        } else if self.saved.as_ref() != Some(&self.record) {
            transaction.put_record(Table::Topics, (self.number, 0), &self.record)?;
            self.saved = Some(self.record.clone());
        }
        Ok(())
    }

    /// Whether it is deleted, and so are its chunks.
    pub(super) fn is_gone(&self) -> bool {
        self.record.deleted && !self.needs_sweep()
    }

    pub(super) fn needs_sweep(&self) -> bool {
        self.unswept_from.is_some() || !self.acknowledged.is_empty()
    }

    /// Has [`Self::sweep`] look at every chunk.
    pub(super) fn sweep_all(&mut self) {
        self.unswept_from = Some(0);
    }

    /// The sequence from which some subscription needs every event.
    pub(super) fn unread_from(&self) -> u64 {
        self.subscriptions.values().map(|subscription| subscription.record.next).min().unwrap_or(u64::MAX)
    }

    /// Deletes the events that nothing needs. It reads about `budget` bytes at most, and subtracts them, so
    /// that the removal of a large backlog does not hold up producers.
    pub(super) fn sweep(&mut self, transaction: &mut Transaction<'_>, budget: &mut u64) -> Result<(), DiskError> {
        let kept_from = self.unread_from().min(self.record.window.map_or(u64::MAX, |window| window.from));
        while *budget > 0
            && let Some(from) = self.acknowledged.first().copied().or(self.unswept_from)
        {
            let chunk = if from < kept_from { transaction.chunk((self.number, from))? } else { None };
            // A chunk that is partly unread or in the window stays, and so do all later ones.
            let chunk = chunk.filter(|chunk| chunk.key.1 < kept_from);
            let swept_to = chunk.as_ref().map(|chunk| chunk.key.1 + 1);
            if self.acknowledged.is_empty() {
                self.unswept_from = swept_to;
            } else {
                self.acknowledged = self.acknowledged.split_off(&swept_to.unwrap_or(u64::MAX));
            }
            if let Some(chunk) = chunk {
                *budget = budget.saturating_sub(chunk.bytes());
                self.shrink(transaction, &chunk)?;
            }
        }
        Ok(())
    }

    /// Takes the acknowledged events out of a chunk that every subscription has read.
    pub(super) fn shrink(&mut self, transaction: &mut Transaction<'_>, chunk: &StoredChunk) -> Result<(), DiskError> {
        let is_pending = |first, last| {
            self.subscriptions.values().any(|subscription| subscription.pending.range(first..=last).next().is_some())
        };
        let bytes_left = match chunk.content() {
            None if chunk.damaged_from.is_some_and(|first| is_pending(first, chunk.key.1)) => return Ok(()),
            None => transaction.set_aside(chunk).map(|()| 0)?,
            Some(content) => {
                let needed = Entry::read_all(content).filter(|entry| is_pending(entry.sequence, entry.sequence));
                let needed: Vec<_> = needed.map(|entry| entry.bytes).collect();
                let bytes: usize = needed.iter().map(|entry| entry.len()).sum();
                if needed.is_empty() {
                    transaction.remove(Table::Events, chunk.key);
                } else if bytes <= content.len() / 2 {
                    // An event that keeps failing must not keep its neighbours in the file.
                    transaction.put(Table::Events, chunk.key, needed.concat());
                } else {
                    return Ok(());
                }
                bytes as u64
            }
        };
        self.record.bytes = self.record.bytes.saturating_sub(chunk.bytes() - bytes_left);
        Ok(())
    }
}
