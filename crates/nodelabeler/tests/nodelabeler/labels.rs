//! Labels follow the Node and the flags.

use serde_json::json;
use testkit::{Cluster, Proxy, Result, Verdict, ensure, eventually};

use crate::{DISTRIBUTION, Nodes, UNPACED};

#[tokio::test]
async fn each_node_is_labelled_with_one_write_and_then_left_alone() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    nodes.register("before", "Ubuntu 24.04.3 LTS", json!({ "team": "old", "foreign": "x" })).await?;
    let launcher = cluster
        .controller("nodelabeler")
        .set(UNPACED)
        .arg(r#"-node-labels={"team":"a","node-role.kubernetes.io/worker":""}"#);
    let mut controller = launcher.start().await?;
    let longest = format!("{0}.{0}.{0}.{1}", "n".repeat(63), "n".repeat(61));
    nodes.register(&longest, "Talos (v1.11.2)", json!({})).await?;

    let role = "node-role.kubernetes.io/worker";
    nodes.expect("before", json!({ "team": "a", role: "", DISTRIBUTION: "ubuntu", "foreign": "x" })).await?;
    nodes.expect(&longest, json!({ "team": "a", role: "", DISTRIBUTION: "talos" })).await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?.len(), 2);
    controller.expect_metric(r#"nodelabeler_nodes{distribution="talos"}"#, 1).await?;

    // The repair shows that the heartbeat and the annotation before it were seen.
    let requests = controller.requests()?.len();
    nodes.0.patch_status("before", json!({ "conditions": [{ "type": "Ready", "status": "True" }] })).await?;
    nodes.0.patch("before", json!({ "metadata": { "annotations": { "note": "x" } } })).await?;
    nodes.label(&longest, json!({ "team": null })).await?;
    nodes.0.expect(&longest, "/metadata/labels/team", "a").await?;
    controller.settle().await?;
    assert_eq!(controller.requests()?.len(), requests + 1);

    controller.restart().await?;
    controller.expect_metric(r#"controller_runtime_reconcile_total{result="success"}"#, 2).await?;
    assert_eq!(controller.writes()?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn an_unknown_os_is_a_state_with_one_warning_and_the_label_follows_the_image() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    let controller = cluster.controller("nodelabeler").set(UNPACED).set("labels.team=a").start().await?;

    nodes.register("one", "", json!({})).await?;
    nodes.expect("one", json!({ "team": "a" })).await?;
    nodes.report_image("one", "Debian GNU/Linux 13 (trixie)").await?;
    nodes.expect("one", json!({ "team": "a", DISTRIBUTION: "debian" })).await?;
    assert_eq!(cluster.events("one").await?, []);

    nodes.report_image("one", "Plan 9").await?;
    nodes.expect("one", json!({ "team": "a" })).await?;
    let event = cluster.expect_event("one", "ApplyingLabelsFailed").await?;
    assert_eq!((event.type_.as_str(), event.reporter.as_str()), ("Warning", "kkp-node-labeler"));
    assert!(event.note.ends_with(r#"from image name "Plan 9""#), "{event:?}");
    controller.expect_metric(r#"nodelabeler_unknown_image_nodes{os_image="Plan 9"}"#, 1).await?;

    nodes.label("one", json!({ "team": "b" })).await?;
    nodes.expect("one", json!({ "team": "a" })).await?;
    controller.settle().await?;
    assert_eq!(cluster.events("one").await?, [event]);
    assert_eq!(controller.metric("workqueue_retries_total").await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn taking_over_changes_no_right_label_and_later_removes_only_what_is_ours() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    let as_left = json!({ "env": "prod", "team": "a", "tier": "gold", DISTRIBUTION: "rhel", "leftover": "x" });
    for name in ["stays", "edited", "leaves"] {
        nodes.register(name, "Red Hat Enterprise Linux 9.4 (Plow)", as_left.clone()).await?;
    }
    let launcher =
        cluster.controller("nodelabeler").set(UNPACED).set("targetNodeSelector=env=prod").set("labels.team=a");
    let mut controller = launcher.clone().set("labels.tier=gold").start().await?;
    for name in ["stays", "edited", "leaves"] {
        let node = nodes.0.wait(name, |node| node["metadata"]["annotations"].is_object()).await?;
        assert_eq!(node["metadata"]["labels"], as_left);
    }
    controller.stop().await?;

    nodes.label("edited", json!({ "tier": "silver" })).await?;
    nodes.label("leaves", json!({ "env": "dev" })).await?;
    let _controller = launcher.set("removeLabels={leftover}").start().await?;
    nodes.expect("stays", json!({ "env": "prod", "team": "a", DISTRIBUTION: "rhel", "tier": "gold" })).await?;
    nodes.expect("edited", json!({ "env": "prod", "team": "a", DISTRIBUTION: "rhel", "tier": "silver" })).await?;
    let left = nodes.0.expect("leaves", "/metadata/annotations", ()).await?;
    let as_found = json!({ "env": "dev", "team": "a", "tier": "gold", DISTRIBUTION: "rhel", "leftover": "x" });
    assert_eq!(left["metadata"]["labels"], as_found);
    Ok(())
}

#[tokio::test]
async fn repairs_of_a_contested_key_slow_down_and_are_reported_while_other_keys_go_on() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    let controller = cluster.controller("nodelabeler").set("labels.team=a,labels.calm=a").start().await?;
    nodes.register("one", "", json!({})).await?;

    let mut repaired_at = Vec::new();
    for _ in 0..5 {
        nodes.0.expect("one", "/metadata/labels/team", "a").await?;
        repaired_at.push(std::time::Instant::now());
        nodes.label("one", json!({ "team": "rival" })).await?;
    }
    nodes.label("one", json!({ "calm": null })).await?;
    nodes.0.expect("one", "/metadata/labels/calm", "a").await?;
    nodes.expect("one", json!({ "team": "a", "calm": "a" })).await?;
    // The fourth and fifth repairs waited 2 s and 4 s after the one before.
    assert!(repaired_at[2].elapsed().as_secs() >= 6, "{:?}", repaired_at[2].elapsed());

    assert!(cluster.expect_event("one", "KeyContested").await?.note.contains("label team"));
    controller.expect_metric(r#"nodelabeler_contested_nodes{key="team"}"#, 1).await?;
    assert_eq!(controller.metric(r#"nodelabeler_contested_nodes{key="calm"}"#).await?, None);
    Ok(())
}

#[tokio::test]
async fn two_releases_keep_their_own_labels_and_do_not_fight() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    nodes.register("one", "", json!({})).await?;
    let first = cluster.controller("nodelabeler").release("first").set("labels.a=1,labels.both=first").start().await?;
    nodes.expect("one", json!({ "a": "1", "both": "first" })).await?;

    let second =
        cluster.controller("nodelabeler").release("second").set("labels.b=2,labels.both=second").start().await?;
    let event = cluster.expect_event("one", "KeyContested").await?;
    assert!(event.note.contains("label both is left to nodelabeler installation quintet.first"), "{event:?}");
    second.settle().await?;
    nodes.expect("one", json!({ "a": "1", "b": "2", "both": "first" })).await?;
    assert_eq!((first.writes()?.len(), second.writes()?.len()), (1, 1));

    // As after a renaming of the release: a label that is listed for removal has another holder.
    let renamed = cluster.controller("nodelabeler").release("second").set("labels.b=2,removeLabels={a}");
    let plan = renamed.run(&["plan"]).await?.stdout;
    let warning = "label a is left to nodelabeler installation quintet.first, and is not removed";
    assert!(plan.contains(warning) && plan.contains("cleanup --installation=quintet.first"), "{plan}");
    Ok(())
}

#[tokio::test]
async fn a_refused_write_is_reported_and_retried_while_other_nodes_go_on() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, proxy) = (Nodes::of(&cluster), Proxy::start(&cluster).await?);
    proxy.intercept(|request| match request.uri.path() {
        "/api/v1/nodes/refused" => Verdict::Refuse(403.try_into().unwrap()),
        _ => Verdict::Pass,
    });
    let launcher = cluster.controller("nodelabeler").set("labels.team=a,reconcile.minRetryDelay=50ms");
    let controller = launcher.through(&proxy).start().await?;
    for name in ["refused", "other"] {
        nodes.register(name, "", json!({})).await?;
    }

    nodes.expect("other", json!({ "team": "a" })).await?;
    eventually(async || {
        ensure!(controller.metric("nodelabeler_write_failures_total").await? >= Some(3.0));
        Ok(())
    })
    .await?;
    proxy.heal();
    nodes.expect("refused", json!({ "team": "a" })).await?;
    let event = cluster.expect_event("refused", "ApplyingLabelsFailed").await?;
    assert_eq!(event.note, "failed to update node: the proxy answered 403 Forbidden");
    assert_eq!(cluster.events("refused").await?, [event]);
    Ok(())
}
