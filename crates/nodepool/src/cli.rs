//! The command line.

use clap::{Parser, Subcommand};
use reconcile_core::{ServiceArgs, preview::PreviewArgs, service::Switch};

pub(crate) const NAME: &str = "nodepool";

/// Keeps each NodePool's labels, annotations and taints on its members, and counts them.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    /// Write to Nodes. With false, only the pools' status and type label are kept.
    #[arg(long, global = true, default_value_t = true, switch = ())]
    pub(crate) enable_sync_nodepool_configurations: bool,

    #[command(flatten)]
    pub(crate) service: ServiceArgs,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Print the NodePool CRD.
    Crds,
    /// Print what would change in the cluster, and write nothing. Exits 1 if anything would.
    Plan(PreviewArgs),
}
