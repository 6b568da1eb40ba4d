//! A Node joins a pool, moves to another and leaves, and ends as it began. Then a taint is rolled out.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{Cluster, Objects, example};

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
    roll_out(&nodes, &pools).await?;
    Ok(Box::new(controller))
}

/// A `NoExecute` taint reaches a pool batch by batch, and is then taken off all members at once.
async fn roll_out(nodes: &Objects, pools: &Objects) -> Result<()> {
    let names: Vec<_> = (1..=6).map(|number| format!("rack-{number}")).collect();
    for name in &names {
        nodes.create(json!({ "metadata": { "name": name, "labels": { POOL_LABEL: "datacenter" } } })).await?;
    }
    pools.expect("datacenter", "/status/syncedNodeNum", names.len()).await?;

    let settings = json!({ "quintet.internal/rollout-batch": "2", "quintet.internal/rollout-interval": "2s" });
    let taints = json!([{ "key": "example.com/maintenance", "effect": "NoExecute" }]);
    pools.patch("datacenter", json!({ "metadata": { "annotations": settings }, "spec": { "taints": taints } })).await?;
    say("the pool datacenter has six members, and gets a NoExecute taint in batches of two");
    for batch in names.chunks(2) {
        for name in batch {
            nodes.wait(name, |node| node["spec"]["taints"].is_array()).await?;
        }
        say(format!("  tainted: {}", tainted_members(nodes).await?.join(" ")));
    }
    let ready = pools.expect_condition("datacenter", "Ready", "True").await?;
    say(format!("the pool is Ready: {}", ready["message"].as_str().unwrap_or_default()));

    let settings = json!({ "quintet.internal/rollout-batch": "100%" });
    pools.patch("datacenter", json!({ "metadata": { "annotations": settings }, "spec": { "taints": null } })).await?;
    pools.expect_condition("datacenter", "Ready", "True").await?;
    say(format!(
        "with a batch of 100% the taint goes at once, and is on {} members",
        tainted_members(nodes).await?.len()
    ));
    Ok(())
}

async fn tainted_members(nodes: &Objects) -> Result<Vec<String>> {
    let members = nodes.select(&format!("{POOL_LABEL}=datacenter")).await?;
    let tainted = members.iter().filter(|node| node["spec"]["taints"].is_array());
    Ok(tainted.filter_map(|node| node["metadata"]["name"].as_str()).map(str::to_owned).collect())
}

/// The label and the taints that the example's pools set.
fn describe(node: &Value) -> String {
    let keys = node["spec"]["taints"].as_array().into_iter().flatten().filter_map(|taint| taint["key"].as_str());
    let taints: Vec<_> = keys.filter(|key| key.starts_with("example.com/")).collect();
    let site = node["metadata"]["labels"][SITE_LABEL].as_str().unwrap_or_default();
    format!("{SITE_LABEL}={site}, taints [{}]", taints.join(", "))
}
