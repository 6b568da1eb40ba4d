//! What the chart's own values render.

use serde_json::{Value, json};
use testkit::{Chart, Result};

fn render(values: &str) -> Result<Chart> {
    Chart::render("partitionset", "test", "quintet", &[format!("--set={values}")])
}

fn rules(chart: &Chart) -> Vec<&Value> {
    chart.all("ClusterRole").filter_map(|role| role["rules"].as_array()).flatten().collect()
}

fn crds(chart: &Chart) -> Vec<&Value> {
    chart.all("CustomResourceDefinition").map(|crd| &crd["spec"]["names"]["kind"]).collect()
}

#[test]
fn the_rights_and_crds_follow_the_shard_resource() -> Result {
    let chart = render("shards.resource=managedclusters.cluster.example.com")?;
    let reading =
        json!({ "apiGroups": ["cluster.example.com"], "resources": ["managedclusters"], "verbs": ["list", "watch"] });
    assert!(rules(&chart).contains(&&reading));
    assert!(rules(&chart).iter().all(|rule| rule["resources"] != json!(["shards"])));
    assert_eq!(crds(&chart).len(), 2);

    assert!(render("shards.resource=*").is_err());
    Ok(())
}

#[test]
fn both_kubeconfigs_come_from_secrets_and_the_host_cluster_gets_no_kcp_kinds() -> Result {
    let chart = render(
        "workspace.kubeconfigSecret.name=org,shards.kubeconfigSecret.name=root,shards.kubeconfigSecret.key=a.conf",
    )?;
    let (volumes, container) = (chart.pod()?.volumes.unwrap_or_default(), chart.container()?);
    let (mounts, args) = (container.volume_mounts.unwrap_or_default(), container.args.unwrap_or_default());

    for (flag, secret, file) in [("--kubeconfig", "org", "kubeconfig"), ("--shards-kubeconfig", "root", "a.conf")] {
        let volume = volumes.iter().find(|volume| json!(volume.secret)["secretName"] == secret).unwrap();
        let mount = mounts.iter().find(|mount| mount.name == volume.name).unwrap();
        assert!(args.contains(&format!("{flag}={}/{file}", mount.mount_path)), "{args:?}");
    }
    assert!(args.contains(&"--leader-election-namespace=default".to_owned()));
    assert!(crds(&chart).is_empty());
    assert!(rules(&chart).iter().all(|rule| rule["resources"] == json!(["events"])));
    Ok(())
}

#[test]
fn a_setting_for_all_workspaces_that_would_have_no_effect_is_refused() {
    for (values, cause) in [
        ("workspace.all=true", "needs workspace.kubeconfigSecret.name"),
        ("workspace.kubeconfigSecret.name=root,workspace.endpointSlice=eu", "needs workspace.all"),
    ] {
        let error = render(values).map(drop).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}
