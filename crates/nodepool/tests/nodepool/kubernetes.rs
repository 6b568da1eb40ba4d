//! Kubernetes' own scheduler and controllers, with a stand-in for the kubelets.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, TryStreamExt};
use kube::{
    Api,
    api::{DeleteParams, DynamicObject, ListParams, WatchEvent, WatchParams},
    core::{ApiResource, GroupVersionKind},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Cluster, Objects, Process, Result, Tool, bail, ensure, eventually};
use tokio::task::JoinSet;

use crate::fixture::{Fixture, node};

/// A pod with this label takes for ever to shut down, until the test deletes it.
pub(crate) const SLOW_SHUTDOWN: &str = "slow-shutdown";

/// Workloads, disruption budgets and taints work as on a real cluster, for as long as this lives.
pub(crate) struct Kubernetes {
    pub(crate) pods: Objects,
    /// The Nodes on which no pod starts any more.
    pub(crate) dead_nodes: Arc<Mutex<HashSet<String>>>,
    apps: [Objects; 2],
    budgets: Objects,
    _kubelets: JoinSet<Result>,
    _processes: [Process; 2],
}

/// Every version that the objects of one kind have had. A deleted object's last has the field `gone`.
pub(crate) struct Versions {
    objects: Objects,
    seen: Arc<Mutex<Vec<Value>>>,
    _watch: JoinSet<Result>,
}

/// Starts the controllers that make pods, count them for budgets and delete them for taints.
pub(crate) fn start_controllers(cluster: &Cluster) -> Result<Process> {
    // The taint controller finds a Node's pods through an index that the DaemonSet controller adds.
    start(
        cluster,
        Tool::KubeControllerManager,
        &["--controllers=deployment,replicaset,daemonset,disruption,taint-eviction-controller"],
    )
}

fn start(cluster: &Cluster, tool: Tool, flags: &[&str]) -> Result<Process> {
    let mut command = tool.command()?;
    command.env_clear().arg("--kubeconfig").arg(cluster.kubeconfig()).args(flags);
    command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"]);
    Process::spawn(command, &cluster.path().join(format!("{}.log", tool.name())))
}

impl Kubernetes {
    pub(crate) async fn start(cluster: &Cluster) -> Result<Self> {
        let within = |api_version, kind| cluster.objects(api_version, kind).within("default");
        let (pods, dead_nodes) = (within("v1", "Pod"), Arc::<Mutex<HashSet<String>>>::default());
        let (kubelet_pods, dead) = (pods.clone(), Arc::clone(&dead_nodes));
        let kubelets = watch(cluster, "Pod", move |pod| {
            let is_alive = pod["spec"]["nodeName"].as_str().is_some_and(|node| !dead.lock().contains(node));
            tokio::spawn(play_kubelet(kubelet_pods.clone(), pod, is_alive));
        });
        Ok(Self {
            _kubelets: kubelets.await?,
            _processes: [start_controllers(cluster)?, start(cluster, Tool::KubeScheduler, &[])?],
            apps: ["Deployment", "DaemonSet"].map(|kind| within("apps/v1", kind)),
            budgets: within("policy/v1", "PodDisruptionBudget"),
            pods,
            dead_nodes,
        })
    }

    /// Makes a Deployment whose pods have the label `app` and the fields of `pod`, and waits until they run.
    pub(crate) async fn deployment(&self, app: &str, replicas: usize, pod: Value) -> Result {
        let mut deployment = workload(app, pod);
        deployment["spec"]["replicas"] = json!(replicas);
        self.apps[0].create(deployment).await?;
        self.expect_running(app, replicas).await.map(drop)
    }

    /// As [`Self::deployment`], for a DaemonSet that is to run on that many Nodes.
    pub(crate) async fn daemon_set(&self, app: &str, nodes: usize, pod: Value) -> Result {
        self.apps[1].create(workload(app, pod)).await?;
        self.expect_running(app, nodes).await.map(drop)
    }

