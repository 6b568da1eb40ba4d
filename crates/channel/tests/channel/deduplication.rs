//! `deduplicationWindow`: a producer's repeats are stored once, and nothing else is left out.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http::StatusCode;
use serde_json::{Value, json};
use testkit::{Controller, Nats, Result, Sink, ensure, eventually};

use crate::world::{World, address, door, expect_status, ids, on_each_broker, subscriber};

const KILLS: usize = 20;
/// How many new events each round has.
const ROUND: usize = 20;

/// A Channel whose subscriber is paused, so that its backlog is exactly what was stored.
fn paused(sink: &Sink) -> Value {
    json!({ "deduplicationWindow": "1h", "subscribers": [subscriber("a", sink)], "subscriberOptions": [{ "paused": true }] })
}

async fn expect_backlog(controller: &Controller, events: usize) -> Result {
    controller.expect_metric("channel_backlog_events", u32::try_from(events)?).await
}

#[tokio::test]
async fn a_producer_that_sends_everything_again_after_each_kill_has_each_event_stored_once() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let mut controller = world.launcher().set("broker=disk").start().await?;
    world.channel("orders", paused(&sink)).await?;
    let all = ids(KILLS * ROUND);

    for round in 0..KILLS {
        let (url, (earlier, later)) = (door(&controller, "orders")?, all.split_at(round * ROUND));
        eventually(async || expect_status(world.batch(&url, earlier), StatusCode::ACCEPTED).await).await?;
        // The kill comes after another number of answers each time, while the other requests are under way.
        let posts =
            stream::iter(&later[..ROUND]).map(|id| expect_status(world.batch(&url, &[id]), StatusCode::ACCEPTED));
        let mut answers = posts.buffer_unordered(8);
        answers.by_ref().take(round + 1).try_collect::<Vec<_>>().await?;
        controller.kill();
        drop(answers);
        controller.restart().await?;
    }
    let url = door(&controller, "orders")?;
    eventually(async || expect_status(world.batch(&url, &all), StatusCode::ACCEPTED).await).await?;

    expect_backlog(&controller, all.len()).await?;
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": null } })).await?;
    let received = sink.expect(all.len()).await?;
    let mut arrived: Vec<_> = received.iter().filter_map(|event| event.header("ce-id")).collect();
    arrived.sort_by_key(|id| id.parse::<usize>().ok());
    assert_eq!(arrived, all);
    Ok(())
}

#[tokio::test]
async fn replicas_on_jetstream_store_an_event_once_whichever_gets_it() -> Result {
    let (world, sink, nats) = (World::start().await?, Sink::start().await?, Nats::start().await?);
    let launcher = world.launcher_on(&nats).set("leaderElection.enabled=true");
    let replicas = [launcher.start().await?, launcher.start().await?];
    world.channel("orders", paused(&sink)).await?;

    let send_all = async |replica| {
        let url = door(replica, "orders")?;
        for id in ids(30) {
            world.send_until_accepted(&url, &id, 10).await?;
        }
        Result::Ok(())
    };
    try_join_all(replicas.iter().map(send_all)).await?;

    let mut left_out = 0.0;
    for replica in &replicas {
        left_out += replica.metric("channel_events_deduplicated_total").await?.unwrap_or_default();
    }
    ensure!(left_out >= 30.0, "{left_out} repeats were counted");
    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let streams: Vec<_> = jetstream.streams().try_collect().await?;
    assert_eq!((streams[0].state.messages, streams[0].config.duplicate_window.as_secs()), (30, 3600));
    Ok(())
}

#[tokio::test]
async fn replies_and_dead_letters_that_share_an_id_are_all_stored() -> Result {
    let scenario = async |world: &World, controller: &Controller| {
        let (replier, rejecter, reader) = (Sink::start().await?, Sink::start().await?, Sink::start().await?);
        let reply = [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "/tests"), ("ce-type", "reply")];
        replier.respond(move |_| async move { (StatusCode::OK, reply, "") });
        rejecter.respond(async |_| StatusCode::BAD_REQUEST);
        let spec = json!({ "deduplicationWindow": "1h", "subscribers": [subscriber("reader", &reader)] });
        let results = address(&world.channel("results", spec).await?)?;
        let entry =
            |(uid, sink): (&str, &Sink)| json!({ "uid": uid, "subscriberUri": sink.url(), "replyUri": results });
        let entries = [("a", &replier), ("b", &replier), ("c", &rejecter), ("d", &rejecter)].map(entry);
        let spec = json!({ "subscribers": entries, "delivery": { "deadLetterSink": { "uri": results } } });
        let orders = address(&world.channel("orders", spec).await?)?;

        for url in [&results, &results, &orders] {
            world.send(url, "1").await?;
        }
        // Knative's dead letters come over HTTP.
        let dead_letter = world.event(&results, "1").header("ce-knativeerrordest", "http://sink");
        expect_status(dead_letter, StatusCode::ACCEPTED).await?;

        reader.expect(6).await?;
        controller.expect_metric(r#"channel_events_received_total{channel="results"}"#, 6).await?;
        controller.expect_metric(r#"channel_events_deduplicated_total{channel="results"}"#, 1).await
    };
    on_each_broker(&["disk", "nats"], "", scenario).await.map(drop)
}
