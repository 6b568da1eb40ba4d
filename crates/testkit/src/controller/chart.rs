//! A rendered chart: the rights, CRDs and command line that a controller gets in a cluster.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Container, PodSpec},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, Result, Tool, cluster::parse_manifests, process::output_of, workspace_root};

/// The output of `helm template`.
#[derive(Clone, Debug)]
pub struct Chart {
    /// Every object that the chart would install.
    pub manifests: Vec<Value>,
}

impl Chart {
    /// Renders `charts/<name>`. `arguments` go to Helm, such as `--set` and `--values`.
    pub fn render(name: &str, release: &str, namespace: &str, arguments: &[impl AsRef<str>]) -> Result<Self> {
        let mut helm = Tool::Helm.command()?;
        helm.current_dir(workspace_root()).env_clear().env("KUBECONFIG", "/dev/null");
        helm.args(["template", release, &format!("charts/{name}"), "--namespace", namespace, "--kube-version=1.34.0"]);
        let yaml = output_of(helm.args(arguments.iter().map(AsRef::as_ref)))?;
        Ok(Self { manifests: parse_manifests(&yaml)? })
    }

    /// The objects of one kind.
    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.manifests.iter().filter(move |manifest| manifest["kind"] == kind)
    }

    /// The controller's pod.
    pub fn pod(&self) -> Result<PodSpec> {
        let deployment = self.typed::<Deployment>("Deployment")?.pop();
        deployment.and_then(|deployment| deployment.spec?.template.spec).context("the chart has no Deployment")
    }

    /// The controller's container.
    pub fn container(&self) -> Result<Container> {
        self.pod()?.containers.pop().context("the chart's pod has no container")
    }

    /// The chart's own ConfigMaps that the container mounts, each with its mount path.
    pub(super) fn mounted_config_maps(&self) -> Result<Vec<(String, ConfigMap)>> {
        let (volumes, config_maps) = (self.pod()?.volumes.unwrap_or_default(), self.typed::<ConfigMap>("ConfigMap")?);
        let mounted = self.container()?.volume_mounts.into_iter().flatten().filter_map(|mount| {
            let source = volumes.iter().find(|volume| volume.name == mount.name)?.config_map.as_ref()?;
            let config_map = config_maps.iter().find(|map| map.metadata.name.as_ref() == Some(&source.name))?;
            Some((mount.mount_path, config_map.clone()))
        });
        Ok(mounted.collect())
    }

    /// The names of the claims that the container mounts, each with its mount path.
    pub(super) fn mounted_claims(&self) -> Result<Vec<(String, String)>> {
        let volumes = self.pod()?.volumes.unwrap_or_default();
        let mounted = self.container()?.volume_mounts.into_iter().flatten().filter_map(|mount| {
            let source = volumes.iter().find(|volume| volume.name == mount.name)?.persistent_volume_claim.as_ref()?;
            Some((mount.mount_path, source.claim_name.clone()))
        });
        Ok(mounted.collect())
    }

    pub(super) fn typed<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        self.all(kind).map(|manifest| Ok(T::deserialize(manifest)?)).collect()
    }
}
