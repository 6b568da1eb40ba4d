//! The command line.

use std::{env, ffi::OsString, process::ExitCode};

use clap::{Parser, Subcommand};
use reconcile_core::{Cache, ServiceArgs, crd, preview::PreviewArgs, service::Fatal};

use crate::{NAME, api, cleanup, config, config::Flags, preview};

/// Keeps static, OS and rule-based labels on Nodes.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    service: ServiceArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Prints its CRDs, of which it has none.
    Crds,
    /// Prints what it would change, and writes nothing. Exits 0 for no change, 1 for changes, 2 on error.
    Plan(PreviewArgs),
    /// Removes every label that this installation set. Stop the controller first.
    Cleanup,
}

impl Cli {
    /// Reads the process's arguments. Exits with a message if they are wrong.
    pub fn from_command_line() -> Self {
        Self::parse_from(env::args_os().map(with_two_dashes))
    }

    /// Does what the arguments ask.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let Self { flags, service, command } = self;
        let list_nodes =
            async || Ok::<_, Fatal>(Cache::snapshot(api::nodes(&service.connect(NAME, None).await?)).await?);
        match command {
            None => crate::serve(flags, service).await?,
            Some(Command::Crds) => crd::print_all(&[])?,
            Some(Command::Plan(output)) => {
                let (config, _) = config::load(flags)?;
                return preview::of(&config, &list_nodes().await?).print(output);
            }
            Some(Command::Cleanup) => cleanup::run(&flags.installation, &list_nodes().await?).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Kubermatic passes `-node-labels`, as Go allows.
fn with_two_dashes(argument: OsString) -> OsString {
    match argument.to_str() {
        Some(text) if text == "-node-labels" || text.starts_with("-node-labels=") => format!("-{text}").into(),
        _ => argument,
    }
}
