//! Joining, moving and leaving, with the controller up and with it down.

use serde_json::{Value, json};
use testkit::{Controller, Result, example};

use crate::fixture::{Fixture, HOST_NETWORK_LABEL, POOL_LABEL, RECORD, SET_ONCE, TYPE_LABEL_POINTER, parse, writes_to};

#[tokio::test]
async fn a_node_follows_its_pool_through_edits_drift_and_a_move_and_leaves_as_it_came() -> Result {
    let (own, foreign) = ("zone=own gpu=own:NoSchedule", "own=1 @own=1 own=:NoSchedule");
    let test = Fixture::start().await?;
    test.pool("a", "zone=a tier=1 @note=a gpu=a:NoSchedule").await?;
    test.pool("b", "zone=b drain=:NoExecute").await?;
    test.node("one", "a", &format!("{own} {foreign}")).await?;
    test.node("undecided", "", "apps.openyurt.io/desired-nodepool=a").await?;
    let controller = test.launcher().start().await?;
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

    test.label("one", POOL_LABEL, Some("")).await?;
    test.expect_released("one", &format!("{own} {foreign}")).await?;
    test.pools.expect("b", "/status/nodes", Value::Null).await?;

    controller.settle().await?;
    assert_eq!(writes_to(&controller, "nodes")?, vec![("one".to_owned(), 200); 6], "one write for each step");
    assert_eq!(test.cluster.events("one").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn leaving_moving_and_deleting_are_cleaned_up_after_downtime_and_then_a_restart_is_silent() -> Result {
    let test = Fixture::start().await?;
    test.pool("a", "zone=a a=:NoSchedule").await?;
    test.pool("b", "zone=b").await?;
    test.pools.create(json!({ "metadata": { "name": "host" }, "spec": { "hostNetwork": true } })).await?;
    for (node, pool) in [("leaver", "a"), ("mover", "a"), ("orphan", "host")] {
        test.node(node, pool, "zone=own").await?;
    }
    let mut controller = test.launcher().start().await?;
    for node in ["leaver", "mover"] {
        test.expect(node, "zone=a a=:NoSchedule").await?;
    }
    test.expect("orphan", &format!("zone=own {HOST_NETWORK_LABEL}=true")).await?;
    test.pools.expect("a", "/status/nodes", ["leaver", "mover"]).await?;

    controller.stop().await?;
    test.label("leaver", POOL_LABEL, None).await?;
    test.label("mover", POOL_LABEL, Some("b")).await?;
    test.pools.delete("host").await?;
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
async fn a_node_may_name_a_missing_pool_with_a_warning_and_a_deleted_pool_releases_its_members() -> Result {
    let test = Fixture::start().await?;
    let controller = test.launcher().start().await?;
    test.node("one", "later", "own=1").await?;
    assert!(test.cluster.expect_event("one", "NodePoolNotFound").await?.note.contains("later"));
    controller.expect_metric("nodepool_orphaned_nodes", 1).await?;

    test.pool("later", "zone=a k=:NoExecute").await?;
    test.expect("one", "own=1 zone=a k=:NoExecute").await?;
    controller.expect_metric("nodepool_orphaned_nodes", 0).await?;

    test.pools.delete("later").await?;
    test.expect_released("one", "own=1").await?;
    assert_eq!(test.nodes.get("one").await?["metadata"]["labels"][POOL_LABEL], "later");
    Ok(())
}

#[tokio::test]
async fn the_examples_set_once_taint_is_applied_once_for_each_membership() -> Result {
    let (metadata, edge) =
        ("example.com/site=factory @example.com/contact=plant-operations", "example.com/edge=factory:NoSchedule");
    let starting = format!("{metadata} {edge} example.com/starting=:NoSchedule");
    let test = Fixture::start().await?;
    let mut controller = test.launcher().start().await?;
    test.cluster.apply(&example("nodepool")?).await?;
    test.pools.expect("factory", TYPE_LABEL_POINTER, "edge").await?;
    test.pools.expect("datacenter", TYPE_LABEL_POINTER, "cloud").await?;
    test.node("one", "factory", "").await?;
    test.expect("one", &starting).await?;

    test.set_taints("one", "").await?;
    test.expect("one", &format!("{metadata} {edge}")).await?;
    controller.restart().await?;
    test.pools.patch("factory", json!({ "spec": { "labels": { "new": "1" } } })).await?;
    test.expect("one", &format!("{metadata} {edge} new=1")).await?;

    test.pools.delete("factory").await?;
    test.expect("one", "").await?;
    controller.restart().await?;
    test.cluster.apply(&example("nodepool")?).await?;
    test.pools.patch("factory", json!({ "spec": { "labels": { "new": "1" } } })).await?;
    test.expect("one", &format!("{metadata} {edge} new=1")).await?;

    test.label("one", POOL_LABEL, Some("datacenter")).await?;
    test.expect("one", "example.com/site=datacenter").await?;
    test.label("one", POOL_LABEL, Some("factory")).await?;
    test.expect("one", &format!("{starting} new=1")).await?;

    test.pools.patch("factory", json!({ "metadata": { "annotations": { SET_ONCE: "typo" } } })).await?;
    assert!(test.cluster.expect_event("factory", "UnusedSetOnceKey").await?.note.contains("typo"));
    test.set_taints("one", edge).await?;
    test.expect("one", &format!("{starting} new=1")).await?;

    test.label("one", POOL_LABEL, None).await?;
    test.expect_released("one", "").await
}
