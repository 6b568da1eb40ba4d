//! Drains and tolerations, against Kubernetes' own disruption and taint eviction controllers.

use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Chart, Objects, Result, ensure, eventually};

use crate::{
    fixture::{DRAINING, Fixture, writes_to},
    kubernetes::{Versions, start_controllers},
};

/// Makes a pod on `node`. Without a kubelet, a deleted one stays, terminating.
pub(crate) async fn create_pod(pods: &Objects, name: &str, app: &str, node: &str, tolerations: Value) -> Result {
    let spec =
        json!({ "nodeName": node, "tolerations": tolerations, "containers": [{ "name": "c", "image": "none" }] });
    pods.create(json!({ "metadata": { "name": name, "labels": { "app": app } }, "spec": spec })).await.map(drop)
}

/// Makes a pod that runs and is Ready.
async fn run_pod(pods: &Objects, name: &str, app: &str, node: &str, tolerations: Value) -> Result {
    create_pod(pods, name, app, node, tolerations).await?;
    pods.patch_status(name, json!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] }))
        .await
        .map(drop)
}

/// Waits until the pod is deleted, and returns the reason that Kubernetes gives.
async fn deletion_reason(pods: &Objects, name: &str) -> Result<Value> {
    let pod = pods.wait(name, |pod| pod["metadata"]["deletionTimestamp"].is_string()).await?;
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    Ok(conditions.find(|it| it["type"] == "DisruptionTarget").map(|it| it["reason"].clone()).unwrap_or_default())
}

async fn is_running(pods: &Objects, name: &str) -> Result<bool> {
    Ok(pods.get(name).await?["metadata"]["deletionTimestamp"].is_null())
}

#[tokio::test]
async fn a_drain_needs_its_rights_obeys_a_disruption_budget_and_the_controllers_pod_outlasts_the_taint() -> Result {
    let test = Fixture::start().await?;
    let _kubernetes = start_controllers(&test.cluster)?;
    let nodes = Versions::record(&test.cluster, "Node").await?;
    let pods = test.cluster.objects("v1", "Pod").within("default");
    test.pool("a", "").await?;
    for (node, pool) in [("n1", "a"), ("n2", "a"), ("spare", "")] {
        test.node(node, pool, "").await?;
    }
    run_pod(&pods, "web-1", "web", "n1", Value::Null).await?;
    run_pod(&pods, "web-2", "web", "n2", Value::Null).await?;
    run_pod(&pods, "job", "job", "n1", Value::Null).await?;
    run_pod(&pods, "tolerant", "tolerant", "n1", json!([{ "key": "k", "operator": "Exists" }])).await?;
    for chart in ["nodepool", "nodelabeler"] {
        // The wait on a dead Node is cut from five minutes to a second.
        let tolerations = json!(Chart::render(chart, chart, "quintet", &[""; 0])?.pod()?.tolerations).to_string();
        run_pod(&pods, chart, chart, "n1", serde_json::from_str(&tolerations.replace(":300", ":1"))?).await?;
    }
    let budgets = test.cluster.objects("policy/v1", "PodDisruptionBudget").within("default");
    let budget = json!({ "minAvailable": 2, "selector": { "matchLabels": { "app": "web" } } });
    budgets.create(json!({ "metadata": { "name": "web" }, "spec": budget })).await?;
    budgets.expect("web", "/status/currentHealthy", 2).await?;

    let launcher = test
        .launcher()
        .set("rollout.interval=0s,rollout.drain=false,rollout.allowDrain=false")
        .arg("--max-retry-delay=1s");
    let mut controller = launcher.start().await?;
    test.expect_ready("a", "True", "Synced").await?;
    test.settings("a", json!({ "rollout-drain": "true" })).await?;
    test.pool("a", "k=:NoExecute").await?;
    let refused = test.expect_ready("a", "False", "DrainFailed").await?;
    assert!(refused.contains("rollout.allowDrain"), "{refused}");
    test.cluster.kubectl(&["create", "clusterrole", "pods", "--verb=list", "--resource=pods"])?;
    test.cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        "pods",
        "--clusterrole=pods",
        "--serviceaccount=quintet:nodepool",
    ])?;
    test.pools.wait("a", |pool| pool.to_string().contains("may not evict pods")).await?;
    assert!(nodes.all().await?.iter().all(|node| node["spec"]["taints"].is_null()), "a Node was closed");

    launcher.set("rollout.allowDrain=true").install().await?;
    let blocked = test.expect_ready("a", "False", "DrainBlocked").await?;
    assert!(blocked.contains("Node n1: pod default/web-1") && blocked.contains("budget web needs 2"), "{blocked}");
    assert_eq!(deletion_reason(&pods, "job").await?, "EvictionByEvictionAPI");
    let at_once = DeleteParams::default().grace_period(0);
    pods.delete_with("job", &at_once).await?;
    test.expect("n1", DRAINING).await?;
    test.expect("n2", "").await?;
    assert!(is_running(&pods, "web-1").await?);

    // A pause gives the Node back to the scheduler.
    test.settings("a", json!({ "rollout-paused": "true" })).await?;
    test.expect("n1", "").await?;
    test.settings("a", json!({ "rollout-paused": null })).await?;
    test.expect("n1", DRAINING).await?;

    controller.restart().await?;

    // Each replacement lets one more pod go.
    for (replacement, pod, node) in [("web-3", "web-1", "n1"), ("web-4", "web-2", "n2")] {
        test.expect(node, DRAINING).await?;
        assert!(is_running(&pods, pod).await?);
        run_pod(&pods, replacement, "web", "spare", Value::Null).await?;
        eventually(async || {
            ensure!(writes_to(&controller, "pods/eviction")?.contains(&(pod.to_owned(), 201)));
            Ok(())
        })
        .await?;
        pods.delete_with(pod, &at_once).await?;
        test.expect(node, "k=:NoExecute").await?;
    }
    test.expect_ready("a", "True", "Synced").await?;

    // The deletion of this pod shows that Kubernetes has acted on the taint. It gets no status from the test, which
    // could overwrite the reason for its deletion.
    create_pod(&pods, "late", "late", "n1", Value::Null).await?;
    assert_eq!(deletion_reason(&pods, "late").await?, "DeletionByTaintManager");
    for name in ["tolerant", "nodepool", "nodelabeler"] {
        assert!(is_running(&pods, name).await?, "{name}");
    }
    test.set_taints("n1", "k=:NoExecute node.kubernetes.io/unreachable=:NoExecute").await?;
    for name in ["nodepool", "nodelabeler"] {
        assert_eq!(deletion_reason(&pods, name).await?, "DeletionByTaintManager");
    }
    Ok(())
}
