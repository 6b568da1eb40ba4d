//! What it costs to search a backlog on the disk broker, and to park, redrive, replay and discard it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::http_client;
use tokio::{process::Command, time::sleep};

use super::{
    Bench,
    events::Install,
    meter::settle,
    nginx::Nginx,
    producer::Producers,
    report::{Column, real},
    subscriptions::CHANNELS,
};
use crate::cargo;

const BATCH_SIZE: usize = 1000;
/// The smallest backlog that is only searched, as the other steps would take minutes.
const SEARCH_ONLY: usize = 1_000_000;

pub(super) async fn run(bench: &Bench, events: usize) -> Result<()> {
    let (sink, mut install) = (Nginx::subscribers().await?, Install::start(bench, "disk.channelSize=1Gi").await?);
    let spec = json!({ "replayWindow": "1h", "subscriberOptions": [{ "paused": true }] });
    let (producers, start) = (install.channel("backlog", &sink.urls(1), spec).await?, Timestamp::now());
    fill(&producers, events).await?;
    let (meter, mut column) = (install.meter(), Column::new("channel"));

    let others = install.channel("other", &sink.urls(1), json!({})).await?;
    let (last, mut slowest) = (id(events - 1), Duration::ZERO);
    let searches = [
        ("by id", "--id", last.clone()),
        ("with cesql", "--filter", format!("cesql: id LIKE '%{last}'")),
        ("with cel on the data", "--filter", format!("cel: data.order == {}", events - 1)),
    ];
    for (name, flag, value) in searches {
        let mut command = Command::new(bench.binaries.join("channel"));
        command.args(["events", "default/backlog", flag, &value, "--socket"]);
        command.arg(install.controller.flag("--inspect-socket")?);
        let (started, search) = (Instant::now(), cargo::output(&mut command));
        let found = tokio::select! {
            found = search => found?,
            Err(error) = keep_posting(&others, &mut slowest) => return Err(error),
        };
        ensure!(found.lines().count() == 2 && found.contains(&last), "the search {name} found:\n{found}");
        column.seconds(format!("A search {name}"), started.elapsed());
    }
    column.add("The slowest 202 of another channel meanwhile", slowest.as_secs_f64() * 1e3, "ms");
    column.memory("Peak memory so far", meter.peak_memory()?);

    if events < SEARCH_ONLY {
        let channels = install.cluster.objects(CHANNELS, "Channel").within("default");
        let mut step = async |name: &str, mut options: Value, metric: &str, expected: usize| {
            options["uid"] = json!("backlog-0");
            let started = Instant::now();
            channels.patch("backlog", json!({ "spec": { "subscriberOptions": [options] } })).await?;
            let is_done = async || {
                let count = install.controller.metric(&format!(r#"{metric}{{channel="backlog"}}"#)).await?;
                ensure!(count == Some(real(expected)), "{metric} is {count:?}");
                Ok(())
            };
            column.seconds(name, settle(&[meter], is_done).await? - started);
            anyhow::Ok(())
        };
        // Text cannot be compared with a number, so this filter parks every event.
        step(
            "Parking all",
            json!({ "filters": [{ "cel": "data.order > '0'" }] }),
            "channel_events_parked_total",
            events,
        )
        .await?;
        let (delivered, now) = ("channel_events_delivered_total", Timestamp::now());
        step("Redriving all", json!({ "redriveBefore": now }), delivered, events).await?;
        step("Replaying all", json!({ "replayFrom": start }), delivered, 2 * events).await?;
        channels.patch("backlog", json!({ "spec": { "subscriberOptions": [{ "paused": true }] } })).await?;
        channels.expect("backlog", "/status/subscribers/0/delivering/reason", "SubscriberPaused").await?;
        fill(&producers, events).await?;
        let discard = json!({ "paused": true, "discardBefore": Timestamp::now(), "only": [] });
        step("Discarding all", discard, "channel_events_dropped_total", events).await?;
        column.memory("Peak memory", meter.peak_memory()?);
    }
    bench.report.add(format!("A backlog of {events} small events on disk"), vec![column], Vec::new())
}

/// An id of the length that the sink expects.
fn id(number: usize) -> String {
    format!("2{number:015}")
}

async fn fill(Producers { url, token, .. }: &Producers, events: usize) -> Result<()> {
    let http = http_client()?;
    let event = |number| json!({ "specversion": "1.0", "id": id(number), "source": "bench", "type": "bench", "data": { "order": number } });
    for first in (0..events).step_by(BATCH_SIZE) {
        let batch: Value = (first..events.min(first + BATCH_SIZE)).map(event).collect();
        let request = http.post(url).bearer_auth(token.as_deref().unwrap_or_default());
        let request = request.header("content-type", "application/cloudevents-batch+json").body(batch.to_string());
        request.send().await?.error_for_status()?;
    }
    Ok(())
}

/// Posts one event after the other, and notes the longest wait for an answer.
async fn keep_posting(producers: &Producers, slowest: &mut Duration) -> Result<()> {
    loop {
        let started = Instant::now();
        producers.post(1).await?;
        *slowest = started.elapsed().max(*slowest);
        sleep(Duration::from_millis(10)).await;
    }
}
