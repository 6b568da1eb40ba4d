//! The data plane's metrics. The hot path holds its counters, and looks nothing up.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};
use reconcile_core::{
    Key,
    runtime::{self, Counters, Labels},
};

use crate::state::labels::SharedLabels;

pub(super) type Series = Vec<(SharedLabels, usize)>;
type Samples = Arc<Mutex<Series>>;
type SubscriberCounters = Family<SharedLabels, Counter>;

pub(crate) struct Metrics {
    received: Counters,
    refused: Counters,
    audited: Counters,
    delivered: SubscriberCounters,
    retried: SubscriberCounters,
    dead_lettered: SubscriberCounters,
    filtered: SubscriberCounters,
    parked: SubscriberCounters,
    discarded: Counters,
    deduplicated: Counters,
    pub latency: Histogram,
    pub backlog: Samples,
    /// The age of each PullSubscription's oldest event, where the broker has told it.
    pub backlog_ages: Mutex<HashMap<Key, Duration>>,
    pub parked_now: Samples,
    pub parked_used: Samples,
    pub parked_limit: Samples,
    pub broker_used: Samples,
    pub broker_limit: Samples,
    pub space_held: Samples,
    pub storage_used: Samples,
    pub storage_limit: Samples,
    pub orphaned_topics: Samples,
}

/// The counters of one PullSubscription.
pub(crate) struct DeliveryCounters {
    pub delivered: Counter,
    pub retried: Counter,
    pub dead_lettered: Counter,
    pub filtered: OnceLock<Counter>,
    pub parked: OnceLock<Counter>,
}

impl Metrics {
    pub(crate) fn register(registry: &runtime::Metrics) -> Self {
        let counters = |name, help| registry.register(name, help, Counters::default());
        let of_subscribers = |name, help| registry.register(name, help, SubscriberCounters::default());
        let sampled = |name, help| {
            let samples = Samples::default();
            let read = Arc::clone(&samples);
            registry.gauge(name, help, move || {
                read.lock().iter().map(|(labels, value)| (labels.to_labels(), *value)).collect()
            });
            samples
        };
        Self {
            received: counters("channel_events_received", "Events accepted and stored"),
            refused: counters("channel_requests_refused", "Requests that the ingress refused"),
            audited: counters("channel_requests_audited", "Requests that only audit mode has let in"),
            delivered: of_subscribers("channel_events_delivered", "Events that a subscriber has taken"),
            retried: of_subscribers("channel_events_retried", "Failed requests that are made again"),
            dead_lettered: of_subscribers("channel_events_dead_lettered", "Events that a dead-letter sink has taken"),
            filtered: of_subscribers("channel_events_filtered", "Events that a subscriber's filters have left out"),
            parked: of_subscribers("channel_events_parked", "Events that were parked instead of dropped"),
            discarded: counters("channel_events_discarded", "Accepted events that had no subscriber"),
            deduplicated: counters("channel_events_deduplicated", "Repeats that were accepted and left out"),
            latency: registry.register(
                "channel_delivery_latency_seconds",
                "Time from storing an event to its delivery, retries included",
                Histogram::new(exponential_buckets(0.000_5, 2.0, 22)),
            ),
            backlog: sampled("channel_backlog_events", "Events that a subscriber has yet to take"),
            backlog_ages: Mutex::default(),
            parked_now: sampled("channel_parked_events", "Parked events that wait for a redrive"),
            parked_used: sampled("channel_parked_bytes", "What a subscriber's parked events take"),
            parked_limit: sampled("channel_parked_limit_bytes", "What a subscriber's parked events may take"),
            broker_used: sampled("channel_broker_used_bytes", "What all topics hold together"),
            broker_limit: sampled("channel_broker_limit_bytes", "What all topics may hold together"),
            space_held: sampled(
                "channel_space_held_percent",
                "How full a topic is, from half full, and who holds the space",
            ),
            storage_used: sampled("channel_storage_used_bytes", "What a topic holds"),
            storage_limit: sampled("channel_storage_limit_bytes", "What a topic may hold"),
            orphaned_topics: sampled("channel_orphaned_topics", "Topics on the broker that no object names"),
        }
    }

    pub(crate) fn received(&self, labels: &Labels) -> Counter {
        self.received.get_or_create(labels).clone()
    }

    pub(crate) fn discarded(&self, labels: &Labels) -> Counter {
        self.discarded.get_or_create(labels).clone()
    }

    pub(crate) fn deduplicated(&self, labels: &Labels) -> Counter {
        self.deduplicated.get_or_create(labels).clone()
    }

    pub(crate) fn audited(&self, labels: &Labels) -> Counter {
        self.audited.get_or_create(labels).clone()
    }

    pub(crate) fn forget_route(&self, labels: &Labels) {
        self.audited.remove(labels);
        self.received.remove(labels);
        self.discarded.remove(labels);
        self.deduplicated.remove(labels);
    }

    pub(crate) fn refused(&self, status: StatusCode) -> Counter {
        self.refused.get_or_create(&vec![("code", status.as_str().to_owned())]).clone()
    }

    pub(crate) fn deliveries(&self, labels: &Labels) -> DeliveryCounters {
        let labels = &labels.clone().into();
        DeliveryCounters {
            delivered: self.delivered.get_or_create(labels).clone(),
            retried: self.retried.get_or_create(labels).clone(),
            dead_lettered: self.dead_lettered.get_or_create(labels).clone(),
            filtered: OnceLock::new(),
            parked: OnceLock::new(),
        }
    }

    pub(crate) fn filtered(&self, labels: &Labels) -> Counter {
        self.filtered.get_or_create(&labels.clone().into()).clone()
    }

    pub(crate) fn parked(&self, labels: &Labels) -> Counter {
        self.parked.get_or_create(&labels.clone().into()).clone()
    }

    pub(crate) fn forget_deliveries(&self, labels: &Labels) {
        let labels = &labels.clone().into();
        for counters in [&self.delivered, &self.retried, &self.dead_lettered, &self.filtered, &self.parked] {
            counters.remove(labels);
        }
    }
}
