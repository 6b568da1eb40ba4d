//! Each broker under one load after the other, with events of 1 KB and without tokens.

use std::{
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testkit::{Cluster, Emulator, Launcher, Nats, Signal, http_client};

use super::{
    Bench,
    meter::Meter,
    nginx::Nginx,
    producer::Producers,
    report::{Column, real},
    requests::Requests,
    subject::Subject,
    subscriptions::{KNATIVE, NO_TOKENS, channel_launcher, create_channel},
};

const PRODUCERS: usize = 32;
/// Enough to keep a broker busy while it syncs.
pub(super) const MANY_PRODUCERS: usize = 256;
pub(super) const FULL_LOAD_SECONDS: usize = 10;
const HALF_LOAD_SECONDS: usize = 3;
pub(super) const MEMORY: &str = "broker=memory";

/// One load on one way from producers to subscribers.
#[derive(Clone, Copy)]
struct Load<'a> {
    bench: &'a Bench,
    sink: &'a Nginx,
    producers: usize,
    subscribers: usize,
    ordering_key: Option<&'a str>,
}

/// Our controller, alone on a control plane, with one Channel that is ready.
struct Channel {
    url: String,
    meter: Meter,
    _controller: testkit::Controller,
    _cluster: Cluster,
}

pub(super) async fn throughput(bench: &Bench) -> Result<()> {
    let sink = Nginx::subscribers().await?;
    let one = Load { bench, sink: &sink, producers: PRODUCERS, subscribers: 1, ordering_key: None };
    let ten = Load { subscribers: 10, ..one };

    let proxy = Nginx::proxy(&sink.address()).await?;
    let limit = one.measure("nginx as a proxy", &proxy.urls(1).concat(), Meter::of(&proxy.process)).await?;
    let mut beside_one = one.through_peer().await?;
    beside_one.push(limit);
    bench.report.add(
        "Memory broker, 1 subscriber, no tokens",
        vec![one.through_channel(|it| it.set(MEMORY)).await?],
        beside_one.clone(),
    )?;
    let ours = one.through_channel(|it| it.set(MEMORY).set("dataPlaneThreads=2")).await?;
    bench.report.add("Memory broker on 2 threads, 1 subscriber, no tokens", vec![ours], beside_one.clone())?;
    let ours = ten.through_channel(|it| it.set(MEMORY)).await?;
    let (mut beside_ten, fan_out) = (ten.through_peer().await?, Nginx::fan_out(&sink).await?);
    beside_ten.push(ten.measure("nginx with mirrors", &fan_out.urls(1).concat(), Meter::of(&fan_out.process)).await?);
    bench.report.add("Memory broker, 10 subscribers, no tokens", vec![ours], beside_ten)?;

    let nats = Nats::start().await?;
    let ours = one.through_channel(|it| it.set("broker=nats").set(&format!("nats.url={}", nats.url()))).await?;
    bench.report.add("JetStream on disk, 1 subscriber, no tokens", vec![ours], beside_one)?;
    drop(nats);

    if let Err(missing) = Emulator::find() {
        eprintln!("Pub/Sub is left out, as {missing:#}");
        return Ok(());
    }
    let emulator = Emulator::shared().await?;
    let values =
        format!("broker=pubsub,pubsub.project={},pubsub.emulatorHost={}", Emulator::new_project(), emulator.host());
    bench.report.add(
        "Pub/Sub emulator, 1 subscriber, no tokens",
        vec![one.through_channel(|it| it.set(&values)).await?],
        Vec::new(),
    )
}

