//! What TLS and tokens add to each event, on the memory broker with one subscriber.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::{Authority, Cluster, Controller};

use super::{
    Bench,
    events::{MEMORY, PRODUCERS},
    meter::Meter,
    nginx::Nginx,
    producer::publish_as,
    report::{Column, real},
    subscriptions::{CHANNELS, KNATIVE, NO_TOKENS, channel_launcher},
};

/// The ways take turns, so that a change in the machine's load meets all of them.
const ROUNDS: usize = 9;
const SECONDS: usize = 4;
const SECURED: &str = "security.transportEncryption=strict,security.tokenNamespaces={default},ingress.tls.secret=tls";

/// One way from the producers to a subscriber.
struct Way<'a> {
    name: &'static str,
    url: String,
    token: Option<String>,
    sink: &'a Nginx,
    meter: Meter,
    /// Each round's CPU time for one event, and its events a second.
    rounds: Vec<(Duration, usize)>,
}

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let (authority, directory) = (Authority::generate()?, tempfile::tempdir()?);
    authority.write_to(directory.path())?;
    let (sink, tls_sink) = (Nginx::subscribers().await?, Nginx::tls_subscribers(directory.path()).await?);
    let (open, secured) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let mut plain = channel_launcher(bench, &open).set(MEMORY).set(NO_TOKENS).start().await?;
    let launcher = channel_launcher(bench, &secured).set(MEMORY).set(SECURED);
    let mut secure = launcher.arg(format!("--ingress-tls-directory={}", directory.path().display())).start().await?;

    let with_token = json!({ "CACerts": authority.ca, "audience": "subscriber" });
    let mut ways = [
        Way::new("plain", &open, &mut plain, &sink, json!({})).await?,
        Way::new("ingress", &secured, &mut secure, &sink, json!({})).await?,
        Way::new("both-hops", &secured, &mut secure, &tls_sink, with_token).await?,
    ];
    for _ in 0..ROUNDS {
        for way in &mut ways {
            way.measure(bench.shrunk(SECONDS)).await?;
        }
    }
    let [plain, ingress, both] = ways.map(Way::column);
    bench.report.add("Memory broker, TLS with tokens at the ingress", vec![ingress], vec![plain.clone()])?;
    bench.report.add("Memory broker, TLS with tokens at the ingress and to the subscriber", vec![both], vec![plain])
}

impl<'a> Way<'a> {
    /// Makes a Channel, and a Subscription to `sink` with these fields beside its URL.
    async fn new(
        name: &'static str,
        cluster: &Cluster,
        controller: &mut Controller,
        sink: &'a Nginx,
        mut subscriber: Value,
    ) -> Result<Self> {
        let [channels, subscriptions] = [(CHANNELS, "Channel"), (KNATIVE, "Subscription")]
            .map(|(api_version, kind)| cluster.objects(api_version, kind).within("default"));
        channels.create(json!({ "metadata": { "name": name } })).await?;
        subscriber["uri"] = json!(sink.urls(1).concat());
        let channel = json!({ "apiVersion": CHANNELS, "kind": "Channel", "name": name });
        subscriptions
            .create(json!({ "metadata": { "name": name }, "spec": { "channel": channel, "subscriber": subscriber } }))
            .await?;
        subscriptions.expect_condition(name, "Ready", "True").await?;

        let address = &channels.get(name).await?["status"]["address"];
        let token = match address["audience"].as_str() {
            Some(audience) => Some(cluster.token("default", "producer", audience).await?),
            None => None,
        };
        let url = address["url"].as_str().unwrap_or_default().to_owned();
        Ok(Self { name, url, token, sink, meter: Meter::of(controller.process()), rounds: Vec::new() })
    }

    async fn measure(&mut self, seconds: usize) -> Result<()> {
        let cpu = self.meter.cpu()?;
        let answers = publish_as(self.token.as_deref(), &self.url, PRODUCERS, seconds).await?;
        ensure!(answers.accepted > 0, "{} accepted no event", self.name);
        let events = self.sink.take_deliveries(answers.accepted).await?.len();
        self.rounds.push((self.meter.cpu()?.saturating_sub(cpu).div_f64(real(events)), events / seconds));
        Ok(())
    }

    /// The round with the median CPU time.
    fn column(mut self) -> Column {
        self.rounds.sort();
        let (mut column, (cpu, rate)) = (Column::new(self.name), self.rounds[ROUNDS / 2]);
        column.count("Events delivered a second", rate);
        column.add("CPU for each event", cpu.as_secs_f64() * 1e6, "µs");
        column
    }
}
