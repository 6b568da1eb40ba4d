//! The cache of EventPolicies. It starts when it is first needed, as their kind is often not installed.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::StatusCode;
use parking_lot::RwLock;
use reconcile_core::{
    PackedMap,
    runtime::{Cache, Index, Source, Tasks},
    service::Service,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    api::{EventPolicy, EventPolicyObject, EventPolicySpec, EventPolicyStatus},
    model::access::{ingress_url::IngressTarget, policy::Access},
};

/// How often a cache that has yet to fill is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a 403 must last to replace an earlier answer. An API server that has just started refuses every account until
/// it has read the roles, and the watch may take some seconds to ask again.
const FORBIDDEN_GRACE: Duration = Duration::from_secs(15);

pub(crate) type PolicyCache = Cache<EventPolicySpec, EventPolicyStatus>;
/// Whether absence from the cache means anything, or why not. `None` until the first list has ended.
pub(crate) type Readable = Option<Result<(), String>>;
type Listener = Box<dyn Fn(&EventPolicyObject) + Send + Sync>;

pub(crate) struct Policies {
    source: Source,
    tasks: Tasks,
    started: OnceLock<(PolicyCache, Index<String, EventPolicySpec, EventPolicyStatus>)>,
    readable: watch::Sender<Readable>,
    generation: watch::Sender<u64>,
    listeners: Arc<RwLock<Vec<Listener>>>,
}

impl Policies {
    pub(super) fn new(service: &Service) -> Self {
        let source = Source::of::<EventPolicy>(service.client()).trimmed(|meta| {
            meta.labels.clear();
            meta.annotations.clear();
        });
        Self {
            source,
            tasks: service.tasks().clone(),
            started: OnceLock::new(),
            readable: watch::Sender::default(),
            generation: watch::Sender::default(),
            listeners: Arc::default(),
        }
    }

    /// The cache. The first call starts its watch.
    pub(crate) fn cache(&self) -> &PolicyCache {
        let start = || {
            let cache: PolicyCache = self.tasks.watch(self.source.clone());
            let by_namespace = cache.index(|policy| policy.meta.namespace.clone());
            let (generation, listeners) = (self.generation.clone(), Arc::clone(&self.listeners));
            cache.on_change(move |old, new| {
                generation.send_modify(|count| *count += 1);
                for policy in old.into_iter().chain(new) {
                    listeners.read().iter().for_each(|listener| listener(policy));
                }
            });
            self.tasks.spawn("policies", report(cache.clone(), self.readable.clone()));
            (cache, by_namespace)
        };
        &self.started.get_or_init(start).0
    }

    /// Calls `listener` with a changed policy, both as it was and as it is.
    pub(crate) fn on_change(&self, listener: impl Fn(&EventPolicyObject) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    pub(crate) fn readable(&self) -> &watch::Sender<Readable> {
        &self.readable
    }

    /// A number that changes with every policy. Read it before what it is to date.
    pub(crate) fn generation(&self) -> u64 {
        *self.generation.borrow()
    }

    /// Tells of each new [`Self::generation`].
    pub(crate) fn changes(&self) -> watch::Receiver<u64> {
        self.generation.subscribe()
    }

    /// The policies for an object with these labels. The answer counts only if [`Self::readable`] says so.
    pub(crate) fn access(&self, target: &IngressTarget, labels: &PackedMap) -> Access {
        let policies = self.started.get().zip(target.key().namespace.as_ref());
        Access::of(target, labels, &policies.map(|((_, index), namespace)| index.get(namespace)).unwrap_or_default())
    }
}

async fn report(cache: PolicyCache, readable: watch::Sender<Readable>) {
    let set = |new| readable.send_if_modified(|old| old.replace(Result::clone(&new)) != Some(new));
    let mut not_forbidden_at = Instant::now();
    while let Err(error) = cache.filled().await {
        if error.code() != Some(StatusCode::FORBIDDEN) {
            not_forbidden_at = Instant::now();
        }
        match error.code() {
            // Where the kind is not served, there are no policies.
            Some(StatusCode::NOT_FOUND) => drop(set(Ok(()))),
            // An outage of the API server says nothing new, and neither does a brief 403.
            _ if readable.borrow().is_some() && not_forbidden_at.elapsed() < FORBIDDEN_GRACE => {}
            _ => drop(set(Err(error.to_string()))),
        }
        sleep(POLL_INTERVAL).await;
    }
    set(Ok(()));
    std::future::pending::<()>().await;
}
