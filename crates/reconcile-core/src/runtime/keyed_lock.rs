//! An async lock for each key.

use std::sync::{Arc, Weak};
use std::{collections::HashMap, hash::Hash};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// Lets one task at a time work on each key. It keeps only the keys that are locked or waited for.
#[derive(Debug)]
pub struct KeyedLock<K>(parking_lot::Mutex<HashMap<K, Weak<Mutex<()>>>>);

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<K: Eq + Hash> KeyedLock<K> {
    /// Waits until `key` is free, and locks it until the guard is dropped.
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_lock_holds_up_only_its_own_key_and_leaves_nothing_behind() {
        let locks = KeyedLock::default();
        let first = locks.lock("a").now_or_never().unwrap();
        let mut waiting = pin!(locks.lock("a"));
        assert!(waiting.as_mut().now_or_never().is_none());
        assert!(locks.lock("b").now_or_never().is_some());

        drop(first);
        assert!(locks.lock("a").now_or_never().is_none(), "it overtook the task that waited");
        assert!(waiting.now_or_never().is_some());
        assert!(locks.lock("c").now_or_never().is_some());
        assert_eq!(locks.0.lock().len(), 1);
    }
}
