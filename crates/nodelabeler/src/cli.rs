//! The command line.

use std::{env, ffi::OsString};

use clap::{Parser, Subcommand};
use reconcile_core::{
    cli::{manifests::ManifestArgs, preview::PreviewArgs},
    service::{ServiceArgs, Switch},
};

use crate::{config::Flags, rollout::Pace};

pub(crate) const NAME: &str = "nodelabeler";

/// Keeps static, OS and rule-based labels on Nodes.
#[derive(Debug, Parser)]
#[command(name = NAME, version)]
pub struct Cli {
    #[command(flatten)]
    pub(crate) flags: Flags,
    #[command(flatten)]
    pub(crate) pace: Pace,
    #[command(flatten)]
    pub(crate) service: ServiceArgs,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Prints its CRDs, of which it has none.
    Crds,
    /// Prints what it would change, and writes nothing. Exits 0 for no change, 1 for changes, 2 on error.
    Plan {
        #[command(flatten)]
        files: ManifestArgs,
        #[command(flatten)]
        output: PreviewArgs,
        /// Print the Nodes' changes as manifests, for `nodepool plan -f -`, and exit with 0.
        #[arg(long, conflicts_with_all = ["output", "summary", "fail_on"])]
        print_nodes: bool,
    },
    /// Says which rule set each of a Node's labels, and what it replaced.
    Explain {
        /// The Node's name.
        node: String,
        #[command(flatten)]
        files: ManifestArgs,
    },
    /// Removes every label that this installation set, and puts back what that replaced. Stop the controller first.
    Cleanup {
        /// Prints the changes, and writes nothing.
        #[arg(long, default_value_t = false, switch = ())]
        dry_run: bool,
    },
}

impl Cli {
    /// Reads the process's arguments. Exits with a message if they are wrong.
    pub fn from_command_line() -> Self {
        Self::parse_from(env::args_os().map(with_two_dashes))
    }
}

/// Rewrites `-node-labels`, which Go allows and Kubermatic passes, to the form that clap takes.
fn with_two_dashes(argument: OsString) -> OsString {
    match argument.to_str() {
        Some(text) if text == "-node-labels" || text.starts_with("-node-labels=") => format!("-{text}").into(),
        _ => argument,
    }
}
