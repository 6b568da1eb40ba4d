//! The command line.

use clap::{Parser, Subcommand};
use reconcile_core::{
    cli::{manifests::ManifestArgs, preview::PreviewArgs},
    service::{ServiceArgs, Switch},
};

use crate::rollout::Settings;

pub(crate) const NAME: &str = "nodepool";

/// Keeps each NodePool's labels, annotations and taints on its members, and counts them.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    /// Write to Nodes. With false, only the pools' status and type label are kept.
    #[arg(long, global = true, default_value_t = true, switch = ())]
    pub(crate) enable_sync_nodepool_configurations: bool,

    #[command(flatten)]
    pub(crate) rollout: Settings,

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
    Plan {
        #[command(flatten)]
        files: ManifestArgs,
        #[command(flatten)]
        output: PreviewArgs,
    },
    /// Say which pool set each of a Node's labels, annotations and taints, and what it replaced.
    Explain {
        /// The Node's name.
        node: String,
        #[command(flatten)]
        files: ManifestArgs,
    },
    /// Take from every Node what its pool set, and put back what that replaced. Stop the controller first.
    Cleanup {
        /// Print the changes, and write nothing.
        #[arg(long, default_value_t = false, switch = ())]
        dry_run: bool,
    },
}
