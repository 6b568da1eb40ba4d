//! Bounds what the dispatcher has under way, so that no subscriber can take another's share.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many requests one subscriber gets at once.
const MAX_REQUESTS: usize = 64;
/// How much is held for one subscriber, in requests and while waiting for a retry.
const SUBSCRIBER_BYTES: u32 = 32 << 20;
/// The part of that which is the subscriber's own. The rest comes from the shared room.
const RESERVED_BYTES: u32 = 256 << 10;
const POOL_BYTES: usize = 128 << 20;
/// The part of the shared room that one namespace may fill, so that it cannot crowd out all others.
const NAMESPACE_BYTES: usize = 96 << 20;
/// What an event costs beyond its own bytes: its task, timer and receipt.
const OVERHEAD: usize = 2 << 10;

/// Room that all subscribers draw on.
pub(super) struct MemoryPool {
    total: Arc<Semaphore>,
    namespaces: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for MemoryPool {
    fn default() -> Self {
        Self { total: Arc::new(Semaphore::new(POOL_BYTES)), namespaces: Mutex::default() }
    }
}

impl MemoryPool {
    pub(super) fn quota_of(&self, namespace: &str) -> NamespaceQuota {
        let mut namespaces = self.namespaces.lock();
        let limit = namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = Arc::new(Semaphore::new(NAMESPACE_BYTES));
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
        MemoryPermit([take(&self.namespace, cost).await, take(&self.total, cost).await])
    }
}

/// Room that has been taken, until it is dropped.
pub(super) struct MemoryPermit([Option<OwnedSemaphorePermit>; 2]);

impl MemoryPermit {
    /// Gives back what something of this size does not need.
    pub(super) fn shrink_to(&mut self, size: usize) {
        for permit in self.0.iter_mut().flatten() {
            drop(permit.split(permit.num_permits().saturating_sub(cost(size) as usize)));
        }
    }
}

/// One subscriber's limits.
pub(super) struct SubscriberLimits {
    requests: Arc<Semaphore>,
    own: Arc<Semaphore>,
    reserved: Arc<Semaphore>,
    shared: NamespaceQuota,
}

/// The right to make a request.
pub(super) struct RequestPermit {
    _permit: Option<OwnedSemaphorePermit>,
}

/// The right to hold an event.
pub(super) struct EventPermit {
    _own: Option<OwnedSemaphorePermit>,
    _memory: MemoryPermit,
}

impl SubscriberLimits {
    pub(super) fn new(shared: NamespaceQuota) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let (own, reserved) = (semaphore(SUBSCRIBER_BYTES as usize), semaphore(RESERVED_BYTES as usize));
        Self { requests: semaphore(MAX_REQUESTS), own, reserved, shared }
    }

    pub(super) async fn request_permit(&self) -> RequestPermit {
        RequestPermit { _permit: take(&self.requests, 1).await }
    }

    /// Room for an event. One of any size fits once the subscriber holds no other.
    pub(super) async fn memory(&self, size: usize) -> EventPermit {
        let cost = cost(size);
        let own = take(&self.own, cost).await;
        let memory = tokio::select! {
            biased;
            permit = take(&self.reserved, cost.min(RESERVED_BYTES)) => MemoryPermit([permit, None]),
            memory = self.shared.acquire(size) => memory,
        };
        EventPermit { _own: own, _memory: memory }
    }
}

fn cost(size: usize) -> u32 {
    u32::try_from(size.saturating_add(OVERHEAD)).unwrap_or(u32::MAX).min(SUBSCRIBER_BYTES)
}

/// `None` would mean a closed semaphore, and these are never closed.
async fn take(semaphore: &Arc<Semaphore>, permits: u32) -> Option<OwnedSemaphorePermit> {
    Arc::clone(semaphore).acquire_many_owned(permits).await.ok()
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use futures::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    fn fill(limits: &SubscriberLimits, size: usize) -> Vec<EventPermit> {
        from_fn(|| unconstrained(limits.memory(size)).now_or_never()).collect()
    }

    #[test]
    fn a_subscriber_can_hold_ten_thousand_small_events() {
        assert_eq!(fill(&SubscriberLimits::new(MemoryPool::default().quota_of("a")), 1024).len(), 10_922);
    }

    #[test]
    fn one_namespaces_dead_subscribers_leave_room_for_the_others() {
        let shared = MemoryPool::default();
        let _dead: Vec<_> =
            (0..10).flat_map(|_| fill(&SubscriberLimits::new(shared.quota_of("dead")), 1 << 20)).collect();
        assert!(fill(&SubscriberLimits::new(shared.quota_of("healthy")), 200 << 10).len() >= MAX_REQUESTS);
    }

    #[test]
    fn room_that_turns_out_not_to_be_needed_is_given_back() {
        let quota = MemoryPool::default().quota_of("a");
        let mut memory = quota.acquire(1 << 20).now_or_never().unwrap();
        memory.shrink_to(10);
        assert_eq!(quota.total.available_permits(), POOL_BYTES - 10 - OVERHEAD);
        assert_eq!(quota.namespace.available_permits(), NAMESPACE_BYTES - 10 - OVERHEAD);
    }

    #[test]
    fn dead_subscribers_use_up_the_shared_room_but_not_anothers_reserve() {
        let shared = MemoryPool::default();
        let dead: Vec<_> =
            (0..10).flat_map(|n| fill(&SubscriberLimits::new(shared.quota_of(&n.to_string())), 1 << 20)).collect();
        assert_eq!(dead.len(), 127 + 10, "the shared room, and one in each reserve");

        let healthy = SubscriberLimits::new(shared.quota_of("healthy"));
        assert!(fill(&healthy, 1024).len() >= MAX_REQUESTS);
        assert_eq!(fill(&healthy, 32 << 20).len(), 1);
    }
}
