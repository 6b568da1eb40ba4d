//! etcd and kube-apiserver on loopback, and kube-controller-manager on demand.

pub(crate) mod audit;
mod authority;
mod objects;
mod servers;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use data_encoding::BASE64;
use k8s_openapi::api::events::v1::Event;
use kube::{
    Api, Client, Config,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::GroupVersionKind,
    discovery::{self, Scope},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

pub use self::{audit::ApiRequest, authority::Authority, objects::Objects};
use crate::{
    Context, Launcher, Port, Process, Result, Tool, ensure, eventually, install_tls_provider, process::output_of,
};

/// A control plane of one's own. It takes about three seconds to start.
pub struct Cluster {
    client: Client,
    kubeconfig: PathBuf,
    pub(crate) tls: Authority,
    controller_manager: Mutex<Option<Process>>,
    api_server: Process,
    _etcd: Process,
    ports: [Port; 3],
    pub(crate) directory: Arc<TempDir>,
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordedEvent {
    /// `Normal` or `Warning`.
    pub type_: String,
    /// Its reason.
    pub reason: String,
    /// Its text.
    pub note: String,
    /// The controller that reported it.
    pub reporter: String,
}

impl Cluster {
    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start() -> Result<Self> {
        install_tls_provider();
        let directory =
            tempfile::Builder::new().prefix("quintet-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let path = directory.path();
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [api, etcd_clients, etcd_peers] = &ports;
        let (tls, token) = (Authority::generate()?, Uuid::new_v4().to_string());

        let etcd = Process::spawn(servers::etcd(path, etcd_clients, etcd_peers)?, &path.join("etcd.log"))?;
        let command = servers::api_server(path, api, etcd_clients, &tls, &token)?;
        let api_server = Process::spawn(command, &path.join("kube-apiserver.log"))?;

        let kubeconfig = path.join("kubeconfig");
        write_kubeconfig(&kubeconfig, &format!("https://{api}"), &tls, &token, "default")?;
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;

        let mut cluster = Self {
            client: Client::try_from(config)?,
            kubeconfig,
            tls,
            controller_manager: Mutex::default(),
            api_server,
            _etcd: etcd,
            ports,
            directory: Arc::new(directory),
        };
        cluster.wait_until_ready().await?;
        Ok(cluster)
    }

    /// Starts the garbage collector, namespace deletion and role aggregation. Install CRDs first:
    /// the collector looks for new kinds only every 30 seconds.
    pub fn start_controller_manager(&self) -> Result {
        let command = servers::controller_manager(self.path(), &self.kubeconfig)?;
        *self.controller_manager.lock() =
            Some(Process::spawn(command, &self.path().join("kube-controller-manager.log"))?);
        Ok(())
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&mut self) {
        self.api_server.kill();
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn restart_api_server(&mut self) -> Result {
        self.api_server.restart()?;
        self.wait_until_ready().await
    }

    /// The administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The API server's address.
    pub fn url(&self) -> String {
        format!("https://{}", self.ports[0])
    }

    /// A scratch directory that goes with the cluster. The servers' logs are in it.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Prepares to run the workspace's binary `name` as its chart would.
    pub fn controller(&self, name: &str) -> Launcher<'_> {
        Launcher::new(self, name)
    }

    /// The objects of a kind, in all namespaces.
    pub fn objects(&self, api_version: &str, kind: &str) -> Objects {
        Objects::new(&self.client, api_version, kind)
    }

    /// Creates a namespace, unless it is there.
    pub async fn namespace(&self, name: &str) -> Result {
        self.apply_object(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })).await
    }

    /// Applies a YAML stream on the server, strictly. Objects without a namespace go to `default`.
    pub async fn apply(&self, yaml: &str) -> Result {
        for object in parse_manifests(yaml)? {
            self.apply_object(object).await?;
        }
        Ok(())
    }

    /// Applies one object. After a CRD, waits until its kind is served.
    pub async fn apply_object(&self, object: Value) -> Result {
        let object: DynamicObject = serde_json::from_value(object)?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?;
        let name = object.metadata.name.as_deref().context("a manifest has no name")?;
        let found = discovery::pinned_kind(&self.client, &kind).await;
        let (resource, capabilities) =
            found.with_context(|| format!("{} {} is not served", kind.api_version(), kind.kind))?;
        let namespace = object.metadata.namespace.as_deref().unwrap_or("default");
        let api: Api<DynamicObject> = match capabilities.scope {
            Scope::Namespaced => Api::namespaced_with(self.client(), namespace, &resource),
            Scope::Cluster => Api::all_with(self.client(), &resource),
        };
        let params = PatchParams::apply("testkit").force().validation_strict();
        api.patch(name, &params, &Patch::Apply(&object)).await?;
        if kind.kind == "CustomResourceDefinition" {
            self.wait_until_served(&object.data["spec"]).await?;
        }
        Ok(())
    }

    /// Runs kubectl as the administrator, and returns what it printed.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Tool::Kubectl.command()?;
        output_of(command.env_clear().env("HOME", self.path()).env("KUBECONFIG", &self.kubeconfig).args(arguments))
    }

    /// The Events about objects of that name, oldest first.
    pub async fn events(&self, name: &str) -> Result<Vec<RecordedEvent>> {
        let params = ListParams::default().fields(&format!("regarding.name={name}"));
        let mut events = Api::<Event>::all(self.client()).list(&params).await?.items;
        events.sort_by_key(|event| event.event_time.clone());
        let recorded = |event: Event| RecordedEvent {
            type_: event.type_.unwrap_or_default(),
            reason: event.reason.unwrap_or_default(),
            note: event.note.unwrap_or_default(),
            reporter: event.reporting_controller.unwrap_or_default(),
        };
        Ok(events.into_iter().map(recorded).collect())
    }

    /// Waits for an Event with `reason` about an object of that name, and returns the latest.
    pub async fn expect_event(&self, name: &str, reason: &str) -> Result<RecordedEvent> {
        eventually(async || {
            let events = self.events(name).await?;
            let found = events.iter().rfind(|event| event.reason == reason).cloned();
            found.with_context(|| format!("{name} has no {reason} Event among {events:?}"))
        })
        .await
    }

    async fn wait_until_ready(&mut self) -> Result {
        let (client, namespaces) = (self.client(), self.objects("v1", "Namespace"));
        self.api_server
            .wait_until(async || {
                client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
                namespaces.get("default").await.map(drop)
            })
            .await
    }

    async fn wait_until_served(&self, crd: &Value) -> Result {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions = crd["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
        for version in versions {
            let kind =
                GroupVersionKind::gvk(&text(&crd["group"]), &text(&version["name"]), &text(&crd["names"]["kind"]));
            eventually(async || Ok(discovery::pinned_kind(&self.client, &kind).await?)).await?;
        }
        Ok(())
    }
}

pub(crate) fn parse_manifests(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    let manifests: Vec<_> = documents.into_iter().filter(|document| !document.is_null()).collect();
    ensure!(!manifests.is_empty(), "there is no manifest in {yaml:?}");
    Ok(manifests)
}

pub(crate) fn write_kubeconfig(path: &Path, server: &str, tls: &Authority, token: &str, namespace: &str) -> Result {
    let authority = BASE64.encode(tls.ca.as_bytes());
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test", "namespace": namespace } }],
        "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority-data": authority } }],
        "users": [{ "name": "test", "user": { "token": token } }],
    });
    Ok(fs::write(path, kubeconfig.to_string())?)
}
