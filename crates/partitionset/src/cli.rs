//! The command line.

use std::path::PathBuf;

use anyhow::bail;
use clap::{Parser, Subcommand};
use reconcile_core::{
    cli::{manifests::ManifestArgs, preview::PreviewArgs},
    service::{ServiceArgs, Switch, parse_name},
};

use crate::{class::Class, grace::Grace, shards::ShardResource};

pub(crate) const NAME: &str = "partitionset";
/// The slice that kcp makes for its own export of PartitionSets.
const DEFAULT_SLICE: &str = "topology.kcp.io";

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

    /// Serve only the sets whose annotation `quintet.internal/class` has this value. Without it: those with none.
    #[arg(long, global = true, default_value = "", hide_default_value = true, value_name = "NAME")]
    pub(crate) class: Class,

    /// How long a Partition stays after it is no longer wanted. With 0s, none is ever kept.
    #[arg(long, global = true, default_value = "5m", value_name = "DURATION")]
    pub(crate) deletion_grace: Grace,

    /// Serve the sets of every kcp workspace. --kubeconfig must point at the root workspace.
    #[arg(long, global = true, default_value_t = false, switch = ())]
    pub(crate) all_workspaces: bool,

    /// With --all-workspaces: the APIExportEndpointSlice that lists the shards to serve.
    #[arg(long, global = true, default_value = DEFAULT_SLICE, value_name = "NAME", value_parser = parse_name)]
    pub(crate) endpoint_slice: String,
}

impl Flags {
    /// Checks the rules that span several flags.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if self.endpoint_slice != DEFAULT_SLICE && !self.all_workspaces {
            bail!("--endpoint-slice needs --all-workspaces");
        }
        Ok(())
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Prints its CRDs as a YAML stream.
    Crds,
    /// Prints what it would change, and writes nothing. Exits 0 for no change, 1 for changes, 2 on error.
    Plan {
        #[command(flatten)]
        files: ManifestArgs,
        #[command(flatten)]
        output: PreviewArgs,
    },
    /// Says which Partition of each set a Shard falls in, or why it falls in none.
    Explain {
        /// The Shard's name, or `<namespace>/<name>`.
        shard: String,
        #[command(flatten)]
        files: ManifestArgs,
    },
}
