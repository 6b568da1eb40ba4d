//! Bounds what the dispatcher has under way, so that no subscriber can take another's share.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many requests one subscriber gets at once.
const SLOTS: usize = 64;
/// How much is held for one subscriber, in requests and while waiting for a retry.
const SUBSCRIBER_ROOM: u32 = 32 << 20;
/// The part of that which is the subscriber's own. The rest comes from the shared room.
const RESERVED_ROOM: u32 = 256 << 10;
const SHARED_ROOM: usize = 128 << 20;
/// The part of the shared room that one namespace may fill, so that it cannot crowd out all others.
const NAMESPACE_ROOM: usize = 96 << 20;
/// What an event costs beyond its own bytes: its task, timer and receipt.
const OVERHEAD: usize = 2 << 10;

/// Room that all subscribers draw on.
pub(super) struct SharedRoom {
    total: Arc<Semaphore>,
    namespaces: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for SharedRoom {
    fn default() -> Self {
        Self { total: Arc::new(Semaphore::new(SHARED_ROOM)), namespaces: Mutex::default() }
    }
}

impl SharedRoom {
    pub(super) fn share_of(&self, namespace: &str) -> Share {
        let mut namespaces = self.namespaces.lock();
        let limit = namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = Arc::new(Semaphore::new(NAMESPACE_ROOM));
            namespaces.retain(|_, other| other.strong_count() > 0);
            namespaces.insert(namespace.to_owned(), Arc::downgrade(&limit));
            limit
        });
        Share { namespace: limit, total: Arc::clone(&self.total) }
    }
}

/// One namespace's access to a [`SharedRoom`].
pub(super) struct Share {
    namespace: Arc<Semaphore>,
    total: Arc<Semaphore>,
}

impl Share {
    pub(super) async fn draw(&self, size: usize) -> Drawn {
        let cost = cost(size);
        Drawn([take(&self.namespace, cost).await, take(&self.total, cost).await])
    }
}

/// Room that has been taken, until it is dropped.
pub(super) struct Drawn([Option<OwnedSemaphorePermit>; 2]);

impl Drawn {
    /// Gives back what something of this size does not need.
    pub(super) fn shrink_to(&mut self, size: usize) {
        for permit in self.0.iter_mut().flatten() {
            drop(permit.split(permit.num_permits().saturating_sub(cost(size) as usize)));
        }
    }
}

/// One subscriber's limits.
pub(super) struct Budget {
    slots: Arc<Semaphore>,
    own: Arc<Semaphore>,
    reserved: Arc<Semaphore>,
    shared: Share,
}

/// The right to make a request.
pub(super) struct Slot {
    _permit: Option<OwnedSemaphorePermit>,
}

/// The right to hold an event.
pub(super) struct Room {
    _own: Option<OwnedSemaphorePermit>,
    _drawn: Drawn,
}

impl Budget {
    pub(super) fn new(shared: Share) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let (own, reserved) = (semaphore(SUBSCRIBER_ROOM as usize), semaphore(RESERVED_ROOM as usize));
        Self { slots: semaphore(SLOTS), own, reserved, shared }
    }

    pub(super) async fn slot(&self) -> Slot {
        Slot { _permit: take(&self.slots, 1).await }
    }

    /// Room for an event. One of any size fits once the subscriber holds no other.
    pub(super) async fn room(&self, size: usize) -> Room {
        let cost = cost(size);
        let own = take(&self.own, cost).await;
        let drawn = tokio::select! {
            biased;
            permit = take(&self.reserved, cost.min(RESERVED_ROOM)) => Drawn([permit, None]),
            drawn = self.shared.draw(size) => drawn,
        };
        Room { _own: own, _drawn: drawn }
    }
}

fn cost(size: usize) -> u32 {
    u32::try_from(size.saturating_add(OVERHEAD)).unwrap_or(u32::MAX).min(SUBSCRIBER_ROOM)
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

    fn fill(budget: &Budget, size: usize) -> Vec<Room> {
        from_fn(|| unconstrained(budget.room(size)).now_or_never()).collect()
    }

    #[test]
    fn a_subscriber_can_hold_ten_thousand_small_events() {
        assert_eq!(fill(&Budget::new(SharedRoom::default().share_of("a")), 1024).len(), 10_922);
    }

    #[test]
    fn one_namespaces_dead_subscribers_leave_room_for_the_others() {
        let shared = SharedRoom::default();
        let _dead: Vec<_> = (0..10).flat_map(|_| fill(&Budget::new(shared.share_of("dead")), 1 << 20)).collect();
        assert!(fill(&Budget::new(shared.share_of("healthy")), 200 << 10).len() >= SLOTS);
    }

    #[test]
    fn room_that_turns_out_not_to_be_needed_is_given_back() {
        let share = SharedRoom::default().share_of("a");
        let mut drawn = share.draw(1 << 20).now_or_never().unwrap();
        drawn.shrink_to(10);
        assert_eq!(share.total.available_permits(), SHARED_ROOM - 10 - OVERHEAD);
        assert_eq!(share.namespace.available_permits(), NAMESPACE_ROOM - 10 - OVERHEAD);
    }

    #[test]
    fn dead_subscribers_use_up_the_shared_room_but_not_anothers_reserve() {
        let shared = SharedRoom::default();
        let dead: Vec<_> = (0..10).flat_map(|n| fill(&Budget::new(shared.share_of(&n.to_string())), 1 << 20)).collect();
        assert_eq!(dead.len(), 127 + 10, "the shared room, and one in each reserve");

        let healthy = Budget::new(shared.share_of("healthy"));
        assert!(fill(&healthy, 1024).len() >= SLOTS);
        assert_eq!(fill(&healthy, 32 << 20).len(), 1);
    }
}
