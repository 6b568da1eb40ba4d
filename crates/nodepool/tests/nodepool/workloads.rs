//! What a rollout does to real workloads, under Kubernetes' own scheduler and on the chart's default values.

use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Chart, Controller, Result, ensure, eventually};

use crate::{
    fixture::{DRAINING, Fixture, POOL_LABEL, attributes, writes_to},
    kubernetes::{Kubernetes, SLOW_SHUTDOWN, Versions, name, version},
};

/// A pool `a` with `spec`, whose members have started in it.
async fn start(spec: &str, members: &[&str]) -> Result<(Fixture, Kubernetes, Controller)> {
    let test = Fixture::start().await?;
    let (kubernetes, controller) = (Kubernetes::start(&test.cluster).await?, test.launcher().start().await?);
    test.pool("a", spec).await?;
    test.expect_ready("a", "True", "Synced").await?;
    for node in members {
        test.worker(node, "a", "").await?;
    }
    test.pools.expect("a", "/status/syncedNodeNum", members.len()).await?;
    Ok((test, kubernetes, controller))
}

fn evictions(controller: &Controller) -> Result<usize> {
    Ok(writes_to(controller, "pods/eviction")?.iter().filter(|(_, code)| *code == 201).count())
}

#[tokio::test]
async fn workloads_go_first_then_the_agents_that_serve_them_and_only_then_comes_the_taint() -> Result {
    let (test, kubernetes, controller) = start("storage=yes", &["n1"]).await?;
    let (pods, nodes) = (Versions::record(&test.cluster, "Pod").await?, Versions::record(&test.cluster, "Node").await?);
    let slow = json!({ "labels": { SLOW_SHUTDOWN: "" }, "annotations": { "karpenter.sh/do-not-disrupt": "true" } });
    kubernetes.daemon_set("agent", 1, json!({ "spec": { "nodeSelector": { "storage": "yes" } } })).await?;
    kubernetes
        .deployment("database", 1, json!({ "metadata": slow, "spec": { "terminationGracePeriodSeconds": 3600 } }))
        .await?;
    kubernetes
        .deployment("tolerant", 1, json!({ "spec": { "tolerations": [{ "key": "k", "operator": "Exists" }] } }))
        .await?;
    kubernetes.budget("database", 1).await?;
    test.worker("spare", "", "").await?;
    let database = name(&kubernetes.expect_running("database", 1).await?[0]).to_owned();
    let expect_blocked = async |cause: &str| test.pools.wait("a", |pool| pool.to_string().contains(cause)).await;

    test.pool("a", "storage=yes k=:NoExecute").await?;
    expect_blocked(&format!("pod default/{database} cannot be evicted yet: it has the annotation karpenter.sh/"))
        .await?;
    kubernetes.pods.patch(&database, json!({ "metadata": { "annotations": null } })).await?;
    expect_blocked("The disruption budget database needs 1").await?;
    kubernetes.budget("database", 0).await?;
    kubernetes.pods.wait(&database, |pod| pod["metadata"]["deletionTimestamp"].is_string()).await?;

    // The drain looks at the Node twice more while the database shuts down.
    let lists =
        || Result::Ok(controller.requests()?.iter().filter(|it| it.verb == "list" && it.resource == "pods").count());
    let before = lists()?;
    eventually(async || {
        ensure!(lists()? >= before + 2);
        Ok(())
    })
    .await?;
    kubernetes.pods.delete_with(&database, &DeleteParams::default().grace_period(0)).await?;
    test.expect("n1", "storage=yes k=:NoExecute").await?;
    test.expect_ready("a", "True", "Synced").await?;

    let (pods, nodes) = (pods.all().await?, nodes.all().await?);
    let first = |app: &str, field: &str| {
        pods.iter()
            .find(|pod| pod["metadata"]["labels"]["app"] == app && pod.pointer(field).is_some_and(|it| !it.is_null()))
            .map(version)
    };
    let tainted = nodes.iter().find(|node| attributes(node).contains("k=:NoExecute")).map(version);
    let order =
        [first("database", "/gone"), first("agent", "/metadata/deletionTimestamp"), first("agent", "/gone"), tainted];
    assert!(order[0].is_some() && order.is_sorted(), "{order:?}");
    assert_eq!((first("tolerant", "/metadata/deletionTimestamp"), evictions(&controller)?), (None, 2));
    Ok(())
}

#[tokio::test]
async fn a_workload_that_tolerates_the_closed_node_moves_if_it_can_and_is_named_if_it_comes_back() -> Result {
    let (test, kubernetes, controller) = start("", &["n1"]).await?;
    let tolerations = json!([{ "operator": "Exists", "effect": "NoSchedule" }]);
    kubernetes.deployment("anywhere", 3, json!({ "spec": { "tolerations": tolerations } })).await?;
    test.worker("n2", "", "").await?;
    test.pool("a", "k=:NoExecute").await?;
    test.expect("n1", "k=:NoExecute").await?;
    test.expect_ready("a", "True", "Synced").await?;
    assert_eq!(evictions(&controller)?, 3);

    // Now there is no other Node.
    test.pool("b", "").await?;
    test.settings("b", json!({ "rollout-batch": "1" })).await?;
    test.label("n2", POOL_LABEL, Some("b")).await?;
    test.pools.expect("b", "/status/syncedNodeNum", 1).await?;
    test.pool("b", "k=:NoExecute").await?;
    let blocked = test.expect_ready("b", "False", "DrainBlocked").await?;
    assert!(blocked.contains("pod default/anywhere-") && blocked.contains("placed on the closed Node"), "{blocked}");

    test.settings("b", json!({ "rollout-drain-timeout": "3s" })).await?;
    assert!(test.expect_ready("b", "False", "DrainTimedOut").await?.contains("pod default/anywhere-"));
    test.settings("b", json!({ "rollout-drain-timeout": null, "rollout-paused": "true" })).await?;
    test.expect("n2", "").await?;
    kubernetes.expect_running("anywhere", 3).await?;
    // A pod that came back within the second of the closing is evicted once more.
    assert!(evictions(&controller)? <= 3 + 2 * 3, "{:?}", writes_to(&controller, "pods/eviction")?);
    Ok(())
}

