//! Refused requests, lagging caches and gaps in watches.

use http::{Method, StatusCode};
use serde_json::json;
use testkit::{CancellationToken, Cluster, Launcher, Proxy, Result, Verdict, ensure, eventually};

use crate::fleet::Fleet;

fn launcher<'a>(cluster: &'a Cluster, proxy: &Proxy) -> Launcher<'a> {
    cluster.controller("partitionset").through(proxy).set("reconcile.maxRetryDelay=1s,deletionGrace=0s")
}

fn refuse(proxy: &Proxy, method: Method, path: &'static str) {
    proxy.intercept(move |request| {
        let matches = request.method == method && request.uri.path().contains(path);
        if matches { Verdict::Refuse(StatusCode::FORBIDDEN) } else { Verdict::Pass }
    });
}

#[tokio::test]
async fn every_write_is_tried_every_failure_is_reported_and_old_partitions_wait_for_new_ones() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let _controller = launcher(&cluster, &proxy).start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu"]).await?;
    fleet.add_set_by_region("fleet").await?;
    let eu = &fleet.expect_regions("fleet", &["eu"]).await?["eu"];

    refuse(&proxy, Method::POST, "/partitions");
    fleet.add_regions(&["asia"]).await?;
    fleet.move_shard("eu", "us").await?;
    let message = fleet.expect_failure("fleet", &["fleet-asia-", "fleet-us-", "403 Forbidden"]).await?;
    assert!(message.starts_with("partition could not get created: "), "{message}");
    assert!(fleet.sets.get("fleet").await?["status"]["count"].is_null());
    assert_eq!(fleet.partitions.names().await?, [eu.as_str()]);

    // A conflict that does not pass is no lost race.
    proxy.intercept(|request| {
        let is_create = request.method == Method::POST && request.uri.path().contains("/partitions");
        if is_create { Verdict::Refuse(StatusCode::CONFLICT) } else { Verdict::Pass }
    });
    fleet.expect_failure("fleet", &["409 Conflict"]).await?;

    refuse(&proxy, Method::DELETE, "/partitions");
    fleet.expect_failure("fleet", &["old partition could not get deleted: ", eu, "403 Forbidden"]).await?;

    proxy.heal();
    fleet.expect_regions("fleet", &["asia", "us"]).await.map(drop)
}

#[tokio::test]
async fn a_lagging_cache_makes_no_duplicate_takes_no_strangers_name_and_deletes_only_by_uid() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let controller = launcher(&cluster, &proxy).start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu", "us"]).await?;
    fleet.add_set_by_region("fleet").await?;
    let first = fleet.expect_regions("fleet", &["eu", "us"]).await?;
    fleet.shards.delete("eu").await?;
    fleet.expect_regions("fleet", &["us"]).await?;
    controller.settle().await?;

    let expect_conflict = async |verb: &str, count: usize| {
        eventually(async || {
            let conflicts = controller.writes()?.iter().filter(|write| write.verb == verb && write.code == 409).count();
            ensure!(conflicts >= count, "{conflicts} of {count} conflicts on {verb}");
            Ok(())
        })
        .await
    };

    // Unseen by the controller, strangers take the name that it will want and the one that it has.
    proxy.pause_watches("/partitions?");
    fleet.partitions.delete(&first["us"]).await?;
    let (mut strangers, other_set) = (Vec::new(), json!({ "metadata": { "name": "other", "uid": "other-uid" } }));
    for (region, name) in &first {
        strangers.push((name, fleet.add_partition(name, region, Some(&other_set)).await?));
    }
    fleet.move_shard("us", "eu").await?;
    expect_conflict("delete", 1).await?;
    // The next pass meets the stranger again, and then what the first pass created.
    expect_conflict("create", 3).await?;

    proxy.heal();
    let names = fleet.expect_regions("fleet", &["eu"]).await?;
    controller.settle().await?;
    assert_ne!(names["eu"], first["eu"]);
    for (name, stranger) in strangers {
        assert_eq!(fleet.partitions.get(name).await?, stranger);
    }
    let created = controller.writes()?.iter().filter(|write| write.verb == "create" && write.code == 201).count();
    assert_eq!(created, 3, "two at first, and one in place of the stranger's");
    Ok(())
}

