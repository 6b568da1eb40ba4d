//! A map that forgets what has not been used for a while.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const KEPT_IDLE: Duration = Duration::from_hours(1);

/// A cache of clients and credentials. Entries expire, as nothing tells a replica that one will not be needed again.
pub(crate) struct ExpiringMap<K, V>(Mutex<HashMap<K, (Arc<V>, Instant)>>);

impl<K, V> Default for ExpiringMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V> ExpiringMap<K, V> {
    /// The value for `key`, which `make` gives if there is none. Only then are idle ones dropped.
    pub(crate) fn get(&self, key: &K, make: impl FnOnce() -> V) -> Arc<V> {
        let (mut entries, now) = (self.0.lock(), Instant::now());
        if let Some((value, used)) = entries.get_mut(key) {
            *used = now;
            return Arc::clone(value);
        }
        entries.retain(|_, (value, used)| Arc::strong_count(value) > 1 || now - *used < KEPT_IDLE);
        let value = Arc::new(make());
        entries.insert(key.clone(), (Arc::clone(&value), now));
        value
    }
}
