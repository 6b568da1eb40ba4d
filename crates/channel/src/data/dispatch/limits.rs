//! Bounds the memory that the dispatcher holds, so that no subscriber can take another's share.
//!
//! An event takes its memory from the first of three places that has some: the shared pool, its subscriber's part of
//! the reserve, or its subscriber's one place for a small event. Only the last grows with the number of subscribers.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const POOL_BYTES: u32 = 48 << 20;
/// The part of a pool that one namespace may fill. The largest event fits into it.
const NAMESPACE_BYTES: u32 = 32 << 20;
/// How much is held for one subscriber.
const SUBSCRIBER_BYTES: u32 = 16 << 20;
/// The memory for subscribers that find the pool full, and one subscriber's part of it.
const RESERVE_BYTES: u32 = 32 << 20;
const SUBSCRIBER_RESERVE_BYTES: u32 = 256 << 10;
/// An event of up to this size can be delivered even when pool and reserve are full.
const SMALL_EVENT_BYTES: usize = 16 << 10;
/// An event that is larger than this gives back its memory for any wait, and is used sparingly as a probe.
pub(super) const LARGE_EVENT_BYTES: usize = 64 << 10;
/// What an event costs beyond its own bytes: its task, timer and receipt.
const OVERHEAD: usize = 2 << 10;
/// How many events may wait for a retry without their bytes, in all and for one subscriber.
const RELEASED_EVENTS: u32 = 16 << 10;
const SUBSCRIBER_RELEASED_EVENTS: u32 = 12 << 10;
/// How many of a subscriber's places for those must stay free, for an event to keep its bytes in a key's queue.
const FREE_WHILE_QUEUED: usize = 10 << 10;

/// Memory that has been taken, until it is dropped.
pub(super) struct MemoryPermit([Option<OwnedSemaphorePermit>; 3]);

impl MemoryPermit {
    /// Gives back what something of this size does not need.
    pub(super) fn shrink_to(&mut self, size: usize) {
        for permit in self.0.iter_mut().flatten() {
            drop(permit.split(permit.num_permits().saturating_sub(cost(size) as usize)));
        }
    }
}

/// Memory that all subscribers share.
pub(super) struct MemoryPool {
    total: Arc<Semaphore>,
    namespaces: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for MemoryPool {
    fn default() -> Self {
        Self { total: semaphore(POOL_BYTES), namespaces: Mutex::default() }
    }
}

impl MemoryPool {
    pub(super) fn quota_of(&self, namespace: &str) -> NamespaceQuota {
        let mut namespaces = self.namespaces.lock();
        let limit = namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = semaphore(NAMESPACE_BYTES);
            namespaces.retain(|_, other| other.strong_count() > 0);
            namespaces.insert(namespace.to_owned(), Arc::downgrade(&limit));
            limit
        });
        NamespaceQuota { namespace: limit, total: Arc::clone(&self.total) }
    }
}

/// One namespace's access to a [`MemoryPool`].
pub(super) struct NamespaceQuota {
    namespace: Arc<Semaphore>,
    total: Arc<Semaphore>,
}

impl NamespaceQuota {
    pub(super) async fn acquire(&self, size: usize) -> MemoryPermit {
        let cost = cost(size);
        MemoryPermit([take(&self.namespace, cost).await, take(&self.total, cost).await, None])
    }
}

/// The limits on all subscribers' events together.
pub(super) struct EventLimits {
    pool: MemoryPool,
    reserve: Arc<Semaphore>,
    released: Arc<Semaphore>,
}

impl Default for EventLimits {
    fn default() -> Self {
        Self { pool: MemoryPool::default(), reserve: semaphore(RESERVE_BYTES), released: semaphore(RELEASED_EVENTS) }
    }
}

impl EventLimits {
    pub(super) fn for_subscriber(&self, namespace: &str) -> SubscriberLimits {
        SubscriberLimits {
            own: semaphore(SUBSCRIBER_BYTES),
            pool: self.pool.quota_of(namespace),
            reserve: [semaphore(SUBSCRIBER_RESERVE_BYTES), Arc::clone(&self.reserve)],
            small_event: semaphore(1),
            released: [semaphore(SUBSCRIBER_RELEASED_EVENTS), Arc::clone(&self.released)],
        }
    }
}

/// One subscriber's limits. Each pair is its own limit and the one that it shares.
pub(super) struct SubscriberLimits {
    own: Arc<Semaphore>,
    pool: NamespaceQuota,
    reserve: [Arc<Semaphore>; 2],
    small_event: Arc<Semaphore>,
    released: [Arc<Semaphore>; 2],
}

impl SubscriberLimits {
    /// Waits for the memory for an event. One of any size fits the subscriber's own limits once it holds no other.
    pub(super) async fn acquire(&self, size: usize) -> MemoryPermit {
        let own = take(&self.own, cost(size).min(SUBSCRIBER_BYTES)).await;
        let MemoryPermit([first, second, _]) = tokio::select! {
            biased;
            permit = self.pool.acquire(size) => permit,
            permit = self.acquire_reserve(size) => permit,
            permit = take(&self.small_event, 1), if size <= SMALL_EVENT_BYTES => MemoryPermit([permit, None, None]),
        };
        MemoryPermit([first, second, own])
    }

