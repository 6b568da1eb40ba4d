//! Reconcile metrics under controller-runtime's names, so that existing dashboards work.
//!
//! kube's scheduler does not show its queue, so depth, adds and queue duration are left out.

use std::time::Duration;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

use crate::outcome::{Failure, Next, Outcome};
use crate::runtime::metrics::{Counters, Labels, Metrics};

type Histograms = Family<Labels, Histogram>;

/// The series of all reconcilers.
#[derive(Clone, Debug)]
pub(crate) struct RunnerFamilies {
    total: Counters,
    errors: Counters,
    terminal_errors: Counters,
    panics: Counters,
    timeouts: Counters,
    retries: Counters,
    active: Family<Labels, Gauge>,
    max_concurrent: Family<Labels, Gauge>,
    time: Histograms,
    work_duration: Histograms,
}

/// The series of one reconciler.
#[derive(Debug)]
pub(super) struct Stats {
    success: Counter,
    error: Counter,
    requeue: Counter,
    requeue_after: Counter,
    errors: Counter,
    terminal_errors: Counter,
    retries: Counter,
    durations: [Histogram; 2],
    pub(super) panics: Counter,
    pub(super) timeouts: Counter,
    pub(super) active: Gauge,
}

impl RunnerFamilies {
    pub(crate) fn register(metrics: &Metrics) -> Self {
        let histograms = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 2.0, 15)));
        let counters = |name, help| metrics.register(name, help, Counters::default());
        Self {
            total: counters("controller_runtime_reconcile", "Reconciles, by result"),
            errors: counters("controller_runtime_reconcile_errors", "Reconciles that failed"),
            terminal_errors: counters(
                "controller_runtime_terminal_reconcile_errors",
                "Failures that only an edit mends",
            ),
            panics: counters("controller_runtime_reconcile_panics", "Reconciles that panicked"),
            timeouts: counters("controller_runtime_reconcile_timeouts", "Reconciles that missed their deadline"),
            retries: counters("workqueue_retries", "Retries that were scheduled"),
            active: metrics.register("controller_runtime_active_workers", "Reconciles under way", Family::default()),
            max_concurrent: metrics.register(
                "controller_runtime_max_concurrent_reconciles",
                "The limit on reconciles under way",
                Family::default(),
            ),
            time: metrics.register("controller_runtime_reconcile_time_seconds", "Time for one reconcile", histograms()),
            work_duration: metrics.register("workqueue_work_duration_seconds", "Time for one queue item", histograms()),
        }
    }

    /// Makes every series of `controller`, so that counters start at zero.
    pub(super) fn stats(&self, controller: &str, concurrency: usize) -> Stats {
        let own = vec![("controller", controller.to_owned())];
        let with = |label, value: &str| [own.clone(), vec![(label, value.to_owned())]].concat();
        let total = |result| self.total.get_or_create_owned(&with("result", result));
        let queue = with("name", controller);
        self.max_concurrent.get_or_create(&own).set(i64::try_from(concurrency).unwrap_or(i64::MAX));
        Stats {
            success: total("success"),
            error: total("error"),
            requeue: total("requeue"),
            requeue_after: total("requeue_after"),
            errors: self.errors.get_or_create_owned(&own),
            terminal_errors: self.terminal_errors.get_or_create_owned(&own),
            retries: self.retries.get_or_create_owned(&queue),
            durations: [self.time.get_or_create_owned(&own), self.work_duration.get_or_create_owned(&queue)],
            panics: self.panics.get_or_create_owned(&own),
            timeouts: self.timeouts.get_or_create_owned(&own),
            active: self.active.get_or_create_owned(&own),
        }
    }
}

impl Stats {
    pub(super) fn record(&self, outcome: &Outcome, took: Duration) {
        let counters: &[&Counter] = match outcome {
            Ok(Next::OnChange) => &[&self.success],
            Ok(Next::After(_)) => &[&self.requeue_after],
            Err(Failure::Stale(_)) => &[&self.requeue, &self.retries],
            Err(Failure::Transient(_)) => &[&self.error, &self.errors, &self.retries],
            Err(Failure::Invalid(_)) => &[&self.error, &self.errors, &self.terminal_errors],
        };
        for counter in counters {
            counter.inc();
        }
        for histogram in &self.durations {
            histogram.observe(took.as_secs_f64());
        }
    }
}