    /// Makes or changes the PodDisruptionBudget of `app`, and waits until Kubernetes has counted its pods.
    pub(crate) async fn budget(&self, app: &str, min_available: usize) -> Result {
        let spec = json!({ "minAvailable": min_available, "selector": { "matchLabels": { "app": app } } });
        match self.budgets.find(app).await? {
            Some(_) => self.budgets.patch(app, json!({ "spec": spec })).await?,
            None => self.budgets.create(json!({ "metadata": { "name": app }, "spec": spec })).await?,
        };
        self.budgets.wait(app, |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]).await.map(drop)
    }

    /// Waits until exactly `count` pods of `app` run, and returns them.
    pub(crate) async fn expect_running(&self, app: &str, count: usize) -> Result<Vec<Value>> {
        eventually(async || {
            let mut pods = self.pods.select(&format!("app={app}")).await?;
            pods.retain(is_running);
            ensure!(pods.len() == count, "{} pods of {app} run, not {count}", pods.len());
            Ok(pods)
        })
        .await
    }
}

impl Fixture {
    /// Makes a Node that has room for pods.
    pub(crate) async fn worker(&self, name: &str, pool: &str, attributes: &str) -> Result {
        let (mut node, room) = (node(name, pool, attributes), json!({ "cpu": "8", "memory": "32Gi", "pods": "110" }));
        node["status"] =
            json!({ "capacity": room, "allocatable": room, "conditions": [{ "type": "Ready", "status": "True" }] });
        self.nodes.create(node).await.map(drop)
    }
}

impl Versions {
    /// Starts before any object of the core `kind` exists.
    pub(crate) async fn record(cluster: &Cluster, kind: &str) -> Result<Self> {
        let seen = Arc::<Mutex<Vec<Value>>>::default();
        let sink = Arc::clone(&seen);
        let watch = watch(cluster, kind, move |object| sink.lock().push(object)).await?;
        Ok(Self { objects: cluster.objects("v1", kind), seen, _watch: watch })
    }

    /// All versions up to now, in the order in which they were stored.
    pub(crate) async fn all(&self) -> Result<Vec<Value>> {
        let latest = self.objects.list().await?.iter().map(version).max();
        eventually(async || {
            let seen = self.seen.lock();
            ensure!(seen.last().map(version) >= latest, "the watch is behind, or has failed");
            Ok(seen.clone())
        })
        .await
    }
}

/// The place of a write in etcd's order.
pub(crate) fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or_default()
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null() && pod["gone"].is_null()
}

fn workload(app: &str, mut pod: Value) -> Value {
    pod["metadata"]["labels"]["app"] = json!(app);
    pod["spec"]["containers"] = json!([{ "name": "c", "image": "none" }]);
    json!({ "metadata": { "name": app }, "spec": { "selector": { "matchLabels": { "app": app } }, "template": pod } })
}

/// Starts a pod that has been placed, and removes one that is to shut down. Either fails only if the pod is gone.
async fn play_kubelet(pods: Objects, pod: Value, is_alive: bool) -> Result {
    if pod["gone"] == true {
        Ok(())
    } else if pod["metadata"]["deletionTimestamp"].is_string() && pod["metadata"]["labels"][SLOW_SHUTDOWN].is_null() {
        pods.delete_with(name(&pod), &DeleteParams::default().grace_period(0)).await
    } else if is_alive && pod["status"]["phase"] == "Pending" {
        let running = json!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] });
        pods.patch_status(name(&pod), running).await.map(drop)
    } else {
        Ok(())
    }
}

/// Calls `handle` with each version of each object of a core `kind` from now on.
async fn watch(
    cluster: &Cluster,
    kind: &str,
    handle: impl Fn(Value) + Send + Sync + 'static,
) -> Result<JoinSet<Result>> {
    let api = Api::<DynamicObject>::all_with(
        cluster.client(),
        &ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind)),
    );
    let mut since = api.list(&ListParams::default()).await?.metadata.resource_version.unwrap_or_default();
    let mut task = JoinSet::new();
    task.spawn(async move {
        loop {
            let mut events = api.watch(&WatchParams::default(), &since).await?.boxed();
            while let Some(event) = events.try_next().await? {
                let (mut object, gone) = match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, None),
                    WatchEvent::Deleted(object) => (object, Some(true)),
                    WatchEvent::Bookmark(_) => continue,
                    WatchEvent::Error(status) => bail!("the watch failed: {status:?}"),
                };
                since = object.metadata.resource_version.clone().unwrap_or_default();
                (object.metadata.managed_fields, object.data["gone"]) = (None, json!(gone));
                handle(json!(object));
            }
        }
    });
    Ok(task)
}
