//! `cargo xtask test`.

use std::env;

use anyhow::Result;
use testkit::{Emulator, Tool};

use crate::{
    Controller,
    cargo::{self, cargo},
};

const TOOLS: [Tool; 7] = [
    Tool::Etcd,
    Tool::KubeApiserver,
    Tool::Kubectl,
    Tool::Helm,
    Tool::NatsServer,
    Tool::NatsServerCurrent,
    Tool::Prometheus,
];

pub(crate) async fn run(arguments: &[String]) -> Result<()> {
    run_with(arguments, &[]).await
}

/// As [`run`], with these variables in the tests' environment.
pub(crate) async fn run_with(arguments: &[String], variables: &[(&str, &str)]) -> Result<()> {
    let no_emulator = match Emulator::find() {
        Err(error) if env::var_os("CI").is_some_and(|value| !value.is_empty()) => return Err(error),
        found => found.err(),
    };
    // Installed here, where the progress shows, and not inside the first test.
    for tool in TOOLS {
        tool.path()?;
    }
    // Some tests run another controller beside their own.
    cargo::build(Controller::all()).await?;

    // Tests that are interrupted cannot remove their own files.
    let scratch = tempfile::Builder::new().prefix("quintet-test-").tempdir()?;
    let mut command = cargo(&["test", "--locked", "--workspace", "--no-fail-fast"]);
    command.env("TMPDIR", scratch.path()).envs(variables.iter().copied()).args(arguments);
    let Some(cause) = no_emulator else { return cargo::run(&mut command).await };

    let separator = arguments.iter().all(|argument| argument != "--").then_some("--");
    let outcome = cargo::run(command.args(separator).args(["--skip", Emulator::TESTS])).await;
    eprintln!("NOT RUN: channel's tests on Pub/Sub, those with `{}` in their names, as {cause:#}", Emulator::TESTS);
    outcome
}
