//! The pace of rollouts, on the chart's default values. No pod runs here unless a test says so.

use std::collections::BTreeSet;

use http::StatusCode;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};
use testkit::{Controller, Proxy, Result, Verdict, ensure, eventually};

use crate::{
    drain::create_pod,
    fixture::{DRAINING, EXTRAS, Fixture, POOL_LABEL, RECORD, ZONE, attributes, parse},
    kubernetes::Versions,
};

const SKIP: &str = "quintet.internal/rollout-skip";
const INTERVAL: &str = "rollout-interval";

/// A pool `a` whose members `n00`, `n01` and so on have started in it, and a controller on default values.
async fn pool_of(test: &Fixture, members: usize, spec: &str) -> Result<Controller> {
    let controller = test.launcher().start().await?;
    test.pool("a", spec).await?;
    test.expect_ready("a", "True", "Synced").await?;
    for number in 0..members {
        test.node(&format!("n{number:02}"), "a", "").await?;
    }
    test.pools.expect("a", "/status/syncedNodeNum", members).await?;
    Ok(controller)
}

/// Waits until the Nodes, in the order of their names, have these values of the taint `k`, and checks that they stay so
/// while the controller rests. `-` is none.
async fn expect_values(test: &Fixture, controller: &Controller, expected: &str) -> Result {
    let check = async || {
        let value = |node: &Value| {
            let taint = node["spec"]["taints"].as_array().into_iter().flatten().find(|taint| taint["key"] == "k");
            taint.map_or("-", |taint| taint["value"].as_str().unwrap_or_default()).to_owned()
        };
        let found: String = test.nodes.list().await?.iter().map(value).collect();
        ensure!(found == expected, "the values are {found}, not {expected}");
        Ok(())
    };
    eventually(check).await?;
    controller.settle().await?;
    check().await
}

