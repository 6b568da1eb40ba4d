//! Groups Shards by label dimensions into Partitions, on kcp's API and on plain Kubernetes.
//!
//! It watches PartitionSets, Partitions and the labels of Shards. It writes the Partitions that a
//! set owns, the set's status, and an Event when a set yields nothing.
//!
//! ```text
//! PartitionSet --ValidatedSpec--+
//!                               +--> Grouping --+
//! Shards ---------------labels--+               +--> Plan --> create, update, then delete --> status
//! Partitions ---------------------------owned---+
//! ```
//!
//! The sets are on one server or, with `--all-workspaces`, on each of kcp's shards.
//! Other objects refer to a Partition by name, so one is kept for as long as its combination is wanted.

mod api;
mod apply;
mod class;
mod cli;
mod contention;
mod endpoint;
#[cfg(test)]
mod fixtures;
mod grace;
mod grouping;
mod grouping_index;
mod metrics;
mod name;
mod ownership;
mod plan;
mod preview;
mod reconcile;
mod shards;
mod slices;
mod spec;
mod status;
mod workspaces;
mod write;

use std::{process::ExitCode, sync::Arc};

use kube::Client;
use reconcile_core::{
    cli::print,
    runtime::{Events, Queue, Source},
    service::{Service, ServiceArgs, connect, load_config},
};

pub use self::cli::Cli;
use self::{
    cli::{Command, Flags, NAME},
    contention::Histories,
    endpoint::Endpoints,
    reconcile::Context,
    workspaces::{Kcp, ShardWatcher},
};

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { flags, service, command } = self;
        flags.check()?;
        match command {
            None => serve(flags, service).await?,
            Some(Command::Crds) => reconcile_core::cli::print_crds(&api::crds())?,
            Some(Command::Plan { files, output }) => {
                let snapshot = preview::load(&flags, &service, &files).await?;
                let mut preview = preview::plan(&snapshot, &flags).await?;
                if output.is_summary() {
                    // No two Partitions have one selector, so with it none would be grouped.
                    let partitions = preview.changes.iter_mut().filter(|change| change.kind == "Partition");
                    partitions.for_each(|change| change.fields.clear());
                }
                return preview.print(output);
            }
            Some(Command::Explain { shard, files }) => {
                let snapshot = preview::load(&flags, &service, &files).await?;
                print(&preview::explain(&snapshot, &flags.class, &shard).await?)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(flags: Flags, args: ServiceArgs) -> anyhow::Result<()> {
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args.clone()).await?;
    let shards_client = match &flags.shards_kubeconfig {
        Some(kubeconfig) => connect(NAME, load_config(Some(kubeconfig)).await?, service.metrics())?,
        None => service.client().clone(),
    };
    let shards = service.watch_with_hint(flags.shard_resource.source(&shards_client), shards::MISSING_KIND_HINT);

    let queue = Queue::default();
    let endpoints = Endpoints::new(flags.class, &shards, &queue);
    metrics::register_sets(service.metrics(), &endpoints);
    let (workspace_client, events) = if flags.all_workspaces {
        watch_all_workspaces(&mut service, &args, flags.endpoint_slice, &endpoints, &queue).await?
    } else {
        watch_one_server(&mut service, &endpoints, &queue)
    };

    let (grace, histories) = (flags.deletion_grace, Histories::default());
    let context = Arc::new(Context { endpoints, shards, workspace_client, grace, histories, events, queue });
    service.reconcile(NAME, &context.queue, &context, reconcile::set);
    service.tasks().spawn("Shard outages", reconcile::requeue_on_shard_outage(context));
    service.run().await
}

/// Watches the kubeconfig's own server. Returns the client for its slices, and its Events.
fn watch_one_server(service: &mut Service, endpoints: &Endpoints, queue: &Queue) -> (Client, Events) {
    let client = service.client().clone();
    let sets = service.watch(Source::of::<api::PartitionSetKind>(&client));
    let partitions = service.watch(Source::of::<api::PartitionKind>(&client));
    endpoints.insert("", &sets, &partitions);
    // A new leader starts from what its queue follows.
    queue.follow(&sets);
    (client, service.events(NAME))
}

/// Watches each shard that the slice lists. Returns the client for the workspaces' slices, and their
/// Events. Readiness does not wait for any shard, so that a dead one stops no other.
async fn watch_all_workspaces(
    service: &mut Service,
    args: &ServiceArgs,
    slice_name: String,
    endpoints: &Arc<Endpoints>,
    queue: &Queue,
) -> anyhow::Result<(Client, Events)> {
    let kcp = Kcp::new(args, service.metrics().clone()).await?;
    let front_proxy = kcp.front_proxy()?;
    let source = workspaces::slice_source(service.client(), &slice_name);
    let slice = service.watch_with_hint(source, workspaces::MISSING_KIND_HINT);
    metrics::register_endpoints(service.metrics(), endpoints);

    // A new leader starts from what its queue follows, and the slice stands for every shard's sets.
    let followed = Arc::clone(endpoints);
    queue.follow_mapped(&slice, move |_| followed.set_keys());

    let (filled, tasks) = (service.filled(), service.tasks().clone());
    let watcher = ShardWatcher { kcp, slice, slice_name, endpoints: Arc::clone(endpoints), tasks };
    service.tasks().spawn("shard watcher", async move {
        filled.await;
        watcher.run().await;
    });
    let events = Events::start(NAME, &front_proxy, service.tasks());
    Ok((front_proxy, events))
}
