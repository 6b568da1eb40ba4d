//! The Nodes and pools that a subcommand works on.

use std::{collections::BTreeMap, sync::Arc};

use reconcile_core::{
    cli::manifests::{ManifestArgs, Manifests},
    runtime::Cache,
    service::ServiceArgs,
};

use crate::{
    api::{self, NODE_KIND, Node, POOL_KIND, Pool},
    cli::NAME,
};

/// The cluster's Nodes and pools, with those of any files laid over them.
pub(crate) struct Snapshot {
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) pools: BTreeMap<String, Arc<Pool>>,
    /// What the files hold.
    pub(super) manifests: Manifests,
    pub(super) is_offline: bool,
}

impl Snapshot {
    pub(crate) async fn read(service: &ServiceArgs, files: &ManifestArgs) -> anyhow::Result<Self> {
        let manifests = files.read(&[POOL_KIND, NODE_KIND])?;
        let (mut nodes, mut pools) = (Vec::new(), Vec::new());
        if !files.offline {
            let client = service.connect(NAME, None).await?;
            // Nodes are listed first, so that a pool made in between is not taken for a missing one.
            nodes = Cache::snapshot(api::node_source(&client)).await?.all();
            pools = Cache::snapshot(api::pool_source(&client)).await?.all();
        }
        let pools: Vec<Arc<Pool>> = manifests.overlay(POOL_KIND, pools)?;
        Ok(Self {
            nodes: manifests.overlay(NODE_KIND, nodes)?,
            pools: pools.into_iter().map(|pool| (pool.meta.name.clone(), pool)).collect(),
            manifests,
            is_offline: files.offline,
        })
    }

    /// The pool that a Node names, if it exists.
    pub(super) fn pool_of(&self, node: &Node) -> Option<&Pool> {
        self.pools.get(api::pool_name(node)?).map(Arc::as_ref)
    }
}
