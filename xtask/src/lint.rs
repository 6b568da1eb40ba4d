//! `cargo xtask lint`.

use anyhow::Result;
use clap::ValueEnum;
use testkit::{Tool, workspace_root};
use tokio::process::Command;

use crate::{
    Controller,
    cargo::{self, cargo},
    generate, imports,
};

/// One part of the lint.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Check {
    Format,
    Clippy,
    Imports,
    Generated,
    Charts,
    Workflows,
    Packages,
}

pub(crate) async fn run(only: Option<Check>) -> Result<()> {
    let checks = if only.is_some() { only.as_slice() } else { Check::value_variants() };
    for check in checks {
        check.run().await?;
    }
    Ok(())
}

impl Check {
    async fn run(self) -> Result<()> {
        match self {
            Self::Format => {
                eprintln!("Checking formatting");
                cargo::run(&mut cargo(&["fmt", "--all", "--check"])).await
            }
            Self::Clippy => {
                eprintln!("Running clippy");
                let mut clippy = cargo(&["clippy", "--locked", "--workspace", "--all-targets"]);
                cargo::run(clippy.args(["--", "--deny=warnings"])).await?;
                // The workspace turns on every feature of the core, which hides an import that needs one.
                cargo::run(&mut cargo(&["clippy", "--locked", "--package=reconcile-core", "--", "--deny=warnings"]))
                    .await
            }
            Self::Imports => {
                eprintln!("Checking imports");
                imports::check()
            }
            Self::Generated => {
                eprintln!("Checking generated files");
                generate::check(Controller::all()).await
            }
            Self::Charts => {
                eprintln!("Linting the charts");
                for controller in Controller::all() {
                    let mut helm = Command::from(Tool::Helm.command()?);
                    helm.args(["lint", "--strict", "--kube-version=1.34.0"]).arg(controller.chart());
                    cargo::output(&mut helm).await?;
                }
                Ok(())
            }
            Self::Workflows => {
                eprintln!("Linting the workflows");
                cargo::output(Command::from(Tool::Actionlint.command()?).current_dir(workspace_root())).await.map(drop)
            }
            Self::Packages => {
                eprintln!("Packaging the crates");
                let mut package = cargo(&["package", "--locked", "--allow-dirty", "--no-verify"]);
                package.arg("--package=reconcile-core");
                package.args(Controller::all().iter().map(|controller| format!("--package={controller}")));
                cargo::output(&mut package).await.map(drop)
            }
        }
    }
}
