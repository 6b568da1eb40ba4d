//! Events of 1 MB on JetStream, for 100 subscribers that take none.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Result;
use testkit::{Cluster, Nats, Port, http_client};
use tokio::{net::TcpListener, time::sleep};

use super::{
    Bench,
    meter::Meter,
    report::Column,
    requests::Requests,
    subscriptions::{KNATIVE, NO_TOKENS, channel_launcher, create_channel},
};

const SUBSCRIBERS: usize = 100;
const EVENTS: usize = 40;
const SECONDS: usize = 30;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    // Nothing accepts on the listener, so requests to it are sent and never answered.
    let (closed, silent) = (Port::reserve()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
    let columns = vec![
        measure(bench, "down", &closed.url()).await?,
        measure(bench, "hanging", &format!("http://{}", silent.local_addr()?)).await?,
    ];
    bench.report.add(format!("{SUBSCRIBERS} dead subscribers, {EVENTS} events of 1 MB, no tokens"), columns, Vec::new())
}

async fn measure(bench: &Bench, name: &str, subscriber: &str) -> Result<Column> {
    let (cluster, nats) = (Cluster::start().await?, Nats::start().await?);
    let mut controller = channel_launcher(bench, &cluster)
        .set(NO_TOKENS)
        .set(&format!("broker=nats,nats.url={}", nats.url()))
        .start()
        .await?;
    create_channel(&Requests(cluster.client()), "bench", serde_json::json!({}), &[subscriber; SUBSCRIBERS]).await?;
    let subscriptions = cluster.objects(KNATIVE, "Subscription").within("default");
    for position in 0..SUBSCRIBERS {
        subscriptions.expect_condition(&format!("bench-{position}"), "Ready", "True").await?;
    }
    let (mut column, meter) = (Column::new(name), Meter::of(controller.process()));
    column.memory("Memory before", meter.memory()?);

    let (http, url) = (http_client()?, controller.url("--ingress-bind-address")? + "/default/bench");
    for id in 0..EVENTS {
        let request =
            http.post(&url).header("ce-specversion", "1.0").header("ce-source", "bench").header("ce-type", "large");
        request.header("ce-id", id).body(vec![0; 1_000_000]).send().await?.error_for_status()?;
    }
    sleep(Duration::from_secs(bench.shrunk(SECONDS).try_into()?)).await;
    column.memory("Peak memory", meter.peak_memory()?);
    Ok(column)
}
