//! What deliveries share.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use http::HeaderValue;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use reconcile_core::{Key, Meta, runtime::KeyedLock};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, OwnedMutexGuard},
    time::{Instant, sleep},
};
use tracing::warn;

use super::{
    clients::Clients,
    filtering::Filtering,
    replies::{NamespaceQuota, ReplyMemory},
    tokens::DestinationToken,
};
use crate::{
    broker::Receipt,
    data::{context::Context, ingress::Ingress, metrics::DeliveryCounters},
    model::{
        delivery::{
            budget::Budget,
            endpoint::Endpoint,
            scheduler::{Now, Scheduler, Stage},
            target::Target,
        },
        event::{Event, InvalidEvent},
        rate_limit::RateLimit,
        storage::{
            broker::{BrokerError, BrokerSubscription, TopicName},
            child::SubscriberNames,
        },
    },
    security::tokens::Bearer,
    state::{State, drops::DropReason},
};

pub(super) fn now() -> Now {
    Now { instant: Instant::now(), wall: SystemTime::now() }
}

/// What all deliveries share.
pub(super) struct DispatchContext {
    pub context: Arc<Context>,
    pub ingress: Arc<Ingress>,
    pub clients: Clients,
    pub budget: Arc<Budget>,
    pub reply_memory: ReplyMemory,
    pub max_reply_size: usize,
    pub shed_after: Duration,
    /// A lock for each subscription that is read in order, by namespace and id.
    pub ordered_readers: KeyedLock<(String, String)>,
}

impl DispatchContext {
    pub(super) async fn lock_for_reading(&self, subscription: &BrokerSubscription) -> OwnedMutexGuard<()> {
        self.ordered_readers.lock((subscription.topic.namespace.clone(), subscription.id.clone())).await
    }
}

/// What the deliveries to one PullSubscription share.
pub(super) struct Subscriber {
    pub dispatch: Arc<DispatchContext>,
    pub key: Key,
    pub names: SubscriberNames,
    pub namespace: HeaderValue,
    pub counters: DeliveryCounters,
    /// Only the driver changes it. Others lock it to read how things stand.
    pub scheduler: Mutex<Scheduler>,
    pub reply_memory: NamespaceQuota,
    pub filtering: Filtering,
    tokens: [DestinationToken; Stage::ALL.len()],
    pub trouble: Mutex<Trouble>,
    /// Wakes the reporter, which sleeps while all is well.
    pub wake_reporter: Notify,
    log_limit: RateLimit,
}

/// What has gone wrong, in words.
#[derive(Default)]
pub(super) struct Trouble {
    /// When the present receiver was opened.
    pub opened: Option<Instant>,
    /// Since when the broker has refused, and its last words.
    pub refused: Option<(Instant, String)>,
    /// The last failure of each stage, as one line.
    pub causes: [String; Stage::ALL.len()],
    /// Whether the last failure was our own refusal to dial what a name resolves to.
    pub is_forbidden: bool,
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
            scheduler: Mutex::new(Scheduler::new(dispatch.budget.account(&names.namespace), fastrand::u64(..), now())),
            reply_memory: dispatch.reply_memory.quota_of(&names.namespace),
            names,
            filtering: Filtering::default(),
            tokens: Default::default(),
            trouble: Mutex::default(),
            wake_reporter: Notify::new(),
            log_limit: RateLimit::default(),
        })
    }

    pub(super) fn state(&self) -> &State {
        &self.dispatch.context.state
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

    /// Sets annotations of the PullSubscription, which are made anew from it for each try, until that succeeds or it has gone.
    pub(super) async fn annotate(&self, annotations: impl Fn(&Meta) -> Value) {
        let pulls = &self.state().caches.pull_subscriptions;
        while let Some(pull) = pulls.get(&self.key)
            && pulls.patch(&pull.meta, json!({ "metadata": { "annotations": annotations(&pull.meta) } })).await.is_err()
        {
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Logs a failure that will be retried, unless one was logged just now.
    pub(super) fn log_failure(&self, message: &str, cause: &str) {
        if self.log_limit.allows() {
            let SubscriberNames { channel, subscriber, .. } = &self.names;
            warn!(subscription = %self.key, channel, subscriber, cause, "{message}");
        }
    }

    pub(super) fn note_failure(&self, stage: Stage, cause: &str, is_forbidden: bool) {
        let mut trouble = self.trouble.lock();
        cause.clone_into(&mut trouble.causes[stage as usize]);
        trouble.is_forbidden = is_forbidden;
    }

    pub(super) fn note_read_error(
        &self,
        subscription: &BrokerSubscription,
        error: &BrokerError,
        earlier_failures: u32,
    ) {
        // The first failure is not logged, as a replica can see a subscription deleted before it sees the object go.
        if earlier_failures > 0 {
            self.log_failure("cannot read from the broker; retrying", &error.to_string());
        }
        let mut trouble = self.trouble.lock();
        trouble.opened = None;
        match error {
            BrokerError::SubscriptionMissing | BrokerError::TopicMissing => {
                self.state().repairs.subscription_missing(self.key.clone());
                self.state().topics.get(&TopicName::from(&subscription.topic)).subscription_check.invalidate();
            }
            BrokerError::Refused(cause) => {
                let since = trouble.refused.take().map_or_else(Instant::now, |(since, _)| since);
                trouble.refused = Some((since, cause.clone()));
                self.wake_reporter.notify_one();
            }
            _ => {}
        }
    }

    pub(super) fn note_parked(&self, EventName { id, source }: &EventName, cause: &str) {
        self.parked().inc();
        self.state().given_up.note_parked(&self.key);
        let SubscriberNames { channel, subscriber, .. } = &self.names;
        warn!(subscription = %self.key, channel, subscriber, id, source, cause, "parked an event");
    }

    pub(super) fn drop_undecodable(&self, error: &InvalidEvent, receipt: Box<dyn Receipt>) {
        self.drop_event(&EventName::default(), DropReason::Undecodable, &error.to_string());
        receipt.ack();
    }

    pub(super) fn drop_event(&self, EventName { id, source }: &EventName, reason: DropReason, cause: &str) {
        self.state().drops.count(&self.names, reason, 1);
        if reason != DropReason::Discarded {
            self.state().given_up.note_dropped(&self.key);
        }
        let SubscriberNames { channel, subscriber, .. } = &self.names;
        warn!(subscription = %self.key, channel, subscriber, id, source, reason = reason.name(), cause, "dropped an event");
    }
}