    async fn acquire_reserve(&self, size: usize) -> MemoryPermit {
        let ([own, shared], cost) = (&self.reserve, cost(size));
        MemoryPermit([take(own, cost.min(SUBSCRIBER_RESERVE_BYTES)).await, take(shared, cost).await, None])
    }

    /// The permit for an event to wait without its bytes, if not too many do so already.
    pub(super) fn try_acquire_released(&self) -> Option<MemoryPermit> {
        let [own, shared] = self.released.each_ref().map(|limit| Arc::clone(limit).try_acquire_owned().ok());
        Some(MemoryPermit([Some(own?), Some(shared?), None]))
    }

    /// Waits for the permit for an event to queue behind others of its key, with `size` of its bytes. It comes from the
    /// places for released events, as the head of the queue may need all the other memory.
    pub(super) async fn acquire_queued(&self, size: usize) -> MemoryPermit {
        let ([own, shared], places) = (&self.released, places(size).min(SUBSCRIBER_RELEASED_EVENTS));
        MemoryPermit([take(own, places).await, take(shared, places).await, None])
    }

    /// Whether there is so much room that a queued event need not be read again.
    pub(super) fn has_room_to_queue(&self, size: usize) -> bool {
        self.released.iter().all(|limit| limit.available_permits() >= FREE_WHILE_QUEUED + places(size) as usize)
    }
}

fn cost(size: usize) -> u32 {
    u32::try_from(size.saturating_add(OVERHEAD)).unwrap_or(u32::MAX).min(NAMESPACE_BYTES)
}

/// How many released events take as much memory as an event of this size.
fn places(size: usize) -> u32 {
    cost(size).div_ceil(cost(0))
}

fn semaphore(permits: u32) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits as usize))
}

/// Takes permits. `None` would mean a closed semaphore, and these are never closed.
async fn take(semaphore: &Arc<Semaphore>, permits: u32) -> Option<OwnedSemaphorePermit> {
    Arc::clone(semaphore).acquire_many_owned(permits).await.ok()
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use futures::FutureExt;
    use tokio::task::unconstrained;

    use super::*;
    use crate::model::delivery::flow::MAX_REQUESTS;

    fn fill(limits: &SubscriberLimits, size: usize) -> Vec<MemoryPermit> {
        from_fn(|| unconstrained(limits.acquire(size)).now_or_never()).collect()
    }

    /// What `count` subscribers, each in a namespace of its own, can hold of events of 1 MiB.
    fn fill_all(all: &EventLimits, count: usize) -> Vec<MemoryPermit> {
        (0..count).flat_map(|number| fill(&all.for_subscriber(&number.to_string()), 1 << 20)).collect()
    }

    #[test]
    fn a_subscriber_can_hold_over_ten_thousand_small_events_or_one_of_the_largest() {
        let limits = EventLimits::default().for_subscriber("a");
        assert_eq!(
            (fill(&limits, 1024).len(), from_fn(|| limits.try_acquire_released()).collect::<Vec<_>>().len()),
            (5461, 12_288)
        );
        assert_eq!(fill(&limits, 32 << 20).len(), 1);
    }

    #[test]
    fn one_namespaces_hanging_subscribers_leave_memory_for_the_others() {
        let all = EventLimits::default();
        let _hanging: Vec<_> = (0..10).flat_map(|_| fill(&all.for_subscriber("hanging"), 1 << 20)).collect();
        assert!(fill(&all.for_subscriber("healthy"), 200 << 10).len() >= MAX_REQUESTS);
    }

    #[test]
    fn memory_that_turns_out_not_to_be_needed_is_given_back() {
        let quota = MemoryPool::default().quota_of("a");
        let mut memory = quota.acquire(1 << 20).now_or_never().unwrap();
        memory.shrink_to(10);
        assert_eq!(quota.total.available_permits(), POOL_BYTES as usize - 10 - OVERHEAD);
        assert_eq!(quota.namespace.available_permits(), NAMESPACE_BYTES as usize - 10 - OVERHEAD);
    }

    #[test]
    fn hanging_subscribers_use_up_the_pool_but_not_anothers_reserve() {
        let all = EventLimits::default();
        let hanging = fill_all(&all, 10);
        assert_eq!(hanging.len(), 47 + 7, "the pool, and the reserve of each that is not at its own limit");

        let healthy = all.for_subscriber("healthy");
        assert!(fill(&healthy, 1024).len() >= MAX_REQUESTS);
        assert_eq!(fill(&healthy, 16 << 20).len(), 1);
    }

    #[test]
    fn any_number_of_subscribers_stays_within_pool_and_reserve_and_a_small_event_still_passes() {
        let all = EventLimits::default();
        let large = fill_all(&all, 1000);
        assert_eq!(large.len(), 47 + 31);
        let _rest: Vec<_> = (0..10).flat_map(|number| fill(&all.for_subscriber(&number.to_string()), 1024)).collect();

        assert_eq!(fill(&all.for_subscriber("healthy"), 1024).len(), 1);
    }
}
