//! A set from its creation through edits, and what it costs to keep.

use serde_json::{Value, json};
use testkit::{Cluster, Result};

use crate::fleet::{Fleet, TOPOLOGY, requests_during, writes};

const PASSES: &str = "controller_runtime_reconcile_total";

#[tokio::test]
async fn edits_patch_in_place_and_new_partitions_come_before_old_ones_go() -> Result {
    let cluster = Cluster::start().await?;
    let controller = cluster.controller("partitionset").set("deletionGrace=0s").start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_shard("one", json!({ "region": "EU_west", "env": "prod" })).await?;
    fleet.add_shard("two", json!({ "region": "us..1", "env": "prod" })).await?;
    let set = fleet.add_set_by_region("fleet").await?;

    let names = fleet.expect_regions("fleet", &["EU_west", "us..1"]).await?;
    let eu = &names["EU_west"];
    assert!(eu.starts_with("fleet-eu-west-"), "{eu}");
    let created = fleet.partitions.get(eu).await?;
    let owner = json!({
        "apiVersion": TOPOLOGY, "kind": "PartitionSet", "name": "fleet", "uid": set["metadata"]["uid"],
        "controller": true, "blockOwnerDeletion": true,
    });
    assert_eq!(created["metadata"]["ownerReferences"], json!([owner]));

    let select = async |selector: Value| {
        fleet.sets.patch("fleet", json!({ "spec": { "shardSelector": selector } })).await?;
        fleet.sets.expect_condition("fleet", "PartitionsReady", "True").await.map(drop)
    };
    let (a, b) = (json!({ "key": "a", "operator": "DoesNotExist" }), json!({ "key": "env", "operator": "Exists" }));
    select(json!({ "matchExpressions": [a, b], "matchLabels": { "env": "prod" } })).await?;
    let edited = json!({ "matchExpressions": [a, b], "matchLabels": { "env": "prod", "region": "EU_west" } });
    assert_eq!(fleet.partitions.get(eu).await?["spec"]["selector"], edited);

    let reordering = requests_during(&controller, select(json!({ "matchExpressions": [b, a] }))).await?;
    assert_eq!(writes(&reordering), ["patch partitionsets/status"]);

    select(Value::Null).await?;
    assert_eq!(fleet.expect_regions("fleet", &["EU_west", "us..1"]).await?, names);
    let restored = fleet.partitions.get(eu).await?;
    assert_eq!((&restored["spec"], &restored["metadata"]["uid"]), (&created["spec"], &created["metadata"]["uid"]));

    let moving = requests_during(&controller, async {
        fleet.move_shard("two", "asia").await?;
        fleet.expect_regions("fleet", &["EU_west", "asia"]).await.map(drop)
    });
    assert_eq!(writes(&moving.await?), ["create partitions", "delete partitions"]);

    // Drift is repaired under the same name.
    fleet.partitions.patch(eu, json!({ "spec": { "selector": { "matchLabels": { "region": "mars" } } } })).await?;
    assert_eq!(&fleet.expect_regions("fleet", &["EU_west", "asia"]).await?["EU_west"], eu);
    fleet.partitions.delete(eu).await?;
    assert_eq!(&fleet.expect_regions("fleet", &["EU_west", "asia"]).await?["EU_west"], eu);

    // A slip of the hand takes nothing away.
    fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["%%"] } })).await?;
    assert_eq!(fleet.sets.expect_condition("fleet", "PartitionSetValid", "False").await?["reason"], "InvalidDimension");
    controller.expect_metric(r#"partitionset_ready{set="fleet"}"#, 0).await?;
    assert_eq!(fleet.partitions.names().await?.len(), 2);

    fleet.sets.patch("fleet", json!({ "spec": { "dimensions": null } })).await?;
    fleet.expect_regions("fleet", &[]).await.map(drop)
}

