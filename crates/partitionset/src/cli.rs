//! The command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use reconcile_core::{ServiceArgs, crd, preview::PreviewArgs, service::Fatal};

use crate::{NAME, api, preview, shards::Flags};

/// Groups Shards by label dimensions into Partitions.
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
    /// Prints its CRDs as a YAML stream.
    Crds,
    /// Prints what it would change, and writes nothing. Exits 0 for no change, 1 for changes, 2 on error.
    Plan(PreviewArgs),
}

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let Self { flags, service, command } = self;
        match command {
            None => crate::serve(flags, service).await?,
            Some(Command::Crds) => crd::print_all(&api::crds())?,
            Some(Command::Plan(output)) => return preview::of_cluster(&flags, &service).await?.print(output),
        }
        Ok(ExitCode::SUCCESS)
    }
}
