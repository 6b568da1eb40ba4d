//! A Node joins a pool, moves to another and leaves, and ends as it began.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{Cluster, example};

use super::{Running, say};

const NODE: &str = "line-3";
const POOL_LABEL: &str = "apps.openyurt.io/nodepool";
const SITE_LABEL: &str = "example.com/site";

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let controller = cluster.controller("nodepool").quiet().start().await?;
    cluster.apply(&example("nodepool")?).await?;

    let (nodes, pools) = (cluster.objects("v1", "Node"), cluster.objects("apps.openyurt.io/v1beta2", "NodePool"));
    let node = nodes.create(json!({ "metadata": { "name": NODE, "labels": { SITE_LABEL: "warehouse" } } })).await?;
    say(format!("{NODE} is in no pool: {}", describe(&node)));

    for pool in ["factory", "datacenter"] {
        nodes.patch(NODE, json!({ "metadata": { "labels": { POOL_LABEL: pool } } })).await?;
        let node = nodes.wait(NODE, |node| node["metadata"]["labels"][SITE_LABEL] == pool).await?;
        pools.expect(pool, "/status/nodes", [NODE]).await?;
        say(format!("the pool {pool} lists it: {}", describe(&node)));
    }

    nodes.patch(NODE, json!({ "metadata": { "labels": { POOL_LABEL: null } } })).await?;
    let node = nodes.wait(NODE, |node| node["metadata"]["labels"][SITE_LABEL] == "warehouse").await?;
    say(format!("it has left, and has its own value back: {}", describe(&node)));
    Ok(Box::new(controller))
}

/// The label and the taints that the example's pools set.
fn describe(node: &Value) -> String {
    let keys = node["spec"]["taints"].as_array().into_iter().flatten().filter_map(|taint| taint["key"].as_str());
    let taints: Vec<_> = keys.filter(|key| key.starts_with("example.com/")).collect();
    let site = node["metadata"]["labels"][SITE_LABEL].as_str().unwrap_or_default();
    format!("{SITE_LABEL}={site}, taints [{}]", taints.join(", "))
}
