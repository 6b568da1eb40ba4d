//! The built binary against a real API server, with its chart's rights.

mod chart;
mod commands;
mod configuration;
mod election;
mod labels;
mod plan;
mod rollout;
mod rules;
mod safety;
mod service;

use serde_json::{Value, json};
use testkit::{Cluster, Objects, Result};

const DISTRIBUTION: &str = "x-kubernetes.io/distribution";
/// The values with which labels are removed and changed at once.
const UNPACED: &str = "removalGrace=0s,rollout.batch=100%";

/// The Nodes of a cluster, as a kubelet and an administrator would use them.
struct Nodes(Objects);

impl Nodes {
    fn of(cluster: &Cluster) -> Self {
        Self(cluster.objects("v1", "Node"))
    }

    async fn register(&self, name: &str, os_image: &str, labels: Value) -> Result {
        let status = json!({ "nodeInfo": { "osImage": os_image } });
        self.0.create(json!({ "metadata": { "name": name, "labels": labels }, "status": status })).await.map(drop)
    }

    async fn report_image(&self, name: &str, os_image: &str) -> Result {
        self.0.patch_status(name, json!({ "nodeInfo": { "osImage": os_image } })).await.map(drop)
    }

    async fn label(&self, name: &str, labels: Value) -> Result {
        self.0.patch(name, json!({ "metadata": { "labels": labels } })).await.map(drop)
    }

    /// Waits until the Node has exactly these labels.
    async fn expect(&self, name: &str, labels: Value) -> Result<Value> {
        self.0.expect(name, "/metadata/labels", labels).await
    }
}
