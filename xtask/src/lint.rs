//! `cargo xtask lint`.

use anyhow::Result;
use testkit::{Tool, workspace_root};
use tokio::process::Command;

use crate::{
    Controller,
    cargo::{self, cargo},
    generate,
};

pub(crate) async fn run() -> Result<()> {
    eprintln!("Checking formatting");
    cargo::run(&mut cargo(&["fmt", "--all", "--check"])).await?;

    eprintln!("Running clippy");
    cargo::run(&mut cargo(&["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny=warnings"])).await?;

    eprintln!("Checking generated files");
    generate::check(Controller::all()).await?;

    eprintln!("Linting the charts");
    for controller in Controller::all() {
        let mut helm = Command::from(Tool::Helm.command()?);
        cargo::output(helm.args(["lint", "--strict", "--kube-version=1.34.0"]).arg(controller.chart())).await?;
    }

    eprintln!("Linting the workflows");
    cargo::output(Command::from(Tool::Actionlint.command()?).current_dir(workspace_root())).await?;

    eprintln!("Packaging the crates");
    let mut package = cargo(&["package", "--locked", "--allow-dirty", "--no-verify", "--package=reconcile-core"]);
    cargo::output(package.args(Controller::all().iter().map(|controller| format!("--package={controller}")))).await?;
    Ok(())
}
