//! wrk, as producers of events.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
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

/// Posts events to `url`, at `rate` a second or else as fast as they are taken.
pub(super) async fn publish(url: &str, producers: usize, seconds: usize, rate: Option<f64>) -> Result<Answers> {
    run(url, producers, seconds, rate, None, None).await
}

/// Posts events as fast as they are taken, with a bearer token if there is one.
pub(super) async fn publish_as(token: Option<&str>, url: &str, producers: usize, seconds: usize) -> Result<Answers> {
    run(url, producers, seconds, None, None, token).await
}

/// Posts batches of `size` events as fast as they are taken. The answers count events.
pub(super) async fn publish_batches(url: &str, producers: usize, seconds: usize, size: usize) -> Result<Answers> {
    run(url, producers, seconds, None, Some(size), None).await
}

async fn run(
    url: &str,
    producers: usize,
    seconds: usize,
    rate: Option<f64>,
    batch: Option<usize>,
    token: Option<&str>,
) -> Result<Answers> {
    let script = tempfile::NamedTempFile::new()?;
    fs::write(&script, include_str!("producer.lua"))?;
    let mut command = Command::new(program()?);
    command.args(token.map(|token| format!("--header=authorization: Bearer {token}")));
    command.args(["--threads=1", &format!("--connections={producers}"), &format!("--duration={seconds}s"), "--script"]);
    command.arg(script.path()).args([url, "--"]).args(rate.map(|rate| rate.to_string()));
    command.env("BATCH", batch.map(|size| size.to_string()).unwrap_or_default());
    let output = cargo::output(&mut command).await?;
    serde_json::from_str(output.lines().last().unwrap_or_default()).with_context(|| format!("wrk wrote:\n{output}"))
}
