//! How kstatus judges a set, with `helm --wait` as the judge.

use std::fs;

use serde_json::json;
use testkit::{Cluster, Output, Result, Tool};

use crate::fleet::{Fleet, TOPOLOGY};

/// Installs or upgrades a chart that holds one set, and waits for it.
async fn helm_wait(cluster: &Cluster, dimension: &str, timeout: &str) -> Result<Output> {
    let chart = cluster.path().join("chart");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: sets, version: 0.1.0}")?;
    let (metadata, spec) = (json!({ "name": "fleet" }), json!({ "dimensions": [dimension] }));
    let set = json!({ "apiVersion": TOPOLOGY, "kind": "PartitionSet", "metadata": metadata, "spec": spec });
    fs::write(chart.join("templates/set.yaml"), set.to_string())?;

    let mut command = Tool::Helm.command()?;
    command.env_clear().env("HOME", cluster.path()).env("KUBECONFIG", cluster.kubeconfig());
    command.args(["upgrade", "--install", "--wait", "--timeout", timeout, "sets"]).arg(chart);
    Output::of(command).await
}

#[tokio::test]
async fn helm_tells_a_set_that_is_in_progress_from_one_that_is_applied_or_has_failed() -> Result {
    let cluster = Cluster::start().await?;
    let launcher = cluster.controller("partitionset");
    launcher.install().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu"]).await?;

    let unseen = helm_wait(&cluster, "region", "4s").await?;
    assert!(unseen.code == Some(1) && unseen.stderr.contains("InProgress"), "{unseen:?}");

    let _controller = launcher.start().await?;
    let applied = helm_wait(&cluster, "region", "60s").await?;
    assert_eq!(applied.code, Some(0), "{applied:?}");
    cluster.kubectl(&["wait", "--for=condition=Ready", "--timeout=0", "partitionset/fleet"])?;

    fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["%%"] } })).await?;
    fleet.sets.expect_condition("fleet", "Stalled", "True").await?;
    let invalid = helm_wait(&cluster, "%%", "4s").await?;
    assert!(invalid.code == Some(1) && invalid.stderr.contains("Failed"), "{invalid:?}");
    Ok(())
}
