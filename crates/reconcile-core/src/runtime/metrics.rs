//! The registry behind `/metrics`, and the metrics of the process itself.

use std::{fmt, fs, sync::Arc};

use parking_lot::RwLock;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        MetricType,
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
    },
    registry::{Metric, Registry},
};
use rustix::time::{ClockId, clock_gettime};

/// The labels of one series.
pub type Labels = Vec<(&'static str, String)>;

/// A counter with labels.
pub type Counters = Family<Labels, Counter>;

/// What `/metrics` serves. Clones share the registry.
#[derive(Clone, Debug)]
pub struct Metrics {
    registry: Arc<RwLock<Registry>>,
    rest_client_requests: Counters,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(ProcessCollector));
        let rest_client_requests = Counters::default();
        registry.register("rest_client_requests", "Requests to the API server", rest_client_requests.clone());
        Self { registry: Arc::new(RwLock::new(registry)), rest_client_requests }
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
        self.registry.write().register_collector(Box::new(GaugeFn { name, help, read: Box::new(read) }));
    }

    pub(crate) fn rest_client_requests(&self) -> Counters {
        self.rest_client_requests.clone()
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        text::encode(&mut text, &self.registry.read()).map(|()| text)
    }
}

struct GaugeFn {
    name: &'static str,
    help: &'static str,
    read: Box<dyn Fn() -> Vec<(Labels, usize)> + Send + Sync>,
}

impl fmt::Debug for GaugeFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Collector for GaugeFn {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, MetricType::Gauge)?;
        (self.read)().into_iter().try_for_each(|(labels, value)| {
            let value = i64::try_from(value).unwrap_or(i64::MAX);
            if labels.is_empty() {
                family.encode_gauge(&value)
            } else {
                family.encode_family(&labels)?.encode_gauge(&value)
            }
        })
    }
}

#[derive(Debug)]
struct ProcessCollector;

impl Collector for ProcessCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let cpu = std::time::Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        let series = encoder.encode_descriptor("process_cpu_seconds", "CPU time used", None, MetricType::Counter)?;
        ConstCounter::new(cpu.as_secs_f64()).encode(series)?;

        let resident_pages = fs::read_to_string("/proc/self/statm")
            .ok()
            .and_then(|statm| statm.split(' ').nth(1)?.parse::<usize>().ok());
        let gauges = [
            (
                "process_resident_memory_bytes",
                "Resident memory",
                resident_pages.map(|pages| pages * rustix::param::page_size()),
            ),
            ("process_open_fds", "Open files", fs::read_dir("/proc/self/fd").ok().map(Iterator::count)),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value.and_then(|value| i64::try_from(value).ok()) {
                ConstGauge::new(value).encode(encoder.encode_descriptor(name, help, None, MetricType::Gauge)?)?;
            }
        }
        Ok(())
    }
}