#[tokio::test]
async fn a_shard_that_changes_nothing_causes_no_request_and_one_that_does_wakes_only_its_sets() -> Result {
    let cluster = Cluster::start().await?;
    let mut controller = cluster.controller("partitionset").start().await?;
    let fleet = Fleet::on(&cluster);
    for team in (0..10).map(|n| format!("team{n}")) {
        fleet.add_shard(&team, json!({ "team": team, "region": "eu" })).await?;
        let spec = json!({ "dimensions": ["region"], "shardSelector": { "matchLabels": { "team": team } } });
        fleet.add_set(&team, spec).await?;
        fleet.expect_regions(&team, &["eu"]).await?;
    }

    controller.settle().await?;
    let passes = controller.metric(PASSES).await?;
    let idle = requests_during(&controller, async {
        fleet.add_shard("unselected", json!({ "region": "us" })).await?;
        fleet.add_shard("skipped", json!({ "team": "team0" })).await?;
        fleet.shards.patch("team1", json!({ "metadata": { "labels": { "rack": "7" } } })).await?;
        fleet.shards.patch("team1", json!({ "spec": { "baseURL": "https://shard.example" } })).await?;
        fleet.add_shard("twin", json!({ "team": "team0", "region": "eu" })).await?;
        controller.expect_metric(r#"partitionset_grouped_shards{set="team0"}"#, 2).await
    });
    assert_eq!(idle.await?, []);
    assert_eq!(controller.metric(PASSES).await?, passes);

    let moving = requests_during(&controller, async {
        fleet.move_shard("twin", "us").await?;
        fleet.expect_regions("team0", &["eu", "us"]).await.map(drop)
    });
    assert_eq!(writes(&moving.await?), ["create partitions", "patch partitionsets/status"]);
    let woken = controller.metric(PASSES).await?.zip(passes).map(|(after, before)| after - before);
    assert!(woken.is_some_and(|woken| woken <= 3.0), "{woken:?} passes for one write and its echoes");

    let before = controller.requests()?.len();
    controller.restart().await?;
    controller.expect_metric(PASSES, 10).await?;
    controller.settle().await?;
    let restart = controller.requests()?.split_off(before);
    assert!(restart.iter().all(|request| request.verb == "list" || request.resource.is_empty()), "{restart:?}");
    controller.stop().await
}

#[tokio::test]
async fn plan_shows_a_takeover_and_the_takeover_renames_nothing() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("partitionset");
    launcher.install().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["asia", "eu"]).await?;
    fleet.add_shard("bare", json!({})).await?;
    let set = fleet.add_set_by_region("fleet").await?;
    let adopted = fleet.add_partition("fleet-eu-a", "eu", Some(&set)).await?;
    fleet.add_partition("fleet-eu-b", "eu", Some(&set)).await?;
    let hand_made = fleet.add_partition("hand-made", "us", None).await?;
    let namesake = json!({ "metadata": { "name": "fleet", "uid": "of-an-earlier-set" } });
    let left_over = fleet.add_partition("left-over", "us", Some(&namesake)).await?;

    let plan = launcher.run(&["plan"]).await?;
    assert_eq!(fleet.partitions.names().await?, ["fleet-eu-a", "fleet-eu-b", "hand-made", "left-over"]);
    assert!(fleet.sets.get("fleet").await?["status"]["conditions"].is_null());

    let controller = launcher.start().await?;
    let asia = &fleet.expect_regions("fleet", &["asia", "eu"]).await?["asia"];
    let expected = format!(
        "+ Partition {asia}
    + matchLabels region=asia
- Partition fleet-eu-b
    - matchLabels region=eu
~ PartitionSet fleet
    + condition PartitionSetValid=True
    + condition PartitionsReady=True
    + condition Ready=True
    + status count=2
    - status observedGeneration=-1
    + status observedGeneration=1
warning: PartitionSet fleet: skipped 1 of 3 selected Shards: 1 without the label \"region\"
3 objects would change.
"
    );
    assert_eq!((plan.code, plan.stdout), (Some(1), expected));
    controller.settle().await?;
    for (name, untouched) in [("fleet-eu-a", adopted), ("hand-made", hand_made), ("left-over", left_over)] {
        assert_eq!(fleet.partitions.get(name).await?, untouched);
    }
    assert_eq!(launcher.run(&["plan"]).await?.code, Some(0));

    let mistaken = launcher.arg("--shard-resource=node").run(&["plan"]).await?;
    assert_eq!(mistaken.code, Some(2));
    assert!(mistaken.stderr.contains("--shard-resource takes a plural name"), "{}", mistaken.stderr);
    Ok(())
}
