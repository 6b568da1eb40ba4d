//! What a test does to a cluster as its administrator.

use std::path::{Path, PathBuf};

use k8s_openapi::api::{core::v1::ServiceAccount, events::v1::Event};
use kube::{
    Api, Client, Config,
    api::{DynamicObject, ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::GroupVersionKind,
    discovery::{self, Scope},
};
use serde_json::{Value, json};

use super::Objects;
use crate::{Context, Result, Tool, ensure, eventually, install_tls_provider, process::output_of};

/// Full access to a cluster.
pub struct Admin {
    client: Client,
    kubeconfig: PathBuf,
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

impl Admin {
    /// Uses the current context of `kubeconfig`.
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        install_tls_provider();
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(Self { client: Client::try_from(config)?, kubeconfig: kubeconfig.to_owned() })
    }

    /// Fails unless the API server is ready and has made its own objects.
    pub async fn check_ready(&self) -> Result {
        self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
        self.objects("v1", "Namespace").get("default").await.map(drop)
    }

    /// The administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The objects of a kind, in all namespaces.
    pub fn objects(&self, api_version: &str, kind: &str) -> Objects {
        Objects::new(&self.client, api_version, kind)
    }

    /// Creates a namespace, unless it is there.
    pub async fn namespace(&self, name: &str) -> Result {
        self.apply_object(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })).await
    }

    /// A token for `audience`, of a ServiceAccount that is created unless it is there.
    pub async fn token(&self, namespace: &str, account: &str, audience: &str) -> Result<String> {
        let metadata = json!({ "name": account, "namespace": namespace });
        self.apply_object(json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })).await?;
        let request = serde_json::from_value(json!({ "spec": { "audiences": [audience] } }))?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let issued = accounts.create_token_request(account, &PostParams::default(), &request).await?;
        Ok(issued.status.context("no token was issued")?.token)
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
        // Without a home, kubectl would leave its cache in the working directory.
        let (mut command, home) = (Tool::Kubectl.command()?, tempfile::tempdir()?);
        output_of(command.env_clear().env("HOME", home.path()).env("KUBECONFIG", &self.kubeconfig).args(arguments))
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
