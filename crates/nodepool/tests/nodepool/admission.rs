//! The admission policies of both node controllers' charts, tried as a kubelet.

use std::fs;

use serde_json::{Value, json};
use testkit::{Chart, Cluster, Result, ensure, eventually};

use crate::fixture::{EXTRAS, Fixture, POOL_LABEL, RECORD, SET_ONCE, attributes, node, parse};

const LABELER_RECORD: &str = "nodelabeler.quintet.internal/default";

fn as_kubelet(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    cluster.kubectl(&[&["--as=system:node:one", "--as-group=system:nodes"], arguments].concat())
}

/// Registers a Node as a kubelet, and returns what the API server made of it.
fn register(cluster: &Cluster, mut node: Value, dry_run: &str) -> Result<Value> {
    (node["apiVersion"], node["kind"]) = (json!("v1"), json!("Node"));
    let file = cluster.path().join("node.json");
    fs::write(&file, node.to_string())?;
    let arguments =
        ["create", "--validate=false", "-o=json", &format!("--dry-run={dry_run}"), &format!("-f={}", file.display())];
    Ok(serde_json::from_str(&as_kubelet(cluster, &arguments)?)?)
}

fn patch(cluster: &Cluster, subresource: &str, metadata: &Value) -> Result<String> {
    let (subresource, patch) = (format!("--subresource={subresource}"), json!({ "metadata": metadata }).to_string());
    as_kubelet(cluster, &["patch", "node", "one", "--dry-run=server", "--type=merge", &subresource, "-p", &patch])
}

fn ensure_denied<T: std::fmt::Debug>(result: Result<T>, chart: &str) -> Result {
    let result = result.map_err(|error| error.to_string());
    let by_chart = |error: &String| error.contains(&format!("'{chart}.quintet'")) && error.contains("a kubelet may");
    ensure!(result.as_ref().is_err_and(by_chart), "not denied by {chart}: {result:?}");
    Ok(())
}

#[tokio::test]
async fn a_node_registers_with_its_set_once_taints_and_its_kubelet_cannot_move_it_or_forge_a_record() -> Result {
    let mutating =
        ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];
    let test = Fixture::on(Cluster::start_with(&mutating).await?, "v1beta2");
    let cluster = &test.cluster;
    cluster.kubectl(&[
        "create",
        "clusterrole",
        "kubelet",
        "--verb=get,create,patch",
        "--resource=nodes,nodes/status",
    ])?;
    cluster.kubectl(&["create", "clusterrolebinding", "kubelet", "--clusterrole=kubelet", "--group=system:nodes"])?;
    test.launcher().install().await?;
    let spec = parse("zone=a boot=1:NoSchedule boot=2:NoSchedule boot=:NoExecute k=:NoSchedule");
    test.pools
        .create(json!({ "metadata": { "name": "a", "annotations": { SET_ONCE: "other, boot" } }, "spec": spec }))
        .await?;
    test.pool("plain", "k=:NoSchedule").await?;

    // The default values keep kubelets out.
    test.node("one", "plain", "").await?;
    let moved = json!({ "labels": { POOL_LABEL: "a" } });
    eventually(async || ensure_denied(patch(cluster, "", &moved), "nodepool")).await?;
    test.nodes.delete("one").await?;

    let launcher = test.launcher().helm("--values=deploy/values/nodepool-fleet.yaml");
    let launcher = launcher.helm("--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy");
    launcher.install().await?;

    let words = |text: &str| text.split_whitespace().map(str::to_owned).collect();
    let starting = "boot=1:NoSchedule boot=:NoExecute own=:NoSchedule";
    let forged = |pool: &str, key: &str, text: &str| node("one", pool, &format!("@{key}={text}"));
    eventually(async || {
        let admitted = register(cluster, node("one", "a", "own=:NoSchedule boot=kubelet:NoSchedule"), "server")?;
        ensure!(attributes(&admitted) == words(starting), "{admitted}");
        ensure_denied(register(cluster, forged("a", EXTRAS, "{}"), "server"), "nodepool")
    })
    .await?;
    for pool in ["", "plain", "absent"] {
        let admitted = register(cluster, node("one", pool, ""), "server")?;
        assert_eq!([&admitted["spec"]["taints"], &admitted["metadata"]["annotations"]], [&Value::Null; 2]);
    }
    for record in [r#"{"labels":{"a":"1"}}"#, r#"{"taints":[{"key":"k","value":"","effect":"NoSchedule"}]}"#] {
        ensure_denied(register(cluster, forged("plain", RECORD, record), "server"), "nodepool")?;
    }
    let restored = test.nodes.create(node("restored", "a", &format!("@{RECORD}={{}}"))).await?;
    assert_eq!(restored["spec"]["taints"], Value::Null);

    // The agent is quicker than the controller, which is not even running.
    let registered = register(cluster, node("one", "a", ""), "none")?;
    assert_eq!(attributes(&registered), words("boot=1:NoSchedule boot=:NoExecute"));
    test.set_taints("one", "").await?;
    let _controller = launcher.start().await?;
    test.expect("one", "zone=a k=:NoSchedule").await?;

    let harmless = json!({ "labels": { "own": "1" }, "annotations": { "own": "1" } });
    let forgery = json!({ "annotations": { LABELER_RECORD: "{}" } });
    for subresource in ["", "status"] {
        patch(cluster, subresource, &harmless)?;
        for metadata in [
            json!({ "labels": { POOL_LABEL: "plain" } }),
            json!({ "labels": null }),
            json!({ "annotations": { RECORD: "{}" } }),
            json!({ "annotations": { EXTRAS: null } }),
            json!({ "annotations": { "quintet.internal/rollout-skip": "true" } }),
            forgery.clone(),
        ] {
            ensure_denied(patch(cluster, subresource, &metadata), "nodepool")?;
        }
    }

    // The labeler's policy works alone, and admits the record of a new Node.
    cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "nodepool.quintet"])?;
    cluster.controller("nodelabeler").set("admission.protectNodes=true").binaries(cluster.path()).install().await?;
    eventually(async || ensure_denied(patch(cluster, "status", &forgery), "nodelabeler")).await?;
    patch(cluster, "", &harmless)?;
    assert!(register(cluster, node("two", "a", ""), "server")?["metadata"]["annotations"][RECORD].is_string());
    Ok(())
}

#[test]
fn the_mutating_policy_is_left_out_where_only_its_alpha_is_served() -> Result {
    for (version, count) in [("v1alpha1", 0), ("v1beta1", 1)] {
        let served = format!("--api-versions=admissionregistration.k8s.io/{version}/MutatingAdmissionPolicy");
        let chart =
            Chart::render("nodepool", "pools", "quintet", &[&served, "--set=admission.taintAtRegistration=true"])?;
        assert_eq!(chart.all("MutatingAdmissionPolicy").count(), count, "{version}");
    }
    Ok(())
}
