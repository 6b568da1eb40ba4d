//! The five controllers.

use std::{fmt, path::PathBuf};

use clap::ValueEnum;
use testkit::workspace_root;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Controller {
    Nodelabeler,
    Nodepool,
    Partitionset,
    Channel,
    EventingSubscription,
}

impl Controller {
    pub(crate) fn all() -> &'static [Self] {
        Self::value_variants()
    }

    pub(crate) fn one_or_all(one: Option<Self>) -> Vec<Self> {
        one.map_or_else(|| Self::all().to_vec(), |one| vec![one])
    }

    /// The name of its crate, binary and chart.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Nodelabeler => "nodelabeler",
            Self::Nodepool => "nodepool",
            Self::Partitionset => "partitionset",
            Self::Channel => "channel",
            Self::EventingSubscription => "eventing-subscription",
        }
    }

    pub(crate) fn chart(self) -> PathBuf {
        workspace_root().join("charts").join(self.name())
    }
}

impl fmt::Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
