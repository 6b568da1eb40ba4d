//! A control plane, and a short notation for what Nodes and pools have.
//!
//! `key=value` is a label, `@key=value` an annotation and `key=value:Effect` a taint.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{Cluster, Context, Controller, Launcher, Objects, Result, ensure, eventually};

pub(crate) const POOL_LABEL: &str = "apps.openyurt.io/nodepool";
pub(crate) const HOST_NETWORK_LABEL: &str = "nodepool.openyurt.io/hostnetwork";
pub(crate) const RECORD: &str = "nodepool.openyurt.io/previous-attributes";
pub(crate) const EXTRAS: &str = "quintet.internal/nodepool-ledger";
pub(crate) const SET_ONCE: &str = "quintet.internal/set-once-taints";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const DRAINING: &str = "quintet.internal/draining=:NoSchedule quintet.internal/draining=:PreferNoSchedule";
pub(crate) const TYPE_LABEL_POINTER: &str = "/metadata/labels/nodepool.openyurt.io~1type";

pub(crate) struct Fixture {
    pub(crate) cluster: Cluster,
    pub(crate) nodes: Objects,
    pub(crate) pools: Objects,
}

impl Fixture {
    /// A control plane with the chart installed, and no controller yet.
    pub(crate) async fn start() -> Result<Self> {
        let fixture = Self::without_crd("v1beta2").await?;
        fixture.launcher().install().await?;
        Ok(fixture)
    }

    pub(crate) async fn without_crd(version: &str) -> Result<Self> {
        Ok(Self::on(Cluster::start().await?, version))
    }

    pub(crate) fn on(cluster: Cluster, version: &str) -> Self {
        let pools = cluster.objects(&format!("apps.openyurt.io/{version}"), "NodePool");
        Self { nodes: cluster.objects("v1", "Node"), pools, cluster }
    }

    pub(crate) fn launcher(&self) -> Launcher<'_> {
        self.cluster.controller("nodepool")
    }

    /// A controller that gives every Node its turn at once, for tests of what is written rather than when.
    pub(crate) fn unpaced(&self) -> Launcher<'_> {
        self.launcher().set("rollout.batch=100%")
    }

    /// Makes a pool, or replaces its labels, annotations and taints.
    pub(crate) async fn pool(&self, name: &str, attributes: &str) -> Result {
        let spec = parse(attributes);
        if self.pools.find(name).await?.is_none() {
            return self.pools.create(json!({ "metadata": { "name": name }, "spec": spec })).await.map(drop);
        }
        let patch = json!([{ "op": "add", "path": "/spec", "value": spec }]).to_string();
        self.cluster.kubectl(&["patch", "nodepool", name, "--type=json", "--patch", &patch]).map(drop)
    }

    /// Sets or removes a pool's annotations under `quintet.internal/`.
    pub(crate) async fn settings(&self, pool: &str, settings: Value) -> Result {
        let settings = settings.as_object().into_iter().flatten();
        let annotations: Value =
            settings.map(|(name, value)| (format!("quintet.internal/{name}"), value.clone())).collect();
        self.pools.patch(pool, json!({ "metadata": { "annotations": annotations } })).await.map(drop)
    }

    /// Waits until the pool's Ready condition has this status and reason, and returns its message.
    pub(crate) async fn expect_ready(&self, pool: &str, status: &str, reason: &str) -> Result<String> {
        eventually(async || {
            let ready = self.pools.expect_condition(pool, "Ready", status).await?;
            ensure!(ready["reason"] == reason, "expected the reason {reason} in {ready}");
            Ok(ready["message"].as_str().unwrap_or_default().to_owned())
        })
        .await
    }

    /// Makes a Node. An empty `pool` is none.
    pub(crate) async fn node(&self, name: &str, pool: &str, attributes: &str) -> Result {
        self.nodes.create(node(name, pool, attributes)).await.map(drop)
    }

    pub(crate) async fn label(&self, node: &str, key: &str, value: Option<&str>) -> Result {
        self.nodes.patch(node, json!({ "metadata": { "labels": { key: value } } })).await.map(drop)
    }

    pub(crate) async fn set_taints(&self, node: &str, taints: &str) -> Result {
        self.nodes.patch(node, json!({ "spec": { "taints": parse(taints)["taints"] } })).await.map(drop)
    }

    /// Waits until the Node has exactly these attributes, and returns it.
    pub(crate) async fn expect(&self, node: &str, expected: &str) -> Result<Value> {
        let words: BTreeSet<_> = expected.split_whitespace().map(str::to_owned).collect();
        self.nodes.wait(node, |node| attributes(node) == words).await.with_context(|| format!("expected {expected}"))
    }

    /// As [`Self::expect`], once nothing of a pool is left.
    pub(crate) async fn expect_released(&self, node: &str, expected: &str) -> Result {
        let is_unmarked =
            |node: &Value| [RECORD, EXTRAS].iter().all(|key| node["metadata"]["annotations"][key].is_null());
        self.nodes.wait(node, is_unmarked).await?;
        self.expect(node, expected).await.map(drop)
    }
}

pub(crate) fn node(name: &str, pool: &str, attributes: &str) -> Value {
    let mut parts = parse(attributes);
    if !pool.is_empty() {
        parts["labels"][POOL_LABEL] = json!(pool);
    }
    json!({
        "metadata": { "name": name, "labels": parts["labels"], "annotations": parts["annotations"] },
        "spec": { "taints": parts["taints"] },
    })
}

/// The notation as a pool's spec.
pub(crate) fn parse(text: &str) -> Value {
    let (mut spec, mut taints) = (json!({ "labels": {}, "annotations": {} }), Vec::new());
    for (key, value) in text.split_whitespace().filter_map(|word| word.split_once('=')) {
        if let Some(key) = key.strip_prefix('@') {
            spec["annotations"][key] = json!(value);
        } else if let Some((value, effect)) = value.split_once(':') {
            taints.push(json!({ "key": key, "value": value, "effect": effect }));
        } else {
            spec["labels"][key] = json!(value);
        }
    }
    spec["taints"] = json!(taints);
    spec
}

/// What a Node has, without its pool label, record and extras.
pub(crate) fn attributes(node: &Value) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let entries = |field: &str, prefix: &'static str| {
        let entries = node["metadata"][field].as_object().into_iter().flatten();
        entries
            .filter(|(key, _)| ![POOL_LABEL, RECORD, EXTRAS].contains(&key.as_str()))
            .map(move |(key, value)| format!("{prefix}{key}={}", text(value)))
    };
    let taints = (node["spec"]["taints"].as_array().into_iter().flatten())
        .map(|taint| format!("{}={}:{}", text(&taint["key"]), text(&taint["value"]), text(&taint["effect"])));
    entries("labels", "").chain(entries("annotations", "@")).chain(taints).collect()
}

/// The name and HTTP status of each write to `resource`, sorted by name.
pub(crate) fn writes_to(controller: &Controller, resource: &str) -> Result<Vec<(String, u16)>> {
    let writes = controller.writes()?.into_iter().filter(|write| write.resource == resource);
    let mut writes: Vec<_> = writes.map(|write| (write.name, write.code)).collect();
    writes.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(writes)
}
