//! Bounds what the dispatcher has under way, so that no subscriber can take another's share.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many requests one subscriber gets at once.
const SLOTS: usize = 64;
/// How much is held for one subscriber, in requests and while waiting for a retry.
const SUBSCRIBER_ROOM: u32 = 32 << 20;
/// The part of that which is the subscriber's own. The rest comes from the shared room.
const RESERVED_ROOM: u32 = 256 << 10;
const SHARED_ROOM: usize = 128 << 20;
/// What an event costs beyond its own bytes: its task, timer and receipt.
const OVERHEAD: usize = 2 << 10;

/// The room that all subscribers draw on.
#[derive(Clone)]
pub(super) struct SharedRoom(Arc<Semaphore>);

impl Default for SharedRoom {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(SHARED_ROOM)))
    }
}

/// One subscriber's limits.
pub(super) struct Budget {
    slots: Arc<Semaphore>,
    own: Arc<Semaphore>,
    reserved: Arc<Semaphore>,
    shared: SharedRoom,
}

/// The right to make a request.
pub(super) struct Slot {
    _permit: Option<OwnedSemaphorePermit>,
}

/// The right to hold an event.
pub(super) struct Room {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Budget {
    pub(super) fn new(shared: SharedRoom) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let (own, reserved) = (semaphore(SUBSCRIBER_ROOM as usize), semaphore(RESERVED_ROOM as usize));
        Self { slots: semaphore(SLOTS), own, reserved, shared }
    }

    pub(super) async fn slot(&self) -> Slot {
        Slot { _permit: take(&self.slots, 1).await }
    }

    /// Room for an event. One of any size fits once the subscriber holds no other.
    pub(super) async fn room(&self, size: usize) -> Room {
        let cost = u32::try_from(size + OVERHEAD).unwrap_or(u32::MAX).min(SUBSCRIBER_ROOM);
        let own = take(&self.own, cost).await;
        let drawn = tokio::select! {
            biased;
            permit = take(&self.reserved, cost.min(RESERVED_ROOM)) => permit,
            permit = take(&self.shared.0, cost) => permit,
        };
        Room { _permits: [own, drawn] }
    }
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
        assert_eq!(fill(&Budget::new(SharedRoom::default()), 1024).len(), 10_922);
    }

    #[test]
    fn dead_subscribers_use_up_the_shared_room_but_not_anothers_reserve() {
        let shared = SharedRoom::default();
        let dead: Vec<_> = (0..10).flat_map(|_| fill(&Budget::new(shared.clone()), 1 << 20)).collect();
        assert_eq!(dead.len(), 127 + 10, "the shared room, and one in each reserve");

        let healthy = Budget::new(shared);
        assert!(fill(&healthy, 1024).len() >= SLOTS);
        assert_eq!(fill(&healthy, 32 << 20).len(), 1);
    }
}
