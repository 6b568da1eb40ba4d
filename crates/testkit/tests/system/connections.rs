//! Connections that go silent, as when a load balancer forgets them, while new ones work.

use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{CancellationToken, Cluster, Proxy, Result, Verdict, ensure, eventually, eventually_within};

const LEADING_WITHIN: Duration = Duration::from_secs(30);
const CURRENT_WITHIN: Duration = Duration::from_secs(45);
const NODES: u32 = 8;

#[tokio::test]
async fn silent_connections_are_dropped_in_time_for_the_lease_and_the_watches() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let controller = cluster
        .controller("nodepool")
        .set("leaderElection.enabled=true,rollout.batch=100%")
        .through(&proxy)
        .start()
        .await?;
    let (nodes, pools) = (cluster.objects("v1", "Node"), cluster.objects("apps.openyurt.io/v1beta2", "NodePool"));
    for number in 0..NODES {
        let labels = json!({ "apps.openyurt.io/nodepool": "edge" });
        nodes.create(json!({ "metadata": { "name": format!("node-{number}"), "labels": labels } })).await?;
    }
    let all_at = async |site: &str| {
        let labelled = nodes.select(&format!("site={site}")).await?.len();
        ensure!(labelled == NODES as usize, "{labelled} Nodes are at {site}");
        Ok(())
    };

    // Writes that are under way together leave as many idle connections behind.
    let released = CancellationToken::new();
    let hold = Verdict::HoldUntil(released.clone());
    proxy.intercept(move |request| if request.uri.path().contains("/nodes/") { hold.clone() } else { Verdict::Pass });
    pools.create(json!({ "metadata": { "name": "edge" }, "spec": { "labels": { "site": "north" } } })).await?;
    controller.expect_metric(r#"controller_runtime_active_workers{controller="node"}"#, NODES).await?;
    released.cancel();
    eventually(async || all_at("north").await).await?;
    controller.settle().await?;

    proxy.silence_connections();
    let since = Instant::now();
    pools.patch("edge", json!({ "spec": { "labels": { "site": "south" } } })).await?;
    eventually_within(LEADING_WITHIN, async || {
        let mut writes = proxy.exchanges().into_iter().filter(|it| it.method == "PATCH" && it.arrived > since);
        ensure!(writes.any(|it| it.target.contains("/leases/") && it.status.is_some_and(|status| status.is_success())));
        ensure!(controller.metric("leader_election_master_status").await? == Some(1.0));
        Ok(())
    })
    .await?;
    println!("leading after {:.1?}", since.elapsed());
    eventually_within(CURRENT_WITHIN.saturating_sub(since.elapsed()), async || all_at("south").await).await?;
    println!("current after {:.1?}", since.elapsed());
    Ok(())
}
