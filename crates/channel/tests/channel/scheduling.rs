//! Where two features meet: order and parking, a redrive and a filter, shedding and a pause, a replay and retention.

use std::future::pending;

use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Context, Controller, Nats, Port, Result, Sink, eventually};

use crate::{
    picky::Picky,
    world::{Switched, World, address, arrival, expect_status, ids, on_each_broker, subscriber, subscription},
};

/// The size of the events with which the tests fill a channel of 200k.
const SIZE: usize = 5000;
const SMALL_CHANNELS: &str = "disk.channelSize=200k,nats.stream.maxSize=200k,shedAfter=2s";

async fn set_options(world: &World, options: Value) -> Result {
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [options] } })).await.map(drop)
}

/// Redrives with these other options, and waits until that is done.
async fn redrive(world: &World, mut options: Value) -> Result {
    let now = Timestamp::now();
    options["redriveBefore"] = json!(now);
    set_options(world, options).await?;
    world.channels.expect("orders", "/status/subscribers/0/redrivenBefore", now).await.map(drop)
}

async fn expect_parked(controller: &Controller, count: u32) -> Result {
    controller.expect_metric("channel_parked_events", count).await
}

#[tokio::test]
async fn a_keys_later_events_are_parked_behind_its_parked_one_and_come_back_in_order() -> Result {
    let (world, nats) = (World::start().await?, Nats::start().await?);
    for broker in ["disk", "nats"] {
        let mut controller =
            world.launcher_on(&nats).set(&format!("broker={broker},bindSubscriptions=true")).start().await?;
        let picky = Picky::rejecting(&["created"]).await?;
        let spec = json!({ "orderingKey": "order", "subscribers": [subscriber("a", &picky.sink)] });
        let url = address(&world.channel("orders", spec).await?)?;
        let send = async |key: &str, id: &str| {
            eventually(async || {
                expect_status(world.event(&url, id).header("ce-order", key), StatusCode::ACCEPTED).await
            })
            .await
        };
        for (key, id) in [("1", "created"), ("1", "paid"), ("2", "other")] {
            send(key, id).await?;
        }
        expect_parked(&controller, 2).await?;
        picky.expect_taken(&["other"]).await?;

        controller.stop().await?;
        controller.restart().await?;
        send("1", "shipped").await?;
        expect_parked(&controller, 3).await?;

        redrive(&world, json!({})).await?;
        picky.expect_taken(&["other"]).await?;
        picky.rejected.lock().clear();
        redrive(&world, json!({})).await?;
        send("1", "billed").await?;
        picky.expect_taken(&["other", "created", "paid", "shipped", "billed"]).await?;
        expect_parked(&controller, 0).await?;
        controller.kill();
        world.lose_objects().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_redrive_leaves_parked_what_its_filter_leaves_out() -> Result {
    on_each_broker(&["disk", "nats"], "", async |world, controller| {
        let picky = Picky::rejecting(&ids(3)).await?;
        let spec = json!({ "subscribers": [subscriber("a", &picky.sink)] });
        world.send_all(&address(&world.channel("orders", spec).await?)?, &ids(3)).await?;
        expect_parked(controller, 3).await?;
        picky.rejected.lock().clear();

        for (id, taken) in [("1", &["1"][..]), ("2", &["1", "2"])] {
            redrive(world, json!({ "filters": [{ "exact": { "id": id } }] })).await?;
            picky.expect_taken(taken).await?;
        }
        expect_parked(controller, 1).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn full_parked_events_hold_up_neither_a_redrive_nor_a_mended_subscriber() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().set("broker=disk").set(SMALL_CHANNELS).start().await?;
    let picky = Picky::rejecting(&ids(45)).await?;
    let spec = json!({ "subscribers": [subscriber("a", &picky.sink)], "subscriberOptions": [{ "ordered": true }] });
    let url = address(&world.channel("orders", spec).await?)?;
    for id in ids(45) {
        world.send_until_accepted(&url, &id, SIZE).await?;
    }
    controller.expect_log("cannot park an event").await?;

    redrive(&world, json!({ "ordered": true })).await?;
    let line = controller.expect_log("sent the parked events again").await?;
    let parked = controller.metric("channel_events_parked_total").await?.context("nothing was parked")?;
    assert!(line.contains(&format!(r#""left":{parked}"#)), "{line}");

    picky.rejected.lock().clear();
    eventually(async || picky.taken.lock().iter().any(|id| id == "44").then_some(()).context("44 still waits")).await?;
    controller.expect_metric("channel_events_dropped_total", 0).await
}

#[tokio::test]
async fn the_operators_shed_frees_the_space_of_whoever_makes_no_progress() -> Result {
    let values = format!("{SMALL_CHANNELS},defaultOptions.whenFull=Shed");
    on_each_broker(&["disk", "nats"], &values, async |world, _| {
        let (healthy, hanging) = (Sink::start().await?, Sink::start().await?);
        hanging.respond(|_| pending::<StatusCode>());
        let mut subscribers = ["healthy", "paused", "misspelt"].map(|uid| subscriber(uid, &healthy)).to_vec();
        subscribers.push(subscriber("hanging", &hanging));
        let url = address(&world.channel("orders", json!({ "subscribers": subscribers })).await?)?;
        let options = json!([
            { "uid": "paused", "paused": true },
            { "uid": "hanging", "whenFull": "Block" },
            { "uid": "misspelt", "filters": [{ "exakt": { "id": "1" } }] },
        ]);
        world.channels.patch("orders", json!({ "spec": { "subscriberOptions": options } })).await?;
        world.expect_subscriber("orders", "misspelt", "False", "exakt").await?;
        subscribe_and_delete_the_service(world, &healthy).await?;

        for id in ids(100) {
            world.send_until_accepted(&url, &id, SIZE).await?;
        }
        arrival(&healthy, "/healthy", "99").await.map(drop)
    })
    .await
    .map(drop)
}

async fn subscribe_and_delete_the_service(world: &World, sink: &Sink) -> Result {
    let (services, mut orphan) =
        (world.cluster.objects("v1", "Service").within("default"), subscription("orphan", "orders", sink));
    orphan["spec"]["subscriber"] = json!({ "ref": { "apiVersion": "v1", "kind": "Service", "name": "gone" } });
    services.create(json!({ "metadata": { "name": "gone" }, "spec": { "ports": [{ "port": 80 }] } })).await?;
    world.subscriptions.create(orphan).await?;
    world.subscriptions.expect_condition("orphan", "Ready", "True").await?;
    services.delete("gone").await?;
    world.subscriptions.expect_condition("orphan", "Ready", "False").await.map(drop)
}

#[tokio::test]
async fn nothing_is_shed_while_another_subscriber_holds_the_space() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().set("broker=disk").set(SMALL_CHANNELS).start().await?;
    let (healthy, down) = (Sink::start().await?, Switched::start().await?);
    let spec = json!({
        "subscribers": [subscriber("failing", &down.sink), subscriber("paused", &healthy), subscriber("fine", &healthy)],
        "subscriberOptions": [{ "uid": "paused", "paused": true }, { "uid": "failing", "whenFull": "Shed", "park": false }],
    });
    let url = address(&world.channel("orders", spec).await?)?;

    let accepted = world.fill(&url, SIZE).await?;
    let age = async || controller.metric(r#"channel_backlog_age_seconds{subscription="cre-sub-failing"}"#).await;
    eventually(async || age().await?.filter(|&seconds| seconds >= 4.0).context("it has not failed for long")).await?;

    down.set_up(true);
    down.expect_taken("/failing", &accepted).await
}

#[tokio::test]
async fn past_its_retention_an_event_is_still_filtered_and_can_be_replayed() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().set("broker=disk").start().await?;
    let (sink, closed) = (Sink::start().await?, Port::reserve()?);
    let dead_letters = json!({ "deadLetterSink": { "uri": format!("{}/dead", sink.url()) } });
    let filtering = json!({ "uid": "filtering", "subscriberUri": closed.url(), "delivery": dead_letters });
    let filters = json!([{ "exact": { "id": "0" } }]);
    let spec = json!({
        "replayWindow": "1h",
        "subscribers": [subscriber("replaying", &sink), filtering],
        "subscriberOptions": [{ "uid": "filtering", "paused": true, "filters": filters }],
    });
    let (from, url) = (Timestamp::now(), address(&world.channel("orders", spec).await?)?);
    for pull in ["cre-sub-replaying", "cre-sub-filtering"] {
        world.pulls.patch(pull, json!({ "spec": { "retentionDuration": "10s" } })).await?;
    }
    world.send_all(&url, &ids(5)).await?;
    sink.expect(5).await?;
    let age = async || controller.metric(r#"channel_backlog_age_seconds{subscription="cre-sub-filtering"}"#).await;
    eventually(async || age().await?.filter(|&seconds| seconds >= 12.0).context("nothing has expired")).await?;

    let options = json!([{ "uid": "filtering", "filters": filters }, { "uid": "replaying", "replayFrom": from }]);
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": options } })).await?;

    controller.expect_metric("channel_events_filtered_total", 4).await?;
    let received = sink.expect(11).await?;
    let count = |path| received.iter().filter(|request| request.uri.path() == path).count();
    assert_eq!((count("/replaying"), count("/dead")), (10, 1));
    Ok(())
}
