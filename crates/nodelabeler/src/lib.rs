//! Keeps static, OS and rule-based labels on Nodes.
//!
//! It watches Nodes and its configuration file. It writes a Node's labels, and one annotation that
//! records which of them it set.

mod api;
mod cleanup;
mod cli;
mod config;
mod desired;
mod distribution;
mod label;
mod metrics;
mod plan;
mod preview;
mod reconcile;
mod record;
mod reload;
mod selector;
mod status;

use std::{process::ExitCode, sync::Arc};

use parking_lot::RwLock;
use reconcile_core::{Cache, Queue, Service, ServiceArgs, contest::Contests, crd, service::Fatal};

pub use self::cli::Cli;
use self::{
    cli::{Command, NAME},
    config::Flags,
    reconcile::{Context, Counters},
};

/// The source that Kubermatic's Events have, so that filters on it keep working.
const REPORTER: &str = "kkp-node-labeler";

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let Self { flags, service, command } = self;
        let list_nodes =
            async || Ok::<_, Fatal>(Cache::snapshot(api::nodes(&service.connect(NAME, None).await?)).await?);
        match command {
            None => serve(flags, service).await?,
            Some(Command::Crds) => crd::print_all(&[])?,
            Some(Command::Plan(output)) => {
                let (config, _) = reload::load(flags)?;
                return preview::of(&config, &list_nodes().await?).print(output);
            }
            Some(Command::Cleanup) => cleanup::run(&flags.installation, &list_nodes().await?).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(flags: Flags, args: ServiceArgs) -> Result<(), Fatal> {
    let (config, reloader) = reload::load(flags)?;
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
