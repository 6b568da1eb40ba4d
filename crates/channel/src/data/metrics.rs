//! The data plane's metrics. The hot path holds its counters, and looks nothing up.

use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::metrics::{
    counter::Counter,
    histogram::{Histogram, exponential_buckets},
};
use reconcile_core::{
    Meta,
    service::{self, Counters, Labels},
};

use crate::model::placement::owning_channel;

/// Why an accepted event was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropReason {
    /// The answer was one that a retry would not change.
    Rejected,
    /// The last retry failed.
    Exhausted,
    /// Its retention ended.
    Expired,
    /// The broker's message was no event.
    Undecodable,
}

impl DropReason {
    const ALL: [Self; 4] = [Self::Rejected, Self::Exhausted, Self::Expired, Self::Undecodable];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Exhausted => "exhausted",
            Self::Expired => "expired",
            Self::Undecodable => "undecodable",
        }
    }
}

type Samples = Arc<Mutex<Vec<(Labels, usize)>>>;

pub(crate) struct Metrics {
    received: Counters,
    refused: Counters,
    delivered: Counters,
    retried: Counters,
    dead_lettered: Counters,
    dropped: Counters,
    pub latency: Histogram,
    pub backlog: Samples,
    pub storage_used: Samples,
    pub storage_limit: Samples,
}

/// The counters of one PullSubscription.
pub(crate) struct DeliveryCounters {
    pub delivered: Counter,
    pub retried: Counter,
    pub dead_lettered: Counter,
    dropped: [Counter; DropReason::ALL.len()],
}

impl DeliveryCounters {
    pub(crate) fn dropped(&self, reason: DropReason) -> &Counter {
        &self.dropped[reason as usize]
    }
}

impl Metrics {
    pub(crate) fn register(registry: &service::Metrics) -> Self {
        let counters = |name, help| registry.register(name, help, Counters::default());
        let sampled = |name, help| {
            let samples = Samples::default();
            let read = Arc::clone(&samples);
            registry.gauge(name, help, move || read.lock().clone());
            samples
        };
        Self {
            received: counters("channel_events_received", "Events accepted and stored"),
            refused: counters("channel_requests_refused", "Requests that the ingress refused"),
            delivered: counters("channel_events_delivered", "Events that a subscriber has taken"),
            retried: counters("channel_events_retried", "Failed requests that are made again"),
            dead_lettered: counters("channel_events_dead_lettered", "Events that a dead-letter sink has taken"),
            dropped: counters("channel_events_dropped", "Accepted events that were given up"),
            latency: registry.register(
                "channel_delivery_latency_seconds",
                "Time from storing an event to its delivery, retries included",
                Histogram::new(exponential_buckets(0.000_5, 2.0, 22)),
            ),
            backlog: sampled("channel_backlog_events", "Events that a subscriber has yet to take"),
            storage_used: sampled("channel_storage_used_bytes", "What a topic holds"),
            storage_limit: sampled("channel_storage_limit_bytes", "What a topic may hold"),
        }
    }

    pub(crate) fn received(&self, labels: &Labels) -> Counter {
        self.received.get_or_create(labels).clone()
    }

    pub(crate) fn forget_received(&self, labels: &Labels) {
        self.received.remove(labels);
    }

    pub(crate) fn refused(&self, status: StatusCode) -> Counter {
        self.refused.get_or_create(&vec![("code", status.as_str().to_owned())]).clone()
    }

    pub(crate) fn deliveries(&self, labels: &Labels) -> DeliveryCounters {
        DeliveryCounters {
            delivered: self.delivered.get_or_create(labels).clone(),
            retried: self.retried.get_or_create(labels).clone(),
            dead_lettered: self.dead_lettered.get_or_create(labels).clone(),
            dropped: DropReason::ALL.map(|reason| self.dropped.get_or_create(&with_reason(labels, reason)).clone()),
        }
    }

    pub(crate) fn forget_deliveries(&self, labels: &Labels) {
        for counters in [&self.delivered, &self.retried, &self.dead_lettered] {
            counters.remove(labels);
        }
        for reason in DropReason::ALL {
            self.dropped.remove(&with_reason(labels, reason));
        }
    }
}

fn with_reason(labels: &Labels, reason: DropReason) -> Labels {
    labels.iter().cloned().chain([("reason", reason.name().to_owned())]).collect()
}

/// The labels of a Topic or PullSubscription, which has its name under `kind`.
pub(crate) fn child_labels(kind: &'static str, child: &Meta) -> Labels {
    // Unlike an object's name, an owner's is not checked by the API server.
    let owner =
        owning_channel(child).map(|(name, _)| name).filter(|name| reconcile_core::labels::is_dns_subdomain(name));
    vec![
        ("namespace", child.namespace.clone().unwrap_or_default()),
        ("channel", owner.unwrap_or_default().to_owned()),
        (kind, child.name.clone()),
    ]
}
