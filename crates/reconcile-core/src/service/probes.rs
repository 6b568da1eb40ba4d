//! `/healthz`, `/readyz` and `/metrics`.

use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::{Router, extract::RawQuery, routing::get};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::args::ServiceArgs;
use crate::runtime::{cache::WatchState, metrics::Metrics, tasks::Tasks};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const MAX_CONNECTIONS: usize = 256;

/// A cache that must have filled before the service is ready.
#[derive(Clone)]
pub(super) struct Check {
    pub(super) name: String,
    pub(super) hint: &'static str,
    pub(super) state: watch::Receiver<WatchState>,
}

impl Check {
    /// Why the check fails. An outage after the first list does not count: less traffic would not help.
    fn failure(&self) -> Option<String> {
        match &*self.state.borrow() {
            WatchState { error: Some(error), .. } if error.is_not_found() => {
                Some(format!("{error}. {}", self.hint).trim_end().to_owned())
            }
            WatchState { filled: true, .. } => None,
            WatchState { error: Some(error), .. } => Some(error.to_string()),
            WatchState { error: None, .. } => Some("not listed yet".to_owned()),
        }
    }
}

/// Answers a probe in controller-runtime's format.
fn answer(checks: &[Check], verbose: bool) -> (StatusCode, String) {
    let line = |check: &Check| match check.failure() {
        Some(failure) => format!("[-]{} failed: {failure}\n", check.name),
        None => format!("[+]{} ok\n", check.name),
    };
    let lines: String = checks.iter().map(line).collect();
    match (checks.iter().all(|check| check.failure().is_none()), verbose) {
        (true, false) => (StatusCode::OK, "ok".to_owned()),
        (true, true) => (StatusCode::OK, lines + "check passed\n"),
        (false, _) => (StatusCode::INTERNAL_SERVER_ERROR, lines + "check failed\n"),
    }
}

/// Starts both servers. They answer until the process exits, so also during a drain.
pub(super) async fn serve(
    args: &ServiceArgs,
    ready: Vec<Check>,
    metrics: Metrics,
    tasks: &Tasks,
) -> anyhow::Result<()> {
    let probe = |checks: Vec<Check>| {
        get(async move |RawQuery(query): RawQuery| answer(&checks, query.unwrap_or_default().contains("verbose")))
    };
    let probes = Router::new().route("/healthz", probe(Vec::new())).route("/readyz", probe(ready));
    let scrape = async move || match metrics.encode() {
        Ok(text) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    for (flag, address, router) in [
        ("--health-probe-bind-address", &args.health_probe_bind_address, probes),
        ("--metrics-bind-address", &args.metrics_bind_address, Router::new().route("/metrics", get(scrape))),
    ] {
        if let Some(server) = address.bind(flag).await? {
            tasks.spawn("HTTP server", server.serve(router, MAX_CONNECTIONS, CancellationToken::new()));
        }
    }
    Ok(())
}
