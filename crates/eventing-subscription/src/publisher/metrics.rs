//! The publisher's requests, under the names of Kyma's publisher proxy.

use std::time::Duration;

use http::StatusCode;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
};
use reconcile_core::runtime::Metrics;

type Histograms<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    code: u16,
    method: &'static str,
    /// The route's pattern, so that producers cannot add series.
    path: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct BackendLabels {
    code: u16,
    destination_service: &'static str,
}

/// Clones share the counts.
#[derive(Clone)]
pub(super) struct RequestMetrics {
    requests: Family<RequestLabels, Counter>,
    request_seconds: Histograms<RequestLabels>,
    backend_milliseconds: Histograms<BackendLabels>,
}

impl RequestMetrics {
    pub(super) fn register(metrics: &Metrics) -> Self {
        Self {
            requests: metrics.register("eventing_epp_requests", "Requests to the publisher", Family::default()),
            request_seconds: metrics.register(
                "eventing_epp_requests_duration_seconds",
                "The time to answer a request",
                Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 15))),
            ),
            backend_milliseconds: metrics.register(
                "eventing_epp_backend_duration_milliseconds",
                "The time of one post to a channel",
                Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 2.0, 15))),
            ),
        }
    }

    pub(super) fn answered(&self, method: &'static str, path: &'static str, status: StatusCode, took: Duration) {
        let labels = RequestLabels { code: status.as_u16(), method, path };
        self.requests.get_or_create(&labels).inc();
        self.request_seconds.get_or_create(&labels).observe(took.as_secs_f64());
    }

    /// Kyma's code for an event that was stored is 204.
    pub(super) fn posted(&self, failure: Option<StatusCode>, took: Duration) {
        let code = failure.unwrap_or(StatusCode::NO_CONTENT).as_u16();
        let labels = BackendLabels { code, destination_service: "channel" };
        self.backend_milliseconds.get_or_create(&labels).observe(took.as_secs_f64() * 1000.0);
    }
}
