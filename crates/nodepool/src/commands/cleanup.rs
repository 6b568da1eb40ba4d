//! The `cleanup` subcommand. It reads no pool, so it also works once the CRD is gone.

use anyhow::{anyhow, bail};
use futures::{StreamExt, stream};
use kube::Client;
use reconcile_core::{
    ApiError,
    cli::{preview::Preview, print},
    runtime::Cache,
};

use super::plan::add_plan;
use crate::{
    api::{self, Node, NodeSpec, NodeStatus, POOL_LABEL},
    attributes::Attributes,
    plan::{self, Plan},
};

const CONCURRENCY: usize = 8;
const ATTEMPTS: usize = 5;

type Nodes = Cache<NodeSpec, NodeStatus>;

/// Releases every Node, or those that name `pool`, and fails if there was one that it could not release.
pub(crate) async fn run(client: &Client, pool: Option<&str>, dry_run: bool) -> anyhow::Result<()> {
    let nodes: Nodes = Cache::snapshot(api::node_source(client)).await?;
    let mut chosen = nodes.all();
    if let Some(pool) = pool {
        chosen.retain(|node| api::pool_name(node) == Some(pool));
        if chosen.is_empty() {
            bail!("no Node names the NodePool {pool}");
        }
    }
    let (mut preview, mut marked) = (Preview::default(), Vec::new());
    for node in chosen {
        if let Some((attributes, plan)) = plan_release(&node) {
            add_plan(&mut preview, &node.meta.name, &attributes, plan);
            marked.push(node);
        }
    }
    if dry_run || marked.is_empty() {
        return print(&preview.to_string());
    }

    let mut failures = Vec::new();
    let releases = stream::iter(&marked).map(async |node| (&node.meta.name, release(&nodes, node, pool).await));
    let mut results = releases.buffered(CONCURRENCY);
    while let Some((name, result)) = results.next().await {
        match result {
            Ok(()) => print(&format!("{name}: released\n"))?,
            Err(error) => failures.push(error.to_string()),
        }
    }
    preview.warnings.iter().try_for_each(|warning| print(&format!("warning: {warning}\n")))?;
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) }
}

/// Plans as if the Node had left its pool, unless that changes nothing. The pool label itself stays.
fn plan_release(node: &Node) -> Option<(Attributes, Plan)> {
    let mut attributes = Attributes::of(node).ok()?;
    attributes.labels.remove(POOL_LABEL);
    let plan = plan::plan(&attributes, None);
    (!plan.is_empty()).then_some((attributes, plan))
}

/// Releases one Node, and reads it again if it has changed since it was listed.
async fn release(nodes: &Nodes, listed: &Node, pool: Option<&str>) -> Result<(), ApiError> {
    let mut result = write(nodes, listed).await;
    for _ in 1..ATTEMPTS {
        if !result.as_ref().is_err_and(ApiError::is_stale) {
            break;
        }
        let fresh = nodes.fetch(&listed.meta.key()).await?;
        let Some(fresh) = fresh.filter(|fresh| pool.is_none() || api::pool_name(fresh) == pool) else { return Ok(()) };
        result = write(nodes, &fresh).await;
    }
    result
}

async fn write(nodes: &Nodes, node: &Node) -> Result<(), ApiError> {
    let Some((mut attributes, plan)) = plan_release(node) else { return Ok(()) };
    let mut seen = node.meta.clone();
    for changes in [plan.changes, plan.second_patch] {
        if !changes.is_empty() {
            seen = nodes.patch(&seen, attributes.apply(&changes)).await?;
        }
    }
    Ok(())
}