/// Each broker that runs here, with and without an ordering key that has 1,000 values.
pub(super) async fn ordered(bench: &Bench) -> Result<()> {
    let (sink, nats) = (Nginx::subscribers().await?, Nats::start().await?);
    let unordered = Load { bench, sink: &sink, producers: PRODUCERS, subscribers: 1, ordering_key: None };
    let ordered = Load { ordering_key: Some("key"), ..unordered };
    let brokers = [("Memory broker", "memory"), ("Disk broker", "disk"), ("JetStream", "nats")];
    for (name, broker) in brokers {
        let (values, mut columns) = (format!("broker={broker},nats.url={}", nats.url()), Vec::new());
        for (column, load) in [("ordered", ordered), ("unordered", unordered)] {
            let channel = load.channel(|it| it.set(&values)).await?;
            columns.push(load.measure(column, &channel.url, channel.meter).await?);
        }
        let limit = columns.split_off(1);
        bench.report.add(format!("{name}, 1,000 keys, no tokens"), columns, limit)?;
    }
    Ok(())
}

/// The disk broker beside JetStream and a plain proxy, with many producers and with one.
pub(super) async fn disk(bench: &Bench) -> Result<()> {
    let sink = Nginx::subscribers().await?;
    let many = Load { bench, sink: &sink, producers: MANY_PRODUCERS, subscribers: 1, ordering_key: None };
    let proxy = Nginx::proxy(&sink.address()).await?;
    let limit = many.measure("nginx as a proxy", &proxy.urls(1).concat(), Meter::of(&proxy.process)).await?;
    let on_jetstream = {
        let nats = Nats::start().await?;
        let channel = many.channel(|it| it.set(&format!("broker=nats,nats.url={}", nats.url()))).await?;
        many.measure("channel on JetStream", &channel.url, channel.meter).await?
    };
    let channel = many.channel(|it| it.set("broker=disk")).await?;
    let ours = many.measure("channel", &channel.url, channel.meter).await?;
    bench.report.add("Disk broker, 256 producers, no tokens", vec![ours], vec![on_jetstream, limit])?;

    let seconds = bench.shrunk(HALF_LOAD_SECONDS);
    let answers = Producers { count: 1, ..Producers::new(&channel.url) }.run(seconds).await?;
    sink.take_deliveries(answers.accepted).await?;
    let mut column = Column::new("channel");
    column.add("Wait for each 202", real(seconds) * 1e3 / real(answers.accepted), "ms");
    column.add("A bare sync", bare_sync()?.as_secs_f64() * 1e3, "ms");
    bench.report.add("Disk broker, 1 producer, no tokens", vec![column], Vec::new())
}

/// The mean time of what a commit cannot do without: writing a page and syncing it.
fn bare_sync() -> Result<Duration> {
    const ROUNDS: u32 = 200;
    let (file, started) = (tempfile::tempfile()?, Instant::now());
    for _ in 0..ROUNDS {
        file.write_all_at(&[1; 4096], 0)?;
        file.sync_data()?;
    }
    Ok(started.elapsed() / ROUNDS)
}

/// Fills a channel on the memory broker, keeps pushing, and then lets the subscribers catch up.
pub(super) async fn overload(bench: &Bench) -> Result<()> {
    let sink = Nginx::subscribers().await?;
    let load = Load { bench, sink: &sink, producers: PRODUCERS, subscribers: 10, ordering_key: None };
    let channel = load.channel(|it| it.set(MEMORY)).await?;
    let mut column = Column::new("channel");

    sink.process.signal(Signal::STOP)?;
    let (mut accepted, mut refused, mut elapsed) = (0, 0, 0);
    for seconds in [5, 10] {
        let answers = Producers::new(&channel.url).run(seconds).await?;
        (accepted, refused, elapsed) = (accepted + answers.accepted, refused + answers.refused, elapsed + seconds);
        column.memory(format!("Memory after {elapsed} s"), channel.meter.memory()?);
    }
    ensure!(refused > 0, "the channel never filled up");
    sink.process.signal(Signal::CONT)?;

    let deliveries = sink.take_deliveries(accepted * load.subscribers).await.context("accepted events were lost")?;
    column.count("Events accepted", accepted);
    column.count("Events refused", refused);
    column.count("Deliveries after the stall", deliveries.len());
    column.memory("Peak memory", channel.meter.peak_memory()?);
    bench.report.add("Overload on the memory broker, 10 stalled subscribers, no tokens", vec![column], Vec::new())
}

