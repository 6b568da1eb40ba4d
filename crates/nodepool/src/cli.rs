//! The command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use reconcile_core::{
    ServiceArgs, crd,
    preview::PreviewArgs,
    service::{Fatal, Switch},
};

use crate::{NAME, api, preview};

/// Keeps each NodePool's labels, annotations and taints on its members, and counts them.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    /// Write to Nodes. With false, only the pools' status and type label are kept.
    #[arg(long, global = true, default_value_t = true, switch = ())]
    enable_sync_nodepool_configurations: bool,

    #[command(flatten)]
    service: ServiceArgs,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Print the NodePool CRD.
    Crds,
    /// Print what would change in the cluster, and write nothing. Exits 1 if anything would.
    Plan(PreviewArgs),
}

impl Cli {
    /// Does what the command line asks.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let write_nodes = self.enable_sync_nodepool_configurations;
        match self.command {
            None => crate::serve(self.service, write_nodes).await?,
            Some(Command::Crds) => crd::print_all(&[api::crd()])?,
            Some(Command::Plan(args)) => {
                let client = self.service.connect(NAME, None).await?;
                return preview::of_cluster(&client, write_nodes).await?.print(args);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
