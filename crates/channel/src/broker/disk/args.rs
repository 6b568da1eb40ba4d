//! The disk broker's flags.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use etcetera::base_strategy::{BaseStrategy, Xdg};
use reconcile_core::service::Switch;

use crate::model::storage::size::parse_size;

#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None, next_help_heading = "Disk broker")]
pub(crate) struct DiskArgs {
    /// The directory that holds the events. It is made if it is missing. Without it: quintet/channel in
    /// `XDG_STATE_HOME`, or in ~/.local/state.
    #[arg(long = "disk-path", global = true, value_name = "DIRECTORY")]
    path: Option<PathBuf>,

    /// How much one channel may hold.
    #[arg(long = "disk-channel-size", default_value = "1Gi", value_name = "SIZE", value_parser = parse_size)]
    pub channel_size: u64,

    /// How much all channels together may hold. Without it: about two fifths of the volume, also after that has grown.
    #[arg(long = "disk-total-size", value_name = "SIZE", value_parser = parse_size)]
    pub total_size: Option<u64>,

    /// With --broker=nats or pubsub: take over the disk broker's Channels, and deliver what waits in --disk-path.
    #[arg(long = "disk-drain", default_value_t = false, switch = ())]
    pub drain: bool,
}

impl DiskArgs {
    /// The directory that holds the events.
    pub(super) fn directory(&self) -> anyhow::Result<PathBuf> {
        let default = || Some(Xdg::new().ok()?.state_dir()?.join("quintet/channel"));
        self.path
            .clone()
            .or_else(default)
            .context("this user has no state directory; name a directory with --disk-path")
    }
}
