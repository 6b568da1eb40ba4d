//! What the subcommands of the controllers share.

pub(crate) mod entry;
pub mod manifests;
pub mod preview;