#[tokio::test]
async fn nothing_is_concluded_from_unlisted_shards_and_deletions_in_a_watch_gap_count() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let launcher = launcher(&cluster, &proxy);
    launcher.install().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["asia", "eu", "us"]).await?;
    let set = fleet.add_set_by_region("fleet").await?;
    fleet.add_partition("adopted", "eu", Some(&set)).await?;

    refuse(&proxy, Method::GET, "/shards");
    let controller = launcher.spawn().await?;
    controller.expect_log("cannot list shards.core.kcp.io").await?;
    controller.expect_metric("partitionset_wanted_partitions", 0).await?;
    assert_eq!(controller.metric("controller_runtime_reconcile_total").await?, Some(0.0));
    let (code, reply) = controller.probe("/readyz").await?;
    assert!(code == 500 && reply.contains("shards.core.kcp.io"), "{code} {reply}");
    assert_eq!(controller.writes()?, []);

    proxy.heal();
    let names = fleet.expect_regions("fleet", &["asia", "eu", "us"]).await?;
    assert_eq!(names["eu"], "adopted");
    controller.settle().await?;

    proxy.pause_watches("/");
    fleet.shards.delete("asia").await?;
    fleet.partitions.delete(&names["us"]).await?;
    proxy.expire_watches();
    proxy.heal();
    fleet.expect_regions("fleet", &["eu", "us"]).await?;

    refuse(&proxy, Method::GET, "/shards");
    proxy.expire_watches();
    assert_eq!(fleet.expect_failure("fleet", &[]).await?, "error listing Shards");
    assert_eq!(fleet.partitions.names().await?, ["adopted", &names["us"]]);

    proxy.heal();
    fleet.expect_regions("fleet", &["eu", "us"]).await.map(drop)
}

#[tokio::test]
async fn a_half_read_list_of_shards_deletes_nothing() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let controller = launcher(&cluster, &proxy).start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu"]).await?;
    // Enough to push the Shard `z` to a second page.
    for index in 0..100 {
        fleet.add_shard(&format!("filler{index}"), json!({ "region": "us" })).await?;
    }
    fleet.add_set_by_region("fleet").await?;
    fleet.expect_regions("fleet", &["eu", "us"]).await?;
    controller.settle().await?;
    let before = controller.writes()?;

    // In a watch gap, `z` takes over the region from a Shard on the first page.
    proxy.pause_watches("/shards");
    fleet.add_shard("z", json!({ "region": "eu" })).await?;
    fleet.move_shard("eu", "us").await?;
    let second_page = CancellationToken::new();
    let held = Verdict::HoldUntil(second_page.clone());
    proxy.intercept(
        move |request| if request.uri.to_string().contains("continue=") { held.clone() } else { Verdict::Pass },
    );
    proxy.expire_watches();
    controller.expect_metric("partitionset_wanted_partitions", 1).await?;
    controller.settle().await?;

    second_page.cancel();
    controller.expect_metric("partitionset_wanted_partitions", 2).await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?, before);
    Ok(())
}

#[tokio::test]
async fn a_half_read_list_of_partitions_makes_no_duplicate_of_a_successor() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let controller = launcher(&cluster, &proxy).start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu"]).await?;
    fleet.add_partition("z-stranger", "us", None).await?;
    let set = fleet.add_set_by_region("fleet").await?;
    let old = fleet.expect_regions("fleet", &["eu"]).await?;
    controller.settle().await?;
    let before = controller.writes()?;

    // In a watch gap the Partition is replaced. Until the list ends, the cache holds both.
    proxy.pause_watches("/partitions?");
    fleet.partitions.delete(&old["eu"]).await?;
    fleet.add_partition("successor", "eu", Some(&set)).await?;
    let second_page = CancellationToken::new();
    let held = Verdict::HoldUntil(second_page.clone());
    proxy.limit_pages(1);
    proxy.intercept(
        move |request| if request.uri.to_string().contains("continue=") { held.clone() } else { Verdict::Pass },
    );
    let passes = async || controller.metric("controller_runtime_reconcile_total").await;
    let earlier = passes().await?;
    proxy.expire_watches();
    eventually(async || {
        ensure!(passes().await? > earlier, "the successor has not been seen");
        Ok(())
    })
    .await?;
    controller.settle().await?;

    second_page.cancel();
    controller.settle().await?;
    assert_eq!(controller.writes()?, before);
    Ok(())
}
