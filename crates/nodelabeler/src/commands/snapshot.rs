//! The Nodes that a subcommand works on.

use std::sync::Arc;

use reconcile_core::{cli::manifests::ManifestArgs, runtime::Cache, service::ServiceArgs};

use crate::{
    api::{self, Node},
    cli::NAME,
};

const NODE_KIND: (&str, &str) = ("", "Node");

/// The cluster's Nodes, with those of any files laid over them.
pub(crate) async fn read_nodes(service: &ServiceArgs, files: &ManifestArgs) -> anyhow::Result<Vec<Arc<Node>>> {
    let manifests = files.read(&[NODE_KIND])?;
    let mut nodes = Vec::new();
    if !files.offline {
        nodes = Cache::snapshot(api::nodes(&service.connect(NAME, None).await?)).await?.all();
    }
    manifests.overlay(NODE_KIND, nodes)
}
