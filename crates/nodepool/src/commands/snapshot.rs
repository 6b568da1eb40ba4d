//! The Nodes and pools that a subcommand works on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1;
use kube::Client;
use reconcile_core::{
    Object,
    cli::manifests::{ManifestArgs, Manifests, is_saved},
    runtime::{Cache, Source},
    service::ServiceArgs,
};
use serde_json::Value;

use crate::{
    api::{self, NODE_KIND, Node, POOL_KIND, Pool},
    cli::NAME,
    config::Config,
    template::{PoolType, Template},
};

/// The cluster's Nodes and pools, with those of any files laid over them.
pub(crate) struct Snapshot {
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) pools: BTreeMap<String, Arc<Pool>>,
    /// The Nodes as they are now, before the files that propose changes to them.
    pub(super) current_nodes: BTreeMap<String, Arc<Node>>,
    /// The pools that `--prune` deletes.
    pub(super) pruned: Vec<String>,
    /// What the files hold.
    pub(super) manifests: Manifests,
    /// There is none offline.
    pub(super) client: Option<Client>,
}

impl Snapshot {
    pub(crate) async fn read(service: &ServiceArgs, files: &ManifestArgs, config: &Config) -> anyhow::Result<Self> {
        let manifests = files.read(&[POOL_KIND, NODE_KIND])?;
        let (mut nodes, mut pools, mut client) = (Vec::new(), Vec::new(), None);
        if !files.offline {
            let client = client.insert(service.connect(NAME, None).await?);
            // Nodes are listed first, so that a pool made in between is not taken for a missing one. They keep all
            // their labels, because pods select on those that the controller drops.
            nodes = Cache::snapshot(Source::of::<v1::Node>(client)).await?.all();
            pools = Cache::snapshot(api::pool_source(client)).await?.all();
        }

        // Offline, the saved pools and the first manifest of each Node stand for the cluster.
        let mut seen = BTreeSet::new();
        let first_nodes = manifests.of_kind(NODE_KIND).filter(|(_, node)| seen.insert(name_of(node)));
        let saved_pools = manifests.of_kind(POOL_KIND).filter(|(_, pool)| is_saved(pool));
        let current = Manifests(first_nodes.chain(saved_pools).filter(|_| files.offline).cloned().collect());
        let current_nodes = by_name(current.overlay(NODE_KIND, nodes.clone())?);
        let current_pools = by_name(current.overlay(POOL_KIND, pools.clone())?);

        let (nodes, mut pools) = (manifests.overlay(NODE_KIND, nodes)?, by_name(manifests.overlay(POOL_KIND, pools)?));
        for (path, manifest) in manifests.of_kind(POOL_KIND).filter(|(_, it)| !files.offline || !is_saved(it)) {
            let name = name_of(manifest);
            let Some(pool) = pools.get(name) else { continue };
            check_proposed(manifest, pool, current_pools.get(name), config)
                .with_context(|| format!("{}: NodePool {name}", path.display()))?;
        }
        if files.offline && nodes.is_empty() {
            bail!("{}; add the output of `kubectl get nodes -o json`", files.lack("Node"));
        }

        let declared: BTreeSet<_> = files.declared(&manifests, POOL_KIND).map(name_of).collect();
        let pruned = pools.extract_if(.., |name, _| files.prune && !declared.contains(name.as_str()));
        let pruned = pruned.map(|(name, _)| name).collect();
        Ok(Self { nodes, pools, current_nodes, pruned, manifests, client })
    }

    /// The pool that a Node names, if it exists.
    pub(super) fn pool_of(&self, node: &Node) -> Option<&Pool> {
        self.pools.get(api::pool_name(node)?).map(Arc::as_ref)
    }
}

/// Refuses a pool from a file that could not be applied. It would change no Node, and so pass as harmless.
fn check_proposed(manifest: &Value, pool: &Pool, current: Option<&Arc<Pool>>, config: &Config) -> anyhow::Result<()> {
    let served: Vec<_> = api::crd().spec.versions.iter().map(|it| format!("{}/{}", POOL_KIND.0, it.name)).collect();
    ensure!(served.iter().any(|it| manifest["apiVersion"] == **it), "the apiVersion must be {}", served.join(" or "));
    if let Some(field) = api::unknown_field(manifest) {
        bail!("unknown field {field}");
    }
    Template::of(pool, &config.reserved)?;
    config.rollout.for_pool(&pool.meta)?;
    if let (Ok(new), Some(Ok(old))) = (&pool.spec, current.map(|current| &current.spec)) {
        let is_same = PoolType::of(new) == PoolType::of(old) && new.host_network == old.host_network;
        ensure!(is_same, "type and hostNetwork cannot change; make a new pool, and move the Nodes there");
    }
    Ok(())
}

fn name_of(manifest: &Value) -> &str {
    manifest["metadata"]["name"].as_str().unwrap_or_default()
}

fn by_name<Spec, Status>(objects: Vec<Arc<Object<Spec, Status>>>) -> BTreeMap<String, Arc<Object<Spec, Status>>> {
    objects.into_iter().map(|object| (object.meta.name.clone(), object)).collect()
}
