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
//! Other objects refer to a Partition by name, so one is kept for as long as its combination is wanted.

mod api;
mod apply;
mod cli;
#[cfg(test)]
mod fixtures;
mod grouping;
mod grouping_index;
mod metrics;
mod name;
mod plan;
mod preview;
mod reconcile;
mod shards;
mod slices;
mod spec;
mod status;

use std::{process::ExitCode, sync::Arc};

use reconcile_core::{Key, Queue, Service, ServiceArgs, Source, crd, service::Fatal};

pub use self::cli::Cli;
use self::{
    cli::{Command, Flags, NAME},
    grouping_index::GroupingIndex,
    reconcile::Context,
};

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let Self { flags, service, command } = self;
        match command {
            None => serve(flags, service).await?,
            Some(Command::Crds) => crd::print_all(&api::crds())?,
            Some(Command::Plan(output)) => return preview::of_cluster(&flags, &service).await?.print(output),
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(flags: Flags, args: ServiceArgs) -> Result<(), Fatal> {
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let client = service.client().clone();
    let shards_client = match &flags.shards_kubeconfig {
        Some(kubeconfig) => service.client_for(kubeconfig).await?,
        None => client.clone(),
    };

    let sets = service.watch(Source::of::<api::PartitionSetKind>(&client));
    let partitions = service.watch(Source::of::<api::PartitionKind>(&client));
    let shards = service.watch_with_hint(flags.shard_resource.source(&shards_client), shards::MISSING_KIND_HINT);

    let queue = Queue::default();
    let groupings = GroupingIndex::follow(&sets, &shards, &queue);
    queue.follow(&sets);
    queue.follow_mapped(&partitions, |partition| {
        api::owning_sets(partition).map(|set| Key::cluster(&set.name)).collect::<Vec<_>>()
    });
    metrics::register(service.metrics(), &sets, &groupings);

    let context = Arc::new(Context {
        owned: partitions.index(api::owner_uids),
        events: service.events(NAME),
        client,
        sets,
        partitions,
        shards,
        groupings,
    });
    service.reconcile(NAME, &queue, &context, reconcile::set);
    service.tasks().spawn("Shard outages", reconcile::requeue_on_shard_outage(context, queue));
    service.run().await
}
