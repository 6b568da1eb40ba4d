//! The pool's status, and how much work a change causes.

use std::{fs, time::Instant};

use serde_json::{Value, json};
use testkit::{Output, Result, Tool};

use crate::fixture::{Fixture, TYPE_LABEL_POINTER, parse, writes_to};

#[tokio::test]
async fn work_is_for_each_node_and_status_writes_are_batched() -> Result {
    const MEMBERS: u32 = 40;
    let test = Fixture::start().await?;
    let controller = test.launcher().start().await?;
    test.pool("a", "zone=a @note=a k=:NoSchedule").await?;
    let counts = |pool: &Value| {
        json!(["readyNodeNum", "unreadyNodeNum", "syncedNodeNum", "nodes"].map(|field| &pool["status"][field]))
    };
    test.pools.wait("a", |pool| counts(pool) == json!([0, 0, 0, null])).await?;

    let started = Instant::now();
    let names: Vec<_> = (0..MEMBERS).map(|index| format!("node-{index:02}")).collect();
    for name in names.iter().rev() {
        test.node(name, "a", "").await?;
    }
    test.pools.wait("a", |pool| counts(pool) == json!([0, MEMBERS, MEMBERS, names])).await?;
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
    test.expect_ready("a", "True", "SyncDisabled").await?;
    controller.settle().await?;
    assert_eq!(writes_to(&controller, "nodes")?, []);
    assert_eq!(launcher.run(&["plan"]).await?.code, Some(0));
    assert_eq!(test.launcher().run(&["plan"]).await?.code, Some(1));
    Ok(())
}

#[tokio::test]
async fn helm_and_kubectl_wait_until_a_pool_is_applied() -> Result {
    let (test, chart) = (Fixture::start().await?, tempfile::tempdir()?);
    fs::create_dir(chart.path().join("templates"))?;
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: pools, version: 1.0.0}")?;
    let install = async |attributes: &str, timeout: &str| {
        let is_paused = attributes.contains("NoExecute").to_string();
        let metadata = json!({ "name": "a", "annotations": { "quintet.internal/rollout-paused": is_paused } });
        let pool = json!({ "apiVersion": "apps.openyurt.io/v1beta2", "kind": "NodePool", "metadata": metadata, "spec": parse(attributes) });
        fs::write(chart.path().join("templates/pool.yaml"), pool.to_string())?;
        let mut helm = Tool::Helm.command()?;
        helm.env_clear().env("HOME", test.cluster.path()).env("KUBECONFIG", test.cluster.kubeconfig());
        helm.args(["upgrade", "--install", "--wait", "--timeout", timeout, "pools"]).arg(chart.path());
        Output::of(helm).await
    };
    test.node("one", "a", "").await?;

    let unseen = install("zone=a", "3s").await?;
    assert!(unseen.code == Some(1) && unseen.stderr.contains("InProgress"), "{unseen:?}");
    let _controller = test.launcher().start().await?;
    let applied = install("zone=b", "1m").await?;
    assert_eq!(applied.code, Some(0), "{applied:?}");
    assert_eq!(test.nodes.get("one").await?["metadata"]["labels"]["zone"], "b");

    let paused = install("zone=b k=:NoExecute", "3s").await?;
    assert!(paused.code == Some(1) && paused.stderr.contains("InProgress"), "{paused:?}");
    test.expect_ready("a", "False", "RolloutPaused").await?;
    let invalid = install("zone=b node.kubernetes.io/unreachable=:NoExecute", "3s").await?;
    assert_eq!(invalid.code, Some(1), "{invalid:?}");
    assert_eq!(test.pools.expect_condition("a", "Stalled", "True").await?["reason"], "InvalidSpec");

    test.pool("a", "zone=c").await?;
    test.settings("a", json!({ "rollout-paused": null })).await?;
    test.cluster.kubectl(&["wait", "--for=condition=Ready", "nodepool/a", "--timeout=1m"])?;
    assert_eq!(test.nodes.get("one").await?["metadata"]["labels"]["zone"], "c");
    Ok(())
}
