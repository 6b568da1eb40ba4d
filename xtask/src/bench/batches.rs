//! What it costs the ingress to accept an event that comes alone, and one that comes in a batch.

use anyhow::{Context, Result, ensure};
use testkit::Cluster;

use super::{
    Bench,
    brokers::{FULL_LOAD_SECONDS, MEMORY},
    meter::Meter,
    producer::Producers,
    report::{Column, real},
    requests::Requests,
    subscriptions::{CHANNELS, NO_TOKENS, channel_launcher, create_channel},
};

const BATCH_SIZE: usize = 100;

/// The channel has no subscriber, so that no delivery is in the figure.
pub(super) async fn run(bench: &Bench) -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut controller = channel_launcher(bench, &cluster).set(MEMORY).set(NO_TOKENS).start().await?;
    create_channel(&Requests(cluster.client()), "bench", serde_json::json!({}), &[""; 0]).await?;
    cluster.objects(CHANNELS, "Channel").within("default").expect_condition("bench", "Ready", "True").await?;
    let (url, meter) = (controller.url("--ingress-bind-address")? + "/default/bench", Meter::of(controller.process()));
    let seconds = bench.shrunk(FULL_LOAD_SECONDS);

    let (mut columns, mut counted) = (Vec::new(), 0.0);
    for (name, size) in [("single events", None), ("batches of 100", Some(BATCH_SIZE))] {
        let cpu = meter.cpu()?;
        let answers = Producers { batch: size, ..Producers::new(&url) }.run(seconds).await?;
        let total = controller.metric("channel_events_received_total").await?.context("no event was counted")?;
        let events = total - std::mem::replace(&mut counted, total);
        ensure!(
            answers.accepted > 0 && events >= real(answers.accepted),
            "{events} of {} were taken",
            answers.accepted
        );

        let mut column = Column::new(name);
        column.count("Events accepted a second", answers.accepted / seconds);
        column.add("CPU for each event", meter.cpu()?.saturating_sub(cpu).as_secs_f64() * 1e6 / events, "µs");
        column.count("Events refused", answers.refused);
        column.memory("Peak memory", meter.peak_memory()?);
        columns.push(column);
    }
    let batches = columns.split_off(1);
    bench.report.add("Accepting events on the memory broker, no subscriber, no tokens", batches, columns)
}
