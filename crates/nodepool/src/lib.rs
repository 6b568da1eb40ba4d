//! Keeps each NodePool's labels, annotations and taints on its members, and counts them.
//!
//! It watches Nodes and NodePools, and runs two reconcilers, so that a Node that cannot be written
//! holds up neither the other Nodes nor the counts:
//!
//! ```text
//! a Node, or its pool's spec   --> reconcile::node --> the Node's labels, annotations and taints
//! a pool, or who is in it      --> reconcile::pool --> the pool's status, and its rollout's next turns
//! ```
//!
//! What a pool has done to a Node is written on that Node in the same patch (see `record`), so
//! leaving, moving and rollouts need no finalizer and survive any downtime.

mod api;
mod attributes;
mod cli;
mod commands;
mod config;
mod drain;
#[cfg(test)]
mod fuzz;
mod last_turn;
mod membership;
mod metrics;
mod notices;
mod plan;
mod progress;
mod queues;
mod reconcile;
mod record;
mod rollout;
mod status;
mod template;
mod turns;

use std::{process::ExitCode, sync::Arc};

use reconcile_core::{
    runtime::contest::Contests,
    service::{Service, ServiceArgs},
};

pub use self::cli::Cli;
use self::{
    api::Caches,
    cli::{Command, NAME},
    commands::Snapshot,
    config::Config,
    membership::Membership,
    progress::Progress,
    reconcile::Context,
    turns::Turns,
};

/// The source of Events, as OpenYurt names it.
const REPORTER: &str = "nodepool-controller";

impl Cli {
    /// Does what the command line asks.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { config, service, command } = self;
        match command {
            None => serve(service, config).await?,
            Some(Command::Crds) => reconcile_core::cli::print_crds(&[api::crd()])?,
            Some(Command::Plan { files, output }) => {
                let snapshot = Snapshot::read(&service, &files, &config).await?;
                return commands::plan(&snapshot, &config, &output).await?.print(output);
            }
            Some(Command::Explain { node, files }) => {
                commands::explain(&Snapshot::read(&service, &files, &config).await?, &config, &node)?;
            }
            Some(Command::Cleanup { pool, dry_run }) => {
                commands::cleanup(&service.connect(NAME, None).await?, pool.as_deref(), dry_run).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(args: ServiceArgs, config: Config) -> anyhow::Result<()> {
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let client = service.client().clone();
    let caches = Caches::new(service.watch(api::node_source(&client)), service.watch(api::pool_source(&client)));

    let contests = Arc::new(Contests::default());
    let context = Arc::new(Context {
        client,
        membership: Membership::follow(&caches),
        turns: Turns::follow(&caches, &config),
        progress: Progress::default(),
        node_queue: queues::nodes(&caches),
        pool_queue: queues::pools(&caches),
        node_events: service.events(REPORTER),
        pool_events: service.events(REPORTER),
        repairs: metrics::register(service.metrics(), &caches, &config, &contests),
        config,
        contests,
        caches,
    });
    service.reconcile("node", &context.node_queue, &context, reconcile::node::reconcile);
    service.reconcile(NAME, &context.pool_queue, &context, reconcile::pool::reconcile);
    service.run().await
}
