//! Nodes get their labels, and a label that is removed by hand comes back.

use anyhow::Result;
use serde_json::json;
use testkit::{Cluster, example};

use super::{Running, say};

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let launcher = cluster.controller("nodelabeler").helm("--values=deploy/values/nodelabeler-rules.yaml");
    let controller = launcher.quiet().start().await?;
    cluster.apply(&example("nodelabeler")?).await?;

    let nodes = cluster.objects("v1", "Node");
    for name in nodes.names().await? {
        let node =
            nodes.wait(&name, |node| node["metadata"]["labels"]["x-kubernetes.io/distribution"].is_string()).await?;
        let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
        let labels: Vec<_> =
            labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
        say(format!("{name} runs {}", node["status"]["nodeInfo"]["osImage"]));
        say(format!("  {}", labels.join(" ")));
    }

    nodes.patch("gpu-r7-01", json!({ "metadata": { "labels": { "example.com/rack": null } } })).await?;
    nodes.expect("gpu-r7-01", "/metadata/labels/example.com~1rack", "r7").await?;
    say("example.com/rack was removed from gpu-r7-01 by hand, and is back");
    Ok(Box::new(controller))
}
