//! The grace and the pace with which labels are removed and changed.

use std::{fs, time::Instant};

use serde_json::json;
use testkit::{Cluster, Result, ensure, eventually};

use crate::Nodes;

const WAITING: &str = "nodelabeler_waiting_nodes";

#[tokio::test]
async fn by_default_a_moment_without_gpus_and_a_commit_take_nothing_away_while_additions_and_repairs_go_on() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, file) = (Nodes::of(&cluster), cluster.path().join("config.yaml"));
    let rule = "rules: [{where: {capacity: {nvidia.com/gpu: '>0'}}, labels: {gpu: present}}]";
    fs::write(&file, format!("labels: {{team: a, kept: a, dropped: a}}\n{rule}"))?;
    let launcher = cluster.controller("nodelabeler").arg(format!("--config={}", file.display()));
    let mut controller = launcher.start().await?;

    // A Node that has just registered does not wait, even to have a value replaced.
    let gpus = |count: &str| json!({ "capacity": { "nvidia.com/gpu": count } });
    nodes.0.create(json!({ "metadata": { "name": "one", "labels": { "team": "own" } }, "status": gpus("8") })).await?;
    let mut labels = json!({ "team": "a", "kept": "a", "dropped": "a", "gpu": "present" });
    nodes.expect("one", labels.clone()).await?;

    for (count, waiting) in [("0", 1), ("8", 0)] {
        nodes.0.patch_status("one", gpus(count)).await?;
        controller.expect_metric(WAITING, waiting).await?;
    }
    assert_eq!(controller.writes()?.len(), 1);

    fs::write(&file, format!("labels: {{team: b, kept: a, added: a}}\n{rule}"))?;
    labels["added"] = json!("a");
    nodes.expect("one", labels.clone()).await?;
    controller.restart().await?;
    controller.expect_metric(WAITING, 1).await?;
    nodes.label("one", json!({ "kept": "edited" })).await?;
    nodes.expect("one", labels).await?;

    let explained = launcher.run(&["explain", "one"]).await?.stdout;
    assert!(explained.contains("label dropped=a: it will be removed, after --removal-grace"), "{explained}");
    Ok(())
}

#[tokio::test]
async fn a_tenth_of_the_nodes_change_in_each_interval_and_a_revert_does_not_wait() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, file) = (Nodes::of(&cluster), cluster.path().join("config.yaml"));
    let expect = async |selector: &str, count: usize| {
        eventually(async || {
            let found = nodes.0.select(selector).await?.len();
            ensure!(found == count, "{found} Nodes have {selector}");
            Ok(())
        })
        .await
    };
    fs::write(&file, "labels: {team: a}")?;
    for number in 0..20 {
        nodes.register(&format!("node-{number}"), "", json!({})).await?;
    }
    let launcher = cluster.controller("nodelabeler").arg(format!("--config={}", file.display()));
    let mut controller = launcher.clone().set("removalGrace=1s,rollout.interval=1h").start().await?;
    expect("team=a", 20).await?;

    fs::write(&file, "labels: {team: typo}")?;
    expect("team=typo", 2).await?;
    controller.expect_metric(WAITING, 18).await?;
    controller.settle().await?;
    expect("team=typo", 2).await?;
    fs::write(&file, "labels: {team: a}")?;
    expect("team=a", 20).await?;
    controller.stop().await?;

    fs::write(&file, "{}")?;
    let started = Instant::now();
    let controller = launcher.set("removalGrace=1s,rollout.interval=1s,rollout.batch=7").start().await?;
    expect("team", 0).await?;
    assert!(started.elapsed().as_secs() >= 3, "a grace and two intervals took {:?}", started.elapsed());
    controller.expect_metric(WAITING, 0).await
}
