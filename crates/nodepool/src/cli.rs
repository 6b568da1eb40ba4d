//! The command line.

use clap::{Parser, Subcommand};
use reconcile_core::{
    cli::{manifests::ManifestArgs, preview::PreviewArgs},
    service::{ServiceArgs, Switch, parse_name},
};

use crate::config::Config;

pub(crate) const NAME: &str = "nodepool";

/// Keeps each NodePool's labels, annotations and taints on its members, and counts them.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    pub(crate) config: Config,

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
    /// Say which pool set each of a Node's labels, annotations and taints, what it replaced, and what the Node waits for.
    Explain {
        /// The Node's name.
        node: String,
        #[command(flatten)]
        files: ManifestArgs,
    },
    /// Take from every Node what its pool set, all at once, and put back what that replaced. Stop the controller first.
    Cleanup {
        /// Release only the Nodes that name this pool. If the pool is deleted, the controller may keep running.
        #[arg(long, value_name = "NAME", value_parser = parse_name)]
        pool: Option<String>,
        /// Print the changes, and write nothing.
        #[arg(long, default_value_t = false, switch = ())]
        dry_run: bool,
    },
}
