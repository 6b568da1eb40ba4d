//! Nodes of the size that kubelets on a cloud report, and what happens to them.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client,
    api::{ListParams, WatchEvent, WatchParams},
    core::PartialObjectMeta,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::bench::requests::{Requests, each};

pub(super) const POOLS: usize = 10;
const NODES: &str = "/api/v1/nodes";
const CONDITIONS: [&str; 5] = ["NetworkUnavailable", "MemoryPressure", "DiskPressure", "PIDPressure", "Ready"];
const JOIN_DEADLINE: Duration = Duration::from_mins(1);

pub(super) struct Fleet {
    pub(super) requests: Requests,
    size: usize,
    /// Text, since building a Node's JSON anew would cost more than storing it.
    template: String,
}

impl Fleet {
    pub(super) async fn create(client: Client, size: usize) -> Result<Self> {
        let fleet = Self { requests: Requests(client), size, template: template().to_string() };
        each(size, async |number| fleet.add(&format!("node-{number}"), number).await).await?;
        Ok(fleet)
    }

    /// Reports each Node's conditions once more, unchanged but for the time.
    pub(super) async fn heartbeats(&self) -> Result<()> {
        let conditions = CONDITIONS.map(|type_| json!({ "type": type_, "lastHeartbeatTime": "2025-01-01T00:05:00Z" }));
        let report = json!({ "status": { "conditions": conditions } }).to_string();
        let path = |number| format!("{NODES}/node-{number}/status?fieldManager=kubelet");
        each(self.size, async |number| self.requests.patch_strategically(&path(number), &report).await).await
    }

    /// Adds Nodes one by one, and times each from its creation until a watch shows it with `label`.
    pub(super) async fn join(&self, count: usize, label: &str) -> Result<Vec<Duration>> {
        let nodes = Api::<PartialObjectMeta<Node>>::all(self.requests.0.clone());
        let version = nodes.list(&ListParams::default().limit(1)).await?.metadata.resource_version.unwrap_or_default();
        let mut labelled = pin!(nodes.watch(&WatchParams::default().labels(label), &version).await?);
        let mut waits = Vec::new();
        for number in 0..count {
            let name = format!("{label}-{number}");
            self.add(&name, number).await?;
            let created = Instant::now();
            loop {
                let event = timeout(JOIN_DEADLINE, labelled.try_next()).await;
                let event = event.with_context(|| format!("{name} was not labelled"))??.context("the watch ended")?;
                if matches!(event, WatchEvent::Added(node) if node.metadata.name.as_ref() == Some(&name)) {
                    break;
                }
            }
            waits.push(created.elapsed());
        }
        Ok(waits)
    }

    async fn add(&self, name: &str, number: usize) -> Result<()> {
        let node = self.template.replace("$NAME", name).replace("$POOL", &format!("pool-{}", number % POOLS));
        self.requests.create(&format!("{NODES}?fieldManager=kubelet"), node).await
    }
}

/// Sets one label on one of the fleet's Nodes.
pub(super) async fn bare_patch(requests: &Requests, number: usize, label: &str) -> Result<()> {
    requests.patch(&format!("{NODES}/node-{number}"), json!({ "metadata": { "labels": { label: "yes" } } })).await
}

fn template() -> Value {
    let mut labels = json!({
        "apps.openyurt.io/nodepool": "$POOL",
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": "$NAME",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.2xlarge",
        "topology.kubernetes.io/region": "eu-west-1",
        "topology.kubernetes.io/zone": "eu-west-1a",
    });
    for number in 0..11 {
        labels[format!("cloud.example.com/attribute-{number}")] = json!(format!("value-{number}"));
    }
    let annotations = json!({
        "csi.volume.kubernetes.io/nodeid": r#"{"disk.csi.example.com":"$NAME"}"#,
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    });
    let images = (0..50).map(|number| {
        let names = [format!("example.com/app-{number}@sha256:{number:064}"), format!("example.com/app-{number}:v1")];
        json!({ "names": names, "sizeBytes": 100_000_000 + number })
    });
    let conditions = CONDITIONS.map(|type_| {
        json!({
            "type": type_,
            "status": if type_ == "Ready" { "True" } else { "False" },
            "reason": format!("Kubelet{type_}"),
            "message": "the kubelet is posting its status",
            "lastHeartbeatTime": "2025-01-01T00:00:00Z",
            "lastTransitionTime": "2025-01-01T00:00:00Z",
        })
    });
    let resources = json!({ "cpu": "8", "memory": "32Gi", "pods": "110" });
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": { "name": "$NAME", "labels": labels, "annotations": annotations },
        "spec": { "providerID": "example://eu-west-1a/$NAME" },
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": conditions,
            "images": images.collect::<Vec<_>>(),
            "nodeInfo": {
                "architecture": "amd64",
                "bootID": "7d1c3a52-6f0e-4b8a-9c41-2e5f8a7b6d30",
                "containerRuntimeVersion": "containerd://1.7.27",
                "kernelVersion": "6.8.0-1024-generic",
                "kubeletVersion": "v1.34.1",
                "machineID": "ec2a41f07b5d4c6e8f90a1b2c3d4e5f6",
                "operatingSystem": "linux",
                "osImage": "Ubuntu 24.04.2 LTS",
                "systemUUID": "ec2a41f0-7b5d-4c6e-8f90-a1b2c3d4e5f6",
            },
        },
    })
}
