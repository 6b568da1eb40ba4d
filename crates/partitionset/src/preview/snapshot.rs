//! The objects that a subcommand works on, read once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use kube::Client;
use reconcile_core::{
    ApiError, Key, Meta, Object,
    runtime::{Cache, Metrics, Source},
    service::ServiceArgs,
};

use crate::{
    api::{Partition, PartitionCache, PartitionKind, PartitionSet, PartitionSetKind, SetCache},
    cli::{Flags, NAME},
    grouping::Grouping,
    ownership,
    plan::{Observed, Plan, plan},
    shards,
    slices::{SliceCache, plan_with_references},
    spec::ValidatedSpec,
    workspaces::{self, Kcp},
};

#[derive(Default)]
pub(crate) struct Snapshot {
    pub(super) sets: BTreeMap<Key, Arc<PartitionSet>>,
    pub(super) partitions: BTreeMap<Key, Arc<Partition>>,
    pub(super) shards: BTreeMap<Key, Arc<Object>>,
    /// The kind of the Shards, once it is known.
    pub(super) shard_kind: Option<String>,
    /// The client for the slices of a set's workspace. There is none offline.
    workspace_client: Option<Client>,
    /// The names of Partitions that the slices of the files refer to, by workspace. They count offline.
    pub(super) referenced: BTreeMap<Option<String>, BTreeSet<String>>,
    /// The sets that `--prune` deletes.
    pub(super) pruned: BTreeSet<Key>,
    pub(super) warnings: Vec<String>,
}

impl Snapshot {
    pub(super) async fn of_cluster(flags: &Flags, args: &ServiceArgs) -> anyhow::Result<Self> {
        let client = args.connect(NAME, None).await?;
        let shards_client = args.connect(NAME, flags.shards_kubeconfig.as_deref()).await?;
        let shards = Cache::snapshot(flags.shard_resource.source(&shards_client)).await;
        let shards = shards.map_err(|error| with_hint(error, shards::MISSING_KIND_HINT))?;
        let mut snapshot = Self {
            shards: by_key(shards.all()).collect(),
            shard_kind: Some(shards.resource().kind),
            workspace_client: Some(client.clone()),
            ..Self::default()
        };
        if !flags.all_workspaces {
            snapshot.list(Source::of::<PartitionSetKind>(&client), Source::of::<PartitionKind>(&client)).await?;
            return Ok(snapshot);
        }

        let kcp = Kcp::new(args, Metrics::default()).await?;
        snapshot.workspace_client = Some(kcp.front_proxy()?);
        let slices = SliceCache::snapshot(workspaces::slice_source(&client, &flags.endpoint_slice)).await;
        let slice = slices.map_err(|error| with_hint(error, workspaces::MISSING_KIND_HINT))?.all().pop();
        let urls = slice.with_context(|| workspaces::missing_slice(&flags.endpoint_slice))?.status.urls();
        if urls.is_empty() {
            snapshot.warnings.push(format!("the slice {} lists no shard yet", flags.endpoint_slice));
        }
        for url in urls {
            let sources = kcp.shard(&url)?;
            snapshot.list(sources.sets, sources.partitions).await.with_context(|| url.clone())?;
        }
        Ok(snapshot)
    }

    pub(super) fn planner(&self) -> Planner<'_> {
        let mut partitions_by_set = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (key, partition) in &self.partitions {
            for set in ownership::index_keys(partition) {
                partitions_by_set.entry(set).or_default().insert(key, partition);
            }
        }
        Planner { snapshot: self, partitions_by_set }
    }

    async fn list(&mut self, sets: Source, partitions: Source) -> Result<(), ApiError> {
        self.sets.extend(by_key(SetCache::snapshot(sets).await?.all()));
        self.partitions.extend(by_key(PartitionCache::snapshot(partitions).await?.all()));
        Ok(())
    }
}

/// Plans the sets of a snapshot as the controller would.
pub(super) struct Planner<'a> {
    snapshot: &'a Snapshot,
    partitions_by_set: BTreeMap<Key, BTreeMap<&'a Key, &'a Arc<Partition>>>,
}

impl Planner<'_> {
    /// The Partitions that the set owns or might adopt.
    pub(super) fn partitions_of(&self, set: &Key) -> Vec<Arc<Partition>> {
        let indexed = self.partitions_by_set.get(&ownership::index_key(set)).into_iter().flatten();
        indexed.map(|(_, &partition)| Arc::clone(partition)).collect()
    }

    pub(super) async fn plan(&self, set: &Meta, spec: ValidatedSpec) -> Result<(Grouping, Plan), ApiError> {
        let (key, snapshot) = (set.key(), self.snapshot);
        let grouping = Grouping::new(spec, snapshot.shards.values().map(|shard| &shard.meta.labels));
        let partitions = self.partitions_of(&key);
        let exists = |name: &str| snapshot.partitions.contains_key(&key.sibling(name));
        let observed = Observed { set, grouping: &grouping, partitions: &partitions, exists: &exists };
        let plan = match &snapshot.workspace_client {
            Some(client) => plan_with_references(client, observed).await?,
            None => plan(observed, snapshot.referenced.get(&key.namespace).unwrap_or(&BTreeSet::new())),
        };
        Ok((grouping, plan))
    }
}

fn by_key<Spec, Status>(
    objects: Vec<Arc<Object<Spec, Status>>>,
) -> impl Iterator<Item = (Key, Arc<Object<Spec, Status>>)> {
    objects.into_iter().map(|object| (object.meta.key(), object))
}

fn with_hint(error: ApiError, hint: &str) -> anyhow::Error {
    if error.is_not_found() { anyhow!("{error} ({hint})") } else { error.into() }
}
