//! Today's binaries, started on what a release has stored.

mod jetstream;
mod record;
mod snapshot;

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use testkit::{Cluster, Launcher, Nats, Result, Sink, ensure, eventually, workspace_root};

use self::{
    jetstream::JetStream,
    snapshot::{Delivery, Snapshot, list_objects},
};

const POOL_LABEL: &str = "apps.openyurt.io/nodepool";

/// The five controllers, set up as when a snapshot is recorded.
fn launchers<'a>(cluster: &'a Cluster, nats: &Nats) -> [Launcher<'a>; 5] {
    let channel = format!("broker=nats,nats.url={},bindSubscriptions=true,allowLoopbackDestinations=true", nats.url());
    [
        cluster.controller("nodelabeler").set("labels.team=platform,labels.retired=yes"),
        cluster.controller("nodepool"),
        cluster.controller("partitionset").helm("--values=deploy/values/partitionset-nodes.yaml"),
        cluster.controller("channel").set(&channel),
        cluster.controller("eventing-subscription").helm("--values=deploy/values/eventing-subscription-channel.yaml"),
    ]
}

#[tokio::test]
async fn backlogs_arrive_whole_nothing_is_made_again_and_node_records_are_honoured() -> Result {
    let files: Vec<_> = fs::read_dir(workspace_root().join("released/stored"))?.collect();
    assert!(!files.is_empty());
    for file in files {
        upgrade_from(&fs::read_to_string(file?.path())?).await?;
    }
    Ok(())
}

async fn upgrade_from(yaml: &str) -> Result {
    let (cluster, nats, sink) = (Cluster::start().await?, Nats::start().await?, Sink::start().await?);
    let (snapshot, jetstream) = (Snapshot::parse(yaml, &sink)?, JetStream::connect(&nats).await?);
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
    eventually(async || {
        let arrived: BTreeSet<_> = sink.received().iter().map(Delivery::of).collect();
        ensure!(arrived == snapshot.deliveries, "{arrived:#?} have arrived, not {:#?}", snapshot.deliveries);
        Ok(())
    })
    .await?;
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
