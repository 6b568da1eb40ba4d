//! The chart's claim under real Helm commands, and the alert for a volume that a dead Node holds.

use std::{fs, process::Command};

use serde_json::{Value, json};
use testkit::{Chart, Cluster, Context, Objects, Output, Result, Tool, ensure, workspace_root};

struct Release {
    cluster: Cluster,
    claims: Objects,
}

impl Release {
    async fn new() -> Result<Self> {
        let cluster = Cluster::start().await?;
        Ok(Self { claims: cluster.objects("v1", "PersistentVolumeClaim").within("default"), cluster })
    }

    /// Runs Helm, and fails with its message.
    async fn helm(&self, arguments: &str) -> Result {
        let mut helm = Tool::Helm.command()?;
        helm.current_dir(workspace_root()).env_clear().env("HOME", self.cluster.path());
        helm.arg("--kubeconfig").arg(self.cluster.kubeconfig()).arg("--namespace=default").args(arguments.split(' '));
        let output = Output::of(helm).await?;
        ensure!(output.code == Some(0), "helm {arguments}: {}", output.stderr);
        Ok(())
    }

    async fn expect_refusal(&self, arguments: &str, text: &str) -> Result {
        let refusal = self.helm(arguments).await.err().with_context(|| format!("helm {arguments} worked"))?;
        ensure!(refusal.to_string().contains(text), "{refusal}");
        Ok(())
    }

    async fn add_class(&self, name: &str, is_default: bool) -> Result {
        let annotations = json!({ "storageclass.kubernetes.io/is-default-class": is_default.to_string() });
        let metadata = json!({ "name": name, "annotations": annotations });
        let class = json!({ "metadata": metadata, "provisioner": "example.com/disk", "allowVolumeExpansion": true });
        self.cluster.objects("storage.k8s.io/v1", "StorageClass").create(class).await.map(drop)
    }

    /// Grows the claim to 20Gi, and does what a storage driver would.
    async fn grow(&self) -> Result<Value> {
        let bound = |size| json!({ "phase": "Bound", "capacity": { "storage": size } });
        self.claims.patch_status("channel", bound("10Gi")).await?;
        self.claims.patch("channel", json!({ "spec": { "resources": { "requests": { "storage": "20Gi" } } } })).await?;
        self.claims.patch_status("channel", bound("20Gi")).await
    }

    async fn expect_claim(&self, expected: &Value) -> Result {
        let claim = self.claims.get("channel").await?;
        let identity =
            |it: &Value| [&it["metadata"]["uid"], &it["metadata"]["deletionTimestamp"], &it["spec"]].map(Value::clone);
        ensure!(identity(&claim) == identity(expected), "the claim is now {claim}");
        Ok(())
    }
}

const INSTALL: &str = "install channel charts/channel --set=broker=disk,crds.enabled=false";
const UPGRADE: &str = "upgrade channel charts/channel --reuse-values";

