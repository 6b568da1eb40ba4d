//! The pool's status, and how much work a change causes.

use std::time::Instant;

use serde_json::json;
use testkit::Result;

use crate::fixture::{Fixture, TYPE_LABEL_POINTER, writes_to};

#[tokio::test]
async fn work_is_for_each_node_and_status_writes_are_batched() -> Result {
    const MEMBERS: u32 = 40;
    let test = Fixture::start().await?;
    let controller = test.launcher().start().await?;
    test.pool("a", "zone=a @note=a k=:NoSchedule").await?;
    test.pools.expect("a", "/status", json!({ "readyNodeNum": 0, "unreadyNodeNum": 0 })).await?;

    let started = Instant::now();
    let names: Vec<_> = (0..MEMBERS).map(|index| format!("node-{index:02}")).collect();
    for name in names.iter().rev() {
        test.node(name, "a", "").await?;
    }
    test.pools.expect("a", "/status", json!({ "readyNodeNum": 0, "unreadyNodeNum": MEMBERS, "nodes": names })).await?;
    let most_batches = usize::try_from(started.elapsed().as_secs())? + 2;
    controller.settle().await?;
    assert!(writes_to(&controller, "nodepools/status")?.len() <= most_batches);
    assert_eq!(writes_to(&controller, "nodes")?, names.into_iter().map(|name| (name, 200)).collect::<Vec<_>>());

    let node_passes = async || controller.metric(r#"controller_runtime_reconcile_total{controller="node"}"#).await;
    let (passes, writes) = (node_passes().await?, controller.writes()?.len());
    let ready = |status: &str, second: u8| {
        let heartbeat = format!("2024-01-01T00:00:0{second}Z");
        json!({ "conditions": [{ "type": "Ready", "status": status, "lastHeartbeatTime": heartbeat }] })
    };
    for second in 0..5 {
        test.nodes.patch_status("node-00", ready("Unknown", second)).await?;
    }
    test.nodes.patch("node-01", json!({ "metadata": { "annotations": { "unrelated": "1" } } })).await?;
    test.nodes.patch_status("node-02", ready("True", 0)).await?;
    test.pools.expect("a", "/status/readyNodeNum", 1).await?;
    controller.expect_metric(r#"nodepool_members{pool="a",ready="false"}"#, MEMBERS - 1).await?;
    controller.settle().await?;
    assert_eq!(node_passes().await?, passes.map(|passes| passes + 2.0), "heartbeats and the status wake no Node");
    assert_eq!(controller.writes()?.len(), writes + 1);

    test.nodes.delete("node-02").await?;
    test.pools.expect("a", "/status/readyNodeNum", 0).await?;
    test.pools.patch_status("a", json!({ "unreadyNodeNum": 7 })).await?;
    test.pools.expect("a", "/status/unreadyNodeNum", MEMBERS - 1).await.map(drop)
}

#[tokio::test]
async fn with_sync_off_pools_are_counted_and_no_node_is_written() -> Result {
    let test = Fixture::start().await?;
    test.pool("a", "zone=a").await?;
    test.node("one", "a", "").await?;
    let launcher = test.launcher().set("syncConfigurations=false");
    let controller = launcher.start().await?;

    test.pools.expect("a", "/status/nodes", ["one"]).await?;
    test.pools.expect("a", TYPE_LABEL_POINTER, "edge").await?;
    controller.settle().await?;
    assert_eq!(writes_to(&controller, "nodes")?, []);
    assert_eq!(launcher.run(&["plan"]).await?.code, Some(0));
    assert_eq!(test.launcher().run(&["plan"]).await?.code, Some(1));
    Ok(())
}
