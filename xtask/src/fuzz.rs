//! `cargo xtask fuzz`: runs each test that calls `testkit::fuzz` under libFuzzer.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use testkit::workspace_root;
use tokio::process::Command;

use crate::cargo::{self, cargo};

/// The crates that have fuzz targets.
const PACKAGES: [&str; 4] = ["channel", "eventing-subscription", "nodelabeler", "nodepool"];
/// The module that every target is in.
const MODULE: &str = "fuzz::";
/// The longest input in bytes, and the seconds after which one counts as a hang.
const LIMITS: &str = "-max_len=4096 -timeout=10";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long each target runs.
    #[arg(long, default_value_t = 180, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Runs only the targets that have this in their names, such as `channel` or `token`.
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
}

/// Cargo's message about a program that it has built.
#[derive(Deserialize)]
struct Artifact {
    target: Crate,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Crate {
    name: String,
}

pub(crate) async fn run(Args { seconds, filter }: Args) -> Result<()> {
    let directory = cargo::target_directory()?.join("fuzz");
    let (mut ran, mut failed) = (0, Vec::new());
    for Artifact { target, executable } in build(&directory).await? {
        let listing = cargo::output(Command::new(&executable).args(["--list", MODULE])).await?;
        for test in listing.lines().filter_map(|line| line.strip_suffix(": test")) {
            let name = format!("{}::{test}", target.name);
            if name.contains(&filter) {
                ran += 1;
                let files = directory.join("targets").join(name.replace("::", "-"));
                if let Err(error) = explore(&executable, test, &files, seconds).await {
                    eprintln!("{name} failed; the input is in {}: {error:#}", files.display());
                    failed.push(name);
                }
            }
        }
    }
    ensure!(ran > 0, "no fuzz target has {filter:?} in its name");
    ensure!(failed.is_empty(), "these fuzz targets failed: {}", failed.join(", "));
    println!("{ran} fuzz targets passed");
    Ok(())
}

/// Builds the crates' unit tests with coverage counters, in a target directory of their own.
async fn build(directory: &Path) -> Result<Vec<Artifact>> {
    let mut command = cargo(&["test", "--locked", "--lib", "--no-run", "--message-format=json-render-diagnostics"]);
    command.args(PACKAGES.map(|package| format!("--package={package}"))).arg("--target-dir").arg(directory);
    command.env("RUSTC_WRAPPER", workspace_root().join("xtask/fuzz/rustc.sh"));
    command.env("QUINTET_CRATES", workspace_root().join("crates"));
    let build = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().context("cannot run cargo")?;
    let output = build.wait_with_output().await?;
    ensure!(output.status.success(), "the fuzz targets do not build; libFuzzer needs a C++ compiler");
    Ok(String::from_utf8(output.stdout)?.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// Runs one target. Its corpus, and any input that fails, stay in `files` for the next run.
async fn explore(executable: &Path, test: &str, files: &Path, seconds: u32) -> Result<()> {
    fs::create_dir_all(files.join("corpus"))?;
    let mut command = Command::new(executable);
    command.current_dir(files).args(["--exact", test, "--nocapture"]).env("QUINTET_FUZZ_CORPUS", "corpus");
    cargo::run(command.env("BOLERO_LIBFUZZER_ARGS", format!("corpus {LIMITS} -max_total_time={seconds}"))).await
}
