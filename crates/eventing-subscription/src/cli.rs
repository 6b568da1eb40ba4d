//! The command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use reconcile_core::{ServiceArgs, crd, service::Fatal};

use crate::{NAME, api::kyma, flags::Flags};

/// An event bus: turns Subscriptions to an event type into Knative channels and Subscriptions, and
/// publishes events to them.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    pub(crate) flags: Flags,
    #[command(flatten)]
    service: ServiceArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Prints its CRDs as a YAML stream.
    Crds,
}

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let Self { flags, service, command } = self;
        match command {
            None => crate::serve(flags, service).await?,
            Some(Command::Crds) => crd::print_all(&kyma::crds())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
