//! Staged rollouts of `NoExecute` taints.

use std::time::Instant;

use serde_json::{Value, json};
use testkit::{Controller, Proxy, Result, ensure, eventually};

use crate::fixture::{Fixture, POOL_LABEL, parse};

const NAMES: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];

/// Waits until the Nodes, in the order of their names, have these values of the taint `k`. `-` is none.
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
async fn a_taint_reaches_members_in_batches_and_joins_removals_and_reverts_do_not_wait() -> Result {
    let test = Fixture::start().await?;
    // An empty pool leaves no record on its members, so nothing on them says that they are old ones.
    test.pool("a", "").await?;
    for name in NAMES {
        test.node(name, "a", "").await?;
    }
    let mut controller = test.launcher().set("rollout.interval=1h").start().await?;
    test.expect_ready("a", "True", "Synced").await?;

    let settings = json!({ "quintet.internal/rollout-batch": "40%" });
    test.pools
        .patch("a", json!({ "metadata": { "annotations": settings }, "spec": parse("zone=a k=1:NoExecute") }))
        .await?;
    expect_values(&test, &controller, "11---").await?;
    test.expect("n5", "zone=a").await?;
    test.pools.expect("a", "/status/syncedNodeNum", 2).await?;
    test.expect_ready("a", "False", "RollingOut").await?;

    // Neither a restart nor another edit cuts the wait short. A Node that joined meanwhile does not wait.
    controller.kill();
    test.node("n6", "a", "").await?;
    test.pool("a", "zone=b k=1:NoExecute").await?;
    controller.restart().await?;
    test.pools.expect("a", "/status/syncedNodeNum", 3).await?;
    expect_values(&test, &controller, "11---1").await?;

    test.settings("a", json!({ "rollout-paused": "true", "rollout-interval": "2s", "rollout-batch": "2" })).await?;
    test.expect_ready("a", "False", "RolloutPaused").await?;
    test.node("n7", "a", "").await?;
    expect_values(&test, &controller, "11---11").await?;

    let resumed = Instant::now();
    test.settings("a", json!({ "rollout-paused": null })).await?;
    test.expect_ready("a", "True", "Synced").await?;
    assert!(resumed.elapsed().as_secs() >= 2, "the last three members need two batches");
    expect_values(&test, &controller, "1111111").await?;

    test.settings("a", json!({ "rollout-interval": "1h" })).await?;
    test.pool("a", "zone=b k=2:NoExecute").await?;
    expect_values(&test, &controller, "2211111").await?;
    test.settings("a", json!({ "rollout-paused": "true" })).await?;
    test.pool("a", "zone=b k=1:NoExecute").await?;
    expect_values(&test, &controller, "1111111").await?;
    test.label("n1", POOL_LABEL, None).await?;
    test.expect_released("n1", "").await?;
    test.pool("a", "zone=b").await?;
    expect_values(&test, &controller, "-------").await?;
    assert_eq!(controller.metric("nodepool_repairs_total").await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn neither_a_typo_nor_a_pool_that_is_made_again_nor_a_lagging_watch_taints_the_fleet() -> Result {
    let test = Fixture::start().await?;
    for name in NAMES {
        test.node(name, "a", "").await?;
    }
    let proxy = Proxy::start(&test.cluster).await?;
    let controller = test.launcher().arg("--max-retry-delay=1s").through(&proxy).start().await?;
    let pool = |annotations| json!({ "metadata": { "name": "a", "annotations": annotations }, "spec": parse("k=1:NoExecute") });

    test.pools.create(pool(json!({ "quintet.internal/rollout-bach": "1" }))).await?;
    let stalled = test.expect_ready("a", "False", "InvalidRollout").await?;
    assert!(stalled.contains("rollout-bach"), "{stalled}");
    expect_values(&test, &controller, "-----").await?;
    test.settings("a", json!({ "rollout-bach": null })).await?;
    expect_values(&test, &controller, "11111").await?;

    test.pools.delete("a").await?;
    expect_values(&test, &controller, "-----").await?;
    test.pools
        .create(pool(json!({ "quintet.internal/rollout-batch": "1", "quintet.internal/rollout-interval": "1h" })))
        .await?;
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
