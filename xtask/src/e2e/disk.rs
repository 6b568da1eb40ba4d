//! The disk broker on a real volume: its pod is deleted, upgraded, and moved to NATS, under load and with a backlog.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use http::Request;
use serde::Deserialize;
use serde_json::json;
use testkit::{Admin, eventually};

use super::{lifecycle::NEW_PODS, release::Release};

/// The probe produces and subscribes. Its mount makes the volume's directory on the node.
const WORKLOAD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: disk-probe, namespace: e2e, labels: {app: disk-probe}}
spec:
  serviceAccountName: workload
  containers:
    - name: probe
      image: localhost/quintet/event-probe:e2e
      args: [serve]
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
      volumeMounts: [{name: volume, mountPath: /volume}]
  volumes: [{name: volume, hostPath: {path: /var/lib/quintet-e2e, type: DirectoryOrCreate}}]
---
apiVersion: v1
kind: Service
metadata: {name: disk-probe, namespace: e2e}
spec:
  selector: {app: nothing-yet}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: e2e, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}
provisioner: kubernetes.io/no-provisioner
";
const CHANNEL: &str = "
apiVersion: messaging.cloud.google.com/v1beta1
kind: Channel
metadata: {name: on-disk, namespace: e2e}
spec: {subscribers: [{uid: disk-probe, subscriberUri: 'http://disk-probe.e2e/events'}]}
";
const PROBE: &str = "/api/v1/namespaces/e2e/pods/disk-probe:8080/proxy";
/// How many events must be accepted after each step.
const BATCH: usize = 50;

#[derive(Debug, Deserialize)]
struct Report {
    accepted: usize,
    missing: usize,
    duplicates: usize,
}

pub(super) async fn run(admin: &Admin, release: &Release<'_>) -> Result<()> {
    let started = Instant::now();
    release.install(&[]).await?;
    admin.apply(CHANNEL).await?;
    let channels = admin.objects("messaging.cloud.google.com/v1beta1", "Channel").within("e2e");
    channels.expect("on-disk", "/status/subscribers/0/ready", "True").await?;
    let channel = channels.expect("on-disk", "/status/broker", "disk").await?;
    let address = &channel["status"]["address"];
    let token = admin.token("e2e", "workload", address["audience"].as_str().context("it has no audience")?).await?;
    let target = json!({ "url": address["url"], "token": token });
    admin.client().request_text(Request::post(format!("{PROBE}/start")).body(target.to_string().into())?).await?;
    expect_a_batch(admin).await?;

    let first = release.expect_pods(1).await?;
    release.kill(first.first().context("there is no pod")?).await?;
    let second = release.expect_pods(1).await?;
    ensure!(second.is_disjoint(&first), "the pod was not replaced");
    expect_a_batch(admin).await?;
    release.say("lost its pod under load, on disk");

    release.upgrade(&[NEW_PODS]).await?;
    ensure!(release.expect_pods(1).await?.is_disjoint(&second), "the upgrade replaced no pod");
    expect_a_batch(admin).await?;
    release.say("upgraded under load, on disk");

    release.upgrade(&["--set=broker=nats,nats.url=nats://nats.e2e:4222,disk.drain=true"]).await?;
    channels.expect("on-disk", "/status/broker", "nats").await?;
    expect_a_batch(admin).await?;
    admin.client().request_text(Request::post(format!("{PROBE}/stop")).body(Vec::new())?).await?;
    let waiting = report(admin).await?;
    ensure!(waiting.missing == waiting.accepted, "events arrived before the subscriber was there: {waiting:?}");

    let services = admin.objects("v1", "Service").within("e2e");
    services.patch("disk-probe", json!({ "spec": { "selector": { "app": "disk-probe" } } })).await?;
    let Report { accepted, duplicates, .. } = eventually(async || {
        let report = report(admin).await?;
        ensure!(report.missing == 0, "accepted events have not arrived: {report:?}");
        Ok(report)
    })
    .await?;
    release.say(&format!("moved to NATS; all {accepted} waiting events arrived, {duplicates} of them twice"));

    release.uninstall().await?;
    let claim = admin.objects("v1", "PersistentVolumeClaim").within(&release.namespace).get("channel").await?;
    ensure!(claim["metadata"]["deletionTimestamp"].is_null(), "uninstalling deleted the claim");
    release.say(&format!("uninstalled and kept its claim; the disk took {:.0?}", started.elapsed()));
    Ok(())
}

/// Adds the probe, and a local volume of the default class, which every install gets as its claim is kept.
///
/// Unlike a `hostPath` that follows `fsGroup`, which the pod needs to write to it.
pub(super) async fn prepare(admin: &Admin) -> Result<()> {
    admin.apply(WORKLOAD).await?;
    let pods = admin.objects("v1", "Pod").within("e2e");
    pods.expect_condition("disk-probe", "Ready", "True").await?;
    let node = &pods.get("disk-probe").await?["spec"]["nodeName"];
    let on_node =
        json!({ "matchExpressions": [{ "key": "kubernetes.io/hostname", "operator": "In", "values": [node] }] });
    let spec = json!({
        "storageClassName": "e2e",
        "capacity": { "storage": "10Gi" },
        "accessModes": ["ReadWriteOnce"],
        "local": { "path": "/var/lib/quintet-e2e" },
        "nodeAffinity": { "required": { "nodeSelectorTerms": [on_node] } },
    });
    let volume = json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": "e2e" }, "spec": spec });
    admin.apply_object(volume).await.map(drop)
}

async fn expect_a_batch(admin: &Admin) -> Result<()> {
    let wanted = report(admin).await?.accepted + BATCH;
    eventually(async || (report(admin).await?.accepted >= wanted).then_some(()).context("no events are accepted")).await
}

async fn report(admin: &Admin) -> Result<Report> {
    Ok(admin.client().request(Request::get(format!("{PROBE}/report")).body(Vec::new())?).await?)
}
