//! The command line.

use clap::{Parser, Subcommand};
use reconcile_core::ServiceArgs;

use crate::flags::Flags;

pub(crate) const NAME: &str = "eventing-subscription";

/// An event bus: turns Subscriptions to an event type into Knative channels and Subscriptions, and
/// publishes events to them.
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

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Prints its CRDs as a YAML stream.
    Crds,
}
