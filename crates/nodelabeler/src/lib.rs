//! Keeps static, OS and rule-based labels on Nodes.
//!
//! It watches Nodes and its configuration file. It writes a Node's labels, and one annotation that
//! records which of them it set.

mod api;
mod brakes;
mod cli;
mod commands;
mod config;
mod desired;
mod distribution;
mod label;
mod metrics;
mod plan;
mod reconcile;
mod record;
mod reload;
mod rollout;
mod selector;
mod status;

use std::{process::ExitCode, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use reconcile_core::{
    runtime::{Cache, Queue},
    service::{Service, ServiceArgs},
};
use tracing::warn;

pub use self::cli::Cli;
use self::{
    brakes::Brakes,
    cli::{Command, NAME},
    commands::Snapshot,
    config::{Config, Flags},
    reconcile::{Context, Counters},
    rollout::{Pace, Rollout},
};

/// The source that Kubermatic's Events have, so that filters on it keep working.
const REPORTER: &str = "kkp-node-labeler";

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { flags, pace, service, command } = self;
        match command {
            None => serve(flags, pace, service).await?,
            Some(Command::Crds) => reconcile_core::cli::print_crds(&[])?,
            Some(Command::Plan { files, output, print_nodes }) => {
                let snapshot = Snapshot::read(flags, &service, &files).await?;
                if !print_nodes {
                    return commands::plan(&snapshot, pace, output).await;
                }
                commands::print_nodes(&snapshot)?;
            }
            Some(Command::Explain { node, files }) => {
                commands::explain(&Snapshot::read(flags, &service, &files).await?, &node)?;
            }
            Some(Command::Cleanup { dry_run }) => {
                let nodes = Cache::snapshot(api::nodes(&service.connect(NAME, None).await?)).await?;
                commands::cleanup(&flags.installation.unwrap_or_default(), &nodes, dry_run).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(flags: Flags, pace: Pace, args: ServiceArgs) -> anyhow::Result<()> {
    let (config, reloader) = reload::load(flags)?;
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    log_warnings(&config);

    let context = Arc::new(Context {
        nodes: service.watch(api::nodes(service.client())),
        config: RwLock::new(Arc::new(config)),
        brakes: Brakes::default(),
        rollout: Mutex::new(Rollout::new(pace)),
        started: Timestamp::now(),
        deleted_records: Mutex::default(),
        events: service.events(REPORTER),
        counters: Counters::register(service.metrics()),
    });
    metrics::register_gauges(service.metrics(), &context);

    let observer = Arc::clone(&context);
    context.nodes.on_change(move |old, new| observer.node_changed(old, new));

    let queue = Queue::default();
    queue.follow(&context.nodes);
    service.reconcile(NAME, &queue, &context, reconcile::node);

    if let Some(reloader) = reloader {
        let reloads = reloader.run(service.metrics(), move |config| {
            log_warnings(&config);
            context.reconfigure(config);
            queue.add_all();
        });
        service.tasks().spawn("configuration reload", reloads);
    }
    service.run().await
}

fn log_warnings(config: &Config) {
    for warning in config.warnings() {
        warn!(warning, "check the configuration");
    }
}
