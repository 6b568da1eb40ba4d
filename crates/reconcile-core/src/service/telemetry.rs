//! Logs on standard error, and OTLP traces when an endpoint is set.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::{Context, anyhow};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::task::spawn_blocking;
use tracing::{Level, warn};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::{self, format::JsonFields};
use tracing_subscriber::{Layer, layer::SubscriberExt, util::SubscriberInitExt};

use super::{
    args::{LogFormat, ServiceArgs},
    json_log::JsonLine,
};
use crate::runtime::trace;

pub(super) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub(super) async fn init(name: &'static str, args: &ServiceArgs) -> anyhow::Result<Self> {
        let logs = fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
        let logs = match args.log_format {
            LogFormat::Json => logs.fmt_fields(JsonFields::new()).event_format(JsonLine).boxed(),
            LogFormat::Text => logs.boxed(),
        };
        let logs = logs.with_filter(log_filter(&args.log_level)?);

        // The exporter's HTTP client is a blocking one, which cannot be built on the runtime.
        let provider = if tracing_is_on() {
            let built = spawn_blocking(move || tracer_provider(name)).await;
            Some(built.context("cannot set up tracing")??)
        } else {
            None
        };
        let traces = provider.as_ref().map(|provider| {
            let exported = Targets::new().with_default(Level::INFO).with_target(trace::TARGET, Level::TRACE);
            tracing_opentelemetry::layer().with_tracer(provider.tracer(name)).with_filter(exported)
        });

        let installed = tracing_subscriber::registry().with(logs).with(traces).try_init();
        installed.context("cannot set up logging")?;
        Ok(Self(provider))
    }

    pub(super) async fn flush(self) {
        if let Some(provider) = self.0
            && let Ok(Err(error)) = spawn_blocking(move || provider.shutdown()).await
        {
            warn!(%error, "the last spans were not exported");
        }
    }
}

fn log_filter(text: &str) -> anyhow::Result<Targets> {
    let expected = "error, warn, info, debug, trace or a filter such as info,kube=debug";
    let invalid = || anyhow!("--log-level {text:?} is not {expected}");
    // A bare word would be taken for a module's name, and a typo would then silence everything.
    if text.split(',').any(|part| !part.contains('=') && part.parse::<LevelFilter>().is_err()) {
        return Err(invalid());
    }
    let asked: Targets = text.parse().map_err(|_| invalid())?;
    if text.contains("kube") {
        return Ok(asked);
    }
    // kube logs failures that are reported here again, and whole bodies, which can be Secrets.
    Ok(asked.with_target("kube_client", LevelFilter::OFF).with_target("kube_runtime", Level::ERROR))
}

fn tracing_is_on() -> bool {
    let is_set = |name| env::var(name).is_ok_and(|value| !value.trim().is_empty());
    let disabled = env::var("OTEL_SDK_DISABLED").is_ok_and(|value| value.trim().eq_ignore_ascii_case("true"));
    !disabled && (is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
}

fn tracer_provider(name: &'static str) -> anyhow::Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder().with_http().build();
    let exporter = exporter.context("cannot use the OTEL_EXPORTER_OTLP settings")?;
    let mut resource = Resource::builder();
    if env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(name);
    }
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build())
}
