//! One Helm release and its pods.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
};
use serde_json::json;
use testkit::{Admin, Tool, eventually, workspace_root};
use tokio::process::Command;

use crate::{Controller, cargo};

/// Each release has a namespace to itself, which enforces the restricted Pod Security Standard.
pub(super) struct Release<'a> {
    pub(super) admin: &'a Admin,
    pub(super) controller: Controller,
    pub(super) namespace: String,
}

impl<'a> Release<'a> {
    pub(super) fn new(admin: &'a Admin, controller: Controller) -> Self {
        Self { admin, controller, namespace: format!("e2e-{controller}") }
    }

    pub(super) fn say(&self, line: &str) {
        println!("  {:22}{line}", self.controller);
    }

    pub(super) async fn install(&self, values: &[&str]) -> Result<()> {
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let metadata = json!({ "name": self.namespace, "labels": labels });
        self.admin.apply_object(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })).await?;
        self.helm("install", &[&[self.chart().as_str()], values].concat()).await
    }

    /// Changes some values and keeps the others.
    pub(super) async fn upgrade(&self, values: &[&str]) -> Result<()> {
        self.helm("upgrade", &[&[self.chart().as_str(), "--reuse-values"], values].concat()).await
    }

    pub(super) async fn roll_back(&self) -> Result<()> {
        self.helm("rollback", &[]).await
    }

    pub(super) async fn uninstall(&self) -> Result<()> {
        self.helm("uninstall", &[]).await?;
        self.expect_pods(0).await.map(drop)
    }

    /// Waits until there are `count` pods, all ready and none on its way out, and returns their names.
    pub(super) async fn expect_pods(&self, count: usize) -> Result<BTreeSet<String>> {
        eventually(async || {
            let pods = self.pods().list(&ListParams::default()).await?.items;
            let is_ready =
                |pod: &Pod| pod.metadata.deletion_timestamp.is_none() && containers(pod).any(|status| status.ready);
            let names: BTreeSet<_> = pods.iter().map(ResourceExt::name_any).collect();
            ensure!(pods.len() == count && pods.iter().all(is_ready), "{names:?} are not {count} ready pods");
            Ok(names)
        })
        .await
    }

    /// Waits until one of the running pods holds the Lease, and returns its name.
    pub(super) async fn expect_leader(&self) -> Result<String> {
        let leases = Api::<Lease>::namespaced(self.admin.client(), &self.namespace);
        eventually(async || {
            let holder = leases.get(self.controller.name()).await?.spec.and_then(|spec| spec.holder_identity);
            let (name, _) = holder.as_deref().and_then(|holder| holder.split_once('_')).context("no one leads")?;
            ensure!(self.pods().get(name).await?.metadata.deletion_timestamp.is_none(), "{name} is on its way out");
            Ok(name.to_owned())
        })
        .await
    }

    /// Deletes a pod without a grace period.
    pub(super) async fn kill(&self, pod: &str) -> Result<()> {
        self.check_no_restarts().await?;
        self.pods().delete(pod, &DeleteParams::default().grace_period(0)).await?;
        Ok(())
    }

    /// Every command can replace pods, so this is the last chance to see that they restarted.
    async fn helm(&self, verb: &str, arguments: &[&str]) -> Result<()> {
        self.check_no_restarts().await?;
        let mut helm = Command::from(Tool::Helm.command()?);
        helm.current_dir(workspace_root()).arg("--kubeconfig").arg(self.admin.kubeconfig());
        helm.args([verb, self.controller.name()]).args(arguments);
        cargo::output(helm.args(["--namespace", &self.namespace, "--wait", "--timeout=3m"])).await.map(drop)
    }

    async fn check_no_restarts(&self) -> Result<()> {
        for pod in self.pods().list(&ListParams::default()).await? {
            ensure!(containers(&pod).all(|status| status.restart_count == 0), "{} has restarted", pod.name_any());
        }
        Ok(())
    }

    fn chart(&self) -> String {
        format!("charts/{}", self.controller)
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.admin.client(), &self.namespace)
    }
}

fn containers(pod: &Pod) -> impl Iterator<Item = &k8s_openapi::api::core::v1::ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}