#[tokio::test]
async fn a_drain_that_a_budget_blocks_times_out_and_is_tried_after_the_others() -> Result {
    let (test, kubernetes, controller) = start("", &["n1"]).await?;
    kubernetes.deployment("database", 1, json!({})).await?;
    kubernetes.budget("database", 1).await?;
    let pod = format!("default/{}", name(&kubernetes.expect_running("database", 1).await?[0]));
    test.worker("n2", "a", "").await?;
    test.worker("spare", "", "").await?;
    test.pools.expect("a", "/status/syncedNodeNum", 2).await?;

    test.settings("a", json!({ "rollout-drain-timeout": "2s", "rollout-interval": "0s" })).await?;
    test.pool("a", "k=:NoExecute").await?;
    assert!(test.expect_ready("a", "False", "DrainTimedOut").await?.contains(&pod));
    test.expect("n2", "k=:NoExecute").await?;
    controller
        .expect_metric(&format!(r#"nodepool_timed_out_drains{{pool="a",node="n1",blocking_pod="{pod}"}}"#), 1)
        .await?;
    assert!(test.cluster.expect_event("n1", "DrainTimedOut").await?.note.contains(&pod));
    test.expect("n1", DRAINING).await?;
    test.expect("n1", "").await?;
    assert_eq!(evictions(&controller)?, 0);

    kubernetes.budget("database", 0).await?;
    test.expect_ready("a", "True", "Synced").await?;
    assert_eq!(controller.metric("nodepool_timed_out_drains").await?, None);
    Ok(())
}

#[tokio::test]
async fn pending_replacements_stop_a_rollout_but_not_its_revert_and_the_controllers_pod_starts_under_any_taint()
-> Result {
    let (test, kubernetes, mut controller) = start("", &["n1", "n2"]).await?;
    test.settings("a", json!({ "rollout-interval": "0s" })).await?;
    for node in ["n1", "n2"] {
        test.label(node, "host", Some(node)).await?;
        kubernetes.deployment(node, 2, json!({ "spec": { "nodeSelector": { "host": node } } })).await?;
    }
    test.pool("a", "k=:NoExecute").await?;
    let waiting = test.expect_ready("a", "False", "PodsPending").await?;
    assert!(waiting.contains("1 of 2 members") && waiting.contains("are Pending, such as default/n1-"), "{waiting}");
    controller.restart().await?;
    controller.settle().await?;
    test.expect("n2", "host=n2").await?;

    // Allowing those two lets the last Node go. The pool is not Ready with none of its pods running.
    test.settings("a", json!({ "rollout-max-pending": "2" })).await?;
    test.pools.wait("a", |pool| pool.to_string().contains("2 of 2 members are synced; 4 replacements")).await?;
    test.pool("a", "").await?;
    test.expect_ready("a", "True", "Synced").await?;
    kubernetes.expect_running("n1", 2).await?;

    test.pool("a", "k=:NoSchedule").await?;
    test.expect_ready("a", "True", "Synced").await?;
    let tolerations = Chart::render("nodepool", "nodepool", "quintet", &[""; 0])?.pod()?.tolerations;
    kubernetes.deployment("nodepool", 1, json!({ "spec": { "tolerations": tolerations } })).await
}

#[tokio::test]
async fn a_daemon_set_keeps_its_pods_when_the_pool_is_pruned_and_loses_them_in_turn_when_a_label_goes() -> Result {
    let (test, kubernetes, controller) = start("gpu=yes", &["n1", "n2", "n3"]).await?;
    kubernetes.daemon_set("plugin", 3, json!({ "spec": { "nodeSelector": { "gpu": "yes" } } })).await?;
    kubernetes.deployment("web", 3, json!({ "spec": { "nodeSelector": { "gpu": "yes" } } })).await?;
    test.pools.delete("a").await?;
    test.cluster.expect_event("n3", "NodePoolNotFound").await?;
    controller.settle().await?;
    assert_eq!(test.nodes.select("gpu=yes").await?.len(), 3);

    test.pool("a", "").await?;
    test.expect("n1", "").await?;
    test.settings("a", json!({ "rollout-paused": "true" })).await?;
    test.expect_ready("a", "False", "RolloutPaused").await?;
    let left = kubernetes.expect_running("plugin", 2).await?;
    assert!(left.iter().all(|pod: &Value| pod["spec"]["nodeName"] != "n1"));
    assert_eq!(evictions(&controller)?, 1, "Kubernetes removes no other pod for a label");
    Ok(())
}
