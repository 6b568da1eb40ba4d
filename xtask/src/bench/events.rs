//! The default path, which is the disk broker with tokens, in alternating rounds with what it is compared to.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{Cluster, Controller, Nats, eventually, http_client};

use super::{
    Bench,
    latency::{self, Subscriber},
    meter::Meter,
    nginx::Nginx,
    producer::Producers,
    rounds::{Way, alternate},
    subscriptions::{CHANNELS, channel_launcher},
};

pub(super) const ROUNDS: usize = 5;
/// A difference of a few per cent needs more rounds to show.
pub(super) const MANY_ROUNDS: usize = 9;
const LARGE_BYTES: usize = 64 << 10;
const FILTERED: usize = 99;
/// This many subscribers become ready within the deadline of one wait.
const READY_STEP: usize = 100;

/// Our controller, alone on a control plane.
pub(super) struct Install {
    pub(super) controller: Controller,
    pub(super) cluster: Cluster,
}

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let sink = Nginx::subscribers().await?;
    let (proxy, fan_out) = (Nginx::proxy(&sink.address()).await?, Nginx::fan_out(&sink).await?);
    let rows = [("1 subscriber", 1, 1024), ("10 subscribers", 10, 1024), ("1 subscriber, 64 KB", 1, LARGE_BYTES)];
    for (title, subscribers, bytes) in rows {
        let mut install = Install::start(bench, "").await?;
        let mut ways = [
            install.way("channel", &sink, subscribers, json!({})).await?,
            Way { subscribers, ..Way::through_nginx(if subscribers == 1 { &proxy } else { &fan_out }, &sink) },
        ];
        for way in &mut ways {
            way.producers.bytes = bytes;
        }
        let [ours, nginx] = alternate(bench, ROUNDS, ways).await?;
        bench.report.add(format!("Disk broker with tokens, {title}"), vec![ours], vec![nginx])?;
    }
    filtered(bench, &sink, "Disk broker", "").await?;
    let nats = Nats::start().await?;
    filtered(bench, &sink, "JetStream", &format!("broker=nats,nats.url={}", nats.url())).await?;
    drop(nats);
    at_a_low_rate(bench).await
}

/// One subscriber, with and without others whose filters match nothing.
async fn filtered(bench: &Bench, sink: &Nginx, broker: &str, values: &str) -> Result<()> {
    let url = sink.urls(2).pop();
    let entry = |number| json!({ "uid": format!("filtered-{number}"), "subscriberUri": url });
    let options = |number| json!({ "uid": format!("filtered-{number}"), "filters": [{ "exact": { "type": format!("other.{number}") } }] });
    let spec = json!({
        "subscribers": (0..FILTERED).map(entry).collect::<Value>(),
        "subscriberOptions": (0..FILTERED).map(options).collect::<Value>(),
    });
    let mut install = Install::start(bench, values).await?;
    let ways = [install.way("with", sink, 1, spec).await?, install.way("without", sink, 1, json!({})).await?];
    let [with, without] = alternate(bench, ROUNDS, ways).await?;
    let title = format!("{broker} with tokens, {FILTERED} more subscribers whose filters match nothing");
    bench.report.add(title, vec![with], vec![without])
}

async fn at_a_low_rate(bench: &Bench) -> Result<()> {
    let (subscriber, install) = (Subscriber::start()?, Install::start(bench, "").await?);
    let ours = install.channel("channel", &[format!("http://{}", subscriber.address)], json!({})).await?;
    let proxy = Nginx::proxy(&subscriber.address).await?;
    let ways = [("channel", ours), ("nginx", Producers::new(&proxy.urls(1).concat()))];
    let rounds = bench.shrunk(ROUNDS);
    let [ours, nginx] = tokio::task::spawn_blocking(move || latency::alternate(rounds, &subscriber, ways)).await??;
    bench.report.add(format!("Disk broker with tokens, {} events a second", latency::RATE), vec![ours], vec![nginx])
}

/// The same events with a `deduplicationWindow` and without.
pub(super) async fn deduplication(bench: &Bench) -> Result<()> {
    let (sink, mut install) = (Nginx::subscribers().await?, Install::start(bench, "").await?);
    let with = install.way("with", &sink, 1, json!({ "deduplicationWindow": "1h" })).await?;
    let without = install.way("without", &sink, 1, json!({})).await?;

    let Producers { url, token, .. } = &with.producers;
    let event = json!({ "specversion": "1.0", "id": "1000000000000000", "source": "bench", "type": "probe" });
    for _ in 0..2 {
        let request = http_client()?.post(url).bearer_auth(token.as_deref().unwrap_or_default());
        let request = request.header("content-type", "application/cloudevents+json").body(event.to_string());
        request.send().await?.error_for_status()?;
    }
    install.controller.expect_metric("channel_events_deduplicated_total", 1).await?;
    sink.take_deliveries(1).await?;

    let [with, without] = alternate(bench, MANY_ROUNDS, [with, without]).await?;
    bench.report.add("Disk broker with tokens, a deduplicationWindow", vec![with], vec![without])
}

impl Install {
    pub(super) async fn start(bench: &Bench, values: &str) -> Result<Self> {
        let cluster = Cluster::start().await?;
        Ok(Self { controller: channel_launcher(bench, &cluster).set(values).start().await?, cluster })
    }

    /// Makes a Channel with these subscribers beside those of `spec`, and returns producers that have a token for it.
    pub(super) async fn channel(&self, name: &str, subscribers: &[String], mut spec: Value) -> Result<Producers> {
        let entry = |(number, url)| json!({ "uid": format!("{name}-{number}"), "subscriberUri": url });
        let mut entries = spec["subscribers"].as_array().cloned().unwrap_or_default();
        entries.extend(subscribers.iter().enumerate().map(entry));
        spec["subscribers"] = json!(entries);
        let channels = self.cluster.objects(CHANNELS, "Channel").within("default");
        channels.create(json!({ "metadata": { "name": name }, "spec": spec })).await?;
        for position in (0..entries.len()).step_by(READY_STEP) {
            channels.expect(name, &format!("/status/subscribers/{position}/ready"), "True").await?;
        }
        eventually(async || {
            let channel = channels.get(name).await?;
            let statuses = channel["status"]["subscribers"].as_array().into_iter().flatten();
            let ready = statuses.filter(|status| status["ready"] == "True").count();
            ensure!(ready == entries.len(), "{ready} of {} subscribers are ready", entries.len());
            Ok(())
        })
        .await?;
        channels.expect_condition(name, "Ready", "True").await?;

        let address = &channels.get(name).await?["status"]["address"];
        let (url, audience) =
            address["url"].as_str().zip(address["audience"].as_str()).context("the channel needs no token")?;
        let token = Some(self.cluster.token("default", "producer", audience).await?);
        Ok(Producers { token, ..Producers::new(url) })
    }

    async fn way<'a>(
        &mut self,
        name: &'static str,
        sink: &'a Nginx,
        subscribers: usize,
        spec: Value,
    ) -> Result<Way<'a>> {
        let producers = self.channel(name, &sink.urls(subscribers), spec).await?;
        Ok(Way { name, producers, sink, subscribers, meters: vec![self.meter()] })
    }

    pub(super) fn meter(&mut self) -> Meter {
        Meter::of(self.controller.process())
    }
}
