//! The command line.

use std::{path::PathBuf, process::ExitCode};

use reconcile_core::{ServiceArgs, crd, preview::PreviewArgs, service::Fatal};

use crate::{api, preview, shards::ShardResource};

/// Groups Shards by label dimensions into Partitions.
#[derive(Debug, clap::Parser)]
#[command(name = crate::NAME, version)]
pub struct Cli {
    /// The kubeconfig for reading Shards, if they are not where the sets are. On kcp: the root workspace.
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) shards_kubeconfig: Option<PathBuf>,

    /// The kind whose objects are the Shards, as `<plural>.<group>`, or `nodes`. Only labels are read.
    #[arg(long, global = true, default_value = "shards.core.kcp.io", value_name = "RESOURCE")]
    pub(crate) shard_resource: ShardResource,

    #[command(flatten)]
    pub(crate) service: ServiceArgs,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Clone, Copy, Debug, clap::Subcommand)]
enum Command {
    /// Print the CRDs as a YAML stream.
    Crds,
    /// Print what would change, and write nothing. Exits 0 for no change, 1 for changes, 2 on error.
    Plan(PreviewArgs),
}

impl Cli {
    /// Does what the command line asks.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        match self.command {
            None => crate::serve(self).await.map(|()| ExitCode::SUCCESS),
            Some(Command::Crds) => crd::print_all(&api::crds()).map(|()| ExitCode::SUCCESS),
            Some(Command::Plan(args)) => preview::of_cluster(&self).await?.print(args),
        }
    }
}
