//! What rules can read of a Node, and how fast labels follow it.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use testkit::{Cluster, Result};

use crate::{Nodes, UNPACED};

#[tokio::test]
async fn a_reloaded_rule_sees_resources_that_were_not_cached_and_honest_changes_are_not_slowed() -> Result {
    let cluster = Cluster::start().await?;
    let (nodes, file) = (Nodes::of(&cluster), cluster.path().join("config.yaml"));
    let status = |gpus: &str| json!({ "capacity": { "nvidia.com/gpu": gpus, "memory": "527990528Ki" }, "nodeInfo": { "kubeletVersion": "v1.31.4-eks-1" } });
    for (name, gpus) in [("large", "8"), ("small", "1")] {
        let spec = json!({ "providerID": format!("aws:///eu-west-1a/i-{name}") });
        nodes.0.create(json!({ "metadata": { "name": name }, "spec": spec, "status": status(gpus) })).await?;
    }
    fs::write(&file, "{}")?;
    let controller =
        cluster.controller("nodelabeler").set(UNPACED).arg(format!("--config={}", file.display())).start().await?;

    let rules = r#"
        rules:
          - where:
              capacity: {nvidia.com/gpu: ">=4", memory: ">256Gi"}
              kubeletVersion: ">=1.30 <1.32"
            labels: {tier: training}
          - match: {providerID: '^aws:///(?<zone>[^/]+)/'}
            labels: {zone: $zone}"#;
    fs::write(&file, rules)?;
    let (training, plain) = (json!({ "tier": "training", "zone": "eu-west-1a" }), json!({ "zone": "eu-west-1a" }));
    nodes.expect("large", training.clone()).await?;
    nodes.expect("small", plain.clone()).await?;

    for _ in 0..6 {
        for (gpus, labels) in [("4", &training), ("3", &plain)] {
            nodes.0.patch_status("small", status(gpus)).await?;
            nodes.expect("small", labels.clone()).await?;
        }
    }
    controller.settle().await?;
    assert_eq!(controller.metric("nodelabeler_contested_nodes").await?, None);
    assert_eq!(cluster.events("small").await?, []);

    // Labels whose record someone deletes are still ours to remove.
    nodes.0.patch("large", json!({ "metadata": { "annotations": null } })).await?;
    nodes.0.wait("large", |node| node["metadata"]["annotations"].is_object()).await?;
    fs::write(&file, "{}")?;
    nodes.expect("large", Value::Null).await.map(drop)
}

#[tokio::test]
async fn a_selector_is_refused_or_selects_as_the_api_server_does() -> Result {
    let cluster = Cluster::start().await?;
    let nodes = Nodes::of(&cluster);
    for (name, labels) in [
        ("none", json!({})),
        ("blank", json!({ "a": "" })),
        ("seven", json!({ "a": "7" })),
        ("text", json!({ "a": "in", "b": "1" })),
    ] {
        nodes.register(name, "", labels).await?;
    }
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    let selectors = "a | !a | ! a | a= | a== | a!= | a=7 | a = in | a in () | a in (7,) | a notin () | a notin(7,in) | a>6 | a < 7 | \
                     a>-1 | a>x | a>=7 | a>1,b | a, | ,a | , | a,,b | !a=7 | a=7=7 | a in 7 | a in (7)b | a IN (7) | a in (7 8) | !";
    let (mut ours, mut theirs) = (BTreeMap::new(), BTreeMap::new());
    for selector in selectors.split(" | ") {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_nodelabeler"));
        command.env_clear().args(["plan", "-o=json", "--node-labels=x=1", &kubeconfig, "--node-selector", selector]);
        let plan = serde_json::from_str::<Value>(&testkit::Output::of(command).await?.stdout).ok();
        let changes = plan.and_then(|plan| plan["changes"].as_array().cloned());
        ours.insert(selector, changes.map(|changes| changes.iter().map(|it| it["name"].clone()).collect::<Value>()));
        let selected = nodes.0.select(selector).await.ok();
        theirs.insert(
            selector,
            selected.map(|nodes| nodes.iter().map(|it| it["metadata"]["name"].clone()).collect::<Value>()),
        );
    }
    assert_eq!(ours["a>6"], Some(json!(["seven"])));
    assert_eq!(ours, theirs);
    Ok(())
}
