//! `--all-workspaces`, on the stand-in for kcp. It stores the set `fleet` of workspace `a` as `a--fleet`.

use serde_json::json;
use testkit::{Controller, Kcp, KcpRequest, Launcher, Result, ShardState, ensure, eventually};

use crate::fleet::Fleet;

const SLICE: &str = "topology.kcp.io";

fn launcher(kcp: &Kcp) -> Launcher<'_> {
    kcp.serve_all(kcp.root().controller("partitionset")).set("reconcile.maxRetryDelay=1s,deletionGrace=0s")
}

/// The sets and Partitions of each shard, with the Shards of the root.
fn fleets(kcp: &Kcp) -> [Fleet; 2] {
    kcp.shards.each_ref().map(|shard| Fleet { shards: Fleet::on(kcp.root()).shards, ..Fleet::on(shard) })
}

/// Puts a workspace with the set `fleet` on a shard.
async fn add_workspace(kcp: &Kcp, workspace: &str, shard: usize) -> Result {
    kcp.place(workspace, Some(shard));
    Fleet::on(&kcp.shards[shard]).add_set_by_region(&format!("{workspace}--fleet")).await.map(drop)
}

/// Waits until the controller is idle, and returns all its requests so far.
async fn settle(kcp: &Kcp, controller: &Controller) -> Result<Vec<KcpRequest>> {
    eventually(async || {
        let before = kcp.requests().len();
        controller.settle().await?;
        ensure!(kcp.requests().len() == before, "it keeps sending {:?}", &kcp.requests()[before..]);
        Ok(kcp.requests())
    })
    .await
}

async fn expect_request(kcp: &Kcp, matches: impl Fn(&KcpRequest) -> bool) -> Result {
    eventually(async || {
        ensure!(kcp.requests().iter().any(&matches), "no such request is among {:?}", kcp.requests());
        Ok(())
    })
    .await
}

