//! One kcp workspace, played by two API servers behind path prefixes.

use serde_json::{Value, json};
use testkit::{Chart, Cluster, Proxy, Result};

use crate::fleet::{Fleet, requests_during};

const SLICE_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apiexportendpointslices.apis.kcp.io}
spec:
  group: apis.kcp.io
  scope: Cluster
  names: {kind: APIExportEndpointSlice, plural: apiexportendpointslices}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// The kinds of a workspace: no Shards, and as in kcp no room for `observedGeneration`.
async fn install_workspace_kinds(workspace: &Cluster) -> Result {
    let chart = Chart::render("partitionset", "crds", "default", &["--set=shards.resource=nodes"])?;
    for mut crd in chart.all("CustomResourceDefinition").cloned() {
        let status = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status/properties");
        status.and_then(Value::as_object_mut).and_then(|fields| fields.remove("observedGeneration"));
        workspace.apply_object(crd).await?;
    }
    workspace.apply(SLICE_CRD).await
}

#[tokio::test]
async fn a_workspace_is_served_with_shards_from_the_root_and_slices_choose_among_duplicates() -> Result {
    let (root, workspace) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let root_proxy = Proxy::under_prefix(&root, "/clusters/root").await?;
    let workspace_proxy = Proxy::under_prefix(&workspace, "/clusters/root:org").await?;
    let shards_kubeconfig = root.controller("partitionset").through(&root_proxy).install().await?;
    install_workspace_kinds(&workspace).await?;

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
        .set("crds.enabled=false,leaderElection.enabled=true,shards.kubeconfigSecret.name=root")
        .arg(format!("--shards-kubeconfig={}", shards_kubeconfig.display()));
    let controller = launcher.start().await?;
    assert_eq!(fleet.expect_regions("fleet", &["eu", "us"]).await?["eu"], "b-referenced");

    fleet.move_shard("us", "asia").await?;
    fleet.expect_regions("fleet", &["asia", "eu"]).await?;

    // An edit that leaves the status as it is must not be written for the sake of a pruned field.
    assert!(fleet.sets.get("fleet").await?["status"]["observedGeneration"].is_null());
    let idle = requests_during(&controller, async {
        fleet.sets.patch("fleet", json!({ "spec": { "dimensions": ["region", "region"] } })).await.map(drop)
    });
    assert_eq!(idle.await?, []);
    assert_eq!(launcher.run(&["plan"]).await?.stdout, "No changes.\n");
    Ok(())
}
