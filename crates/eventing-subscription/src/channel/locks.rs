//! One writer at a time for each topic's channel.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use tokio::sync::{Mutex, MutexGuard};

use crate::topic::Topic;

const LOCKS: u64 = 256;

/// Keeps many Subscriptions from all creating their channel, and any from planning on a channel
/// whose deletion is on its way. Topics share a fixed set of locks, so there is nothing to clean up.
#[derive(Clone)]
pub(crate) struct TopicLocks(Arc<[Mutex<()>]>);

impl Default for TopicLocks {
    fn default() -> Self {
        Self((0..LOCKS).map(|_| Mutex::new(())).collect())
    }
}

impl TopicLocks {
    /// Locks `topic`. Without a topic there is nothing to lock.
    pub(crate) async fn lock(&self, topic: Option<&Topic>) -> Option<MutexGuard<'_, ()>> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(topic?);
        Some(self.0.get(usize::try_from(hash % LOCKS).ok()?)?.lock().await)
    }
}
