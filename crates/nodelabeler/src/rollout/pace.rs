//! The flags that say how fast labels are removed and changed.

use std::{num::NonZeroUsize, str::FromStr, time::Duration};

use reconcile_core::service::parse_wait;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Removing and changing labels", about = None, long_about = None)]
pub(crate) struct Pace {
    /// How long a label stays after it is no longer wanted, or wanted with another value.
    #[arg(long = "removal-grace", global = true, default_value = "5m", value_name = "DURATION", value_parser = parse_wait)]
    pub(crate) grace: Duration,

    /// How many Nodes may lose a label in one interval: a count, or a percentage of those that must lose one.
    #[arg(long = "rollout-batch", global = true, default_value = "10%", value_name = "SIZE")]
    pub(crate) batch: Batch,

    /// The wait between two batches.
    #[arg(long = "rollout-interval", global = true, default_value = "30s", value_name = "DURATION", value_parser = parse_wait)]
    pub(crate) interval: Duration,
}

/// A number of Nodes, or a percentage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batch {
    amount: NonZeroUsize,
    is_percentage: bool,
}

impl Batch {
    /// The size for a rollout to that many Nodes. It is at least 1.
    pub(crate) fn of(self, nodes: usize) -> usize {
        if self.is_percentage { (nodes * self.amount.get()).div_ceil(100).max(1) } else { self.amount.get() }
    }
}

impl FromStr for Batch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percentage = text.trim().strip_suffix('%');
        match percentage.unwrap_or(text).trim().parse::<NonZeroUsize>() {
            Ok(amount) if percentage.is_none() || amount.get() <= 100 => {
                Ok(Self { amount, is_percentage: percentage.is_some() })
            }
            _ => Err("expected a number of Nodes above zero, or a whole percentage from 1% to 100%"),
        }
    }
}
