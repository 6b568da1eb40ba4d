//! Joining, moving and leaving, with the controller up and with it down.

use serde_json::{Value, json};
use testkit::{Controller, Result, example};

use crate::fixture::{
    Fixture, HOST_NETWORK_LABEL, POOL_LABEL, RECORD, SET_ONCE, TYPE_LABEL_POINTER, ZONE, parse, writes_to,
};

#[tokio::test]
async fn a_node_follows_its_pool_through_edits_drift_and_a_move_and_leaves_as_it_came() -> Result {
    let (own, foreign) = ("zone=own gpu=own:NoSchedule", "own=1 @own=1 own=:NoSchedule");
    let test = Fixture::start().await?;
    test.pool("a", "zone=a tier=1 @note=a gpu=a:NoSchedule").await?;
    test.pool("b", "zone=b drain=:NoExecute").await?;
    test.node("one", "a", &format!("{own} {foreign}")).await?;
    test.node("undecided", "", "apps.openyurt.io/desired-nodepool=a").await?;
    let controller = test.unpaced().start().await?;
    test.expect("one", &format!("zone=a tier=1 @note=a gpu=a:NoSchedule {foreign}")).await?;
    test.pools.expect("a", "/status/nodes", ["one"]).await?;

    test.pool("a", "zone=a tier=2 gpu=a:NoSchedule").await?;
    let edited = format!("zone=a tier=2 gpu=a:NoSchedule {foreign}");
    test.expect("one", &edited).await?;

    let taints = &parse(foreign)["taints"];
    let drift = json!({ "metadata": { "labels": { "zone": "x" } }, "spec": { "taints": taints } });
    test.nodes.patch("one", drift).await?;
    test.expect("one", &edited).await?;
    test.nodes.patch("one", json!({ "metadata": { "annotations": { RECORD: null } } })).await?;
    controller.expect_metric("nodepool_repairs_total", 3).await?;

    test.label("one", POOL_LABEL, Some("b")).await?;
    test.expect("one", &format!("zone=b drain=:NoExecute gpu=own:NoSchedule {foreign}")).await?;
    test.pools.expect("a", "/status/nodes", Value::Null).await?;
    test.pools.expect("b", "/status/nodes", ["one"]).await?;
    let event = test.cluster.expect_event("one", "NodePoolChanged").await?;
    assert_eq!((event.type_.as_str(), event.reporter.as_str()), ("Warning", "nodepool-controller"));
    assert_eq!(event.note, "Node one moved from NodePool a to NodePool b");

    controller.settle().await?;
    assert_eq!(writes_to(&controller, "nodes")?, vec![("one".to_owned(), 200); 5], "one write for each step");

    test.label("one", POOL_LABEL, Some("")).await?;
    test.expect_released("one", &format!("{own} {foreign}")).await?;
    test.pools.expect("b", "/status/nodes", Value::Null).await?;

    controller.settle().await?;
    assert!(writes_to(&controller, "nodes")?.len() <= 7, "a leaver notes its pool while it waits, and is released");
    assert_eq!(test.cluster.events("one").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn leaving_and_moving_are_cleaned_up_after_downtime_and_then_a_restart_is_silent() -> Result {
    let test = Fixture::start().await?;
    test.pool("a", "zone=a a=:NoSchedule").await?;
    test.pool("b", "zone=b").await?;
    test.pools.create(json!({ "metadata": { "name": "host" }, "spec": { "hostNetwork": true } })).await?;
    for (node, pool) in [("leaver", "a"), ("mover", "a"), ("orphan", "host")] {
        test.node(node, pool, "zone=own").await?;
    }
    let mut controller = test.unpaced().start().await?;
    for node in ["leaver", "mover"] {
        test.expect(node, "zone=a a=:NoSchedule").await?;
    }
    test.expect("orphan", &format!("zone=own {HOST_NETWORK_LABEL}=true")).await?;
    test.pools.expect("a", "/status/nodes", ["leaver", "mover"]).await?;

    controller.stop().await?;
    test.label("leaver", POOL_LABEL, None).await?;
    test.label("mover", POOL_LABEL, Some("b")).await?;
    test.pools.delete("host").await?;
    test.label("orphan", POOL_LABEL, None).await?;
    controller.restart().await?;

    test.expect_released("leaver", "zone=own").await?;
    test.expect("mover", "zone=b").await?;
    test.expect_released("orphan", "zone=own").await?;
    test.pools.expect("a", "/status/nodes", Value::Null).await?;
    test.pools.expect("b", "/status/nodes", ["mover"]).await?;
    test.expect_ready("b", "True", "Synced").await?;

    controller.settle().await?;
    let single_object_requests = |controller: &Controller| -> Result<usize> {
        let requests = controller.requests()?;
        Ok(requests.iter().filter(|request| request.resource.starts_with("node") && request.verb != "list").count())
    };
    let before = single_object_requests(&controller)?;
    controller.restart().await?;
    controller.expect_metric(r#"controller_runtime_reconcile_total{result="success"}"#, 5).await?;
    controller.settle().await?;
    assert_eq!(single_object_requests(&controller)?, before);
    Ok(())
}

#[tokio::test]
async fn members_of_a_pruned_pool_keep_everything_until_their_label_goes_or_cleanup_releases_them() -> Result {
    let (test, given) = (Fixture::start().await?, "own=1 zone=a k=:NoExecute");
    let controller = test.launcher().start().await?;
    test.node("one", "later", "own=1").await?;
    assert!(test.cluster.expect_event("one", "NodePoolNotFound").await?.note.contains("later"));
    controller.expect_metric("nodepool_orphaned_nodes", 1).await?;
    for pool in ["later", "other"] {
        test.pool(pool, "zone=a k=:NoExecute").await?;
        test.pools.expect(pool, TYPE_LABEL_POINTER, "edge").await?;
    }
    for (node, pool) in [("two", "later"), ("three", "later"), ("bystander", "other")] {
        test.node(node, pool, "own=1").await?;
    }
    for node in ["one", "two", "three", "bystander"] {
        test.expect(node, given).await?;
    }
    controller.expect_metric("nodepool_orphaned_nodes", 0).await?;

    // A rename is a prune. So is the deletion of the CRD, and a typo in a Node's label is no release either.
    test.pools.delete("later").await?;
    test.pool("renamed", "zone=a k=:NoExecute").await?;
    test.label("three", POOL_LABEL, Some("renmaed")).await?;
    controller.expect_metric("nodepool_orphaned_nodes", 3).await?;
    test.cluster.kubectl(&["delete", "crd", "nodepools.apps.openyurt.io"])?;
    assert!(test.cluster.expect_event("bystander", "NodePoolNotFound").await?.note.contains("cleanup --pool other"));
    controller.expect_log("watch failed").await?;
    for node in ["one", "two", "three", "bystander"] {
        test.expect(node, given).await?;
    }

    test.label("one", POOL_LABEL, None).await?;
    test.expect("one", "own=1").await?;
    let launcher = test.launcher().set("crds.enabled=false");
    assert_eq!(launcher.run(&["cleanup", "--pool", "later"]).await?.stdout, "two: released\n");
    test.expect_released("two", "own=1").await?;
    assert_eq!(test.nodes.get("two").await?["metadata"]["labels"][POOL_LABEL], "later");
    let typo = launcher.run(&["cleanup", "--pool", "ohter"]).await?;
    assert!(typo.code == Some(2) && typo.stderr.contains("no Node names the NodePool ohter"), "{typo:?}");
    test.expect("bystander", given).await.map(drop)
}

#[tokio::test]
async fn a_set_once_taint_reaches_only_nodes_that_start_whatever_is_added_renamed_or_misspelt() -> Result {
    let working = "example.com/site=factory @example.com/contact=plant-operations example.com/edge=factory:NoSchedule";
    let test = Fixture::start().await?;
    let mut controller = test.launcher().start().await?;
    let manifests = example("nodepool")?;
    test.cluster.apply(&manifests).await?;
    test.pools.expect("factory", TYPE_LABEL_POINTER, "edge").await?;
    test.pools.expect("datacenter", TYPE_LABEL_POINTER, "cloud").await?;
    test.node("one", "factory", "").await?;
    test.expect("one", &format!("{working} example.com/starting=:NoSchedule")).await?;
    test.set_taints("one", "").await?;
    test.expect("one", working).await?;
    controller.restart().await?;

    // A new label shows that the controller has acted on each commit.
    let mut commits = 0;
    let mut commit = async |pool: &str, manifests: String| {
        commits += 1;
        let labels: Vec<_> = (1..=commits).map(|number| format!("commit-{number}")).collect();
        let yaml: String = labels.iter().flat_map(|key| ["    ", key, ": ''\n"]).collect();
        test.cluster.apply(&manifests.replace("  labels:\n", &format!("  labels:\n{yaml}"))).await?;
        test.label("one", POOL_LABEL, Some(pool)).await?;
        test.expect("one", &format!("{working} {}=", labels.join("= "))).await
    };
    commit("factory", manifests.replace("set-once-taints", "set-once-taint")).await?;
    test.expect_ready("factory", "False", "InvalidRollout").await?;
    commit("factory", manifests.replace("taints: example.com/starting", "taints: example.com/startnig")).await?;
    assert!(test.cluster.expect_event("factory", "UnusedSetOnceKey").await?.note.contains("startnig"));
    test.pools.delete("factory").await?;
    commit("factory", manifests.clone()).await?;
    let another = manifests.replace("example.com/starting", "example.com/another");
    commit("factory", another.clone()).await?;
    commit("plant", another.replace("name: factory", "name: plant")).await?;
    assert_eq!(test.pools.get("plant").await?["metadata"]["annotations"][SET_ONCE], "example.com/another");

    test.node("two", "plant", "").await?;
    test.nodes.wait("two", |node| node["spec"]["taints"][1]["key"] == "example.com/another").await?;
    test.expect_ready("plant", "True", "Synced").await.map(drop)
}

#[tokio::test]
async fn keys_of_kubernetes_are_refused_and_those_of_the_cloud_are_set_where_absent_unless_a_flag_allows_more() -> Result
{
    let (test, cloud) = (Fixture::start().await?, format!("{ZONE}=cloud karpenter.sh/nodepool=cloud"));
    let (wanted, role) = (cloud.replace("=cloud", "=pool"), "node-role.kubernetes.io/control-plane");
    let mut controller = test.launcher().start().await?;
    test.pool("a", &wanted).await?;
    test.node("bare", "a", "").await?;
    test.node("cloud", "a", &cloud).await?;
    test.pools.expect("a", "/status/syncedNodeNum", 2).await?;
    for refused in ["node.kubernetes.io/out-of-service=:NoExecute", &format!("{role}=:NoSchedule"), &format!("{role}=")]
    {
        test.pool("a", &format!("{wanted} {refused}")).await?;
        assert!(test.expect_ready("a", "False", "InvalidSpec").await?.contains("--allow-reserved-keys"));
    }
    test.expect("bare", &wanted).await?;
    test.expect_released("cloud", &cloud).await?;

    controller.stop().await?;
    let _controller = test.launcher().set(&format!("allowReservedKeys={{{role},{ZONE}}}")).start().await?;
    test.expect("cloud", &format!("{role}= {ZONE}=pool karpenter.sh/nodepool=cloud")).await.map(drop)
}
