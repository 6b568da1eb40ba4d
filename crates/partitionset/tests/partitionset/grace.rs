//! Partitions that are no longer wanted.

use serde_json::json;
use testkit::{Cluster, Kcp, Result};

use crate::fleet::Fleet;

#[tokio::test]
async fn by_default_a_flapping_label_a_misspelt_dimension_and_a_loss_of_all_shards_delete_nothing() -> Result {
    let cluster = Cluster::start().await?;
    let mut controller = cluster.controller("partitionset").start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu", "us"]).await?;
    fleet.add_set_by_region("fleet").await?;
    fleet.expect_regions("fleet", &["eu", "us"]).await?;
    let before = fleet.partitions.list().await?;

    fleet.shards.patch("us", json!({ "metadata": { "labels": null } })).await?;
    fleet.sets.expect("fleet", "/status/count", 1).await?;
    fleet.sets.expect_condition("fleet", "Ready", "True").await?;
    fleet.move_shard("us", "us").await?;
    fleet.expect_regions("fleet", &["eu", "us"]).await?;

    fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["regoin"] } })).await?;
    fleet.expect_failure("fleet", &["left with no Partition", r#"without the label "regoin""#]).await?;
    fleet.sets.expect_condition("fleet", "Ready", "False").await?;
    fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["region"] } })).await?;
    fleet.expect_regions("fleet", &["eu", "us"]).await?;

    for shard in ["eu", "us"] {
        fleet.shards.delete(shard).await?;
    }
    fleet.expect_failure("fleet", &["there are no Shards"]).await?;
    controller.restart().await?;
    controller.settle().await?;
    assert_eq!(fleet.partitions.list().await?, before);

    // Whoever means it deletes them.
    for name in fleet.partitions.names().await? {
        fleet.partitions.delete(&name).await?;
    }
    fleet.expect_regions("fleet", &[]).await.map(drop)
}

#[tokio::test]
async fn an_unwanted_partition_goes_after_the_grace_unless_a_slice_names_it() -> Result {
    let cluster = Cluster::start().await?;
    Kcp::install_kinds(&cluster, false).await?;
    let _controller = cluster.controller("partitionset").set("deletionGrace=1s").start().await?;
    let (fleet, slices) = (Fleet::on(&cluster), cluster.objects("apis.kcp.io/v1alpha1", "APIExportEndpointSlice"));
    fleet.add_regions(&["asia", "eu", "us"]).await?;
    fleet.add_set_by_region("fleet").await?;
    let names = fleet.expect_regions("fleet", &["asia", "eu", "us"]).await?;
    slices.create(json!({ "metadata": { "name": "widgets" }, "spec": { "partition": names["us"] } })).await?;

    let unwanted_since = std::time::Instant::now();
    for shard in ["us", "asia"] {
        fleet.shards.delete(shard).await?;
    }
    fleet.partitions.expect_gone(&names["asia"]).await?;
    assert!(unwanted_since.elapsed().as_secs() >= 1);
    fleet.expect_failure("fleet", &[&names["us"], "APIExportEndpointSlice"]).await?;
    fleet.partitions.get(&names["us"]).await?;

    slices.delete("widgets").await?;
    fleet.expect_regions("fleet", &["eu"]).await.map(drop)
}
