//! One kcp workspace, played by two API servers behind path prefixes.

use serde_json::json;
use testkit::{Cluster, Kcp, Proxy, Result};

use crate::fleet::{Fleet, requests_during};

#[tokio::test]
async fn a_workspace_is_served_with_shards_from_the_root_and_slices_choose_among_duplicates() -> Result {
    let (root, workspace) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let root_proxy = Proxy::under_prefix(&root, "/clusters/root").await?;
    let workspace_proxy = Proxy::under_prefix(&workspace, "/clusters/root:org").await?;
    let shards_kubeconfig = root.controller("partitionset").through(&root_proxy).install().await?;
    Kcp::install_kinds(&workspace, false).await?;

    let fleet = Fleet { shards: Fleet::on(&root).shards, ..Fleet::on(&workspace) };
    fleet.add_regions(&["eu", "us"]).await?;
    let set = fleet.add_set_by_region("fleet").await?;
    for name in ["a-older", "b-referenced"] {
        fleet.add_partition(name, "eu", Some(&set)).await?;
    }
    let slice = json!({ "metadata": { "name": "widgets" }, "spec": { "partition": "b-referenced" } });
    workspace.objects("apis.kcp.io/v1alpha1", "APIExportEndpointSlice").create(slice).await?;

    let launcher = workspace
        .controller("partitionset")
        .through(&workspace_proxy)
        .set("deletionGrace=0s,crds.enabled=false,leaderElection.enabled=true,shards.kubeconfigSecret.name=root")
        .arg(format!("--shards-kubeconfig={}", shards_kubeconfig.display()));
    let controller = launcher.start().await?;
    assert_eq!(fleet.expect_regions("fleet", &["eu", "us"]).await?["eu"], "b-referenced");

    fleet.move_shard("us", "asia").await?;
    fleet.expect_regions("fleet", &["asia", "eu"]).await?;

    // A Partition that was lost comes back under the name that a slice still has for it.
    let slice = json!({ "metadata": { "name": "gadgets" }, "spec": { "partition": "fleet-us-k2c7x" } });
    workspace.objects("apis.kcp.io/v1alpha1", "APIExportEndpointSlice").create(slice).await?;
    fleet.add_shard("us-again", json!({ "region": "us" })).await?;
    assert_eq!(fleet.expect_regions("fleet", &["asia", "eu", "us"]).await?["us"], "fleet-us-k2c7x");

    // An edit that leaves the status as it is must not be written for the sake of a pruned field.
    assert!(fleet.sets.get("fleet").await?["status"]["observedGeneration"].is_null());
    let idle = requests_during(&controller, async {
        fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["region", "region"] } })).await.map(drop)
    });
    assert_eq!(idle.await?, []);
    assert_eq!(launcher.run(&["plan"]).await?.stdout, "No changes.\n");
    Ok(())
}
