//! The registry behind `/metrics`, and the metrics of the process itself.

use std::{fmt, fs, sync::Arc, time::Duration};

use parking_lot::RwLock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::{MetricType, family::Family};
use prometheus_client::registry::{Metric, Registry};
use rustix::time::{ClockId, clock_gettime};

/// The labels of one series.
pub type Labels = Vec<(&'static str, String)>;

/// A counter with labels.
pub type Counters = Family<Labels, Counter>;

/// What `/metrics` serves. Clones share the registry.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    registry: Arc<RwLock<Registry>>,
    pub(crate) rest_client_requests: Counters,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let metrics = Self::default();
        metrics.register("rest_client_requests", "Requests to the API server", metrics.rest_client_requests.clone());
        let unlabelled = |value: Option<usize>| Vec::from_iter(value.map(|value| (Labels::new(), value)));
        metrics.gauge("process_resident_memory_bytes", "Resident memory", move || unlabelled(resident_bytes()));
        metrics.gauge("process_open_fds", "Open files", move || unlabelled(open_files()));
        metrics.collect(|mut encoder| {
            let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
            let series =
                encoder.encode_descriptor("process_cpu_seconds", "CPU time used", None, MetricType::Counter)?;
            ConstCounter::new(cpu.as_secs_f64()).encode(series)
        });
        metrics
    }

    /// Serves `metric` and hands it back. A counter's name gets `_total` added.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.registry.write().register(name, help, metric.clone());
        metric
    }

    /// Serves a gauge that is worked out at each scrape, so it cannot drift from the caches.
    pub fn gauge(
        &self,
        name: &'static str,
        help: &'static str,
        read: impl Fn() -> Vec<(Labels, usize)> + Send + Sync + 'static,
    ) {
        self.collect(move |mut encoder| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            read().into_iter().try_for_each(|(labels, value)| {
                let value = i64::try_from(value).unwrap_or(i64::MAX);
                if labels.is_empty() {
                    family.encode_gauge(&value)
                } else {
                    family.encode_family(&labels)?.encode_gauge(&value)
                }
            })
        });
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        text::encode(&mut text, &self.registry.read()).map(|()| text)
    }

    fn collect(&self, encode: impl Fn(DescriptorEncoder) -> fmt::Result + Send + Sync + 'static) {
        self.registry.write().register_collector(Box::new(CollectorFn(encode)));
    }
}

struct CollectorFn<F>(F);

impl<F> fmt::Debug for CollectorFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CollectorFn")
    }
}

impl<F: Fn(DescriptorEncoder) -> fmt::Result + Send + Sync + 'static> Collector for CollectorFn<F> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        self.0(encoder)
    }
}

fn resident_bytes() -> Option<usize> {
    let pages: usize = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

fn open_files() -> Option<usize> {
    fs::read_dir("/proc/self/fd").ok().map(Iterator::count)
}
