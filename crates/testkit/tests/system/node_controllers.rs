//! `nodelabeler` and `nodepool` on the same Nodes.

use std::fs;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{WatchEvent, WatchParams},
};
use serde_json::json;
use testkit::{Cluster, Result};

const POOL: &str = "apps.openyurt.io/nodepool";

#[tokio::test]
async fn a_key_that_both_want_goes_to_the_pool_and_comes_back_without_a_fight() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("nodelabeler").set("removalGrace=0s,rollout.batch=100%");
    let mut labeler = launcher.clone().set("labels.team=labelers,labels.own=labelers").start().await?;
    let pool_controller = cluster.controller("nodepool").set("rollout.batch=100%").start().await?;
    let (nodes, pools) = (cluster.objects("v1", "Node"), cluster.objects("apps.openyurt.io/v1beta2", "NodePool"));
    pools.create(json!({ "metadata": { "name": "edge" }, "spec": { "labels": { "team": "pools" } } })).await?;
    let join = async |pool| nodes.patch("late", json!({ "metadata": { "labels": { POOL: pool } } })).await;
    let expect = async |name, labels| nodes.expect(name, "/metadata/labels", labels).await;
    let in_pool = json!({ POOL: "edge", "team": "pools", "own": "labelers" });

    // On one Node the two race; on the other the labeler is first.
    nodes.create(json!({ "metadata": { "name": "racing", "labels": { POOL: "edge" } } })).await?;
    nodes.create(json!({ "metadata": { "name": "late" } })).await?;
    expect("late", json!({ "team": "labelers", "own": "labelers" })).await?;
    join(Some("edge")).await?;
    for name in ["racing", "late"] {
        expect(name, in_pool.clone()).await?;
        let event = cluster.expect_event(name, "KeyContested").await?;
        assert!(event.note.contains("label team is left to NodePool edge"), "{event:?}");
    }
    labeler.expect_metric(r#"nodelabeler_contested_nodes{key="team"}"#, 2).await?;
    for controller in [&labeler, &pool_controller] {
        controller.settle().await?;
        let writes = controller.writes()?;
        assert_eq!(
            writes.iter().filter(|write| write.resource == "nodes" && write.code == 200).count(),
            2,
            "{writes:?}"
        );
    }

    join(None).await?;
    expect("late", json!({ "team": "labelers", "own": "labelers" })).await?;
    join(Some("edge")).await?;
    expect("late", in_pool).await?;

    // What the pool puts back is still known to be the labeler's, which no longer wants it.
    labeler.stop().await?;
    let _labeler = launcher.set("labels.own=changed").start().await?;
    expect("late", json!({ POOL: "edge", "team": "pools", "own": "changed" })).await?;
    pools.patch("edge", json!({ "spec": { "labels": null } })).await?;
    for name in ["racing", "late"] {
        expect(name, json!({ POOL: "edge", "own": "changed" })).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_rule_that_selects_on_a_label_of_the_pool_that_it_assigns_settles_with_a_warning() -> Result {
    let cluster = Cluster::start().await?;
    let rules = json!([{ "selector": "!team", "labels": { POOL: "edge" } }]);
    let labeler = cluster.controller("nodelabeler").helm(&format!("--set-json=rules={rules}")).start().await?;
    let pool_controller = cluster.controller("nodepool").start().await?;
    let (nodes, pools) = (cluster.objects("v1", "Node"), cluster.objects("apps.openyurt.io/v1beta2", "NodePool"));
    let spec = json!({ "labels": { "team": "pools" }, "taints": [{ "key": "k", "effect": "NoExecute" }] });
    pools.create(json!({ "metadata": { "name": "edge" }, "spec": spec })).await?;
    nodes.create(json!({ "metadata": { "name": "one" } })).await?;

    cluster.expect_event("one", "PoolLoop").await?;
    for controller in [&labeler, &pool_controller] {
        controller.settle().await?;
        assert_eq!(controller.writes()?.iter().filter(|write| write.resource == "nodes").count(), 1);
    }
    let node = nodes.get("one").await?;
    assert_eq!(node["metadata"]["labels"], json!({ POOL: "edge", "team": "pools" }));
    assert_eq!(node["spec"]["taints"], spec["taints"]);
    Ok(())
}

#[tokio::test]
async fn a_label_that_passes_from_one_controller_to_the_other_is_never_off_the_node() -> Result {
    let cluster = Cluster::start().await?;
    let file = cluster.path().join("config.yaml");
    fs::write(&file, "labels: {to-pool: a}")?;
    let labeler = cluster.controller("nodelabeler").arg(format!("--config={}", file.display())).start().await?;
    let pool_controller = cluster.controller("nodepool").start().await?;
    let (nodes, pools) = (cluster.objects("v1", "Node"), cluster.objects("apps.openyurt.io/v1beta2", "NodePool"));
    let set_pool_labels = async |labels| pools.patch("edge", json!({ "spec": { "labels": labels } })).await;
    pools
        .create(json!({ "metadata": { "name": "edge" }, "spec": { "labels": { "same": "a", "other": "a" } } }))
        .await?;
    nodes.create(json!({ "metadata": { "name": "one", "labels": { POOL: "edge" } } })).await?;
    let labels = |other| json!({ POOL: "edge", "to-pool": "a", "same": "a", "other": other });
    let first = nodes.expect("one", "/metadata/labels", labels("a")).await?;

    // The labeler's half of the commit arrives first.
    fs::write(&file, "labels: {same: a, other: b}")?;
    labeler.expect_metric("nodelabeler_waiting_nodes", 1).await?;
    labeler.settle().await?;
    set_pool_labels(json!({ "to-pool": "a", "same": null, "other": null })).await?;
    nodes.expect("one", "/metadata/labels", labels("b")).await?;
    labeler.expect_metric("nodelabeler_waiting_nodes", 0).await?;

    // It passes back: a rule claims it, and then the pool drops it.
    fs::write(&file, "labels: {to-pool: a, rule: read}")?;
    nodes.expect("one", "/metadata/labels/rule", "read").await?;
    set_pool_labels(json!(null)).await?;
    nodes.expect("one", "/metadata/annotations/nodepool.openyurt.io~1previous-attributes", ()).await?;

    tokio::try_join!(labeler.settle(), pool_controller.settle())?;
    nodes.delete("one").await?;
    let since = first["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    let history = Api::<Node>::all(cluster.client()).watch(&WatchParams::default(), since).await?;
    let (mut history, mut versions) = (std::pin::pin!(history), 0);
    while let Some(WatchEvent::Modified(node)) = history.try_next().await? {
        assert!(["to-pool", "same", "other"].iter().all(|&key| node.labels().contains_key(key)), "{:?}", node.metadata);
        versions += 1;
    }
    assert!(versions > 0);
    Ok(())
}
