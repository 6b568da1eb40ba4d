//! The Nodes that a subcommand works on.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{anyhow, ensure};
use kube::Client;
use reconcile_core::{
    cli::manifests::{ManifestArgs, Manifests},
    runtime::Cache,
    service::ServiceArgs,
};

use crate::{
    api::{self, Node, RECORD_PREFIX},
    cli::NAME,
    config::{Config, Flags},
    reload,
};

const NODE_KIND: (&str, &str) = ("", "Node");

/// The configuration, and the cluster's Nodes with those of any files laid over them.
pub(crate) struct Snapshot {
    pub(super) config: Config,
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) manifests: Manifests,
    /// There is none offline.
    pub(super) client: Option<Client>,
    /// The warnings about the configuration as a whole.
    pub(super) warnings: Vec<String>,
}

impl Snapshot {
    pub(crate) async fn read(flags: Flags, service: &ServiceArgs, files: &ManifestArgs) -> anyhow::Result<Self> {
        let names_installation = flags.installation.is_some();
        // The configuration comes first, because it decides how much of a Node is decoded.
        let (config, _) = reload::load(flags)?;
        let manifests = files.read(&[NODE_KIND])?;
        let (mut nodes, mut client) = (Vec::new(), None);
        if !files.offline {
            nodes = Cache::snapshot(api::nodes(client.insert(service.connect(NAME, None).await?))).await?.all();
        }
        if files.prune {
            let names: BTreeSet<_> =
                manifests.of_kind(NODE_KIND).map(|(_, it)| it["metadata"]["name"].as_str()).collect();
            nodes.retain(|node| names.contains(&Some(&node.meta.name)));
        }
        let nodes = manifests.overlay(NODE_KIND, nodes)?;
        let mut snapshot = Self { warnings: config.warnings(), config, nodes, manifests, client };
        snapshot.check_installation(names_installation)?;
        Ok(snapshot)
    }

    /// Looks at the installations that the Nodes have records of. Under another name than the controller's, no
    /// removal would show. The chart's name is not the default, so a sole installation is taken unless one is named.
    fn check_installation(&mut self, is_named: bool) -> anyhow::Result<()> {
        let annotations = self.nodes.iter().flat_map(|node| node.meta.annotations.iter());
        let mut found: BTreeSet<_> = annotations.filter_map(|(key, _)| key.strip_prefix(RECORD_PREFIX)).collect();
        let ours = self.config.installation.name().to_owned();
        let has_records = found.remove(ours.as_str());
        if found.is_empty() || (is_named && has_records) {
            return Ok(());
        }
        let others = found.iter().copied().collect::<Vec<_>>().join(", ");
        if is_named || has_records {
            self.warnings.push(format!("this is for the installation {ours}; the Nodes have records of {others}"));
            return Ok(());
        }
        ensure!(found.len() == 1, "the Nodes have records of the installations {others}; choose with --installation");
        self.config.installation = others.parse().map_err(|cause| anyhow!("the installation {others:?}: {cause}"))?;
        self.warnings
            .push(format!("this is for the installation {others}, the only one that the Nodes have records of"));
        Ok(())
    }
}
