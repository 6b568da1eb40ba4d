//! The flags that decide what happens to Nodes. The controller and its subcommands share them.

use reconcile_core::{reserved::ReservedKeys, service::Switch};

use crate::{api::Pool, rollout::Settings};

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Config {
    /// Write to Nodes. With false, only the pools' status and type label are kept.
    #[arg(long = "enable-sync-nodepool-configurations", global = true, default_value_t = true, switch = ())]
    pub(crate) write_nodes: bool,

    #[command(flatten)]
    pub(crate) reserved: ReservedKeys,

    /// The settings of a pool without annotations.
    #[command(flatten)]
    pub(crate) rollout: Settings,
}

impl Config {
    /// The settings in force for `pool`. Those that cannot be read pause its rollout.
    pub(crate) fn settings(&self, pool: Option<&Pool>) -> Settings {
        let Some(pool) = pool else { return self.rollout.clone() };
        self.rollout.for_pool(&pool.meta).unwrap_or_else(|_| Settings { paused: true, ..self.rollout.clone() })
    }
}
