//! Lets the two reconcilers that write a Channel take turns.
//!
//! Each would otherwise outdate the version that the other's patch is guarded by. This only saves
//! refused writes: the guards are what keeps them correct.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use reconcile_core::Key;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

/// Holds no more entries than there are workers.
#[derive(Default)]
pub(crate) struct ChannelLocks(Mutex<HashMap<Key, Weak<AsyncMutex<()>>>>);

impl ChannelLocks {
    /// Waits until no one else has a turn at this Channel. The turn lasts until it is dropped.
    pub(crate) async fn lock(&self, channel: &Key) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(channel).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(channel.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_turn_holds_up_only_its_own_channel_and_leaves_nothing_behind() {
        let channel_locks = ChannelLocks::default();
        let lock = |name| channel_locks.lock(&Key::namespaced("default", name)).now_or_never();

        let first = lock("a").unwrap();
        assert!(lock("a").is_none());
        assert!(lock("b").is_some());
        drop(first);
        assert!(lock("a").is_some());
        assert_eq!(channel_locks.0.lock().len(), 1);
    }
}
