//! The bus's default path: the publisher and a channel on disk, with tokens at both, to one subscriber.

use anyhow::Result;
use testkit::Cluster;

use super::{
    Bench,
    brokers::MANY_PRODUCERS,
    events::ROUNDS,
    meter::Meter,
    nginx::Nginx,
    producer::Producers,
    rounds::{Way, alternate},
    subscriptions::{bus_launcher, channel_launcher},
};

const VALUES: &str = "activateAll=true,delivery.sinkHost=127.0.0.1,security.publishers.bench={default/producer}";
const AUDIENCE: &str = "eventing.kyma-project.io/publisher";
const BATCH_SIZE: usize = 100;
/// Enough to keep the disk busy, and too few to fill the channel with one batch each.
const BATCH_PRODUCERS: usize = 8;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let (sink, cluster) = (Nginx::subscribers().await?, Cluster::start().await?);
    let mut channel = channel_launcher(bench, &cluster).start().await?;
    let mut bus = bus_launcher(bench, &cluster).set(VALUES).start().await?;
    let url = sink.urls(1).concat().replace("127.0.0.1", "sink.default.svc.cluster.local");
    cluster.apply(&manifests(&url)).await?;
    let subscriptions = cluster.objects("eventing.kyma-project.io/v1alpha2", "Subscription").within("default");
    subscriptions.expect("bench", "/status/ready", true).await?;

    let token = Some(cluster.token("default", "producer", AUDIENCE).await?);
    let single = Producers {
        token,
        count: MANY_PRODUCERS,
        ..Producers::new(&(bus.url("--publish-bind-address")? + "/publish"))
    };
    let batches = Producers { count: BATCH_PRODUCERS, batch: Some(BATCH_SIZE), ..single.clone() };
    let meters = [Meter::of(bus.process()), Meter::of(channel.process())];
    let way = |name, producers| Way { name, producers, sink: &sink, subscribers: 1, meters: meters.to_vec() };
    let proxy = Nginx::proxy(&sink.address()).await?;
    let mut nginx = Way::through_nginx(&proxy, &sink);
    nginx.producers.count = MANY_PRODUCERS;

    let ways = [way("single events", single), way("batches of 100", batches), nginx];
    let [single, batches, nginx] = alternate(bench, ROUNDS, ways).await?;
    bench.report.add("Publisher and disk broker with tokens, 1 subscriber", vec![single, batches], vec![nginx])
}

/// The Subscription has as many requests in flight as the subscribers of the other workloads.
fn manifests(sink: &str) -> String {
    format!(
        "
{{apiVersion: v1, kind: Service, metadata: {{name: sink}}, spec: {{ports: [port: 80]}}}}
---
apiVersion: eventing.kyma-project.io/v1alpha2
kind: Subscription
metadata: {{name: bench}}
spec: {{source: bench, types: [com.example.bench], sink: '{sink}', config: {{maxInFlightMessages: '64'}}}}
"
    )
}
