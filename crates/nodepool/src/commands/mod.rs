//! The subcommands that read a cluster or files, and run to an end.

mod cleanup;
mod effects;
mod explain;
mod plan;
mod snapshot;

pub(crate) use self::{cleanup::run as cleanup, explain::run as explain, plan::run as plan, snapshot::Snapshot};
