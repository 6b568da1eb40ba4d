//! What the passes over all Channels share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reconcile_core::{
    Key,
    runtime::{Events, Index, Queue},
};

use super::subscriptions::Subscriptions;
use crate::{
    api::{PullSubscriptionSpec, PullSubscriptionStatus, TopicSpec, TopicStatus},
    control::context::Context,
};

/// How many passes in a row may leave the status to the next one.
const MAX_DEFERRALS: u8 = 3;

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    pub queue: Queue,
    /// The children, by the UID of the Channel that owns them.
    pub topics_of: Index<String, TopicSpec, TopicStatus>,
    pub pull_subscriptions_of: Index<String, PullSubscriptionSpec, PullSubscriptionStatus>,
    pub subscriptions: Subscriptions,
    /// How many passes in a row have not written each Channel's status.
    pub deferred_statuses: Mutex<HashMap<Key, u8>>,
    pub events: Events,
}

impl Reconciler {
    /// Whether to leave the status to the pass that a written child brings, by when that child is usually ready. This
    /// happens only a few times in a row, as another writer may undo every write.
    pub(super) fn defers_status(&self, key: &Key, wrote_child: bool) -> bool {
        let mut deferred = self.deferred_statuses.lock();
        let count = deferred.remove(key).unwrap_or_default();
        let defers = wrote_child && count < MAX_DEFERRALS;
        if defers {
            deferred.insert(key.clone(), count + 1);
        }
        defers
    }
}
