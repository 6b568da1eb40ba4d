//! `plan` as a check in CI, and how it reads files. All three controllers share most of that.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Cluster, Output, Result};

use crate::Nodes;

const RECORD: &str = "nodelabeler.quintet.internal/quintet.nodelabeler";

/// A folder with `nodes.json`, a dump of twenty Nodes on which a Helm release has set `gpu=yes`.
fn repository() -> Result<TempDir> {
    let node = |number| {
        let annotations = json!({ RECORD: r#"{"labels":{"gpu":"yes"}}"# });
        let metadata =
            json!({ "name": format!("node-{number:02}"), "labels": { "gpu": "yes" }, "annotations": annotations });
        json!({ "metadata": metadata })
    };
    let folder = tempfile::tempdir()?;
    let list = json!({ "apiVersion": "v1", "kind": "NodeList", "items": (0..20).map(node).collect::<Value>() });
    fs::write(folder.path().join("nodes.json"), list.to_string())?;
    Ok(folder)
}

async fn plan(folder: &TempDir, config: &str, arguments: &str) -> Result<Output> {
    fs::write(folder.path().join("config"), config)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodelabeler"));
    command.env_clear().current_dir(folder).args(["plan", "--config=config", "--offline"]).args(arguments.split(' '));
    Output::of(command).await
}

fn pod(name: &str, owner: (&str, &str), mut spec: Value) -> Value {
    let owners = json!([{ "apiVersion": "apps/v1", "kind": owner.0, "name": owner.1, "uid": "1" }]);
    let labels = json!({ "pod-template-hash": "5d8f" });
    spec["nodeName"] = json!("node-00");
    spec["containers"] = json!([{ "name": "main", "image": "none" }]);
    let metadata = json!({ "name": name, "namespace": "default", "labels": labels, "ownerReferences": owners });
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec })
}

fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
    let terms = json!([{ "matchExpressions": [{ "key": key, "operator": operator, "values": values }] }]);
    json!({ "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } } })
}

#[tokio::test]
async fn the_summary_groups_nodes_and_names_workloads_and_only_the_chosen_effects_fail() -> Result {
    let folder = repository()?;
    let pods = [
        pod("a", ("DaemonSet", "driver"), requiring("gpu", "In", &["yes"])),
        pod("b", ("DaemonSet", "logs"), requiring("quiet", "DoesNotExist", &[])),
        pod("c", ("ReplicaSet", "train-5d8f"), json!({ "nodeSelector": { "gpu": "yes" } })),
        pod("d", ("StatefulSet", "db"), json!({})),
    ];
    fs::write(folder.path().join("pods.json"), json!({ "kind": "List", "items": pods }).to_string())?;

    let summary = plan(&folder, "{}", "--summary -f nodes.json pods.json").await?;
    assert_eq!(
        summary.stdout,
        "~ 20 Nodes (node-00, node-01, node-02, ...)
    - label gpu=yes
rollout: 20 of the Nodes would lose a label, 2 at a time after a grace of 5m; that takes 9m 30s
warning: this is for the installation quintet.nodelabeler, the only one that the Nodes have records of
! DaemonSet default/driver: 1 pod evicted
! Deployment default/train: 1 pod could not be scheduled there again
20 objects would change. Effects: evict, remove.
"
    );
    let comment = plan(&folder, "{}", "-o markdown -f nodes.json").await?.stdout;
    assert!(comment.starts_with("**20 objects would change. Effects: remove.**\n\n```diff\n~ 20 Nodes"), "{comment}");
    assert!(comment.contains("no pod was found") && comment.ends_with("\n```\n"), "{comment}");

    for (config, flag, code) in [
        ("labels: {gpu: 'yes'}", "--summary", 0),
        ("labels: {gpu: 'yes', team: a}", "--summary", 1),
        ("labels: {gpu: 'yes', team: a}", "--fail-on=evict,close,remove", 0),
        ("labels: {gpu: 'yes', quiet: a}", "--fail-on=evict", 1),
        ("labels: {gpu: other}", "--fail-on=remove", 1),
        ("labels: {gpu: other}", "--fail-on=close", 0),
    ] {
        let output = plan(&folder, config, &format!("{flag} -f nodes.json pods.json")).await?;
        assert_eq!(output.code, Some(code), "{config} {flag}: {output:?}");
    }
    Ok(())
}

#[tokio::test]
async fn pods_come_from_the_cluster_and_pruning_keeps_only_the_nodes_of_the_files() -> Result {
    let cluster = Cluster::start().await?;
    for name in ["node-00", "node-01"] {
        Nodes::of(&cluster).register(name, "", json!({ "gpu": "yes" })).await?;
    }
    cluster.apply_object(pod("a", ("DaemonSet", "driver"), requiring("gpu", "Exists", &[]))).await?;
    let launcher = cluster.controller("nodelabeler").set("removeLabels={gpu}");
    let without_rights = launcher.run(&["plan", "--summary"]).await?.stdout;
    assert!(without_rights.contains("warning: cannot list pods"), "{without_rights}");
    let no_verdict = launcher.run(&["plan", "--fail-on=evict"]).await?;
    assert!(no_verdict.code == Some(2) && no_verdict.stderr.contains("cannot list pods"), "{no_verdict:?}");

    let file = cluster.path().join("node.yaml");
    fs::write(&file, "{apiVersion: v1, kind: Node, metadata: {name: node-00}}")?;
    let as_admin = launcher.arg(format!("--kubeconfig={}", cluster.kubeconfig().display()));
    let summary = as_admin.run(&["plan", "--summary", "--prune", "-f", &file.to_string_lossy()]).await?.stdout;
    assert!(summary.starts_with("~ Node node-00\n    - label gpu=yes\n"), "{summary}");
    assert!(summary.contains("! DaemonSet default/driver: 1 pod evicted\n1 object would"), "{summary}");
    Ok(())
}

#[tokio::test]
async fn nothing_is_misread_in_silence() -> Result {
    let folder = repository()?;
    fs::create_dir_all(folder.path().join("git"))?;
    fs::create_dir(folder.path().join("dumps"))?;
    fs::copy(folder.path().join("nodes.json"), folder.path().join("dumps/nodes.json"))?;
    symlink("../dumps", folder.path().join("git/linked"))?;
    let node = |metadata: &str| format!("apiVersion: v1\nkind: Node\nmetadata:\n  name: one\n{metadata}");
    let other_release = node("  annotations: {nodelabeler.quintet.internal/other: '{}'}");
    let never = "rules:\n- {selector: gpu, labels: {a: b}}\n- {selector: 'a=b,a=c', labels: {c: d}}";

    for (config, file, arguments, code, text) in [
        ("{}", String::new(), "-f git", 1, "20 objects would change"),
        ("labels: {a: b}\n---\n", node(""), "-f file", 1, "+ label a=b"),
        ("labels: {a: b}\n---\nrules: []", node(""), "-f file", 2, "more than one document"),
        (never, node("  labels: {gpu: a}"), "-f file", 1, "\nwarning: the rule at line 3 matches no Node\n1 object"),
        ("{}", node(""), "--node-selector=tpyo -f file", 0, "--node-selector matches no Node"),
        ("{}", other_release, "-f git file", 2, "installations other, quintet.nodelabeler; choose"),
        ("{}", String::new(), "--installation=typo -f git", 0, "have records of quintet.nodelabeler"),
        ("{}", String::new(), "-f git file", 2, "file: it holds no object"),
        ("{}", "{apiVersion: v1, kind: List, items: []}".to_owned(), "-f file", 2, "file: the files hold no Node"),
        ("{}", node("").replace("Node", "node"), "-f git file", 2, r#"file: apiVersion "v1" has no kind "node""#),
        ("{}", node("").replace("v1", ""), "-f git file", 2, "write v1 and Node"),
        ("{}", node("").replace("Node", "Ndoe"), "-f git file", 2, "write v1 and Node"),
        ("{}", node("").replace("Node", "Service"), "-f git file", 1, r#"skipped the kind "Service""#),
        ("{}", "{apiVersion: v1, name: a-chart}".to_owned(), "-f git file", 1, "skipped the kind null"),
        ("{}", node("").replace("one", "One"), "-f file", 2, r#"file: Node "One" is not a legal name"#),
        ("{}", node("  labels:\n    v: '1.30'\n    v2: 1.30"), "-f file", 2, "file: line 7: v2 must be text"),
        ("{}", node("  name: two"), "-f file", 2, "`name` is not allowed here at line 5, column 3; keep one"),
        ("{}", node(" \u{a0}labels: {}\n  a: b"), "-f file", 2, "line 5 has a no-break space"),
    ] {
        fs::write(folder.path().join("file"), &file)?;
        let output = plan(&folder, config, arguments).await?;
        let has_text = output.stdout.contains(text) || output.stderr.contains(text);
        assert!(output.code == Some(code) && has_text, "{config} {file} {arguments}: {output:?}");
    }
    Ok(())
}
