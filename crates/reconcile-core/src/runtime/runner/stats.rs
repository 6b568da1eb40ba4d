//! Reconcile metrics under controller-runtime's names, so that existing dashboards work.

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::outcome::{Failure, Next, Outcome};
use crate::runtime::metrics::{Counters, Labels, Metrics};

type Histograms = Family<Labels, Histogram>;

/// The counters and histograms of all reconcilers.
#[derive(Clone)]
pub(crate) struct RunnerFamilies {
    total: Counters,
    errors: Counters,
    terminal_errors: Counters,
    pub(super) panics: Counters,
    pub(super) timeouts: Counters,
    retries: Counters,
    time: Histograms,
    work_duration: Histograms,
    pub(super) queue_duration: Histograms,
}

impl RunnerFamilies {
    pub(crate) fn register(metrics: &Metrics) -> Self {
        let counters = |name, help| metrics.register(name, help, Counters::default());
        let buckets = || Histogram::new(exponential_buckets(0.005, 2.0, 15));
        let histograms = |name, help| metrics.register(name, help, Histograms::new_with_constructor(buckets));
        Self {
            total: counters("controller_runtime_reconcile", "Reconciles, by result"),
            errors: counters("controller_runtime_reconcile_errors", "Reconciles that failed"),
            terminal_errors: counters("controller_runtime_terminal_reconcile_errors", "Failures that need an edit"),
            panics: counters("controller_runtime_reconcile_panics", "Reconciles that panicked"),
            timeouts: counters("controller_runtime_reconcile_timeouts", "Reconciles that missed their deadline"),
            retries: counters("workqueue_retries", "Retries that were scheduled"),
            time: histograms("controller_runtime_reconcile_time_seconds", "Time for one reconcile"),
            work_duration: histograms("workqueue_work_duration_seconds", "Time for one queue item"),
            queue_duration: histograms("workqueue_queue_duration_seconds", "Time that a due item waits for a worker"),
        }
    }

    /// Makes every series of `controller`, so that they start at zero.
    pub(super) fn init(&self, controller: &str) {
        for result in ["success", "error", "requeue", "requeue_after"] {
            self.total.get_or_create_owned(&[labels(controller), vec![("result", result.to_owned())]].concat());
        }
        for family in [&self.errors, &self.terminal_errors, &self.panics, &self.timeouts] {
            family.get_or_create_owned(&labels(controller));
        }
        self.time.get_or_create_owned(&labels(controller));
        self.retries.get_or_create_owned(&queue_labels(controller));
        self.work_duration.get_or_create_owned(&queue_labels(controller));
        self.queue_duration.get_or_create_owned(&queue_labels(controller));
    }

    pub(super) fn record(&self, controller: &str, outcome: &Outcome, took: Duration) {
        let (own, queue) = (labels(controller), queue_labels(controller));
        let (result, counters): (_, &[_]) = match outcome {
            Ok(Next::OnChange) => ("success", &[]),
            Ok(Next::After(_)) => ("requeue_after", &[]),
            Err(Failure::Stale(_)) => ("requeue", &[(&self.retries, &queue)]),
            Err(Failure::Transient(_)) => ("error", &[(&self.errors, &own), (&self.retries, &queue)]),
            Err(Failure::Invalid(_)) => ("error", &[(&self.errors, &own), (&self.terminal_errors, &own)]),
        };
        self.total.get_or_create(&[labels(controller), vec![("result", result.to_owned())]].concat()).inc();
        for (family, labels) in counters {
            family.get_or_create(labels).inc();
        }
        self.time.get_or_create(&own).observe(took.as_secs_f64());
        self.work_duration.get_or_create(&queue).observe(took.as_secs_f64());
    }
}

pub(super) fn labels(controller: &str) -> Labels {
    vec![("controller", controller.to_owned())]
}

pub(super) fn queue_labels(controller: &str) -> Labels {
    vec![("controller", controller.to_owned()), ("name", controller.to_owned())]
}
