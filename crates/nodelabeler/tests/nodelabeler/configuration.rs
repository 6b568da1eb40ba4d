//! The configuration file.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::json;
use testkit::{Cluster, Result, example};

use crate::{DISTRIBUTION, Nodes, UNPACED};

const IN_FORCE: &str = "nodelabeler_config_last_reload_successful";

/// Updates `config.yaml` as the kubelet updates a mounted ConfigMap.
fn swap_in(mount: &Path, revision: &str, yaml: &str) -> Result {
    fs::create_dir(mount.join(revision))?;
    fs::write(mount.join(revision).join("config.yaml"), yaml)?;
    symlink(revision, mount.join("..data_tmp"))?;
    Ok(fs::rename(mount.join("..data_tmp"), mount.join("..data"))?)
}

#[tokio::test]
async fn the_example_rules_reach_the_nodes_through_the_chart() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("nodelabeler").helm("--values=deploy/values/nodelabeler-rules.yaml");
    let _controller = launcher.start().await?;
    cluster.apply(&example("nodelabeler")?).await?;

    let (nodes, team) = (Nodes::of(&cluster), "example.com/team");
    let gpu = json!({ DISTRIBUTION: "ubuntu", team: "platform", "example.com/rack": "r7", "example.com/tier": "training", "node-role.kubernetes.io/gpu": "" });
    nodes.expect("gpu-r7-01", gpu).await?;
    nodes.expect("web-01", json!({ DISTRIBUTION: "amzn2023", team: "platform", "example.com/kernel": "6.12" })).await?;
    Ok(())
}

#[tokio::test]
async fn a_changed_file_is_reloaded_and_a_broken_or_vanished_one_removes_nothing() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, mount) = (Nodes::of(&cluster), tempfile::tempdir()?);
    let (mount, file) = (mount.path(), mount.path().join("config.yaml"));
    swap_in(mount, "first", "labels: {kept: a, dropped: a}")?;
    symlink("..data/config.yaml", &file)?;
    nodes.register("one", "Plan 9", json!({})).await?;
    let controller =
        cluster.controller("nodelabeler").set(UNPACED).arg(format!("--config={}", file.display())).start().await?;
    nodes.expect("one", json!({ "kept": "a", "dropped": "a" })).await?;

    swap_in(mount, "second", "labels: {kept: b}\ndistributions: [{contains: plan 9, value: plan9}]")?;
    let good = json!({ "kept": "b", DISTRIBUTION: "plan9" });
    nodes.expect("one", good.clone()).await?;

    swap_in(mount, "broken", "labels:\n  kept: c\n  not a key: c\n")?;
    assert!(controller.expect_log("not a valid key").await?.contains("line 3"));
    controller.expect_metric(IN_FORCE, 0).await?;
    swap_in(mount, "empty", "")?;
    controller.expect_log("the file is empty").await?;
    fs::remove_file(&file)?;
    controller.expect_log("No such file").await?;

    nodes.register("two", "Plan 9", json!({})).await?;
    nodes.expect("two", good.clone()).await?;
    nodes.expect("one", good).await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?.len(), 3);

    fs::write(&file, "labels: {kept: d}")?;
    nodes.expect("one", json!({ "kept": "d" })).await?;
    controller.expect_metric(IN_FORCE, 1).await
}