#[tokio::test]
async fn one_commit_reaches_a_tenth_of_a_pool_zone_by_zone_and_each_node_swaps_its_taint_in_one_patch() -> Result {
    let test = Fixture::start().await?;
    let versions = Versions::record(&test.cluster, "Node").await?;
    let controller = pool_of(&test, 20, "gpu=old k=1:NoSchedule").await?;
    for number in 0..20 {
        test.label(&format!("n{number:02}"), ZONE, Some(if number < 17 { "west" } else { "east" })).await?;
    }
    test.nodes.patch("n05", json!({ "metadata": { "annotations": { SKIP: "true" } } })).await?;
    controller.settle().await?;

    test.pool("a", "gpu=new k=2:NoExecute").await?;
    test.pools.expect("a", "/status/syncedNodeNum", 2).await?;
    assert_eq!(
        test.nodes.select("gpu=new").await?.iter().map(|it| &it["metadata"]["name"]).collect::<Vec<_>>(),
        ["n17", "n18"]
    );
    test.settings("a", json!({ INTERVAL: "1h" })).await?;
    test.expect_ready("a", "False", "RollingOut").await?;
    let table = test.cluster.kubectl(&["get", "nodepools", "-o", "wide"])?;
    assert!(table.contains("RollingOut") && table.contains("2 of 20 members are synced, 1 skipped"), "{table}");
    for (node, wait) in [("n00", "It waits for its turn, in batches of 10%"), ("n05", "It gets no turn")] {
        let explained = test.launcher().run(&["explain", node]).await?.stdout;
        assert!(explained.contains(wait), "{explained}");
    }

    // The last Node of a zone makes a batch alone.
    test.settings("a", json!({ "rollout-batch": "50%" })).await?;
    expect_values(&test, &controller, "11111111111111111222").await?;
    test.settings("a", json!({ INTERVAL: "0s" })).await?;
    assert_eq!(test.expect_ready("a", "True", "Synced").await?, "19 of 20 members are synced, 1 skipped");
    test.nodes.patch("n05", json!({ "metadata": { "annotations": { SKIP: null } } })).await?;
    test.pools.expect("a", "/status/syncedNodeNum", 20).await?;

    let is_governed = |word: &String| word.starts_with("gpu=") || word.starts_with("k=");
    let state = |node: &Value| attributes(node).into_iter().filter(is_governed).collect::<Vec<_>>().join(" ");
    let versions = versions.all().await?;
    let states: BTreeSet<_> =
        versions.iter().filter(|node| node["metadata"]["annotations"][RECORD].is_string()).map(state).collect();
    assert_eq!(Vec::from_iter(states), ["gpu=new k=2:NoExecute", "gpu=old k=1:NoSchedule"]);
    assert!(versions.iter().all(|node| !json!(node["spec"]).to_string().contains("draining")), "no Node has a pod");
    assert_eq!(controller.metric("nodepool_repairs_total").await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn an_undo_needs_no_turn_but_a_later_return_does_and_the_interval_outlives_nodes_and_restarts() -> Result {
    let test = Fixture::start().await?;
    let mut controller = pool_of(&test, 6, "zone=a k=1:NoSchedule").await?;
    test.settings("a", json!({ INTERVAL: "1h", "rollout-batch": "3" })).await?;
    test.pool("a", "zone=b k=2:NoExecute").await?;
    expect_values(&test, &controller, "222111").await?;
    test.settings("a", json!({ "rollout-paused": "true" })).await?;
    test.expect_ready("a", "False", "RolloutPaused").await?;

    // Drift is repaired at once, also on a Node that has had its turn.
    test.set_taints("n00", "").await?;
    expect_values(&test, &controller, "222111").await?;
    controller.restart().await?;
    test.pool("a", "zone=a k=1:NoSchedule").await?;
    expect_values(&test, &controller, "111111").await?;
    test.expect_ready("a", "True", "Synced").await?;
    test.pool("a", "zone=a added=1 @note=1 k=1:NoSchedule").await?;
    test.expect_ready("a", "True", "Synced").await?;

    // An autoscaler deletes the Nodes of the last batch. One registers while the controller is down.
    controller.kill();
    for node in ["n00", "n01", "n02"] {
        test.nodes.delete(node).await?;
    }
    test.pool("a", "zone=a k=3:NoSchedule").await?;
    test.node("n06", "a", "").await?;
    test.settings("a", json!({ "rollout-paused": null })).await?;
    controller.restart().await?;
    test.pools
        .wait("a", |pool| pool.to_string().contains("1 of 4 members are synced; the next Nodes wait for the interval"))
        .await?;
    expect_values(&test, &controller, "1113").await?;

    test.settings("a", json!({ INTERVAL: "0s" })).await?;
    test.expect_ready("a", "True", "Synced").await?;
    assert!(test.nodes.list().await?.iter().all(|node| node["metadata"]["annotations"][EXTRAS].is_null()));
    test.settings("a", json!({ INTERVAL: "1h", "rollout-batch": null })).await?;
    test.pool("a", "zone=a added=1 k=1:NoSchedule").await?;
    expect_values(&test, &controller, "1333").await
}

#[tokio::test]
async fn moving_and_leaving_take_turns_unless_the_node_is_new_or_idle() -> Result {
    let test = Fixture::start().await?;
    let mut controller = pool_of(&test, 5, "k=1:NoSchedule").await?;
    let pods = test.cluster.objects("v1", "Pod").within("default");
    for node in ["n00", "n01", "n02", "n03", "n05"] {
        create_pod(&pods, node, "web", node, json!([{ "operator": "Exists" }])).await?;
    }
    test.pool("b", "k=2:NoExecute").await?;
    for pool in ["a", "b"] {
        test.settings(pool, json!({ "rollout-paused": "true", INTERVAL: "1h" })).await?;
    }
    test.expect_ready("b", "True", "Synced").await?;

    test.node("n05", "", "").await?;
    for (node, pool) in [("n00", Some("b")), ("n01", Some("b")), ("n02", None), ("n04", Some("b")), ("n05", Some("b"))]
    {
        test.label(node, POOL_LABEL, pool).await?;
    }
    test.expect_ready("b", "False", "RolloutPaused").await?;
    test.expect_ready("a", "False", "RolloutPaused").await?;
    expect_values(&test, &controller, "111122").await?;

    // The pause of the pool that a Node has left holds across a restart, and for a Node that leaves during one.
    controller.kill();
    test.label("n03", POOL_LABEL, None).await?;
    controller.restart().await?;
    test.pools.wait("a", |pool| pool.to_string().contains("2 still to be released; the rollout is paused")).await?;
    expect_values(&test, &controller, "111122").await?;

    test.settings("a", json!({ "rollout-paused": null, "rollout-batch": "1" })).await?;
    test.settings("b", json!({ "rollout-paused": null })).await?;
    expect_values(&test, &controller, "21-122").await?;
    for pool in ["a", "b"] {
        test.settings(pool, json!({ INTERVAL: "0s" })).await?;
        test.expect_ready(pool, "True", "Synced").await?;
    }
    test.expect_released("n03", "").await
}

#[tokio::test]
async fn one_commit_to_thirty_pools_of_one_node_shares_one_budget() -> Result {
    let test = Fixture::start().await?;
    let names: Vec<_> = (0..30).map(|number| format!("site-{number:02}")).collect();
    for name in &names {
        test.node(name, name, "").await?;
        test.pool(name, "").await?;
        test.settings(name, json!({ INTERVAL: "1h" })).await?;
    }
    let mut controller = test.launcher().start().await?;
    for name in &names {
        test.expect_ready(name, "True", "Synced").await?;
    }
    for name in &names {
        test.pools.patch(name, json!({ "spec": parse("k=1:NoExecute") })).await?;
    }
    let waiting = test.expect_ready("site-29", "False", "RollingOut").await?;
    assert!(waiting.contains("shared budget"), "{waiting}");
    for name in &names[..3] {
        test.expect_ready(name, "True", "Synced").await?;
    }

    // A pool with a batch of its own is not held back by the others.
    controller.restart().await?;
    test.settings("site-29", json!({ "rollout-batch": "1" })).await?;
    expect_values(&test, &controller, &format!("111{}1", "-".repeat(26))).await
}

#[tokio::test]
async fn a_window_holds_all_but_the_removal_of_a_taint_and_a_batch_of_all_fences_a_pool_at_once() -> Result {
    let test = Fixture::start().await?;
    let controller = pool_of(&test, 4, "k=1:NoSchedule").await?;
    let day_after_tomorrow = Timestamp::now().checked_add(48.hours())?.strftime("%a");
    let window = format!("{day_after_tomorrow} 02:00-06:00 Europe/Berlin");
    test.settings("a", json!({ "rollout-window": window, INTERVAL: "1h" })).await?;
    test.pool("a", "k=2:NoSchedule").await?;
    assert!(test.expect_ready("a", "False", "OutsideWindow").await?.contains(&window));
    assert!(test.launcher().run(&["explain", "n00"]).await?.stdout.contains(&format!("waits for the window {window}")));
    expect_values(&test, &controller, "1111").await?;
    test.pool("a", "").await?;
    expect_values(&test, &controller, "-111").await?;

    let pods = test.cluster.objects("v1", "Pod").within("default");
    create_pod(&pods, "web", "web", "n03", Value::Null).await?;
    test.settings("a", json!({ "rollout-paused": "true" })).await?;
    test.pool("a", "k=3:NoExecute").await?;
    let fence = json!({ "rollout-paused": null, "rollout-window": "always", "rollout-batch": "100%", "rollout-drain": "false" });
    test.settings("a", fence).await?;
    expect_values(&test, &controller, "3333").await?;
    assert!(controller.requests()?.iter().all(|request| !request.resource.starts_with("pods")));
    Ok(())
}

#[tokio::test]
async fn neither_a_typo_nor_a_pool_that_is_made_for_working_nodes_nor_a_lagging_watch_taints_the_fleet() -> Result {
    let test = Fixture::start().await?;
    for name in ["n1", "n2", "n3", "n4", "n5"] {
        test.node(name, "a", "").await?;
    }
    let proxy = Proxy::start(&test.cluster).await?;
    let controller = test.launcher().arg("--max-retry-delay=1s").through(&proxy).start().await?;
    let annotations = json!({ "quintet.internal/rollout-bach": "1", "quintet.internal/rollout-interval": "1h" });
    test.pools
        .create(json!({ "metadata": { "name": "a", "annotations": annotations }, "spec": parse("k=1:NoExecute") }))
        .await?;
    let stalled = test.expect_ready("a", "False", "InvalidRollout").await?;
    assert!(stalled.contains("rollout-bach"), "{stalled}");
    expect_values(&test, &controller, "-----").await?;
    test.settings("a", json!({ "rollout-bach": null })).await?;
    expect_values(&test, &controller, "1----").await?;

    // A smaller batch also takes back the turns that were granted, and not acted on yet.
    let unavailable = Verdict::Refuse(StatusCode::INTERNAL_SERVER_ERROR);
    proxy.intercept(
        move |request| if request.uri.path().contains("/nodes/") { unavailable.clone() } else { Verdict::Pass },
    );
    test.settings("a", json!({ "rollout-batch": "100%" })).await?;
    test.cluster.expect_event("n5", "UpdateFailed").await?;
    test.settings("a", json!({ "rollout-batch": null })).await?;
    test.expect_ready("a", "False", "RollingOut").await?;
    controller.settle().await?;
    proxy.heal();
    test.label("n5", "woken", Some("1")).await?;
    expect_values(&test, &controller, "1----").await?;

    // The cache still has the taint, which the pool has dropped.
    proxy.pause_watches("nodepools");
    test.pool("a", "zone=a").await?;
    let reads = || Result::Ok(controller.requests()?.iter().filter(|it| it.verb == "get" && it.name == "a").count());
    let before = reads()?;
    test.node("n6", "a", "").await?;
    eventually(async || {
        ensure!(reads()? >= before + 2, "the pool has not been read twice");
        Ok(())
    })
    .await?;
    assert_eq!(test.nodes.get("n6").await?["spec"]["taints"], Value::Null);
    proxy.heal();
    test.expect("n6", "zone=a").await.map(drop)
}

#[tokio::test]
async fn a_rollout_that_0_2_left_under_way_keeps_its_interval_and_its_drain_and_can_be_undone() -> Result {
    let test = Fixture::start().await?;
    let record = |value| {
        format!(r#"k={value}:NoExecute @{RECORD}={{"taints":[{{"key":"k","value":"{value}","effect":"NoExecute"}}]}}"#)
    };
    let last =
        json!({ "rollout": { "pool": "a", "time": Timestamp::now(), "replaced": parse("k=1:NoExecute")["taints"] } });
    test.node("n1", "a", &format!("{} @{EXTRAS}={last}", record(2))).await?;
    test.node("n2", "a", &format!("{} quintet.internal/draining=:NoSchedule", record(1))).await?;
    test.node("n3", "a", &record(1)).await?;
    test.pool("a", "k=2:NoExecute").await?;
    test.settings("a", json!({ "rollout-batch": "2", INTERVAL: "1h" })).await?;
    let pods = test.cluster.objects("v1", "Pod").within("default");
    create_pod(&pods, "web", "web", "n2", json!([{ "key": "k", "value": "1" }])).await?;
    pods.patch("web", json!({ "metadata": { "annotations": { "karpenter.sh/do-not-disrupt": "true" } } })).await?;

    let controller = test.launcher().start().await?;
    assert!(test.expect_ready("a", "False", "DrainBlocked").await?.contains("Node n2: pod default/web"));
    test.expect("n2", &format!("k=1:NoExecute {DRAINING}")).await?;
    expect_values(&test, &controller, "211").await?;

    test.settings("a", json!({ "rollout-paused": "true" })).await?;
    test.pool("a", "k=1:NoExecute").await?;
    for node in ["n1", "n2", "n3"] {
        test.expect(node, "k=1:NoExecute").await?;
    }
    test.expect_ready("a", "True", "Synced").await.map(drop)
}
