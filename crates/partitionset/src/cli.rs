//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use reconcile_core::{ServiceArgs, preview::PreviewArgs};

use crate::shards::ShardResource;

pub(crate) const NAME: &str = "partitionset";

/// Groups Shards by label dimensions into Partitions.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    pub(crate) flags: Flags,
    #[command(flatten)]
    pub(crate) service: ServiceArgs,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The kubeconfig for reading Shards, if they are not where the sets are. On kcp: the root workspace.
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) shards_kubeconfig: Option<PathBuf>,

    /// The kind whose objects are the Shards, as `<plural>.<group>`, or `nodes`. Only labels are read.
    #[arg(long, global = true, default_value = "shards.core.kcp.io", value_name = "RESOURCE")]
    pub(crate) shard_resource: ShardResource,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Prints its CRDs as a YAML stream.
    Crds,
    /// Prints what it would change, and writes nothing. Exits 0 for no change, 1 for changes, 2 on error.
    Plan(PreviewArgs),
}
