//! What deliveries share.

use std::sync::Arc;

use http::HeaderValue;
use reconcile_core::Key;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::warn;

use super::{
    clients::Clients,
    limits::{MemoryPool, NamespaceQuota, SubscriberLimits},
    request::Failure,
};
use crate::{
    data::{context::Context, metrics::DeliveryCounters},
    model::{rate_limit::RateLimit, target::Target},
};

/// What all deliveries share.
pub(super) struct DispatchContext {
    pub context: Arc<Context>,
    pub clients: Clients,
    pub memory: MemoryPool,
    /// Memory for replies. It is a separate pool, or events could fill it and then wait for replies that do not fit.
    pub reply_memory: MemoryPool,
    pub max_reply_size: usize,
    pub deliveries: TaskTracker,
}

/// The latest target, or `None` while deliveries must wait. It closes when they must end.
pub(super) type Targets = watch::Receiver<Option<Arc<Target>>>;

/// What the deliveries to one PullSubscription share.
pub(super) struct Subscriber {
    pub dispatch: Arc<DispatchContext>,
    pub key: Key,
    pub namespace: HeaderValue,
    pub counters: DeliveryCounters,
    pub limits: SubscriberLimits,
    pub reply_memory: NamespaceQuota,
    pub log_limit: RateLimit,
}

impl Subscriber {
    pub(super) fn new(dispatch: &Arc<DispatchContext>, key: Key, counters: DeliveryCounters) -> Arc<Self> {
        let namespace = key.namespace.as_deref().unwrap_or_default();
        Arc::new(Self {
            dispatch: Arc::clone(dispatch),
            namespace: namespace.parse().unwrap_or(HeaderValue::from_static("")),
            counters,
            limits: SubscriberLimits::new(dispatch.memory.quota_of(namespace)),
            reply_memory: dispatch.reply_memory.quota_of(namespace),
            key,
            log_limit: RateLimit::default(),
        })
    }

    pub(super) fn note_retry(&self, failure: &Failure) {
        self.counters.retried.inc();
        if self.log_limit.allows() {
            warn!(subscription = %self.key, cause = failure.summary(), "delivery failed; retrying");
        }
    }
}
