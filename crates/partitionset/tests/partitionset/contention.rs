//! Other controllers on the same sets.

use std::pin::pin;

use futures::{StreamExt, TryStreamExt};
use kube::{
    Api,
    api::DynamicObject,
    core::{ApiResource, GroupVersionKind},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use testkit::{Cluster, Controller, Kcp, Result, eventually};

use crate::fleet::{Fleet, requests_during, text};

/// Acts as kcp's controller does on a set that yields nothing: on each change, it rewrites its two
/// conditions to True, and keeps any others.
async fn act_as_kcp(cluster: &Cluster) -> Result {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("topology.kcp.io", "v1alpha1", "PartitionSet"));
    let sets = Api::<DynamicObject>::all_with(cluster.client(), &kind);
    let mut changes =
        pin!(watcher(sets, watcher::Config::default()).applied_objects().map(|set| set.map(|it| json!(it))));
    while let Some(set) = changes.try_next().await? {
        let mut conditions = set["status"]["conditions"].as_array().cloned().unwrap_or_default();
        let mut differs = false;
        for condition in &mut conditions {
            let type_ = text(&condition["type"])?;
            if type_.starts_with("Partition") && condition["status"] != "True" {
                *condition = json!({ "type": type_, "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z" });
                differs = true;
            }
        }
        if differs {
            let name = text(&set["metadata"]["name"])?;
            Fleet::on(cluster).sets.patch_status(&name, json!({ "conditions": conditions })).await?;
        }
    }
    Ok(())
}

fn successful_writes(controller: &Controller) -> Result<usize> {
    Ok(controller.writes()?.iter().filter(|write| write.code < 300).count())
}

#[tokio::test]
async fn a_fight_with_kcps_controller_over_the_status_ends_with_one_warning() -> Result {
    let cluster = Cluster::start().await?;
    Kcp::install_kinds(&cluster, true).await?;
    let controller = cluster.controller("partitionset").set("crds.enabled=false").start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu"]).await?;

    let test = async {
        fleet.add_set("fleet", json!({ "dimensions": ["%%"] })).await?;
        let warning = fleet.sets.expect_condition("fleet", "Contested", "True").await?;
        assert!(text(&warning["message"])?.contains("kcp's own controller"), "{warning}");
        // kcp has the last word on its own conditions, but the cause is still on the object.
        fleet.sets.expect_condition("fleet", "PartitionSetValid", "True").await?;
        assert_eq!(fleet.sets.expect_condition("fleet", "Stalled", "True").await?["reason"], "InvalidDimension");
        controller.settle().await?;
        assert_eq!(successful_writes(&controller)?, 5, "the first, three repairs, and the warning");

        let touched = requests_during(&controller, async {
            fleet.sets.patch("fleet", json!({ "metadata": { "labels": { "team": "a" } } })).await.map(drop)
        });
        assert_eq!(touched.await?, []);
        cluster.expect_event("fleet", "Contested").await?;
        assert_eq!(cluster.events("fleet").await?.len(), 1);

        // The repair of the set is not slowed down.
        fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["region"] } })).await?;
        fleet.expect_regions("fleet", &["eu"]).await?;
        controller.expect_metric(r#"partitionset_contested{set="fleet"}"#, 0).await
    };
    tokio::select! {
        result = test => result,
        result = act_as_kcp(&cluster) => panic!("the rival ended: {result:?}"),
    }
}

#[tokio::test]
async fn two_releases_stop_undoing_each_other_and_classes_part_them() -> Result {
    let cluster = Cluster::start().await?;
    let on_shards = cluster.controller("partitionset").set("deletionGrace=0s").start().await?;
    let launcher = cluster
        .controller("partitionset")
        .release("nodes")
        .set("deletionGrace=0s")
        .set("shards.resource=nodes,crds.enabled=false");
    let mut on_nodes = launcher.start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu"]).await?;
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: one, labels: {region: us}}}").await?;
    fleet.add_set_by_region("fleet").await?;

    // Both end up leaving the other's Partition alone.
    eventually(async || {
        fleet.expect_failure("fleet", &["another writer keeps"]).await?;
        tokio::try_join!(on_shards.settle(), on_nodes.settle())?;
        let names = fleet.partitions.names().await?;
        testkit::ensure!(names.len() == 2, "there are {names:?}");
        Ok(())
    })
    .await?;
    assert_eq!(fleet.sets.expect_condition("fleet", "Stalled", "True").await?["reason"], "Contested");
    assert!(cluster.expect_event("fleet", "Contested").await?.note.contains("--class"));
    let writes = || Result::Ok(successful_writes(&on_shards)? + successful_writes(&on_nodes)?);
    let before = writes()?;
    fleet.sets.patch("fleet", json!({ "metadata": { "labels": { "team": "a" } } })).await?;
    tokio::try_join!(on_shards.settle(), on_nodes.settle())?;
    eprintln!("the fight took {before} writes");
    assert!(before <= 40 && writes()? == before, "{before} writes, and then {}", writes()?);

    on_nodes.stop().await?;
    let launcher = launcher.set("class=nodes");
    let on_nodes = launcher.start().await?;
    fleet.sets.patch("fleet", json!({ "metadata": { "annotations": { "quintet.internal/class": "nodes" } } })).await?;
    fleet.add_set_by_region("plain").await?;
    fleet.expect_regions("fleet", &["us"]).await?;
    fleet.expect_regions("plain", &["eu"]).await?;
    tokio::try_join!(on_shards.settle(), on_nodes.settle())?;
    for (controller, own, other) in [(&on_shards, "plain", "fleet"), (&on_nodes, "fleet", "plain")] {
        controller.expect_metric(&format!(r#"partitionset_contested{{set="{own}"}}"#), 0).await?;
        assert_eq!(controller.metric(&format!(r#"partitionset_ready{{set="{other}"}}"#)).await?, None);
    }
    assert_eq!(
        launcher.run(&["plan"]).await?.stdout,
        "warning: PartitionSet plain: left out, as it has no class and this release has the class \"nodes\"\nNo changes.\n"
    );
    Ok(())
}