async fn expect_up(kcp: &Kcp, controller: &Controller, shard: usize, is_up: bool) -> Result {
    controller.expect_metric(&format!(r#"partitionset_endpoint_up{{url="{}"}}"#, kcp.url(shard)), is_up.into()).await
}

#[tokio::test]
async fn equal_names_in_different_workspaces_never_meet_and_a_forbidden_workspace_stops_no_other() -> Result {
    let kcp = Kcp::start().await?;
    let [first, second] = fleets(&kcp);
    first.add_regions(&["eu", "us"]).await?;
    for (workspace, shard) in [("a", 0), ("b", 0), ("c", 1)] {
        add_workspace(&kcp, workspace, shard).await?;
    }
    let only_eu = json!({ "spec": { "shardSelector": { "matchLabels": { "region": "eu" } } } });
    first.sets.patch("b--fleet", only_eu).await?;
    kcp.list_shards(SLICE, &[0, 1]).await?;

    let launcher = launcher(&kcp).set("leaderElection.enabled=true");
    let plan = launcher.run(&["plan"]).await?;
    let mut controller = launcher.start().await?;
    let eu = first.expect_regions("a--fleet", &["eu", "us"]).await?["eu"].replace("a--", "");
    assert_eq!(first.expect_regions("b--fleet", &["eu"]).await?["eu"], format!("b--{eu}"));
    assert_eq!(second.expect_regions("c--fleet", &["eu", "us"]).await?["eu"], format!("c--{eu}"));
    for workspace in ["a", "b", "c"] {
        assert!(plan.stdout.contains(&format!("+ Partition {workspace}/{eu}\n")), "{plan:?}");
    }
    controller.expect_metric(r#"partitionset_wanted_partitions{set="fleet",workspace="a"}"#, 2).await?;
    controller.expect_metric(r#"partitionset_wanted_partitions{set="fleet",workspace="b"}"#, 1).await?;
    let requests = settle(&kcp, &controller).await?;
    assert_eq!(requests.iter().filter(|request| request.is_write()).count(), 5 + 3, "{requests:?}");

    // Neither a Shard that alters no combination nor a restart costs more than the lists.
    first.add_shard("twin", json!({ "region": "eu" })).await?;
    controller.expect_metric(r#"partitionset_grouped_shards{workspace="b"}"#, 2).await?;
    assert_eq!(settle(&kcp, &controller).await?, requests);
    controller.stop().await?;
    controller.restart().await?;
    controller.expect_metric("leader_election_master_status", 1).await?;
    let restart = settle(&kcp, &controller).await?.split_off(requests.len());
    assert!(restart.iter().all(|it| it.verb == "list" && ["*", "root"].contains(&&*it.workspace)), "{restart:?}");

    // Each workspace that allows it gets its own Event, and the one that does not still gets its status.
    kcp.grant_access("a");
    kcp.grant_access("b");
    for (fleet, workspace) in [(&first, "a"), (&first, "b"), (&second, "c")] {
        fleet.add_set(&format!("{workspace}--typo"), json!({ "dimensions": ["regoin"] })).await?;
        fleet.expect_regions(&format!("{workspace}--typo"), &[]).await?;
    }
    kcp.root().expect_event("a--typo", "NoPartitions").await?;
    kcp.root().expect_event("b--typo", "NoPartitions").await?;
    expect_request(&kcp, |it| it.workspace == "c" && it.resource == "events" && it.code == 403).await?;
    controller.expect_metric(r#"partitionset_no_partitions{workspace="c",reason="MissingLabels"}"#, 1).await?;

    kcp.place("a", None);
    first.add_regions(&["asia"]).await?;
    expect_request(&kcp, |it| it.workspace == "a" && it.shard == Some(0) && it.code == 403).await?;
    first.sets.patch("b--fleet", json!({ "spec": { "shardSelector": null } })).await?;
    first.expect_regions("b--fleet", &["asia", "eu", "us"]).await?;
    second.expect_regions("c--fleet", &["asia", "eu", "us"]).await?;
    first.expect_regions("a--fleet", &["eu", "us"]).await?;
    kcp.place("a", Some(0));
    first.expect_regions("a--fleet", &["asia", "eu", "us"]).await?;
    assert_eq!(launcher.run(&["plan"]).await?.code, Some(0));

    // Mistakes in the flags are named.
    let mistaken = launcher.clone().set("workspace.endpointSlice=typo").run(&["plan"]).await?;
    assert!(mistaken.code == Some(2) && mistaken.stderr.contains("no APIExportEndpointSlice typo"), "{mistaken:?}");
    let not_kcp =
        kcp.root().controller("partitionset").set("crds.enabled=false").arg("--all-workspaces").run(&[]).await?;
    assert!(not_kcp.code == Some(2) && not_kcp.stderr.contains("must end in /clusters/root"), "{not_kcp:?}");
    Ok(())
}

#[tokio::test]
async fn shards_come_go_and_die_without_touching_the_others_and_a_workspace_moves_unchanged() -> Result {
    let kcp = Kcp::start().await?;
    let [first, second] = fleets(&kcp);
    first.add_regions(&["eu"]).await?;
    add_workspace(&kcp, "z", 0).await?;
    let on_second = ["a", "b", "c", "d"];
    for workspace in on_second {
        add_workspace(&kcp, workspace, 1).await?;
    }
    let writes_to_second = || kcp.requests().iter().filter(|it| it.is_write() && it.shard == Some(1)).count();
    let expect_on_second = async |regions: &[&str]| {
        for workspace in on_second {
            second.expect_regions(&format!("{workspace}--fleet"), regions).await?;
        }
        Result::Ok(())
    };

    // An empty slice is no fault, and a slice of one's own splits the shards between installations.
    kcp.list_shards(SLICE, &[0, 1]).await?;
    kcp.list_shards("ours", &[]).await?;
    let mut controller = launcher(&kcp).set("workspace.endpointSlice=ours").arg("--concurrent=1").start().await?;
    assert!(settle(&kcp, &controller).await?.iter().all(|request| request.workspace == "root"));
    kcp.list_shards("ours", &[0]).await?;
    first.expect_regions("z--fleet", &["eu"]).await?;
    assert_eq!(writes_to_second(), 0);
    kcp.list_shards("ours", &[0, 1]).await?;
    expect_on_second(&["eu"]).await?;

    // A dead shard neither looks empty nor holds up the other, not even at a start.
    let before = writes_to_second();
    kcp.set_state(1, ShardState::Down);
    expect_up(&kcp, &controller, 1, false).await?;
    assert!(controller.expect_log("shard is down").await?.contains(kcp.url(1)));
    first.add_regions(&["us"]).await?;
    first.expect_regions("z--fleet", &["eu", "us"]).await?;
    controller.expect_metric(r#"partitionset_ready{workspace="a"}"#, 1).await?;
    controller.restart().await?;
    first.add_regions(&["asia"]).await?;
    first.expect_regions("z--fleet", &["asia", "eu", "us"]).await?;
    assert_eq!(writes_to_second(), before);
    kcp.set_state(1, ShardState::Up);
    expect_on_second(&["asia", "eu", "us"]).await?;

    // A silent shard holds the only worker briefly, not for a whole timeout for each of its sets.
    settle(&kcp, &controller).await?;
    kcp.set_state(1, ShardState::Silent);
    first.shards.delete("asia").await?;
    controller.expect_log("the shard did not answer within 5s").await?;
    expect_up(&kcp, &controller, 1, false).await?;
    first.expect_regions("z--fleet", &["eu", "us"]).await?;
    kcp.set_state(1, ShardState::Up);

    // A shard that leaves the slice is no longer watched, and its objects stay.
    kcp.list_shards("ours", &[0]).await?;
    eventually(async || {
        ensure!(kcp.open_watches(1) == 0 && kcp.open_watches(0) == 2, "the wrong watches are open");
        Ok(())
    })
    .await?;
    assert_eq!(controller.metric(r#"partitionset_ready{workspace="a"}"#).await?, None);
    assert!(second.partitions.names().await?.len() >= 2 * on_second.len());
    kcp.list_shards("ours", &[0, 1]).await?;
    expect_on_second(&["eu", "us"]).await?;

    // A workspace moves off a shard that then dies, and its set is seen before its Partitions.
    let status = first.sets.get("z--fleet").await?["status"].take();
    kcp.set_state(0, ShardState::Down);
    expect_up(&kcp, &controller, 0, false).await?;
    kcp.place("z", None);
    kcp.set_state(1, ShardState::PartitionsLag);
    let moved = second.add_set_by_region("z--fleet").await?;
    second.sets.patch_status("z--fleet", status).await?;
    second.add_partition("z--fleet-eu-k2c7x", "eu", Some(&moved)).await?;
    second.add_partition("z--fleet-us-k2c7x", "us", Some(&moved)).await?;
    let before = kcp.requests().len();
    kcp.place("z", Some(1));
    expect_request(&kcp, |it| it.workspace == "z" && it.verb == "list" && it.resource == "partitions").await?;
    kcp.set_state(1, ShardState::Up);
    first.add_regions(&["asia"]).await?;
    let names = second.expect_regions("z--fleet", &["asia", "eu", "us"]).await?;
    assert_eq!([&names["eu"], &names["us"]], ["z--fleet-eu-k2c7x", "z--fleet-us-k2c7x"]);
    let is_partition_write = |it: &&KcpRequest| it.workspace == "z" && it.resource == "partitions" && it.is_write();
    assert_eq!(kcp.requests()[before..].iter().filter(is_partition_write).count(), 1, "only the new region");
    controller.expect_metric(r#"partitionset_wanted_partitions{workspace="z"}"#, 3).await
}
