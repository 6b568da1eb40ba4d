//! What TLS and tokens add to each event, on the memory broker with one subscriber.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::{Authority, Cluster, Controller};

use super::{
    Bench,
    brokers::MEMORY,
    events::MANY_ROUNDS,
    meter::Meter,
    nginx::Nginx,
    producer::Producers,
    rounds::{Way, alternate},
    subscriptions::{CHANNELS, KNATIVE, NO_TOKENS, channel_launcher},
};

const SECURED: &str = "security.transportEncryption=strict,security.tokenNamespaces={default},ingress.tls.secret=tls";

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let (authority, directory) = (Authority::generate()?, tempfile::tempdir()?);
    authority.write_to(directory.path())?;
    let (sink, tls_sink) = (Nginx::subscribers().await?, Nginx::tls_subscribers(directory.path()).await?);
    let (open, secured) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let mut plain = channel_launcher(bench, &open).set(MEMORY).set(NO_TOKENS).start().await?;
    let launcher = channel_launcher(bench, &secured).set(MEMORY).set(SECURED);
    let mut secure = launcher.arg(format!("--ingress-tls-directory={}", directory.path().display())).start().await?;

    let with_token = json!({ "CACerts": authority.ca, "audience": "subscriber" });
    let ways = [
        way("plain", &open, &mut plain, &sink, json!({})).await?,
        way("ingress", &secured, &mut secure, &sink, json!({})).await?,
        way("both-hops", &secured, &mut secure, &tls_sink, with_token).await?,
    ];
    let [plain, ingress, both] = alternate(bench, MANY_ROUNDS, ways).await?;
    bench.report.add("Memory broker, TLS with tokens at the ingress", vec![ingress], vec![plain.clone()])?;
    bench.report.add("Memory broker, TLS with tokens at the ingress and to the subscriber", vec![both], vec![plain])
}

/// Makes a Channel, and a Subscription to `sink` with these fields beside its URL.
async fn way<'a>(
    name: &'static str,
    cluster: &Cluster,
    controller: &mut Controller,
    sink: &'a Nginx,
    mut subscriber: Value,
) -> Result<Way<'a>> {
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
    let producers = Producers { token, ..Producers::new(address["url"].as_str().unwrap_or_default()) };
    Ok(Way { name, producers, sink, subscribers: 1, meters: vec![Meter::of(controller.process())] })
}
