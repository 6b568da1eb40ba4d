//! Keeps each NodePool's labels, annotations and taints on its members, and counts them.
//!
//! It watches Nodes and NodePools, and runs two reconcilers, so that a Node that cannot be written
//! holds up neither the other Nodes nor the counts:
//!
//! ```text
//! a Node, or its pool's spec   --> reconcile::node --> the Node's labels, annotations and taints
//! a pool, or who is in it      --> reconcile::pool --> the pool's status, and a rollout's next batch
//! ```
//!
//! What a pool has done to a Node is written on that Node in the same patch (see `record`), so
//! leaving, moving, deleting and rollouts need no finalizer and survive any downtime.

mod api;
mod attributes;
mod cli;
mod commands;
mod drain;
#[cfg(test)]
mod fuzz;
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
    membership::Membership,
    progress::Progress,
    reconcile::Context,
    rollout::Settings,
};

/// The source of Events, as OpenYurt names it.
const REPORTER: &str = "nodepool-controller";

impl Cli {
    /// Does what the command line asks.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { enable_sync_nodepool_configurations: write_nodes, rollout, service, command } = self;
        match command {
            None => serve(service, write_nodes, rollout).await?,
            Some(Command::Crds) => reconcile_core::cli::print_crds(&[api::crd()])?,
            Some(Command::Plan { files, output }) => {
                let snapshot = Snapshot::read(&service, &files).await?;
                return commands::plan(&snapshot, write_nodes, rollout)?.print(output);
            }
            Some(Command::Explain { node, files }) => {
                commands::explain(&Snapshot::read(&service, &files).await?, &node)?;
            }
            Some(Command::Cleanup { dry_run }) => {
                commands::cleanup(&service.connect(NAME, None).await?, dry_run).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(args: ServiceArgs, write_nodes: bool, rollout: Settings) -> anyhow::Result<()> {
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let client = service.client().clone();
    let caches = Caches::new(service.watch(api::node_source(&client)), service.watch(api::pool_source(&client)));

    let contests = Arc::new(Contests::default());
    let context = Arc::new(Context {
        client,
        write_nodes,
        rollout,
        membership: Membership::follow(&caches),
        progress: Progress::default(),
        node_queue: queues::nodes(&caches),
        pool_queue: queues::pools(&caches),
        node_events: service.events(REPORTER),
        pool_events: service.events(REPORTER),
        repairs: metrics::register(service.metrics(), &caches, rollout, &contests),
        contests,
        caches,
    });
    service.reconcile("node", &context.node_queue, &context, reconcile::node::reconcile);
    service.reconcile(NAME, &context.pool_queue, &context, reconcile::pool::reconcile);
    service.run().await
}
