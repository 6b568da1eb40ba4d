//! A stand-in for kcp, which cannot be installed here: a front proxy, and one virtual workspace for each
//! shard, before real API servers. It follows kcp's source, and has not been compared with a running kcp.
//!
//! A shard's API server stores the object `n` of the workspace `c` as `c--n`, and tests use it under
//! that name. One store gives the wildcard watch a real order, real pages and real resource versions.
//! The first shard's API server is also the root workspace.

mod rewrite;
mod server;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

pub use self::server::{KcpRequest, ShardState};
use self::server::{Server, State};
use crate::{Chart, Cluster, Launcher, Objects, Result, workspace_root};

/// The slice that lists the shards' URLs.
const SLICE: &str = "topology.kcp.io";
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

/// kcp with two shards. Its user `partitionset` has the rights of `deploy/kcp/partitionset-rbac.yaml`.
pub struct Kcp {
    state: Arc<State>,
    virtual_workspaces: [Server; 2],
    _front_proxy: Server,
    kubeconfig: PathBuf,
    /// The API server of each shard.
    pub shards: [Cluster; 2],
}

impl Kcp {
    /// Starts both shards. The slice lists neither.
    pub async fn start() -> Result<Self> {
        let shards: [_; 2] = tokio::try_join!(Cluster::start(), Cluster::start())?.into();
        let [root, other] = &shards;
        tokio::try_join!(Self::install_kinds(root, true), Self::install_kinds(other, false))?;
        root.apply(&fs::read_to_string(workspace_root().join("deploy/kcp/partitionset-rbac.yaml"))?).await?;

        let state = Arc::new(State::new([root.client(), other.client()]));
        let front_proxy = Server::front_proxy(&state).await?;
        let virtual_workspaces = [Server::shard(&state, 0).await?, Server::shard(&state, 1).await?];
        let kubeconfig = root.path().join("kcp.kubeconfig");
        let server = format!("{}/clusters/root", front_proxy.url);
        crate::cluster::write_kubeconfig(&kubeconfig, &server, &root.tls, server::TOKEN, "default")?;

        let kcp = Self { state, virtual_workspaces, _front_proxy: front_proxy, kubeconfig, shards };
        kcp.list_shards(SLICE, &[]).await?;
        Ok(kcp)
    }

    /// Installs the kinds of a workspace as kcp has them, with no `observedGeneration` and no default status.
    pub async fn install_kinds(cluster: &Cluster, with_shards: bool) -> Result {
        let values =
            if with_shards { "--set=shards.resource=shards.core.kcp.io" } else { "--set=shards.resource=nodes" };
        let chart = Chart::render("partitionset", "crds", "default", &[values])?;
        for mut crd in chart.all("CustomResourceDefinition").cloned() {
            let status = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status");
            if let Some(Value::Object(status)) = status {
                status.remove("default");
                status["properties"].as_object_mut().and_then(|fields| fields.remove("observedGeneration"));
            }
            cluster.apply_object(crd).await?;
        }
        cluster.apply(SLICE_CRD).await
    }

    /// The root workspace, which holds the Shards, the slice and the Lease.
    pub fn root(&self) -> &Cluster {
        &self.shards[0]
    }

    /// A kubeconfig for the root workspace.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Makes `launcher`, which must be of [`Self::root`], serve all workspaces.
    pub fn serve_all<'a>(&self, launcher: Launcher<'a>) -> Launcher<'a> {
        launcher
            .set("workspace.kubeconfigSecret.name=root,workspace.all=true")
            .arg(format!("--kubeconfig={}", self.kubeconfig.display()))
    }

    /// The URL of a shard's virtual workspace.
    pub fn url(&self, shard: usize) -> &str {
        &self.virtual_workspaces[shard].url
    }

    /// Makes the slice of that name list just these shards.
    pub async fn list_shards(&self, slice: &str, shards: &[usize]) -> Result {
        let endpoints: Vec<_> = shards.iter().map(|&shard| json!({ "url": self.url(shard) })).collect();
        let slice = json!({
            "apiVersion": "apis.kcp.io/v1alpha1",
            "kind": "APIExportEndpointSlice",
            "metadata": { "name": slice },
            "spec": { "export": { "path": "root", "name": SLICE } },
            "status": { "endpoints": endpoints },
        });
        self.root().apply_object(slice).await
    }

    /// The stored PartitionSets of a shard, of all its workspaces.
    pub fn sets(&self, shard: usize) -> Objects {
        self.shards[shard].objects("topology.kcp.io/v1alpha1", "PartitionSet")
    }

    /// Puts a workspace on a shard or, with `None`, on none, so that requests for it get 403.
    pub fn place(&self, workspace: &str, shard: Option<usize>) {
        let mut placements = self.state.placements.lock();
        match shard {
            Some(shard) => placements.insert(workspace.to_owned(), shard),
            None => placements.remove(workspace),
        };
    }

    /// Lets the controller create Events and list slices in a workspace, as its owner could.
    pub fn grant_access(&self, workspace: &str) {
        self.state.granted.lock().insert(workspace.to_owned());
    }

    /// Changes how a shard answers.
    pub fn set_state(&self, shard: usize, state: ShardState) {
        self.state.states[shard].send_replace(state);
    }

    /// How many watches a shard has open.
    pub fn open_watches(&self, shard: usize) -> usize {
        Arc::strong_count(&self.state.watches[shard]) - 1
    }

    /// Every request that has been answered, watches and Leases aside.
    pub fn requests(&self) -> Vec<KcpRequest> {
        self.state.requests.lock().clone()
    }
}
