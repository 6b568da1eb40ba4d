//! The servers that hold sets and Partitions: one cluster or workspace, or each of kcp's shards.
//!
//! Each has caches of its own, because resource versions are unrelated between shards, and because
//! the failure of one must not touch the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use parking_lot::{Mutex, RwLock};
use reconcile_core::{
    Key,
    runtime::{Cache, Index, Queue},
};

use crate::{
    api::{Partition, PartitionCache, PartitionSet, PartitionSpec, SetCache},
    class::Class,
    grouping_index::GroupingIndex,
    ownership,
};

/// How long the sets of an endpoint are left alone after its reads have timed out.
const SUSPENSION: Duration = Duration::from_secs(20);

/// The cached sets and Partitions of one server.
pub(crate) struct Endpoint {
    pub(crate) sets: SetCache,
    pub(crate) partitions: PartitionCache,
    pub(crate) groupings: GroupingIndex,
    partitions_by_set: Index<Key, PartitionSpec>,
    timeouts: Mutex<Timeouts>,
}

/// The reads that have timed out since the server last answered one.
#[derive(Default)]
struct Timeouts {
    /// The workspace of the first of them.
    workspace: Option<String>,
    suspended_until: Option<Instant>,
}

impl Endpoint {
    /// The Partitions that the set owns or might adopt.
    pub(crate) fn partitions_of(&self, set: &Key) -> Vec<Arc<Partition>> {
        self.partitions_by_set.get(&ownership::index_key(set))
    }

    /// Whether the Partition cache has yet to finish a list, be it the first or a later one.
    pub(crate) fn is_listing(&self) -> bool {
        self.partitions.is_listing() || self.partitions.filled().now_or_never().is_none()
    }

    /// Whether the server fails to serve its sets, so that a request to it would only hold a worker.
    pub(crate) fn is_down(&self) -> bool {
        self.sets.error().is_some() || self.timeouts.lock().suspended_until.is_some_and(|until| Instant::now() < until)
    }

    /// Whether both caches are current.
    pub(crate) fn is_up(&self) -> bool {
        let has_filled =
            self.sets.filled().now_or_never().is_some() && self.partitions.filled().now_or_never().is_some();
        has_filled && !self.is_down() && self.partitions.error().is_none()
    }

    /// Records a read that timed out. One workspace may be slow by itself, as while it moves, but a
    /// second one marks the whole server as down for a while.
    pub(crate) fn record_timeout(&self, workspace: &str) {
        let mut timeouts = self.timeouts.lock();
        if *timeouts.workspace.get_or_insert_with(|| workspace.to_owned()) != workspace {
            timeouts.suspended_until = Some(Instant::now() + SUSPENSION);
        }
    }

    /// Records that the server answered a read.
    pub(crate) fn record_answer(&self) {
        *self.timeouts.lock() = Timeouts::default();
    }
}

/// Every endpoint in use, by URL. Their changes feed one queue.
pub(crate) struct Endpoints {
    by_url: RwLock<BTreeMap<String, Arc<Endpoint>>>,
    class: Class,
    shards: Cache,
    queue: Queue,
}

impl Endpoints {
    pub(crate) fn new(class: Class, shards: &Cache, queue: &Queue) -> Arc<Self> {
        let endpoints =
            Arc::new(Self { by_url: RwLock::default(), class, shards: shards.clone(), queue: queue.clone() });
        let this = Arc::clone(&endpoints);
        shards.on_change(move |old, new| {
            let [old, new] = [old, new].map(|shard| shard.map(|shard| &shard.meta.labels));
            for endpoint in this.all().values() {
                endpoint.groupings.update_shard(old, new, &this.queue);
            }
        });
        endpoints
    }

    /// Starts serving the sets in these caches.
    pub(crate) fn insert(&self, url: &str, sets: &SetCache, partitions: &PartitionCache) {
        let endpoint = Arc::new(Endpoint {
            sets: sets.clone(),
            partitions: partitions.clone(),
            groupings: GroupingIndex::default(),
            partitions_by_set: partitions.index(ownership::index_keys),
            timeouts: Mutex::default(),
        });
        // The endpoint must receive Shard changes from before its first set is grouped.
        self.by_url.write().insert(url.to_owned(), Arc::clone(&endpoint));
        endpoint.groupings.follow(sets, &self.shards, &self.class);

        // With `Queue::follow`, the runner would send its Events about a set to the root workspace.
        let queue = self.queue.clone();
        sets.on_change(move |old, new| new.or(old).into_iter().for_each(|set| queue.add(set.meta.key())));
        let queue = self.queue.clone();
        partitions.on_change(move |old, new| {
            old.into_iter().chain(new).flat_map(ownership::possible_sets).for_each(|set| queue.add(set));
        });
    }

    /// Stops watching an endpoint. Its sets are queued, since another endpoint may have them too.
    pub(crate) fn remove(&self, url: &str) {
        let Some(endpoint) = self.by_url.write().remove(url) else { return };
        endpoint.sets.stop();
        endpoint.partitions.stop();
        for set in endpoint.sets.all() {
            self.queue.add(set.meta.key());
        }
    }

    pub(crate) fn all(&self) -> BTreeMap<String, Arc<Endpoint>> {
        self.by_url.read().clone()
    }

    /// The keys of all sets, of whatever class.
    pub(crate) fn set_keys(&self) -> BTreeSet<Key> {
        self.all().values().flat_map(|endpoint| endpoint.sets.all()).map(|set| set.meta.key()).collect()
    }

    /// Whether this release reconciles `set`. The garbage collector sees to a terminating one.
    pub(crate) fn serves(&self, set: &PartitionSet) -> bool {
        self.class.serves(&set.meta) && !set.meta.is_terminating()
    }

    /// The set, if this release serves it, and its endpoint. After a workspace has moved, its old
    /// shard may be down with the set still in its cache, so a live endpoint is preferred.
    pub(crate) fn find(&self, key: &Key) -> Option<(Arc<Endpoint>, Arc<PartitionSet>)> {
        let holders = self.all().into_values().filter_map(|endpoint| Some((endpoint.sets.get(key)?, endpoint)));
        let (set, endpoint) = holders.min_by_key(|(set, endpoint)| (endpoint.is_down(), set.meta.is_terminating()))?;
        self.serves(&set).then_some((endpoint, set))
    }
}
