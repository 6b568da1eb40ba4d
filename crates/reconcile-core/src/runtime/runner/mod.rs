//! Runs one reconciler over its queue: bounded, with a deadline, and with backoff for each key.

mod stats;

use std::collections::{HashMap, HashSet};
use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use kube::runtime::scheduler;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{Instrument, debug, error_span, field, warn};
use uuid::Uuid;

pub(crate) use self::stats::RunnerFamilies;
use self::stats::{labels, queue_labels};
use super::events::{Events, Notice};
use super::metrics::{Labels, Metrics};
use super::{queue::Queue, trace};
use crate::outcome::{Failure, Next, Outcome};
use crate::{backoff::Backoff, object::Key};

/// The first retry after a conflict. The cache is usually only milliseconds behind the other write.
const STALE_RETRY: Duration = Duration::from_millis(20);
/// How long running reconciles get after a stop. A standby waits for it, and cutting one off is safe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(300);
/// Conflicts in a row are a failure once they pass both of these limits. A lost race is over sooner.
const MAX_CONFLICTS: u32 = 4;
const MAX_CONFLICT_TIME: Duration = Duration::from_secs(4);

type Reconcile = Box<dyn Fn(Key) -> BoxFuture<'static, Outcome> + Send + Sync>;

pub(crate) struct RunnerConfig {
    pub(crate) workers: usize,
    pub(crate) deadline: Duration,
    pub(crate) backoff: Backoff,
    pub(crate) families: RunnerFamilies,
    pub(crate) events: Events,
}

pub(crate) struct Runner {
    controller: &'static str,
    queue: Queue,
    reconcile: Reconcile,
    config: RunnerConfig,
    /// Counts the reconciles under way, also when one ends by being dropped.
    active: TaskTracker,
}

/// The failures in a row of one key.
#[derive(Clone, Copy, Default)]
struct Failures {
    count: u32,
    /// How many of the latest were conflicts, and when the first of those was.
    conflicts: Option<(u32, Instant)>,
}

impl Runner {
    pub(crate) fn new(controller: &'static str, queue: Queue, reconcile: Reconcile, config: RunnerConfig) -> Self {
        config.families.init(controller);
        Self { controller, queue, reconcile, config, active: TaskTracker::new() }
    }

    /// Serves the gauges that are read from `runners` at each scrape.
    pub(crate) fn register_gauges(runners: &Arc<[Self]>, metrics: &Metrics) {
        let gauge = |name, help, labels: fn(&str) -> Labels, read: fn(&Self) -> usize| {
            let runners = Arc::clone(runners);
            metrics.gauge(name, help, move || runners.iter().map(|it| (labels(it.controller), read(it))).collect());
        };
        gauge("workqueue_depth", "Items that wait for a worker", queue_labels, |it| it.queue.depth());
        gauge("controller_runtime_active_workers", "Reconciles under way", labels, |it| it.active.len());
        gauge("controller_runtime_max_concurrent_reconciles", "Most at once", labels, |it| it.config.workers);
    }

    /// Reconciles until `stop`. Dropping the future ends every reconcile at once.
    pub(crate) async fn run(&self, stop: &CancellationToken, mut recovered: watch::Receiver<()>) {
        let mut scheduler = pin!(scheduler(self.queue.open()));
        let mut running = HashSet::new();
        let mut reconciles = FuturesUnordered::new();
        let mut failures = HashMap::<Key, Failures>::new();
        loop {
            let next_key = async {
                if running.len() < self.config.workers {
                    scheduler.as_mut().hold_unless(|key| !running.contains(key)).next().await
                } else {
                    scheduler.as_mut().hold().next().await
                }
            };
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some((key, outcome)) = reconciles.next() => {
                    running.remove(&key);
                    self.reschedule(key, &outcome, &mut failures);
                }
                // Delays that grew during an outage must not outlast it.
                Ok(()) = recovered.changed() => failures.drain().for_each(|(key, _)| self.queue.add(key)),
                Some(key) = next_key => {
                    let waits = &self.config.families.queue_duration;
                    waits.get_or_create(&queue_labels(self.controller)).observe(self.queue.take(&key).as_secs_f64());
                    running.insert(key.clone());
                    let earlier = failures.get(&key).copied().unwrap_or_default();
                    reconciles.push(self.reconcile_once(key, earlier));
                }
            }
        }
        let _ = timeout(DRAIN_TIMEOUT, reconciles.count()).await;
    }

    async fn reconcile_once(&self, key: Key, earlier: Failures) -> (Key, Outcome) {
        // The span has the highest level, so that warnings name their object under any log filter.
        let span = error_span!(
            "reconcile",
            controller = self.controller,
            namespace = key.namespace,
            name = key.name,
            reconcileID = %Uuid::new_v4(),
            trace_id = field::Empty,
        );
        trace::record_trace_id(&span);

        let (started, _active) = (Instant::now(), self.active.token());
        let reconcile = AssertUnwindSafe((self.reconcile)(key.clone())).catch_unwind();
        let outcome = match timeout(self.config.deadline, reconcile).instrument(span.clone()).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_panic)) => {
                self.config.families.panics.get_or_create(&labels(self.controller)).inc();
                Err(Failure::Transient("the reconcile panicked".to_owned()))
            }
            Err(_elapsed) => {
                self.config.families.timeouts.get_or_create(&labels(self.controller)).inc();
                Err(Failure::Transient(format!("the reconcile took over {:?}", self.config.deadline)))
            }
        };
        let _entered = span.enter();
        let reported = self.escalate(&key, &outcome, earlier);
        self.config.families.record(self.controller, &reported, started.elapsed());
        match reported {
            Ok(_) => debug!("reconciled"),
            Err(Failure::Stale(cause)) => debug!(cause, "planning again"),
            Err(Failure::Invalid(error)) => warn!(error, "object is invalid; waiting for an edit"),
            Err(Failure::Transient(error)) => warn!(error, "reconcile failed; retrying"),
        }
        (key, outcome)
    }

    /// Turns a conflict that does not pass, such as a webhook's refusal, into a failure with a Warning Event.
    fn escalate(&self, key: &Key, outcome: &Outcome, earlier: Failures) -> Outcome {
        if let (Err(Failure::Stale(cause)), Some((count, since))) = (outcome, earlier.conflicts)
            && count >= MAX_CONFLICTS
            && since.elapsed() >= MAX_CONFLICT_TIME
        {
            if let Some(subject) = self.queue.subject(key) {
                self.config.events.report(&subject, vec![Notice::warning("PersistentConflict", cause)]);
            }
            return Err(Failure::Transient(cause.clone()));
        }
        self.config.events.forget(key);
        outcome.clone()
    }

    fn reschedule(&self, key: Key, outcome: &Outcome, failures: &mut HashMap<Key, Failures>) {
        let earlier = failures.remove(&key).unwrap_or_default();
        let (backoff, conflicts) = match outcome {
            Ok(Next::OnChange) | Err(Failure::Invalid(_)) => return,
            Ok(Next::After(delay)) => return self.queue.add_after(key, *delay),
            Err(Failure::Stale(_)) => {
                let (count, since) = earlier.conflicts.unwrap_or((0, Instant::now()));
                (Backoff { min: STALE_RETRY, ..self.config.backoff }, Some((count.saturating_add(1), since)))
            }
            Err(Failure::Transient(_)) => (self.config.backoff, None),
        };
        failures.insert(key.clone(), Failures { count: earlier.count.saturating_add(1), conflicts });
        self.queue.add_after(key, backoff.jittered(earlier.count));
    }
}

#[cfg(test)]
mod tests;