#[tokio::test]
async fn an_install_needs_a_storage_class_and_a_grown_claim_outlasts_rollback_upgrade_and_reinstall() -> Result {
    let release = Release::new().await?;
    release.add_class("fast", false).await?;
    release.expect_refusal(INSTALL, "no default StorageClass. Set disk.storageClass to a class (it has fast)").await?;
    release.add_class("standard", true).await?;
    release.helm(INSTALL).await?;
    let larger = format!("{UPGRADE} --set=disk.size=20Gi,disk.totalSize=8Gi");
    release.expect_refusal(&larger, "Grow it first: kubectl patch pvc channel").await?;

    let grown = release.grow().await?;

    let salvage = format!("{UPGRADE} --set=replicaCount=0,disk.salvage=true");
    for command in [&larger, &salvage, "rollback channel 1", UPGRADE, "uninstall channel", INSTALL] {
        release.helm(command).await?;
        release.expect_claim(&grown).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_grown_claim_that_an_earlier_release_manages_is_kept_as_it_is() -> Result {
    let release = Release::new().await?;
    release.add_class("standard", true).await?;
    let chart = Chart::render("channel", "channel", "default", &["--set=broker=disk"])?;
    let mut claim = chart.all("PersistentVolumeClaim").next().context("there is no claim")?.clone();
    assert_eq!(claim["metadata"]["annotations"]["helm.sh/hook"], Value::Null, "Argo CD would delete it on each sync");
    let owner = json!({ "meta.helm.sh/release-name": "channel", "meta.helm.sh/release-namespace": "default" });
    json_patch::merge(&mut claim["metadata"]["annotations"], &owner);
    release.claims.create(claim).await?;

    let grown = release.grow().await?;

    for command in [INSTALL, UPGRADE, "rollback channel 1", "uninstall channel"] {
        release.helm(command).await?;
        release.expect_claim(&grown).await?;
    }
    Ok(())
}

#[test]
fn the_chart_refuses_a_total_that_the_claim_cannot_hold_and_a_salvage_beside_the_broker() {
    for (values, refusal) in [
        ("disk.size=1Gi", None),
        ("disk.totalSize=4Gi", None),
        ("disk.size=1.5Ti,disk.totalSize=700G", None),
        ("disk.existingClaim=mine,disk.totalSize=50Gi", None),
        ("disk.totalSize=50Gi", Some("a claim of 10Gi holds at most 5088Mi")),
        ("disk.size=1073741824,disk.totalSize=600000000", Some("holds at most 480Mi")),
        ("disk.salvage=true", Some("replicaCount=0")),
    ] {
        let rendered = Chart::render("channel", "channel", "default", &[format!("--set=broker=disk,{values}")]);
        match (rendered.err().map(|error| format!("{error:#}")), refusal) {
            (Some(error), Some(text)) => assert!(error.contains(text), "{values}: {error}"),
            (error, refusal) => assert_eq!(error.as_deref(), refusal, "{values}"),
        }
    }
}

#[tokio::test]
async fn prometheus_alerts_only_while_a_dead_node_holds_the_volume() -> Result {
    let chart = Chart::render("channel", "channel", "quintet", &["--set=broker=disk,prometheusRule.enabled=true"])?;
    let rules = &chart.all("PrometheusRule").next().context("there are no rules")?["spec"];
    // The Node `a` is dead for ten minutes, and then loses the pod. `b` is dead too, but has another volume.
    let series = [
        (r#"up{job="quintet/channel"}"#, "1x4 0x9 1x9"),
        (r#"kube_node_status_condition{node="a",condition="Ready",status="unknown"}"#, "0x4 1x19"),
        (r#"kube_node_status_condition{node="b",condition="Ready",status="unknown"}"#, "1x24"),
        (r#"kube_pod_info{namespace="quintet",pod="old",node="a"}"#, "1x14 stale"),
        (r#"kube_pod_info{namespace="quintet",pod="other",node="b"}"#, "1x24"),
        (
            r#"kube_pod_spec_volumes_persistentvolumeclaims_info{namespace="quintet",pod="old",persistentvolumeclaim="channel"}"#,
            "1x14 stale",
        ),
        (
            r#"kube_pod_spec_volumes_persistentvolumeclaims_info{namespace="quintet",pod="other",persistentvolumeclaim="x"}"#,
            "1x24",
        ),
    ];
    let firing = r#"count by (node) (ALERTS{alertname="QuintetChannelVolumeOnLostNode",alertstate="firing"})"#;
    let checks = [("4m", json!([])), ("8m", json!([{ "labels": r#"{node="a"}"#, "value": 1 }])), ("17m", json!([]))];
    let test = json!({
        "interval": "1m",
        "input_series": series.map(|(series, values)| json!({ "series": series, "values": values })),
        "promql_expr_test": checks.map(|(at, samples)| json!({ "expr": firing, "eval_time": at, "exp_samples": samples })),
    });
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("rules.yml"), rules.to_string())?;
    fs::write(directory.path().join("test.yml"), json!({ "rule_files": ["rules.yml"], "tests": [test] }).to_string())?;

    let mut promtool = Command::new(Tool::Prometheus.path()?.with_file_name("promtool"));
    promtool.current_dir(directory.path()).args(["test", "rules", "test.yml"]);
    let output = Output::of(promtool).await?;

    ensure!(output.code == Some(0), "{output:?}");
    Ok(())
}
