//! The flags that say how fast labels are removed and changed.

use std::time::Duration;

use reconcile_core::{batch::BatchSize, service::parse_wait};

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Removing and changing labels", about = None, long_about = None)]
pub(crate) struct Pace {
    /// How long a label stays after it is no longer wanted, or wanted with another value.
    #[arg(long = "removal-grace", global = true, default_value = "5m", value_name = "DURATION", value_parser = parse_wait)]
    pub(crate) grace: Duration,

    /// How many Nodes may lose a label in one interval: a count, or a percentage of those that must lose one.
    #[arg(long = "rollout-batch", global = true, default_value = "10%", value_name = "SIZE")]
    pub(crate) batch: BatchSize,

    /// The wait between two batches.
    #[arg(long = "rollout-interval", global = true, default_value = "30s", value_name = "DURATION", value_parser = parse_wait)]
    pub(crate) interval: Duration,
}
