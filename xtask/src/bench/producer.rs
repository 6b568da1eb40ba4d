//! wrk, as producers of events.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use testkit::http_client;
use tokio::process::Command;

use crate::cargo;

/// The answers that the producers got.
#[derive(Deserialize)]
pub(super) struct Answers {
    pub(super) accepted: usize,
    pub(super) refused: usize,
}

pub(super) fn program() -> Result<PathBuf> {
    super::installed("wrk", "wrk")
}

/// Producers that post to one URL.
#[derive(Clone)]
pub(super) struct Producers {
    pub(super) url: String,
    pub(super) token: Option<String>,
    pub(super) count: usize,
    /// The size of each event's data.
    pub(super) bytes: usize,
    /// How many events each request has, if they go in batches.
    pub(super) batch: Option<usize>,
    /// How many events they post in a second. Without it: as many as are taken.
    pub(super) rate: Option<f64>,
}

impl Producers {
    /// The usual load: 32 producers of single events of 1 KB, without a token.
    pub(super) fn new(url: &str) -> Self {
        Self { url: url.to_owned(), token: None, count: 32, bytes: 1024, batch: None, rate: None }
    }

    /// Posts this many events, all of which must be accepted. Their ids have the length of those from [`Self::run`].
    pub(super) async fn post(&self, events: usize) -> Result<()> {
        let http = http_client()?;
        let post = async |number: usize| {
            let id = format!("1{number:015}");
            let headers = [("ce-specversion", "1.0"), ("ce-id", &id), ("ce-source", "bench"), ("ce-type", "bench")];
            let request = http.post(&self.url).bearer_auth(self.token.as_deref().unwrap_or_default());
            let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
            request.body(vec![b'x'; self.bytes]).send().await?.error_for_status().map(drop)
        };
        Ok(stream::iter(0..events).map(post).buffer_unordered(self.count).try_collect().await?)
    }

    /// Posts events for this long. The answers count events, not requests.
    pub(super) async fn run(&self, seconds: usize) -> Result<Answers> {
        let script = tempfile::NamedTempFile::new()?;
        fs::write(&script, include_str!("producer.lua"))?;
        let mut command = Command::new(program()?);
        command.args(self.token.iter().map(|token| format!("--header=authorization: Bearer {token}")));
        command.args(["--threads=1", &format!("--connections={}", self.count), &format!("--duration={seconds}s")]);
        command.arg("--script").arg(script.path()).args([&self.url, "--"]).args(self.rate.map(|rate| rate.to_string()));
        command.env("BATCH", self.batch.map(|size| size.to_string()).unwrap_or_default());
        let output = cargo::output(command.env("BYTES", self.bytes.to_string())).await?;
        serde_json::from_str(output.lines().last().unwrap_or_default()).with_context(|| format!("wrk wrote:\n{output}"))
    }
}
