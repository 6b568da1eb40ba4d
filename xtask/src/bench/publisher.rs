//! Events of 1 KB through the bus's publisher and a channel on disk, to one subscriber.

use anyhow::{Result, ensure};
use testkit::Cluster;

use super::{
    Bench,
    events::{FULL_LOAD_SECONDS, MANY_PRODUCERS},
    meter::Meter,
    nginx::Nginx,
    producer::{Answers, publish, publish_batches},
    report::{Column, real},
    subscriptions::{NO_TOKENS, bus_launcher, channel_launcher},
};

const BATCH_SIZE: usize = 100;
/// Enough to keep the disk busy, and too few to fill the channel with one batch each.
const BATCH_PRODUCERS: usize = 8;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let (sink, seconds) = (Nginx::subscribers().await?, bench.shrunk(FULL_LOAD_SECONDS));
    let proxy = Nginx::proxy(&sink).await?;
    let direct = proxy.urls(1).concat();
    let load = publish(&direct, MANY_PRODUCERS, seconds, None);
    let limit = measure("nginx as a proxy", &sink, &[Meter::of(&proxy.process)], load).await?;

    let cluster = Cluster::start().await?;
    let mut channel = channel_launcher(bench, &cluster).set(NO_TOKENS).start().await?;
    let mut bus = bus_launcher(bench, &cluster)
        .set(NO_TOKENS)
        .set("activateAll=true,delivery.sinkHost=127.0.0.1")
        .start()
        .await?;
    let url = sink.urls(1).concat().replace("127.0.0.1", "sink.default.svc.cluster.local");
    cluster.apply(&manifests(&url)).await?;
    let subscriptions = cluster.objects("eventing.kyma-project.io/v1alpha2", "Subscription").within("default");
    subscriptions.expect("bench", "/status/ready", true).await?;

    let url = bus.url("--publish-bind-address")? + "/publish";
    let meters = [Meter::of(bus.process()), Meter::of(channel.process())];
    let single = measure("single events", &sink, &meters, publish(&url, MANY_PRODUCERS, seconds, None)).await?;
    let load = publish_batches(&url, BATCH_PRODUCERS, seconds, BATCH_SIZE);
    let batches = measure("batches of 100", &sink, &meters, load).await?;
    bench.report.add("Publisher and disk broker, 1 subscriber, no tokens", vec![single, batches], vec![limit])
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

/// `meters` are those of all processes on the way, the one that takes the producers' requests first.
async fn measure(
    name: &str,
    sink: &Nginx,
    meters: &[Meter],
    load: impl Future<Output = Result<Answers>>,
) -> Result<Column> {
    let cpu = || meters.iter().map(|meter| Ok(meter.cpu()?.as_secs_f64())).collect::<Result<Vec<_>>>();
    let before = cpu()?;
    let answers = load.await?;
    ensure!(answers.accepted > 0, "no event was accepted");
    let deliveries = sink.take_deliveries(answers.accepted).await?;
    let events = real(deliveries.len());
    let each: Vec<_> = cpu()?.iter().zip(before).map(|(after, before)| (after - before) * 1e6 / events).collect();

    let first = deliveries.iter().map(|delivery| delivery.published).min().unwrap_or_default();
    let last = deliveries.iter().map(|delivery| delivery.arrived).max().unwrap_or_default();
    let mut column = Column::new(name);
    column.add("Events delivered a second", events / last.saturating_sub(first).as_secs_f64(), "");
    column.add("CPU for each event", each.iter().sum(), "µs");
    if let [publisher, _] = each[..] {
        column.add("Of that, in the publisher", publisher, "µs");
    }
    column.count("Events refused", answers.refused);
    column.memory("Peak memory", meters.iter().map(|meter| meter.peak_memory()).sum::<Result<_>>()?);
    Ok(column)
}
