//! Bounds the memory of replies. Their size shows only in the middle of a request, which then waits for room.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const TOTAL_BYTES: u32 = 48 << 20;
/// The part that one namespace may fill. The largest event fits into it.
const NAMESPACE_BYTES: u32 = 32 << 20;
/// What a reply costs beyond its own bytes.
const OVERHEAD: usize = 2 << 10;

/// Memory that has been taken, until it is dropped.
pub(super) struct MemoryPermit([Option<OwnedSemaphorePermit>; 2]);

impl MemoryPermit {
    /// Gives back what a reply of this size does not need.
    pub(super) fn shrink_to(&mut self, size: usize) {
        for permit in self.0.iter_mut().flatten() {
            drop(permit.split(permit.num_permits().saturating_sub(cost(size) as usize)));
        }
    }
}

pub(super) struct ReplyMemory {
    total: Arc<Semaphore>,
    namespaces: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for ReplyMemory {
    fn default() -> Self {
        Self { total: Arc::new(Semaphore::new(TOTAL_BYTES as usize)), namespaces: Mutex::default() }
    }
}

impl ReplyMemory {
    pub(super) fn quota_of(&self, namespace: &str) -> NamespaceQuota {
        let mut namespaces = self.namespaces.lock();
        let limit = namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = Arc::new(Semaphore::new(NAMESPACE_BYTES as usize));
            namespaces.retain(|_, other| other.strong_count() > 0);
            namespaces.insert(namespace.to_owned(), Arc::downgrade(&limit));
            limit
        });
        NamespaceQuota { namespace: limit, total: Arc::clone(&self.total) }
    }
}

/// One namespace's access to the [`ReplyMemory`].
pub(super) struct NamespaceQuota {
    namespace: Arc<Semaphore>,
    total: Arc<Semaphore>,
}

impl NamespaceQuota {
    pub(super) async fn acquire(&self, size: usize) -> MemoryPermit {
        // An error would mean a closed semaphore, and these are never closed.
        let take = |semaphore: &Arc<Semaphore>| Arc::clone(semaphore).acquire_many_owned(cost(size));
        MemoryPermit([take(&self.namespace).await.ok(), take(&self.total).await.ok()])
    }
}

fn cost(size: usize) -> u32 {
    u32::try_from(size.saturating_add(OVERHEAD)).unwrap_or(u32::MAX).min(NAMESPACE_BYTES)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn memory_that_turns_out_not_to_be_needed_is_given_back() {
        let quota = ReplyMemory::default().quota_of("a");
        let mut memory = quota.acquire(1 << 20).now_or_never().unwrap();
        memory.shrink_to(10);
        assert_eq!(quota.total.available_permits(), TOTAL_BYTES as usize - 10 - OVERHEAD);
        assert_eq!(quota.namespace.available_permits(), NAMESPACE_BYTES as usize - 10 - OVERHEAD);
    }
}
