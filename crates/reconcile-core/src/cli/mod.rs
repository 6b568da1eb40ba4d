//! What the subcommands of the controllers share.

mod entry;
#[cfg(feature = "plan")]
mod files;
#[cfg(feature = "plan")]
pub mod manifests;
#[cfg(feature = "plan")]
pub mod preview;
#[cfg(feature = "plan")]
pub mod workloads;

pub use self::entry::{print, print_crds, run_main};
