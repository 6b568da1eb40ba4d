//! Makes a file of `stored/` from a release's binaries.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

use http::StatusCode;
use serde_json::json;
use testkit::{Cluster, Context, Controller, Nats, Result, Sink, ensure, eventually, http_client, workspace_root};

use crate::{
    jetstream::JetStream,
    launchers,
    snapshot::{Delivery, STORED, SUBSCRIBER, Snapshot, list_objects},
};

const HEADER: &str = "# What this release stored. Recorded from its binaries, as CONTRIBUTING.md says; do not edit.\n";

/// The paths `/bus`, `/first`, `/second` and `/pull` each get one event of either mode.
const DELIVERIES: usize = 8;

#[tokio::test]
#[ignore = "it writes to the checkout, once for each release"]
async fn record() -> Result {
    let version = env::var("RELEASE_VERSION").context("RELEASE_VERSION")?;
    let binaries = PathBuf::from(env::var("RELEASE_BINARIES").context("RELEASE_BINARIES")?);
    let (cluster, nats, sink) = (Cluster::start().await?, Nats::start().await?, Sink::start().await?);
    sink.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);
    let mut controllers = Vec::new();
    for launcher in launchers(&cluster, &nats) {
        controllers.push(launcher.binaries(&binaries).start().await?);
    }

    cluster.apply(&include_str!("manifests.yaml").replace(SUBSCRIBER, sink.url())).await?;
    let nodes = cluster.objects("v1", "Node");
    let taints = nodes.wait("edge-1", |node| node["spec"]["taints"][1].is_object()).await?["spec"]["taints"].take();
    let kept = taints.as_array().into_iter().flatten().filter(|taint| taint["key"] != "starting");
    nodes.patch("edge-1", json!({ "spec": { "taints": kept.collect::<Vec<_>>() } })).await?;
    let subscriptions = cluster.objects("eventing.kyma-project.io/v1alpha1", "Subscription").within("default");
    subscriptions.expect_condition("billing", "is-ready", "True").await?;
    for controller in &controllers {
        controller.settle().await?;
    }

    publish(&cluster, &controllers[3], &controllers[4]).await?;
    let deliveries = eventually(async || {
        let deliveries: BTreeSet<_> = sink.received().iter().map(Delivery::of).collect();
        ensure!(deliveries.len() == DELIVERIES, "only {deliveries:#?} have been tried");
        Ok(deliveries)
    })
    .await?;
    let streams = JetStream::connect(&nats).await?.dump().await?;
    let snapshot = Snapshot { objects: list_objects(&cluster).await?, streams, deliveries };

    let yaml = serde_saphyr::to_string(&snapshot)?.replace(sink.url(), SUBSCRIBER);
    let yaml = yaml.replace(&controllers[3].url("--ingress-bind-address")?, "http://ingress.example");
    Ok(fs::write(workspace_root().join(format!("{STORED}/{version}.yaml")), format!("{HEADER}{yaml}"))?)
}

/// Posts a binary and a structured event to the bus, to the Channel and to the Topic.
async fn publish(cluster: &Cluster, channel: &Controller, bus: &Controller) -> Result {
    let (ingress, publisher) = (channel.url("--ingress-bind-address")?, bus.url("--publish-bind-address")?);
    let binary = [
        ("ce-specversion", "1.0"),
        ("ce-id", "binary"),
        ("ce-source", "shop"),
        ("ce-type", "order.created"),
        ("ce-time", "2020-01-31T09:30:00Z"),
        ("ce-customer", "Zo%C3%AB"),
        ("content-type", "text/plain; charset=utf-8"),
    ];
    let structured =
        r#"{"specversion":"1.0","id":"structured","source":"shop","type":"order.created","data":{ "sum": 1.10 }}"#;
    for (url, audience) in [
        (publisher + "/publish", "eventing.kyma-project.io/publisher"),
        (format!("{ingress}/default/orders"), "messaging.cloud.google.com/channel/default/orders"),
        (format!("{ingress}/default/topics/audit"), "pubsub.cloud.google.com/topic/default/audit"),
    ] {
        let token = cluster.token("default", "producer", audience).await?;
        let post = || Result::Ok(http_client()?.post(&url).bearer_auth(&token));
        let requests = [
            binary.iter().fold(post()?, |request, (name, value)| request.header(*name, *value)).body("12 €"),
            post()?.header("content-type", "application/cloudevents+json").body(structured),
        ];
        for request in requests {
            request.send().await?.error_for_status()?;
        }
    }
    Ok(())
}
