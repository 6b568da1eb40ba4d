//! What deliveries share.

use std::sync::Arc;

use http::HeaderValue;
use reconcile_core::Key;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::warn;

use super::{
    budget::{Budget, Share, SharedRoom},
    clients::Clients,
    request::Failure,
};
use crate::{
    data::{context::Context, metrics::DeliveryCounters},
    model::{target::Target, throttle::Throttle},
};

/// What all deliveries share.
pub(super) struct Plane {
    pub context: Arc<Context>,
    pub clients: Clients,
    pub room: SharedRoom,
    /// Apart from `room`, which events that wait for their replies to be read could fill.
    pub reply_room: SharedRoom,
    pub max_reply_size: usize,
    pub deliveries: TaskTracker,
}

/// The latest target, or `None` while deliveries must wait. It closes when they must end.
pub(super) type Targets = watch::Receiver<Option<Arc<Target>>>;

/// What the deliveries to one PullSubscription share.
pub(super) struct Subscriber {
    pub plane: Arc<Plane>,
    pub key: Key,
    pub namespace: HeaderValue,
    pub counters: DeliveryCounters,
    pub budget: Budget,
    pub reply_room: Share,
    pub complaints: Throttle,
}

impl Subscriber {
    pub(super) fn new(plane: &Arc<Plane>, key: Key, counters: DeliveryCounters) -> Arc<Self> {
        let namespace = key.namespace.as_deref().unwrap_or_default();
        Arc::new(Self {
            plane: Arc::clone(plane),
            namespace: namespace.parse().unwrap_or(HeaderValue::from_static("")),
            counters,
            budget: Budget::new(plane.room.share_of(namespace)),
            reply_room: plane.reply_room.share_of(namespace),
            key,
            complaints: Throttle::default(),
        })
    }

    pub(super) fn note_retry(&self, failure: &Failure) {
        self.counters.retried.inc();
        if self.complaints.allows() {
            warn!(subscription = %self.key, cause = failure.summary(), "delivery failed; retrying");
        }
    }
}
