//! What deliveries share.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use http::HeaderValue;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use reconcile_core::{Key, runtime::KeyedLock};
use tokio::{
    sync::{Notify, OwnedMutexGuard, watch},
    time::Instant,
};
use tokio_util::task::TaskTracker;
use tracing::warn;

use super::{
    clients::Clients,
    concurrency::ConcurrencyLimiter,
    limits::{EventLimits, MemoryPool, NamespaceQuota, SubscriberLimits},
    pacer::Pacer,
    tokens::DestinationToken,
    waiting::{Stage, Waiting},
};
use crate::{
    broker::Receipt,
    data::{context::Context, ingress::Ingress, metrics::DeliveryCounters},
    model::{
        delivery::{endpoint::Endpoint, target::Target},
        event::{Event, InvalidEvent},
        rate_limit::RateLimit,
        storage::{broker::BrokerSubscription, child::SubscriberNames},
    },
    security::tokens::Bearer,
    state::{State, drops::DropReason},
};

/// What all deliveries share.
pub(super) struct DispatchContext {
    pub context: Arc<Context>,
    pub ingress: Arc<Ingress>,
    pub clients: Clients,
    pub limits: EventLimits,
    /// Memory for replies. It is a separate pool, or events could fill it and then wait for replies that do not fit.
    pub reply_memory: MemoryPool,
    pub max_reply_size: usize,
    pub shed_after: Duration,
    /// The time up to which probes with large events have used their share of the broker's bandwidth.
    pub large_probes_until: Mutex<Instant>,
    pub deliveries: TaskTracker,
    /// A lock for each subscription that is read in order, by namespace and id.
    pub ordered_readers: KeyedLock<(String, String)>,
}

impl DispatchContext {
    pub(super) async fn lock_for_reading(&self, subscription: &BrokerSubscription) -> OwnedMutexGuard<()> {
        self.ordered_readers.lock((subscription.topic.namespace.clone(), subscription.id.clone())).await
    }
}

/// The latest target, or `None` while deliveries must wait. It closes when they must end.
pub(super) type Targets = watch::Receiver<Option<Arc<Target>>>;

/// What the deliveries to one PullSubscription share.
pub(super) struct Subscriber {
    pub dispatch: Arc<DispatchContext>,
    pub key: Key,
    pub names: SubscriberNames,
    pub namespace: HeaderValue,
    pub counters: DeliveryCounters,
    pub limits: SubscriberLimits,
    pub reply_memory: NamespaceQuota,
    pub waiting: Waiting,
    pub pacer: Pacer,
    tokens: [DestinationToken; Stage::ALL.len()],
    pub reading: Mutex<Reading>,
    /// Whether the last failure was our own refusal to dial what a name resolves to.
    pub is_forbidden: AtomicBool,
    /// Wakes the monitor, which sleeps while all is well.
    pub trouble: Notify,
    limiters: [Arc<ConcurrencyLimiter>; Stage::ALL.len()],
    log_limit: RateLimit,
}

/// How reading from the broker goes.
#[derive(Default)]
pub(super) struct Reading {
    /// When the present receiver was opened.
    pub opened: Option<Instant>,
    /// Since when the broker has refused, and its last words.
    pub refused: Option<(Instant, String)>,
}

/// The attributes by which the log names an event.
#[derive(Clone, Default)]
pub(super) struct EventName {
    pub id: Option<String>,
    pub source: Option<String>,
}

impl EventName {
    pub(super) fn of(event: &Event) -> Self {
        let attribute = |name| event.attribute(name).map(|value| format!("{value:.256}"));
        Self { id: attribute("id"), source: attribute("source") }
    }
}

impl Subscriber {
    pub(super) fn new(dispatch: &Arc<DispatchContext>, key: Key, names: SubscriberNames) -> Arc<Self> {
        dispatch.context.state.drops.start(&names);
        Arc::new(Self {
            dispatch: Arc::clone(dispatch),
            key,
            namespace: names.namespace.parse().unwrap_or(HeaderValue::from_static("")),
            counters: dispatch.context.metrics.deliveries(&names.labels()),
            limits: dispatch.limits.for_subscriber(&names.namespace),
            reply_memory: dispatch.reply_memory.quota_of(&names.namespace),
            names,
            waiting: Waiting::default(),
            pacer: Pacer::default(),
            tokens: Default::default(),
            reading: Mutex::default(),
            is_forbidden: AtomicBool::new(false),
            trouble: Notify::new(),
            limiters: Default::default(),
            log_limit: RateLimit::default(),
        })
    }

    pub(super) fn state(&self) -> &State {
        &self.dispatch.context.state
    }

    pub(super) fn limiter(&self, stage: Stage) -> &Arc<ConcurrencyLimiter> {
        &self.limiters[stage as usize]
    }

    /// The count of filtered events. As that of parked ones, its series exists only once it is asked for.
    pub(super) fn filtered(&self) -> &Counter {
        self.counters.filtered.get_or_init(|| self.dispatch.context.metrics.filtered(&self.names.labels()))
    }

    pub(super) fn parked(&self) -> &Counter {
        self.counters.parked.get_or_init(|| self.dispatch.context.metrics.parked(&self.names.labels()))
    }

    /// The token for the `endpoint` of a stage, if it needs one. A failure is logged, and shown to the reconciler.
    pub(super) async fn token(
        &self,
        stage: Stage,
        target: &Arc<Target>,
        endpoint: &Endpoint,
    ) -> Result<Option<Bearer>, ()> {
        let Some(destination) = &endpoint.token_for else { return Ok(None) };
        self.tokens[stage as usize].get(self.state(), &self.key, target, destination).await.map(Some).map_err(|cause| {
            self.log_failure("cannot get a token; events wait", &cause);
            self.state().repairs.token_missing(self.key.clone());
        })
    }

    /// Logs a failure that will be retried, unless one was logged just now.
    pub(super) fn log_failure(&self, message: &str, cause: &str) {
        if self.log_limit.allows() {
            let SubscriberNames { channel, subscriber, .. } = &self.names;
            warn!(subscription = %self.key, channel, subscriber, cause, "{message}");
        }
    }

    pub(super) fn drop_undecodable(&self, error: &InvalidEvent, receipt: Box<dyn Receipt>) {
        self.drop_event(&EventName::default(), DropReason::Undecodable, &error.to_string());
        receipt.ack();
    }

    pub(super) fn drop_event(&self, EventName { id, source }: &EventName, reason: DropReason, cause: &str) {
        self.state().drops.count(&self.names, reason, 1);
        self.state().given_up.note_dropped(&self.key);
        let SubscriberNames { channel, subscriber, .. } = &self.names;
        warn!(subscription = %self.key, channel, subscriber, id, source, reason = reason.name(), cause, "dropped an event");
    }
}
