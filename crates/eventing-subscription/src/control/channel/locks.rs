//! One writer at a time for each topic's channel.

use std::sync::Arc;

use reconcile_core::runtime::KeyedLock;
use tokio::sync::OwnedMutexGuard;

use crate::topic::Topic;

/// Keeps many Subscriptions from all creating their channel, and any from planning on a channel
/// whose deletion is on its way. Clones share the locks.
#[derive(Clone, Default)]
pub(crate) struct TopicLocks(Arc<KeyedLock<Topic>>);

impl TopicLocks {
    /// Locks `topic`. Without a topic there is nothing to lock.
    pub(crate) async fn lock(&self, topic: Option<&Topic>) -> Option<OwnedMutexGuard<()>> {
        Some(self.0.lock(topic?.clone()).await)
    }
}