impl Load<'_> {
    async fn channel(&self, broker: impl FnOnce(Launcher) -> Launcher) -> Result<Channel> {
        let cluster = Cluster::start().await?;
        let mut controller = broker(channel_launcher(self.bench, &cluster).set(NO_TOKENS)).start().await?;
        let spec = json!({ "orderingKey": self.ordering_key });
        create_channel(&Requests(cluster.client()), "bench", spec, &self.sink.urls(self.subscribers)).await?;
        let subscriptions = cluster.objects(KNATIVE, "Subscription").within("default");
        for position in 0..self.subscribers {
            subscriptions.expect_condition(&format!("bench-{position}"), "Ready", "True").await?;
        }
        let url = controller.url("--ingress-bind-address")? + "/default/bench";
        Ok(Channel { url, meter: Meter::of(controller.process()), _controller: controller, _cluster: cluster })
    }

    async fn through_channel(&self, broker: impl FnOnce(Launcher) -> Launcher) -> Result<Column> {
        let channel = self.channel(broker).await?;
        self.measure("channel", &channel.url, channel.meter).await
    }

    /// The peer's column, if there is a peer.
    async fn through_peer(&self) -> Result<Vec<Column>> {
        let peers = &self.bench.args.peers;
        let (Some(script), Some(url)) = (&peers.channel_peer, &peers.channel_peer_url) else { return Ok(Vec::new()) };
        let cluster = Cluster::start().await?;
        let mut peer =
            Subject::peer(&cluster, script, &[("SUBSCRIBERS", &self.sink.urls(self.subscribers).join(" "))])?;
        let http = http_client()?;
        let takes_events = async || {
            let attributes =
                [("specversion", "1.0"), ("id", "1000000000000000"), ("source", "bench"), ("type", "probe")];
            let request =
                attributes.iter().fold(http.post(url), |it, (name, value)| it.header(format!("ce-{name}"), *value));
            Ok(request.send().await?.error_for_status().map(drop)?)
        };
        peer.process().wait_until(takes_events).await?;
        self.sink.take_deliveries(self.subscribers).await?;
        Ok(vec![self.measure("peer", url, peer.meter()).await?])
    }

    async fn measure(&self, name: &str, url: &str, meter: Meter) -> Result<Column> {
        let mut column = Column::new(name);
        let cpu = meter.cpu()?;
        let producers = Producers { count: self.producers, ..Producers::new(url) };
        let answers = producers.run(self.bench.shrunk(FULL_LOAD_SECONDS)).await?;
        let deliveries = self.sink.take_deliveries(answers.accepted * self.subscribers).await?;
        let cpu = meter.cpu()?.saturating_sub(cpu);

        let first = deliveries.iter().map(|delivery| delivery.published).min();
        let last = deliveries.iter().map(|delivery| delivery.arrived).max();
        let (first, last) = first.zip(last).with_context(|| format!("{name} accepted no event"))?;
        let events = real(deliveries.len()) / real(self.subscribers);
        let rate = events / last.saturating_sub(first).as_secs_f64();
        column.add("Events delivered a second", rate, "");
        column.add("CPU for each event", cpu.as_secs_f64() * 1e6 / events, "µs");
        column.count("Events refused", answers.refused);
        column.memory("Peak memory", meter.peak_memory()?);

        let seconds = self.bench.shrunk(HALF_LOAD_SECONDS);
        let answers = Producers { rate: Some(rate / 2.0), ..producers }.run(seconds).await?;
        let deliveries = self.sink.take_deliveries(answers.accepted * self.subscribers).await?;
        column.count("Half load: events a second", answers.accepted / seconds);
        let waits = deliveries.iter().map(|it| it.arrived.saturating_sub(it.published)).collect();
        column.latencies("Half load: publish to delivery", waits);
        Ok(column)
    }
}
