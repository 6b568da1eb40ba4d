//! Keeps static, OS and rule-based labels on Nodes.
//!
//! It watches Nodes and its configuration file. It writes a Node's labels, and one annotation that
//! records which of them it set.

mod api;
mod cleanup;
mod cli;
mod config;
mod distribution;
mod metrics;
mod plan;
mod preview;
mod reconcile;
mod record;
mod selector;
mod status;
mod wanted;

use std::sync::Arc;

use parking_lot::RwLock;
use reconcile_core::{Queue, Service, ServiceArgs, contest::Contests, service::Fatal};

pub use self::cli::Cli;
use self::{config::Flags, metrics::Counters, reconcile::Context};

const NAME: &str = "nodelabeler";
/// The source that Kubermatic's Events have, so that filters on it keep working.
const REPORTER: &str = "kkp-node-labeler";

async fn serve(flags: Flags, args: ServiceArgs) -> Result<(), Fatal> {
    let (config, reloader) = config::load(flags)?;
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;

    let context = Arc::new(Context {
        nodes: service.watch(api::nodes(service.client())),
        config: RwLock::new(Arc::new(config)),
        contests: Contests::default(),
        events: service.events(REPORTER),
        counters: Counters::register(service.metrics()),
    });
    metrics::register_gauges(service.metrics(), &context);

    let queue = Queue::default();
    queue.follow(&context.nodes);
    service.reconcile(NAME, &queue, &context, reconcile::node);

    if let Some(reloader) = reloader {
        let reloads = reloader.run(service.metrics(), move |config| {
            context.reconfigure(config);
            queue.add_all();
        });
        service.tasks().spawn("configuration reload", reloads);
    }
    service.run().await
}
