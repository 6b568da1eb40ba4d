//! The life of one release: install, example, scale, lose the leader, upgrade, roll back, uninstall.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testkit::{Admin, example};
use tokio::time::sleep;

use super::{release::Release, security};
use crate::Controller;

pub(super) const TWO_REPLICAS: &str = "--set=replicaCount=2";
/// Changes the pod template, and so replaces every pod.
pub(super) const NEW_PODS: &str = "--set-string=podAnnotations.revision=2";

pub(super) async fn run(release: &Release<'_>) -> Result<()> {
    steps(release).await.with_context(|| format!("in the {} chart", release.controller))
}

/// Installs two replicas with the settings that the examples need, and with TLS where the chart has it.
pub(super) async fn install_configured(release: &Release<'_>) -> Result<()> {
    release
        .install(&[settings(release.controller), security::prepare(release).await?, &[TWO_REPLICAS]].concat())
        .await?;
    expect_working(release, "reinstalled").await
}

async fn steps(release: &Release<'_>) -> Result<()> {
    let (admin, controller) = (release.admin, release.controller);
    // Without Knative, only this chart cannot work on its defaults.
    let needed = if controller == Controller::EventingSubscription { settings(controller) } else { &[] };
    release.install(needed).await?;
    expect_working(release, "installed").await?;
    if controller == Controller::Nodelabeler {
        // The first label replaces the pod, so it takes a second change to show a reload of the ConfigMap.
        release.upgrade(&["--set=labels.first=label"]).await?;
        release.expect_pods(1).await?;
    }

    release.upgrade(&[settings(controller), &["--set=replicaCount=1"]].concat()).await?;
    // The old pod may still lead while it stops, and `channel`'s would put the example on the broker that it had.
    release.expect_pods(1).await?;
    admin.apply(&example(controller.name())?).await?;
    expect_example(admin, controller).await?;
    release.say("reconciled its example");

    release.upgrade(&[TWO_REPLICAS]).await?;
    release.expect_pods(2).await?;
    let leader = release.expect_leader().await?;
    release.kill(&leader).await?;
    ensure!(release.expect_leader().await? != leader);
    expect_working(release, "scaled-and-lost-its-leader").await?;

    let before = release.expect_pods(2).await?;
    release.upgrade(&[NEW_PODS]).await?;
    let upgraded = release.expect_pods(2).await?;
    ensure!(upgraded.is_disjoint(&before), "the upgrade replaced no pod");
    expect_working(release, "upgraded").await?;

    release.roll_back().await?;
    ensure!(release.expect_pods(2).await?.is_disjoint(&upgraded), "the rollback replaced no pod");
    expect_working(release, "rolled-back").await?;

    release.uninstall().await?;
    expect_example(admin, controller).await.context("uninstalling did not keep the objects")?;
    release.say("uninstalled");
    Ok(())
}

pub(super) fn settings(controller: Controller) -> &'static [&'static str] {
    match controller {
        Controller::Nodelabeler => &["--values=deploy/values/nodelabeler-rules.yaml"],
        Controller::Nodepool => &[],
        Controller::Partitionset => &["--values=deploy/values/partitionset-nodes.yaml"],
        Controller::Channel => &[
            "--values=deploy/values/channel-nats.yaml",
            "--set=bindSubscriptions=true,nats.url=nats://nats.e2e:4222",
            "--set=busNamespaces={e2e-eventing-subscription}",
        ],
        Controller::EventingSubscription => &["--values=deploy/values/eventing-subscription-channel.yaml"],
    }
}

async fn expect_example(admin: &Admin, controller: Controller) -> Result<()> {
    let objects = objects_of(admin, controller);
    match controller {
        Controller::Nodelabeler => tokio::select! {
            result = objects.expect("gpu-r7-01", "/metadata/labels/example.com~1rack", "r7") => result,
            Err(error) = hurry_config_map(admin) => Err(error),
        },
        Controller::Nodepool => objects.expect("factory", "/metadata/labels/nodepool.openyurt.io~1type", "edge").await,
        Controller::Partitionset => objects.expect("workers", "/status/count", 3).await,
        Controller::Channel => objects.within("default").expect_condition("greetings", "Ready", "True").await,
        Controller::EventingSubscription => {
            objects.within("billing").expect_condition("orders", "Subscription active", "True").await
        }
    }
    .map(drop)
}

/// The kubelet updates a mounted ConfigMap every minute or so, and whenever the pod changes.
async fn hurry_config_map(admin: &Admin) -> Result<()> {
    let pods = admin.objects("v1", "Pod").within("e2e-nodelabeler");
    for round in 0.. {
        for pod in pods.names().await? {
            pods.patch(&pod, json!({ "metadata": { "annotations": { "round": format!("{round}") } } })).await?;
        }
        sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}

/// Makes a new object, named after the step, and waits until it is reconciled.
async fn expect_working(release: &Release<'_>, step: &str) -> Result<()> {
    let mut objects = objects_of(release.admin, release.controller);
    let mut object = json!({ "metadata": { "name": step }, "spec": {} });
    match release.controller {
        Controller::Nodelabeler => object["status"] = json!({ "nodeInfo": { "osImage": "Talos" } }),
        Controller::Nodepool | Controller::Partitionset => {}
        Controller::Channel => objects = objects.within("e2e"),
        Controller::EventingSubscription => {
            objects = objects.within("e2e");
            object["spec"] = json!({ "source_id": "none", "event_type": "a", "event_type_version": "v1", "endpoint": "http://none" });
        }
    }
    objects.create(object).await?;
    match release.controller {
        Controller::Nodelabeler => {
            objects.expect(step, "/metadata/labels/x-kubernetes.io~1distribution", "talos").await
        }
        Controller::Nodepool => objects.expect(step, "/status/readyNodeNum", 0).await,
        Controller::Partitionset => objects.expect_condition(step, "PartitionsReady", "True").await,
        Controller::Channel => objects.expect_condition(step, "Ready", "True").await,
        Controller::EventingSubscription => objects.expect_condition(step, "is-ready", "False").await,
    }?;
    objects.delete(step).await?;
    objects.expect_gone(step).await?;
    release.say(&format!("{}, and reconciles", step.replace('-', " ")));
    Ok(())
}

fn objects_of(admin: &Admin, controller: Controller) -> testkit::Objects {
    match controller {
        Controller::Nodelabeler => admin.objects("v1", "Node"),
        Controller::Nodepool => admin.objects("apps.openyurt.io/v1beta2", "NodePool"),
        Controller::Partitionset => admin.objects("topology.kcp.io/v1alpha1", "PartitionSet"),
        Controller::Channel => admin.objects("messaging.cloud.google.com/v1beta1", "Channel"),
        Controller::EventingSubscription => admin.objects("eventing.kyma-project.io/v1alpha1", "Subscription"),
    }
}
