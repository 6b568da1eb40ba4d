//! Nodes are split by zone and instance type, and a Node in a new zone gets a Partition of its own.

use anyhow::{Context, Result};
use serde_json::json;
use testkit::{Cluster, eventually, example};

use super::{Running, say};

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let launcher = cluster.controller("partitionset").helm("--values=deploy/values/partitionset-nodes.yaml").quiet();
    // With the Nodes there first, the first Ready covers them all.
    launcher.install().await?;
    cluster.apply(&example("partitionset")?).await?;
    let controller = launcher.start().await?;

    let [sets, partitions] =
        ["PartitionSet", "Partition"].map(|kind| cluster.objects("topology.kcp.io/v1alpha1", kind));
    sets.expect_condition("workers", "PartitionsReady", "True").await?;
    let before = partitions.names().await?;
    say(format!("PartitionSet workers split the Nodes by instance type and zone into {} Partitions", before.len()));
    for name in &before {
        say(format!("  {name}"));
    }

    let moved = json!({ "metadata": { "labels": { "topology.kubernetes.io/zone": "eu-west-1c" } } });
    cluster.objects("v1", "Node").patch("zoned-2", moved).await?;
    let added = eventually(async || {
        partitions.names().await?.into_iter().find(|name| !before.contains(name)).context("there is no new Partition")
    })
    .await?;
    say(format!("zoned-2 moved to a new zone, which added {added}"));
    Ok(Box::new(controller))
}
