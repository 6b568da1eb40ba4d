//! etcd and kube-apiserver on loopback, and kube-controller-manager on demand.

mod admin;
pub(crate) mod audit;
mod authority;
mod objects;
mod servers;
mod signer;

use std::{
    fs::{self, Permissions},
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use data_encoding::BASE64;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

pub(crate) use self::admin::parse_manifests;
pub use self::{
    admin::{Admin, RecordedEvent},
    audit::ApiRequest,
    authority::Authority,
    objects::Objects,
    signer::TokenSigner,
};
use crate::{Context, Port, Process, Result};

/// A control plane of one's own. It takes about three seconds to start, and is its own [`Admin`].
pub struct Cluster {
    admin: Admin,
    pub(crate) tls: Authority,
    controller_manager: Mutex<Option<Process>>,
    api_server: Process,
    _etcd: Process,
    ports: [Port; 3],
    pub(crate) directory: Arc<TempDir>,
}

impl Cluster {
    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// As [`Self::start`], with more flags for the API server. They override its usual ones.
    pub async fn start_with(flags: &[&str]) -> Result<Self> {
        let directory =
            tempfile::Builder::new().prefix("quintet-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let path = directory.path();
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [api, etcd_clients, etcd_peers] = &ports;
        let (tls, token) = (Authority::generate()?, Uuid::new_v4().to_string());

        let etcd = Process::spawn(servers::etcd(path, etcd_clients, etcd_peers)?, &path.join("etcd.log"))?;
        let mut command = servers::api_server(path, api, etcd_clients, &tls, &token)?;
        command.args(flags);
        let api_server = Process::spawn(command, &path.join("kube-apiserver.log"))?;

        let kubeconfig = path.join("kubeconfig");
        write_kubeconfig(&kubeconfig, &format!("https://{api}"), &tls, &token, "default")?;

        let mut cluster = Self {
            admin: Admin::connect(&kubeconfig).await?,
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
        let command = servers::controller_manager(self.path(), self.kubeconfig())?;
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

    /// The API server's address.
    pub fn url(&self) -> String {
        format!("https://{}", self.ports[0])
    }

    /// Signs tokens with the API server's own key.
    pub async fn token_signer(&self) -> Result<TokenSigner> {
        let keys: Value = self.client().request(http::Request::get("/openid/v1/jwks").body(Vec::new())?).await?;
        TokenSigner::from_pem(keys["keys"][0]["kid"].as_str().context("the API server has no key")?, &self.tls.key)
    }

    /// The address of its etcd, for storing objects under UIDs of one's own choice.
    pub fn etcd_url(&self) -> String {
        self.ports[1].url()
    }

    /// A scratch directory that goes with the cluster. The servers' logs are in it.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    async fn wait_until_ready(&mut self) -> Result {
        self.api_server.wait_until(async || self.admin.check_ready().await).await
    }
}

impl Deref for Cluster {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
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
