//! Keeps each NodePool's labels, annotations and taints on its members, and counts them.
//!
//! It watches Nodes and NodePools, and runs two reconcilers, so that a Node that cannot be written
//! holds up neither the other Nodes nor the counts:
//!
//! ```text
//! a Node, or its pool's spec   --> reconcile::node --> the Node's labels, annotations and taints
//! a pool, or who is in it      --> reconcile::pool --> the pool's status and type label
//! ```
//!
//! What a pool has done to a Node is written on that Node in the same patch (see `record`), so
//! leaving, moving and deleting need no finalizer and survive any downtime.

mod api;
mod attributes;
mod cli;
mod metrics;
mod plan;
mod preview;
mod queues;
mod reconcile;
mod record;
mod status;
mod template;

use std::{process::ExitCode, sync::Arc};

use reconcile_core::{Service, ServiceArgs, contest::Contests, crd, service::Fatal};

pub use self::cli::Cli;
use self::{
    api::Caches,
    cli::{Command, NAME},
};

/// The source of Events, as OpenYurt names it.
const REPORTER: &str = "nodepool-controller";

impl Cli {
    /// Does what the command line asks.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let write_nodes = self.enable_sync_nodepool_configurations;
        match self.command {
            None => serve(self.service, write_nodes).await?,
            Some(Command::Crds) => crd::print_all(&[api::crd()])?,
            Some(Command::Plan(args)) => {
                let client = self.service.connect(NAME, None).await?;
                return preview::of_cluster(&client, write_nodes).await?.print(args);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(args: ServiceArgs, write_nodes: bool) -> Result<(), Fatal> {
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let client = service.client().clone();
    let caches = Caches::new(service.watch(api::node_source(&client)), service.watch(api::pool_source(&client)));

    let contests = Arc::new(Contests::default());
    let repairs = metrics::register(service.metrics(), &caches, &contests);

    let nodes = reconcile::node::Context::new(caches.clone(), service.events(REPORTER), contests, repairs, write_nodes);
    service.reconcile("node", &queues::nodes(&caches), &Arc::new(nodes), reconcile::node::reconcile);

    let pools = reconcile::pool::Context { caches: caches.clone(), events: service.events(REPORTER) };
    service.reconcile(NAME, &queues::pools(&caches), &Arc::new(pools), reconcile::pool::reconcile);

    service.run().await
}
