//! `cargo xtask test`.

use anyhow::Result;
use testkit::Tool;

use crate::{
    Controller,
    cargo::{self, cargo},
};

const TOOLS: [Tool; 6] =
    [Tool::Etcd, Tool::KubeApiserver, Tool::Kubectl, Tool::Helm, Tool::NatsServer, Tool::Prometheus];

pub(crate) async fn run(arguments: &[String]) -> Result<()> {
    // Installed here, where the progress shows, and not inside the first test.
    for tool in TOOLS {
        tool.path()?;
    }
    // Some tests run another controller beside their own.
    cargo::build(Controller::all()).await?;

    // Tests that are interrupted cannot remove their own files.
    let scratch = tempfile::Builder::new().prefix("quintet-test-").tempdir()?;
    let mut command = cargo(&["test", "--locked", "--workspace", "--no-fail-fast"]);
    cargo::run(command.env("TMPDIR", scratch.path()).args(arguments)).await
}
