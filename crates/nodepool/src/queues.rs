//! Which changes set off which reconciles.

use std::time::Duration;

use reconcile_core::{Key, runtime::Queue};

use crate::{
    api::{self, Caches, NO_POOL, Node, Pool, SKIP_ANNOTATION},
    record, template,
};

/// How long changes are gathered for one status write. A status names every member, and every Node's
/// agent may watch it.
pub(crate) const STATUS_BATCH: Duration = Duration::from_secs(1);

/// A Node is reconciled when it changes, and when its pool asks for something else.
pub(crate) fn nodes(caches: &Caches) -> Queue {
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
pub(crate) fn pools(caches: &Caches) -> Queue {
    let queue = Queue::default();
    queue.follow_after(&caches.pools, STATUS_BATCH);
    // The Nodes that leave a pool have a rollout even if the pool is gone.
    queue.follow_mapped_after(&caches.nodes, STATUS_BATCH, pool_left);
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
    if old.map(template::inputs) == new.map(template::inputs) { None } else { new.or(old) }
}

fn pool_left(node: &Node) -> Option<Key> {
    let is_leaving = api::pool_name(node).is_none() && api::is_marked(node);
    is_leaving.then(|| Key::cluster(record::former_pool(&node.meta).as_deref().unwrap_or(NO_POOL)))
}

fn counted_as(node: &Node) -> (Option<&str>, bool, Option<&str>) {
    (api::pool_name(node), node.status.ready, node.meta.annotation(SKIP_ANNOTATION))
}
