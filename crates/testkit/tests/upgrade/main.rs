//! Today's binaries, started on what a release has stored.
//!
//! `stored/` has a file for each release, with its custom resources, a Node, and JetStream's streams, consumers and
//! waiting messages in both modes. Pub/Sub is not covered. A release that stores something new adds its file with the
//! test `record`, and no file is ever edited.

mod jetstream;
mod record;
mod snapshot;

use std::fs;

use serde_json::{Value, json};
use testkit::{Cluster, Launcher, Nats, Result, Sink, workspace_root};

use self::{
    jetstream::JetStream,
    snapshot::{STORED, Snapshot, list_objects},
};

const POOL_LABEL: &str = "apps.openyurt.io/nodepool";
/// A Service of another namespace than any subscriber's. It is refused by its name, so nothing is resolved or dialled.
const FOREIGN_SERVICE: &str = "http://receiver.other.svc.cluster.local";

/// The five controllers, set up as when a snapshot is recorded.
fn launchers<'a>(cluster: &'a Cluster, nats: &Nats) -> [Launcher<'a>; 5] {
    let channel = format!("broker=nats,nats.url={},bindSubscriptions=true,allowLoopbackDestinations=true", nats.url());
    [
        cluster.controller("nodelabeler").set("labels.team=platform,labels.retired=yes"),
        cluster.controller("nodepool"),
        cluster.controller("partitionset").helm("--values=deploy/values/partitionset-nodes.yaml"),
        cluster.controller("channel").set(&channel),
        cluster
            .controller("eventing-subscription")
            .helm("--values=deploy/values/eventing-subscription-channel.yaml")
            .set("security.publishers.shop={default/producer}"),
    ]
}

/// The text of each release's file.
fn releases() -> Result<Vec<String>> {
    let files: Vec<_> = fs::read_dir(workspace_root().join(STORED))?.collect();
    assert!(!files.is_empty());
    files.into_iter().map(|file| Ok(fs::read_to_string(file?.path())?)).collect()
}

#[tokio::test]
async fn backlogs_arrive_whole_nothing_is_made_again_and_node_records_are_honoured() -> Result {
    for yaml in releases()? {
        upgrade_from(&yaml).await?;
    }
    Ok(())
}

#[tokio::test]
async fn backlogs_for_another_namespaces_service_wait_and_arrive_whole_once_it_is_replaced() -> Result {
    for yaml in releases()? {
        Box::pin(upgrade_with_refused_destinations(&yaml)).await?;
    }
    Ok(())
}

async fn upgrade_from(yaml: &str) -> Result {
    let (cluster, nats, sink) = (Cluster::start().await?, Nats::start().await?, Sink::start().await?);
    let (snapshot, jetstream) = (Snapshot::parse(yaml, sink.url())?, JetStream::connect(&nats).await?);
    let launchers = launchers(&cluster, &nats);
    for launcher in &launchers {
        launcher.install().await?;
    }
    snapshot.restore(&cluster, &jetstream).await?;
    let nodes = cluster.objects("v1", "Node");
    let (created, node) = (jetstream.creation_times().await?, nodes.get("edge-1").await?);

    let mut controllers = Vec::new();
    for launcher in &launchers {
        controllers.push(launcher.start().await?);
    }
    snapshot.expect_deliveries(&sink).await?;
    for controller in &controllers {
        controller.settle().await?;
        let writes = controller.writes()?;
        assert!(writes.iter().all(|write| write.verb == "patch"), "{writes:#?}");
    }
    assert_eq!(jetstream.creation_times().await?, created);
    for object in list_objects(&cluster).await? {
        let unready = ["False", "Unknown"].map(Value::from);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let is_ready = |type_: &Value| type_.as_str().is_some_and(|it| it.to_lowercase().ends_with("ready"));
        assert!(!conditions.any(|it| is_ready(&it["type"]) && unready.contains(&it["status"])), "{object:#}");
    }

    // The set-once taint that an agent had removed is not put back.
    let upgraded = nodes.get("edge-1").await?;
    assert_eq!((&upgraded["metadata"]["labels"], &upgraded["spec"]), (&node["metadata"]["labels"], &node["spec"]));

    // Only the records say what each controller has set, and what the Node had before.
    controllers[0].stop().await?;
    let _labeler = cluster.controller("nodelabeler").set("labels.team=platform,removalGrace=0s").start().await?;
    nodes.patch("edge-1", json!({ "metadata": { "labels": { POOL_LABEL: null } } })).await?;
    let labels = json!({ "site": "unassigned", "team": "platform", "zone": "a" });
    nodes.expect("edge-1", "/metadata/labels", labels).await?;
    nodes.expect("edge-1", "/metadata/annotations/contact", ()).await?;
    nodes.expect("edge-1", "/spec/taints", ()).await.map(drop)
}

async fn upgrade_with_refused_destinations(yaml: &str) -> Result {
    let (cluster, nats, sink) = (Cluster::start().await?, Nats::start().await?, Sink::start().await?);
    let (snapshot, jetstream) = (Snapshot::parse(yaml, FOREIGN_SERVICE)?, JetStream::connect(&nats).await?);
    let [.., channel, bus] = launchers(&cluster, &nats);
    channel.install().await?;
    bus.install().await?;
    snapshot.restore(&cluster, &jetstream).await?;

    let (channel, _bus) = (channel.set("backlogInterval=200ms").start().await?, bus.start().await?);

    let objects = |api_version, kind| cluster.objects(api_version, kind).within("default");
    let subscriptions = objects("eventing.kyma-project.io/v1alpha1", "Subscription");
    let channels = objects("messaging.cloud.google.com/v1beta1", "Channel");
    let pulls = objects("pubsub.cloud.google.com/v1beta1", "PullSubscription");
    let names_remedy = |status: &Value| status.to_string().contains("--allowed-destinations");
    subscriptions.wait("billing", |it| names_remedy(&it["status"])).await?;
    subscriptions.expect_condition("billing", "is-ready", "False").await?;
    for position in 0..2 {
        let is_held = |entry: &Value| entry["ready"] == "False" && names_remedy(entry);
        channels.wait("orders", |it| is_held(&it["status"]["subscribers"][position])).await?;
    }
    assert!(names_remedy(&pulls.expect_condition("audit", "Ready", "False").await?));
    channel.settle().await?;
    channel.expect_metric("channel_backlog_events", snapshot.deliveries.len().try_into()?).await?;
    for counter in ["retried", "parked", "dropped"].map(|outcome| format!("channel_events_{outcome}_total")) {
        assert!(channel.metric(&counter).await? <= Some(0.0), "{counter}");
    }

    for (objects, name) in [(subscriptions, "billing"), (channels, "orders"), (pulls, "audit")] {
        let spec = objects.get(name).await?["spec"].to_string().replace(FOREIGN_SERVICE, sink.url());
        objects.patch(name, json!({ "spec": spec.parse::<Value>()? })).await?;
    }
    snapshot.expect_deliveries(&sink).await
}
