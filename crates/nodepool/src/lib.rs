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
mod reconcile;
mod record;
mod status;
mod template;

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, Queue, Service, ServiceArgs, contest::Contests, service::Fatal};

use self::api::{Caches, Node, Pool};
pub use self::cli::Cli;

const NAME: &str = "nodepool";
/// The source of Events, as OpenYurt names it.
const REPORTER: &str = "nodepool-controller";
/// A status names every member, and every Node's agent may watch it, so changes are gathered.
const STATUS_BATCH: Duration = Duration::from_secs(1);

async fn serve(args: ServiceArgs, write_nodes: bool) -> Result<(), Fatal> {
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let client = service.client().clone();
    let caches = Caches::new(service.watch(api::node_source(&client)), service.watch(api::pool_source(&client)));

    let contests = Arc::new(Contests::default());
    let repairs = metrics::register(service.metrics(), &caches, &contests);

    let nodes = reconcile::node::Context::new(caches.clone(), service.events(REPORTER), contests, repairs, write_nodes);
    service.reconcile("node", &node_queue(&caches), &Arc::new(nodes), reconcile::node::reconcile);

    let pools = reconcile::pool::Context { caches: caches.clone(), events: service.events(REPORTER) };
    service.reconcile(NAME, &pool_queue(&caches), &Arc::new(pools), reconcile::pool::reconcile);

    service.run().await
}

/// A Node is reconciled when it changes, and when its pool asks for something else.
fn node_queue(caches: &Caches) -> Queue {
    let queue = Queue::default();
    queue.follow(&caches.nodes);
    let (sink, members) = (queue.clone(), caches.members.clone());
    caches.pools.on_change(move |old, new| {
        if let Some(pool) = edited(old, new) {
            members.keys(&pool.meta.name).into_iter().for_each(|node| sink.add(node));
        }
    });
    queue
}

/// A pool is reconciled at once when it is edited, and otherwise in batches. The echo of a status
/// write waits too, or each write would set off the next.
fn pool_queue(caches: &Caches) -> Queue {
    let queue = Queue::default();
    queue.follow_after(&caches.pools, STATUS_BATCH);
    let sink = queue.clone();
    caches.pools.on_change(move |old, new| edited(old, new).into_iter().for_each(|pool| sink.add(pool.meta.key())));

    let sink = queue.clone();
    caches.nodes.on_change(move |old, new| {
        if old.map(counted_as) != new.map(counted_as) {
            for pool in old.into_iter().chain(new).filter_map(api::pool_name) {
                sink.add_after(Key::cluster(pool), STATUS_BATCH);
            }
        }
    });
    queue
}

/// The pool, if the change is to what it asks of its members.
fn edited<'a>(old: Option<&'a Pool>, new: Option<&'a Pool>) -> Option<&'a Pool> {
    new.or(old).filter(|_| old.map(template::inputs) != new.map(template::inputs))
}

fn counted_as(node: &Node) -> (Option<&str>, bool) {
    (api::pool_name(node), node.status.ready)
}
