//! The `cleanup` subcommand.

use anyhow::anyhow;
use futures::{StreamExt, stream};
use reconcile_core::{
    ApiError, Meta,
    cli::{preview::Preview, print},
};

use super::plan::add_plan;
use crate::{api::Nodes, plan, record::Installation};

const CONCURRENCY: usize = 8;
const ATTEMPTS: usize = 5;

/// Cleans every Node that it can, and fails if there was one that it could not.
pub(crate) async fn run(installation: &Installation, nodes: &Nodes, dry_run: bool) -> anyhow::Result<()> {
    let mut recorded = nodes.all();
    recorded.retain(|node| node.meta.annotation(installation.annotation()).is_some());
    if recorded.is_empty() {
        let annotation = installation.annotation();
        return print(&format!(
            "No Node has the record {annotation}. Is --installation the one that the controller had?\n"
        ));
    }

    if dry_run {
        let mut preview = Preview::default();
        for node in &recorded {
            add_plan(&mut preview, installation, &node.meta, plan::cleanup(installation, &node.meta));
        }
        return print(&preview.to_string());
    }

    let mut failures = Vec::new();
    let mut results = stream::iter(&recorded)
        .map(async |node| (&node.meta.name, clean(installation, nodes, node.meta.clone()).await))
        .buffered(CONCURRENCY);
    while let Some((name, result)) = results.next().await {
        match result {
            Ok(undone) if undone.is_empty() => print(&format!("{name}: no label is ours alone\n"))?,
            Ok(undone) => print(&format!("{name}: {}\n", undone.join(", ")))?,
            Err(error) => failures.push(error.to_string()),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) }
}

/// Returns what was done to each label.
async fn clean(installation: &Installation, nodes: &Nodes, mut node: Meta) -> Result<Vec<String>, ApiError> {
    let mut attempts = 0;
    loop {
        let plan = plan::cleanup(installation, &node);
        let Some(patch) = plan.patch(installation) else { return Ok(Vec::new()) };
        attempts += 1;
        match nodes.patch(&node, patch).await {
            Err(error) if error.is_stale() && attempts < ATTEMPTS => match nodes.fetch(&node.key()).await? {
                Some(fresh) => node = fresh.meta,
                None => return Ok(Vec::new()),
            },
            result => return result.map(|_| plan.changes.iter().map(describe).collect()),
        }
    }
}

fn describe((key, value): (&String, &Option<String>)) -> String {
    match value {
        Some(earlier) => format!("put back {key}={earlier}"),
        None => format!("removed {key}"),
    }
}
