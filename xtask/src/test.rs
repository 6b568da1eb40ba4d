//! `cargo xtask test`.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use testkit::{Emulator, Tool};

use crate::{
    Controller,
    cargo::{self, cargo},
};

const TOOLS: [Tool; 5] = [Tool::Etcd, Tool::KubeApiserver, Tool::Kubectl, Tool::Helm, Tool::NatsServer];

/// A program that some machines cannot get, so that its tests are left out there.
struct Optional {
    find: fn() -> Result<PathBuf>,
    /// Parts of the names of the tests that need it.
    tests: &'static [&'static str],
}

const OPTIONAL: [Optional; 4] = [
    Optional { find: Emulator::find, tests: &[Emulator::TESTS] },
    Optional {
        find: || Tool::NatsServerCurrent.path(),
        tests: &[
            "on_a_current_server::",
            "nats::tests::limits::",
            "a_stream_gains_replicas",
            "the_guide_works_on_jetstream",
        ],
    },
    Optional {
        find: || Tool::Prometheus.path(),
        tests: &["the_dashboard_and_alerts_read_metrics", "prometheus_alerts_only_while"],
    },
    Optional {
        find: || on_path("gunicorn").and(on_path("node")).and(on_path("nginx")).and(on_path("openssl")),
        tests: &["real_servers::"],
    },
];

fn on_path(program: &str) -> Result<PathBuf> {
    let directories = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&directories).map(|directory| directory.join(program)).find(|path| path.is_file());
    found.with_context(|| format!("{program} is not on the PATH"))
}

/// The cluster tests mostly wait, so a small machine runs more of them at once than it has cores.
const MIN_THREADS: usize = 4;

pub(crate) async fn run(arguments: &[String]) -> Result<()> {
    run_with(arguments, &[]).await
}

/// As [`run`], with these variables in the tests' environment.
pub(crate) async fn run_with(arguments: &[String], variables: &[(&str, &str)]) -> Result<()> {
    // Installed here, where the progress shows, and not inside the first test.
    for tool in TOOLS {
        tool.path()?;
    }
    let mut skipped = Vec::new();
    for Optional { find, tests } in OPTIONAL {
        match find() {
            Ok(_) => {}
            Err(error) if env::var_os("CI").is_some_and(|value| !value.is_empty()) => return Err(error),
            Err(error) => skipped.push((tests, error)),
        }
    }
    // Some tests run another controller beside their own.
    cargo::build(Controller::all()).await?;

    // Tests that are interrupted cannot remove their own files.
    let scratch = tempfile::Builder::new().prefix("quintet-test-").tempdir()?;
    let mut command = cargo(&["test", "--locked", "--workspace", "--no-fail-fast"]);
    if env::var_os("RUST_TEST_THREADS").is_none() && std::thread::available_parallelism()?.get() < MIN_THREADS {
        command.env("RUST_TEST_THREADS", MIN_THREADS.to_string());
    }
    command.env("TMPDIR", scratch.path()).envs(variables.iter().copied()).args(arguments);
    command.args(arguments.iter().all(|argument| argument != "--").then_some("--"));
    command.args(skipped.iter().flat_map(|(tests, _)| *tests).flat_map(|name| ["--skip", name]));

    let outcome = cargo::run(&mut command).await;
    for (tests, cause) in skipped {
        eprintln!("NOT RUN: the tests with `{}` in their names, as {cause:#}", tests.join("` or `"));
    }
    if !cfg!(target_os = "linux") {
        eprintln!("NOT RUN: the tests in `faults::limits` and `faults::disk`, as they need Linux");
    }
    outcome
}
