//! Running cargo and other programs in the foreground.

use std::{env, path::PathBuf, process::Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use testkit::workspace_root;
use tokio::process::Command;

use crate::Controller;

/// The cargo that started xtask, in the workspace's root.
pub(crate) fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace_root()).args(arguments);
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

/// Builds the controllers' debug binaries, which land beside xtask's own.
pub(crate) async fn build(controllers: &[Controller]) -> Result<()> {
    let mut command = cargo(&["build", "--locked", "--workspace"]);
    run(command.args(controllers.iter().map(|controller| format!("--bin={controller}")))).await
}

/// Builds the controllers with the release profile, and returns the directory that holds them.
pub(crate) async fn build_release(controllers: &[Controller]) -> Result<PathBuf> {
    // `--package`, so that the test tools' features stay out of what is shipped.
    let mut command = cargo(&["build", "--locked", "--release"]);
    run(command.args(controllers.iter().map(|controller| format!("--package={controller}")))).await?;
    Ok(target_directory()?.join("release"))
}

pub(crate) fn target_directory() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.to_owned())
}

/// What a crate's manifest says of it.
#[derive(Deserialize)]
pub(crate) struct Package {
    name: String,
    pub(crate) version: String,
    pub(crate) description: String,
}

pub(crate) async fn package(controller: Controller) -> Result<Package> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let json = output(&mut cargo(&["metadata", "--no-deps", "--format-version=1"])).await?;
    let Metadata { packages } = serde_json::from_str(&json)?;
    packages.into_iter().find(|package| package.name == controller.name()).context("the crate is not in the workspace")
}

/// Runs `command` with its output on the terminal. Whatever it started is ended with it, also when
/// this future is dropped.
pub(crate) async fn run(command: &mut Command) -> Result<()> {
    let child = command.stdin(Stdio::null()).process_group(0).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", describe(command)))?;
    let _group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).map(Group);
    ensure!(child.wait().await?.success(), "`{}` failed", describe(command));
    Ok(())
}

/// Runs `command` and returns its standard output. A failure quotes all that it printed.
pub(crate) async fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {}", describe(command)))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{}` failed:\n{stdout}{stderr}", describe(command));
    Ok(stdout.into_owned())
}

fn describe(command: &Command) -> String {
    let command = command.as_std();
    let program = std::path::Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        // This fails when nothing is left, which is the usual case.
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}
