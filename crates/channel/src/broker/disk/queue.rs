//! Hands out one subscription's events, always the one with the lowest sequence.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    cache::ChunkCache,
    inbox::{Inbox, LeaseId},
    topic::{Settlement, StoredSubscription},
};
use crate::{
    broker::{Message, Receipt, Receiver, Sieve},
    model::{
        delivery::retry::Progress,
        event::{Event, filter::Outline},
        storage::broker::BrokerError,
    },
};

pub(super) struct Queue {
    pub number: u64,
    pub topic: u64,
    cursor: Mutex<Cursor>,
    /// Notified when an event arrives or is returned, and when the subscription is deleted.
    pub changed: Notify,
}

struct Cursor {
    /// The events before `next` that are neither leased nor acknowledged.
    returned: BTreeMap<u64, Option<Progress>>,
    /// The events from `next` up to `end` have not been handed out.
    next: u64,
    end: u64,
    leased: u64,
    is_deleted: bool,
    sieve: Option<Weak<Sieve>>,
}

impl Queue {
    pub(super) fn new(number: u64, stored: &StoredSubscription, end: u64) -> Self {
        let cursor = Cursor {
            returned: stored.pending.clone(),
            next: stored.record.next,
            end,
            leased: 0,
            is_deleted: false,
            sieve: None,
        };
        Self { number, topic: stored.record.topic, cursor: Mutex::new(cursor), changed: Notify::new() }
    }

    /// Makes the events before `end` available, and returns whether any is new.
    pub(super) fn extend_to(&self, end: u64) -> bool {
        std::mem::replace(&mut self.cursor.lock().end, end) != end
    }

    pub(super) fn set_sieve(&self, sieve: Weak<Sieve>) {
        self.cursor.lock().sieve = Some(sieve);
    }

    /// Acknowledges those of the `latest` events that come next and are not wanted. Returns whether others are left.
    pub(super) fn sift(&self, latest: &[Outline], inbox: &Inbox) -> bool {
        let cursor = &mut *self.cursor.lock();
        let unread = usize::try_from(cursor.end.saturating_sub(cursor.next)).ok();
        let unread = unread.and_then(|unread| latest.get(latest.len().checked_sub(unread)?..));
        let sieve = cursor.sieve.as_ref().and_then(Weak::upgrade);
        if let Some(count @ 1..) = sieve.zip(unread).map(|(sieve, unread)| sieve(unread) as u64) {
            let last = LeaseId { topic: self.topic, subscription: self.number, sequence: cursor.next + count - 1 };
            inbox.settle(last, Settlement::UnwantedFrom(cursor.next));
            cursor.next += count;
        }
        cursor.next < cursor.end
    }

    pub(super) fn delete(&self) {
        self.cursor.lock().is_deleted = true;
        self.changed.notify_waiters();
    }

    /// How many events are waiting or leased.
    pub(super) fn backlog(&self) -> u64 {
        let cursor = self.cursor.lock();
        cursor.returned.len() as u64 + cursor.end.saturating_sub(cursor.next) + cursor.leased
    }

    /// The key of the oldest event that is not leased.
    pub(super) fn first_waiting(&self) -> Option<(u64, u64)> {
        let cursor = self.cursor.lock();
        let sequence = cursor.returned.keys().next().copied().or((cursor.next < cursor.end).then_some(cursor.next));
        Some((self.topic, sequence?))
    }

    fn check_exists(&self) -> Result<(), BrokerError> {
        if self.cursor.lock().is_deleted { Err(BrokerError::SubscriptionMissing) } else { Ok(()) }
    }

    fn pop(&self) -> Option<(u64, Option<Progress>)> {
        let mut cursor = self.cursor.lock();
        let lowest = match cursor.returned.pop_first() {
            Some(returned) => returned,
            None if cursor.next < cursor.end => {
                cursor.next += 1;
                (cursor.next - 1, None)
            }
            None => return None,
        };
        cursor.leased += 1;
        Some(lowest)
    }
}

/// A subscription, and the ways to its events and to the writer.
pub(super) struct Reader {
    pub queue: Arc<Queue>,
    pub cache: Arc<ChunkCache>,
    pub inbox: Arc<Inbox>,
}

impl Reader {
    /// The next message, if one is waiting.
    pub(super) async fn try_next(self: &Arc<Self>) -> Result<Option<Message>, BrokerError> {
        self.queue.check_exists()?;
        let Some((sequence, progress)) = self.queue.pop() else { return Ok(None) };
        // The lease is made before the read, so that it gives the event back if this call is cancelled.
        let receipt = Box::new(AckLease { reader: Arc::clone(self), sequence, progress, is_acknowledged: false });
        if let Some(stored) = self.cache.event((self.queue.topic, sequence)).await? {
            return Ok(Some(Message { event: stored.event, published: stored.published, receipt }));
        }
        self.queue.check_exists()?;
        Err(self.cache.note_missing())
    }
}

#[async_trait]
impl Receiver for Arc<Reader> {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        loop {
            let changed = self.queue.changed.notified();
            match self.try_next().await? {
                Some(message) => return Ok(message),
                None => changed.await,
            }
        }
    }
}

struct AckLease {
    reader: Arc<Reader>,
    sequence: u64,
    progress: Option<Progress>,
    is_acknowledged: bool,
}

impl AckLease {
    fn settle(&self, settlement: Settlement) {
        let Reader { queue, inbox, .. } = &*self.reader;
        inbox.settle(LeaseId { topic: queue.topic, subscription: queue.number, sequence: self.sequence }, settlement);
    }
}

#[async_trait]
impl Receipt for AckLease {
    fn ack(mut self: Box<Self>) {
        self.is_acknowledged = true;
        self.settle(Settlement::Acknowledged);
    }

    fn position(&self) -> u64 {
        self.sequence
    }

    fn save(&mut self, progress: Progress) {
        self.progress = Some(progress);
        self.settle(Settlement::Retrying(progress));
    }

    fn saved(&self) -> Option<Progress> {
        self.progress
    }

    fn can_reread(&self) -> bool {
        true
    }

    async fn reread(&mut self) -> Result<Option<Event>, BrokerError> {
        let stored = self.reader.cache.event((self.reader.queue.topic, self.sequence)).await?;
        Ok(stored.and_then(|stored| stored.event.ok()))
    }
}

impl Drop for AckLease {
    fn drop(&mut self) {
        let queue = &self.reader.queue;
        let mut cursor = queue.cursor.lock();
        cursor.leased -= 1;
        if !self.is_acknowledged {
            cursor.returned.insert(self.sequence, self.progress);
            queue.changed.notify_waiters();
        }
    }
}
