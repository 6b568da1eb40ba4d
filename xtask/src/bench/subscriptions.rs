//! Channels and Subscriptions, created under running controllers, until all are ready.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{Cluster, Launcher};

use super::{
    Bench,
    meter::{Meter, settle},
    report::Column,
    requests::{Requests, check_ready, each},
    subject::count_writes,
};
use crate::Controller;

pub(super) const CHANNELS: &str = "messaging.cloud.google.com/v1beta1";
pub(super) const KNATIVE: &str = "messaging.knative.dev/v1";
const KYMA: &str = "eventing.kyma-project.io/v1alpha1";
const ACTIVATIONS: &str = "applicationconnector.kyma-project.io/v1alpha1";
/// No event is published here, so nothing is ever sent to it.
const SUBSCRIBER: &str = "http://127.0.0.1:9";

/// For the workloads whose producers send no token, as those of the proxies and peers beside them do not.
pub(super) const NO_TOKENS: &str = "security.authentication=off";

pub(super) fn channel_launcher<'a>(bench: &Bench, cluster: &'a Cluster) -> Launcher<'a> {
    bench.launcher(cluster, Controller::Channel).set("bindSubscriptions=true,allowLoopbackDestinations=true")
}

pub(super) fn bus_launcher<'a>(bench: &Bench, cluster: &'a Cluster) -> Launcher<'a> {
    let launcher = bench.launcher(cluster, Controller::EventingSubscription);
    launcher.helm("--values=deploy/values/eventing-subscription-channel.yaml")
}

/// Creates a Channel in `default`, and for each subscriber a Subscription named `<name>-<position>`.
pub(super) async fn create_channel(
    requests: &Requests,
    name: &str,
    spec: Value,
    subscribers: &[impl AsRef<str>],
) -> Result<()> {
    create(requests, CHANNELS, "Channel", name, spec).await?;
    for (position, uri) in subscribers.iter().enumerate() {
        let channel = json!({ "apiVersion": CHANNELS, "kind": "Channel", "name": name });
        let spec = json!({ "channel": channel, "subscriber": { "uri": uri.as_ref() } });
        create(requests, KNATIVE, "Subscription", &format!("{name}-{position}"), spec).await?;
    }
    Ok(())
}

/// `channel` alone, with three Subscriptions to each Channel.
pub(super) async fn channels(bench: &Bench, channels: usize) -> Result<()> {
    let cluster = Cluster::start().await?;
    let requests = Requests(cluster.client());
    let running = vec![(Controller::Channel, channel_launcher(bench, &cluster).start().await?)];

    let work = each(channels, async |number| {
        create_channel(&requests, &format!("c{number}"), json!({}), &[SUBSCRIBER; 3]).await
    });
    let check = async || {
        check_ready(&cluster.objects(KNATIVE, "Subscription"), "Ready", channels * 3).await?;
        check_ready(&cluster.objects(CHANNELS, "Channel"), "Ready", channels).await
    };
    let columns = measure(running, work, check).await?;
    bench.report.add(format!("{channels} Channels, {} Subscriptions", channels * 3), columns, Vec::new())
}

/// `eventing-subscription` on `channel`, with five Subscriptions to each event type.
pub(super) async fn bus(bench: &Bench, types: usize) -> Result<()> {
    let cluster = Cluster::start().await?;
    let requests = Requests(cluster.client());
    let channel = channel_launcher(bench, &cluster).start().await?;
    let bus = bus_launcher(bench, &cluster).start().await?;
    create(&requests, ACTIVATIONS, "EventActivation", "shop", json!({ "sourceId": "shop" })).await?;

    let work = each(types * 5, async |number| {
        let spec = json!({
            "source_id": "shop",
            "event_type": format!("type{}", number / 5),
            "event_type_version": "v1",
            "endpoint": SUBSCRIBER,
        });
        create(&requests, KYMA, "Subscription", &format!("s{number}"), spec).await
    });
    let check = async || check_ready(&cluster.objects(KYMA, "Subscription"), "is-ready", types * 5).await;
    let running = vec![(Controller::EventingSubscription, bus), (Controller::Channel, channel)];
    let columns = measure(running, work, check).await?;
    bench.report.add(format!("{} Kyma Subscriptions on {types} channels", types * 5), columns, Vec::new())
}

async fn measure(
    mut running: Vec<(Controller, testkit::Controller)>,
    work: impl Future<Output = Result<()>>,
    check: impl AsyncFn() -> Result<()>,
) -> Result<Vec<Column>> {
    let meters: Vec<_> = running.iter_mut().map(|(_, controller)| Meter::of(controller.process())).collect();
    let started = Instant::now();
    work.await?;
    let elapsed = settle(&meters, check).await? - started;

    let columns = running.iter().zip(meters).map(|((name, controller), meter)| {
        let mut column = Column::new(name);
        column.seconds("Time until all are ready", elapsed);
        column.seconds("CPU", meter.cpu()?);
        column.memory("Peak memory", meter.peak_memory()?);
        count_writes(&mut column, &controller.requests()?);
        Ok(column)
    });
    columns.collect()
}

async fn create(requests: &Requests, api_version: &str, kind: &str, name: &str, spec: Value) -> Result<()> {
    let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec });
    requests.create(&format!("/apis/{api_version}/namespaces/default/{}s", kind.to_lowercase()), object).await
}
