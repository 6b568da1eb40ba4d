//! What Helm makes of values as people write them.

use std::{fs, process::Command};

use serde_json::json;
use testkit::{Chart, Context, Output, Result, Tool, workspace_root};

/// A dry run of `helm install` with these values.
async fn install(values: &str) -> Result<Output> {
    let home = tempfile::tempdir()?;
    fs::write(home.path().join("values.yaml"), values)?;
    let mut helm = Tool::Helm.command()?;
    helm.current_dir(&home).env_clear().env("HOME", home.path()).env("KUBECONFIG", "/dev/null");
    helm.args(["install", "x", "--dry-run=client", "--values=values.yaml"])
        .arg(workspace_root().join("charts/nodelabeler"));
    Output::of(helm).await
}

/// The labels that a bare Node gets from the chart's ConfigMap, written `key=value`.
async fn labels(arguments: &[&str]) -> Result<Vec<String>> {
    let (chart, folder) = (Chart::render("nodelabeler", "x", "quintet", arguments)?, tempfile::tempdir()?);
    let config = chart.all("ConfigMap").find_map(|map| map["data"]["config.yaml"].as_str()).context("no ConfigMap")?;
    fs::write(folder.path().join("config.yaml"), config)?;
    fs::write(folder.path().join("node.yaml"), "{apiVersion: v1, kind: Node, metadata: {name: one}}")?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodelabeler"));
    command.current_dir(&folder).args(["plan", "--config=config.yaml", "--offline", "-f", "node.yaml"]);
    let plan = Output::of(command).await?.stdout;
    Ok(plan.lines().filter_map(|line| line.strip_prefix("    + label ")).map(str::to_owned).collect())
}

#[tokio::test]
async fn values_that_would_stop_the_pod_or_match_too_much_are_refused() -> Result {
    let rule = |condition: &str| format!("rules:\n- labels: {{a: b}}\n  {condition}");
    for (values, cause) in [
        (rule("selector: !node-role.kubernetes.io/control-plane"), "rules[0].selector is empty"),
        (rule("selector: {matchLabels: {}}"), "rules[0].selector is empty"),
        (rule("selector: {matchExpressions: [{key: a, operator: NotIn, values: []}]}"), "NotIn with values"),
        (rule("selectors: a=b"), "unknown field selectors"),
        (rule("match:"), "rules[0].match is empty"),
        (rule("match: {kernel: x}"), "unknown field kernel"),
        (rule("match: {kubeletVersion: 1.30}"), "has read it as 1.3; quote it"),
        (rule("where: {kubeletVersion: 1.30}"), "has read it as 1.3; quote it"),
        (rule("where: {capacity: {memory: }}"), "where.capacity.memory is empty"),
        ("rules: [{labels: {rack: }}]".to_owned(), "labels.rack has no value"),
        ("rules: [{selector: a}]".to_owned(), "rules[0] needs labels"),
        ("distributions: [{contains: acme}]".to_owned(), "distributions[0] needs value"),
        ("labels: {example: {com/team: a}}".to_owned(), "each dot in a key"),
        ("{labels: {a: b}, config: '{}'}".to_owned(), "with config"),
        ("config: ''".to_owned(), "config is empty"),
        ("config: \" \\r\\n\"".to_owned(), "config is empty"),
    ] {
        let refused = install(&values).await?;
        assert!(refused.code == Some(1) && refused.stderr.contains(cause), "{values}: {refused:?}");
    }
    Ok(())
}

#[tokio::test]
async fn the_notes_show_what_helm_has_changed_and_the_config_value_keeps_text_as_it_is() -> Result {
    let values = "labels: {a: 1.30, b: 010, c: no, d: '1.30', e: 12345678, old: null}\nrules: [{labels: {f: 1.10}}]\n";
    let notes = install(values).await?.stdout;
    let shown = "  labels.a: 1.3\n  labels.b: 8\n  labels.c: false\n  labels.e: 12345678\n  rules[0].labels.f: 1.1\n";
    for part in [shown, "Quote each one", "The label old is null", "Every Node is labelled"] {
        assert!(notes.contains(part), "{notes}");
    }

    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values)?;
    let as_values = labels(&[&format!("--values={}", file.path().display()), "--set=labels.d=null"]).await?;
    assert_eq!(json!(as_values), json!(["a=1.3", "b=8", "c=false", "e=12345678", "f=1.1"]));
    fs::write(&file, values.replace(", old: null", "").replace('\n', "\r\n"))?;
    let as_text = labels(&[&format!("--set-file=config={}", file.path().display())]).await?;
    assert_eq!(json!(as_text), json!(["a=1.30", "b=010", "c=no", "d=1.30", "e=12345678", "f=1.10"]));
    Ok(())
}
