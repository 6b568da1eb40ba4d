//! Nodes as the Shards, as in the example.

use serde_json::json;
use testkit::{Cluster, Result, example};

use crate::fleet::{Fleet, requests_during};

#[tokio::test]
async fn the_example_splits_nodes_and_a_mistyped_dimension_is_explained() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("partitionset").helm("--values=deploy/values/partitionset-nodes.yaml");
    launcher.install().await?;
    cluster.apply(&example("partitionset")?).await?;
    let controller = launcher.start().await?;
    let fleet = Fleet::on(&cluster);

    fleet.sets.expect("workers", "/status/count", 3).await?;
    let names = fleet.partitions.names().await?;
    assert_eq!(
        names.iter().map(|name| &name[..name.len() - 5]).collect::<Vec<_>>(),
        ["workers-g5.xlarge-eu-west-1a-", "workers-m5.large-eu-west-1a-", "workers-m5.large-eu-west-1b-"],
    );

    fleet.add_set("typo", json!({ "dimensions": ["topology.kubernetes.io/zones"] })).await?;
    let event = cluster.expect_event("typo", "NoPartitions").await?;
    assert_eq!(event.note, r#"skipped 4 of 4 selected Shards: 4 without the label "topology.kubernetes.io/zones""#);
    fleet.expect_regions("typo", &[]).await?;
    controller
        .expect_metric(r#"partitionset_skipped_shards{set="typo",label="topology.kubernetes.io/zones"}"#, 4)
        .await?;

    let nodes = cluster.objects("v1", "Node");
    let idle = requests_during(&controller, async {
        nodes.patch_status("zoned-1", json!({ "conditions": [{ "type": "Ready", "status": "False" }] })).await?;
        nodes
            .patch("zoned-2", json!({ "metadata": { "labels": { "node.kubernetes.io/instance-type": null } } }))
            .await?;
        controller.expect_metric(r#"partitionset_skipped_shards{set="workers"}"#, 1).await
    });
    assert_eq!(idle.await?, []);
    assert_eq!((cluster.events("typo").await?.len(), cluster.events("workers").await?.len()), (1, 0));
    Ok(())
}
