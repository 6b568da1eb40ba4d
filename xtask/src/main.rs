//! Quintet's development tasks. Run `cargo xtask --help`.

mod bench;
mod cargo;
mod controller;
mod demo;
mod e2e;
mod faults;
mod fuzz;
mod generate;
mod image;
mod imports;
mod lint;
mod release;
mod soak;
mod source;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::controller::Controller;

/// Quintet's development tasks.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Runs the controllers on a control plane of their own, and shows what each does.
    Demo {
        /// Leaves everything running until Ctrl-C, and prints how to use kubectl on it.
        #[arg(long)]
        keep: bool,
        /// Shows only this controller.
        controller: Option<Controller>,
    },
    /// Runs the unit and cluster tests.
    Test {
        /// Passed to `cargo test`, such as `--test nodepool` or part of a test's name.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Runs each controller's scenario under every fault, at every position.
    Faults(faults::Args),
    /// Runs all five controllers under steady load, and fails if one keeps growing.
    Soak(soak::Args),
    /// Runs the fuzz targets of our parsers under libFuzzer.
    Fuzz(fuzz::Args),
    /// Checks formatting, clippy, imports, generated files, the charts and the packages.
    Lint {
        /// Runs only this check.
        check: Option<lint::Check>,
    },
    /// Writes the CRDs and the shared parts of the charts.
    Generate {
        /// Writes only this controller's chart.
        controller: Option<Controller>,
    },
    /// Builds container images as OCI archives, without Docker.
    Image(image::Args),
    /// Installs, scales, upgrades and removes each chart on a cluster that runs pods.
    E2e(e2e::Args),
    /// Measures what the release binaries cost, beside the limits and any peers.
    Bench(bench::Args),
    /// The steps of a release, which the release workflow calls.
    #[command(subcommand)]
    Release(release::Step),
}

impl Task {
    async fn run(self) -> Result<()> {
        match self {
            Self::Demo { keep, controller } => demo::run(&Controller::one_or_all(controller), keep).await,
            Self::Test { arguments } => test::run(&arguments).await,
            Self::Faults(arguments) => faults::run(arguments).await,
            Self::Soak(arguments) => soak::run(arguments).await,
            Self::Fuzz(arguments) => fuzz::run(arguments).await,
            Self::Image(arguments) => image::run(arguments).await,
            Self::E2e(arguments) => e2e::run(arguments).await,
            Self::Bench(arguments) => bench::run(arguments).await,
            Self::Release(step) => step.run().await,
            Self::Lint { check } => lint::run(check).await,
            Self::Generate { controller } => generate::write(&Controller::one_or_all(controller)).await,
        }
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let task = Task::parse();
    // The limit on open files is raised, because a login shell often has 1,024 or fewer, and the tests need more.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let keeps_running = matches!(task, Task::Demo { keep: true, .. });
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // Dropping the task ends every process that it started.
    let interrupted = ExitCode::from(if keeps_running { 0 } else { 130 });
    Ok(tokio::select! {
        biased;
        _ = interrupt.recv() => interrupted,
        _ = terminate.recv() => interrupted,
        _ = hangup.recv() => interrupted,
        result = task.run() => result.map_or_else(report, |()| ExitCode::SUCCESS),
    })
}

#[expect(clippy::needless_pass_by_value, reason = "it is the end of the error")]
fn report(error: anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
