//! `/healthz`, `/readyz` and `/metrics`.

use std::fmt::Write;

use axum::{
    Router,
    extract::RawQuery,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::args::ServiceArgs;
use crate::error::Fatal;
use crate::runtime::{cache::WatchState, metrics::Metrics, tasks::Tasks};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const MAX_CONNECTIONS: usize = 256;

/// The caches that must have filled.
#[derive(Clone, Default)]
pub(super) struct Readiness(Vec<Check>);

#[derive(Clone)]
struct Check {
    name: String,
    hint: &'static str,
    state: watch::Receiver<WatchState>,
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

impl Readiness {
    pub(super) fn require(&mut self, name: String, hint: &'static str, state: watch::Receiver<WatchState>) {
        self.0.push(Check { name, hint, state });
    }

    pub(super) async fn filled(self) {
        for mut check in self.0 {
            // The sender lives as long as its watch, whose death ends the process.
            if check.state.wait_for(|state| state.filled).await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Answers in controller-runtime's format.
    fn answer(&self, query: Option<&str>) -> (StatusCode, String) {
        let (mut lines, mut passed) = (String::new(), true);
        for check in &self.0 {
            let failure = check.failure();
            passed &= failure.is_none();
            let _ = match failure {
                Some(failure) => writeln!(lines, "[-]{} failed: {failure}", check.name),
                None => writeln!(lines, "[+]{} ok", check.name),
            };
        }
        let verbose = query.is_some_and(|query| query.contains("verbose"));
        match (passed, verbose) {
            (true, false) => (StatusCode::OK, "ok".to_owned()),
            (true, true) => (StatusCode::OK, lines + "check passed\n"),
            (false, _) => (StatusCode::INTERNAL_SERVER_ERROR, lines + "check failed\n"),
        }
    }
}

/// Starts both servers. They answer until the process exits, so also during a drain.
pub(super) async fn serve(
    args: &ServiceArgs,
    readiness: Readiness,
    registry: Metrics,
    tasks: &Tasks,
) -> Result<(), Fatal> {
    let answer = |checks: Readiness| get(async move |RawQuery(query): RawQuery| checks.answer(query.as_deref()));
    let probes = Router::new().route("/healthz", answer(Readiness::default())).route("/readyz", answer(readiness));

    let scrape = async move || match registry.encode() {
        Ok(text) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let metrics = Router::new().route("/metrics", get(scrape));

    for (flag, address, router) in [
        ("--health-probe-bind-address", &args.health_probe_bind_address, probes),
        ("--metrics-bind-address", &args.metrics_bind_address, metrics),
    ] {
        if let Some(server) = address.bind(flag).await? {
            tasks.spawn("HTTP server", server.serve(router, MAX_CONNECTIONS, CancellationToken::new()));
        }
    }
    Ok(())
}
