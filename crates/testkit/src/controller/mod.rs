//! A controller's binary, running as its chart would run it.

mod chart;
mod install;
mod launcher;

use std::{process::Command, sync::Arc, time::Duration};

use tempfile::TempDir;
use tokio::time::sleep;

pub use self::{
    chart::Chart,
    launcher::{Launcher, Output, binary},
};
use crate::{ApiRequest, Context, Port, Process, Result, Signal, cluster::audit, ensure, eventually};

/// How long a controller must do nothing to count as settled.
const QUIET_PERIOD: Duration = Duration::from_millis(600);

/// One running replica. Dropping it kills it and prints the end of its log, which a failed test shows.
pub struct Controller {
    name: String,
    process: Process,
    args: Vec<String>,
    username: String,
    http: reqwest::Client,
    quiet: bool,
    _ports: Vec<Port>,
    cluster_directory: Arc<TempDir>,
}

impl Controller {
    /// The value of one of its flags.
    pub fn flag(&self, name: &str) -> Result<&str> {
        let value = self.args.iter().rev().find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='));
        value.with_context(|| format!("{} has no {name}", self.name))
    }

    /// The base URL of the server that `flag` binds, such as `--ingress-bind-address`.
    pub fn url(&self, flag: &str) -> Result<String> {
        Ok(format!("{}://{}", launcher::scheme(flag), self.flag(flag)?))
    }

    /// Runs a command of `channel` that asks this replica over its socket, such as `inspect`.
    pub async fn ask(&self, command: &str, arguments: &[&str]) -> Result<Output> {
        let mut asking = Command::new(binary("channel")?);
        asking.args([command, "--socket", self.flag("--inspect-socket")?]).args(arguments);
        Output::of(asking).await
    }

    /// The status and body of `/healthz` or `/readyz`.
    pub async fn probe(&self, path: &str) -> Result<(u16, String)> {
        let response = self.http.get(self.url("--health-probe-bind-address")? + path).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// Waits until `/readyz` passes.
    pub async fn wait_until_ready(&mut self) -> Result {
        self.wait_until_passing("/readyz").await
    }

    /// The text of `/metrics`.
    pub async fn metrics(&self) -> Result<String> {
        let response = self.http.get(self.url("--metrics-bind-address")? + "/metrics").send().await?;
        Ok(response.error_for_status()?.text().await?)
    }

    /// The sum of the series that `selector` matches: a name, with some labels or none, as in
    /// `controller_runtime_reconcile_total{result="error"}`. `None` if there is no such series.
    pub async fn metric(&self, selector: &str) -> Result<Option<f64>> {
        let (name, wanted) = split_series(selector);
        let text = self.metrics().await?;
        let values = text.lines().filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, labels) = split_series(series);
            (found == name && wanted.iter().all(|label| labels.contains(label))).then(|| value.parse::<f64>().ok())?
        });
        Ok(values.reduce(|sum, value| sum + value))
    }

    /// Waits until [`Self::metric`] gives `expected`.
    pub async fn expect_metric(&self, selector: &str, expected: u32) -> Result {
        eventually(async || {
            let value = self.metric(selector).await?;
            ensure!(value == Some(expected.into()), "{selector} is {value:?}, not {expected}");
            Ok(())
        })
        .await
    }

    /// All that it has logged, over all its starts.
    pub fn log(&self) -> String {
        self.process.output()
    }

    /// Waits for a log line that contains `text`, and returns it.
    pub async fn expect_log(&self, text: &str) -> Result<String> {
        let find = || self.log().lines().rfind(|line| line.contains(text)).map(str::to_owned);
        eventually(async || find().with_context(|| format!("{} has not logged {text:?}", self.name))).await
    }

    /// What the API server has had from this release's service account, watches and Leases aside.
    pub fn requests(&self) -> Result<Vec<ApiRequest>> {
        let mut requests = audit::requests_by(self.cluster_directory.path(), &self.username)?;
        requests.retain(|request| request.resource != "leases");
        Ok(requests)
    }

    /// Those of [`Self::requests`] that asked for a change, Events aside.
    pub fn writes(&self) -> Result<Vec<ApiRequest>> {
        Ok(self.requests()?.into_iter().filter(|request| request.is_write() && request.resource != "events").collect())
    }

    /// Waits until it has nothing under way, and has made no request for a while.
    ///
    /// To show that a change causes no request, settle, make the change, wait for some sign that it
    /// was seen, settle again, and compare [`Self::requests`].
    pub async fn settle(&self) -> Result {
        eventually(async || {
            let before = self.requests()?.len();
            sleep(QUIET_PERIOD).await;
            ensure!(self.metric("controller_runtime_active_workers").await? == Some(0.0), "it is still reconciling");
            let since = self.requests()?.split_off(before);
            ensure!(since.is_empty(), "{} keeps sending {since:?}", self.name);
            Ok(())
        })
        .await
    }

    /// The process, for signals and for waiting on its end.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// Sends SIGTERM and checks that it exits with 0.
    pub async fn stop(&mut self) -> Result {
        self.process.signal(Signal::TERM)?;
        let status = self.process.exited().await?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it still runs, starts it on the same ports, and waits until it is ready.
    pub async fn restart(&mut self) -> Result {
        self.process.restart()?;
        self.wait_until_ready().await
    }

    async fn wait_until_passing(&mut self, probe: &str) -> Result {
        // The metrics server is the last to be bound.
        let urls = [self.url("--health-probe-bind-address")? + probe, self.url("--metrics-bind-address")? + "/metrics"];
        let check = async || {
            for url in &urls {
                let response = self.http.get(url).send().await?;
                ensure!(response.status().is_success(), "{url} says {}", response.text().await?);
            }
            Ok(())
        };
        self.process.wait_until(check).await
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if !self.quiet {
            eprintln!("--- the end of {}'s log ---\n{}", self.name, self.process.tail());
        }
    }
}

fn split_series(series: &str) -> (&str, Vec<&str>) {
    match series.split_once('{') {
        Some((name, labels)) => (name, labels.trim_end_matches('}').split(',').map(str::trim).collect()),
        None => (series, Vec::new()),
    }
}
