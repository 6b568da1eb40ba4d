//! A redrive, a replay and a discard that `only` narrows to some events.

use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Result, Sink, ensure, eventually};

use crate::{
    picky::Picky,
    world::{World, address, arrival, expect_status, ids, on_each_broker, requests, subscriber, subscription},
};

/// Sets `action` to `time` for the subscriber `a`, beside these other options.
async fn request(world: &World, action: &str, time: Timestamp, mut options: Value) -> Result {
    options[action] = json!(time);
    options["uid"] = json!("a");
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [options] } })).await.map(drop)
}

/// Waits until the first subscriber's status has these fields.
async fn expect_recorded(world: &World, fields: Value) -> Result {
    let has_all = |status: &Value| fields.as_object().into_iter().flatten().all(|(name, value)| status[name] == *value);
    world.channels.wait("orders", |channel| has_all(&channel["status"]["subscribers"][0])).await.map(drop)
}

fn only(expression: &str) -> Value {
    json!({ "only": [{ "cesql": expression }] })
}

#[tokio::test]
async fn a_redrive_sends_what_it_selects_and_leaves_live_events_alone() -> Result {
    on_each_broker(&["memory", "disk", "nats"], "", async |world, controller| {
        let picky = Picky::rejecting(&ids(3)).await?;
        let url = address(&world.channel("orders", json!({ "subscribers": [subscriber("a", &picky.sink)] })).await?)?;
        world.send_all(&url, &ids(3)).await?;
        controller.expect_metric("channel_parked_events", 3).await?;
        picky.rejected.lock().clear();

        let now = Timestamp::now();
        request(world, "redriveBefore", now, only("id = '1'")).await?;
        expect_recorded(world, json!({ "redrivenBefore": now, "redrivenEvents": 1, "stillParked": 2 })).await?;
        world.send(&url, "live").await?;
        picky.expect_taken(&["1", "live"]).await?;
        controller.expect_metric("channel_parked_events", 2).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_replay_sends_what_it_selects_beside_what_is_waiting() -> Result {
    on_each_broker(&["disk", "nats"], "", async |world, controller| {
        let sink = Sink::start().await?;
        let spec = json!({ "replayWindow": "1h", "subscribers": [subscriber("a", &sink)] });
        let (from, url) = (Timestamp::now(), address(&world.channel("orders", spec).await?)?);
        world.send_all(&url, &ids(3)).await?;
        controller.expect_metric("channel_events_delivered_total", 3).await?;
        world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [{ "paused": true }] } })).await?;
        world.channels.expect("orders", "/status/subscribers/0/delivering/reason", "SubscriberPaused").await?;
        world.send(&url, "waiting").await?;

        request(world, "replayFrom", from, only("id = '1'")).await?;
        expect_recorded(world, json!({ "replayedFrom": from, "replayedEvents": 1 })).await?;
        controller.expect_metric("channel_events_delivered_total", 5).await?;
        assert_eq!(["0", "1", "2", "waiting"].map(|id| requests(&sink, "/a", id).len()), [1, 2, 1, 1]);
        controller.expect_metric("channel_parked_events", 0).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_discard_drops_the_parked_and_waiting_events_that_it_selects_for_one_subscriber() -> Result {
    on_each_broker(&["memory", "disk", "nats"], "", async |world, controller| {
        let (picky, other) = (Picky::rejecting(&["bad-parked", "parked"]).await?, Sink::start().await?);
        let spec = json!({ "subscribers": [subscriber("a", &picky.sink), subscriber("b", &other)] });
        let url = address(&world.channel("orders", spec).await?)?;
        world.send_all(&url, &["bad-parked", "parked"].map(String::from)).await?;
        controller.expect_metric("channel_parked_events", 2).await?;
        world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [{ "paused": true }] } })).await?;
        for index in 0..2 {
            let reason = format!("/status/subscribers/{index}/delivering/reason");
            world.channels.expect("orders", &reason, "SubscriberPaused").await?;
        }
        world.send_all(&url, &["bad-waiting", "waiting"].map(String::from)).await?;
        let now = Timestamp::now();
        world.send(&url, "bad-later").await?;

        let mut options = only("id LIKE 'bad-%'");
        options["paused"] = json!(true);
        request(world, "discardBefore", now, options).await?;
        expect_recorded(world, json!({ "discardedBefore": now, "discardedEvents": 2 })).await?;
        arrival(&other, "/b", "bad-waiting").await?;
        assert_eq!(*picky.taken.lock(), [""; 0]);

        picky.rejected.lock().clear();
        request(world, "redriveBefore", Timestamp::now(), json!({})).await?;
        expect_recorded(world, json!({ "redrivenEvents": 1, "stillParked": 0, "discardedEvents": 2 })).await?;
        controller.expect_metric(r#"channel_events_delivered_total{subscription="cre-sub-a"}"#, 3).await?;
        picky.taken.lock().sort();
        picky.expect_taken(&["bad-later", "parked", "waiting"]).await?;
        controller.expect_metric(r#"channel_events_dropped_total{reason="discarded"}"#, 2).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn discarding_a_keys_parked_event_lets_those_behind_it_go_and_happens_once() -> Result {
    let (world, picky) = (World::start().await?, Picky::rejecting(&["created"]).await?);
    let mut controller = world.launcher().set("broker=disk").start().await?;
    let spec = json!({ "orderingKey": "order", "subscribers": [subscriber("a", &picky.sink)] });
    let url = address(&world.channel("orders", spec).await?)?;
    let send = async |id: &str| {
        eventually(async || expect_status(world.event(&url, id).header("ce-order", "1"), StatusCode::ACCEPTED).await)
            .await
    };
    for id in ["created", "paid", "shipped"] {
        send(id).await?;
    }
    controller.expect_metric("channel_parked_events", 3).await?;
    picky.rejected.lock().push("shipped".to_owned());

    let now = Timestamp::now();
    request(&world, "discardBefore", now, only("id = 'created'")).await?;
    expect_recorded(&world, json!({ "discardedBefore": now, "discardedEvents": 1 })).await?;
    picky.expect_taken(&["paid"]).await?;

    // The same time is not acted on again, even after a restart and with a wider selection.
    controller.stop().await?;
    request(&world, "discardBefore", now, json!({ "only": [] })).await?;
    controller.restart().await?;
    world.expect_subscriber("orders", "a", "True", "").await?;
    picky.rejected.lock().clear();
    request(&world, "redriveBefore", Timestamp::now(), json!({})).await?;
    picky.expect_taken(&["paid", "shipped"]).await
}

#[tokio::test]
async fn a_mistake_in_an_action_is_named_and_does_nothing() -> Result {
    let (world, picky) = (World::start().await?, Picky::rejecting(&["1"]).await?);
    let controller = world.launcher().set("bindSubscriptions=true").start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    world.subscriptions.create(subscription("a", "orders", &picky.sink)).await?;
    world.subscriptions.expect_condition("a", "Ready", "True").await?;
    world.send(&url, "1").await?;
    controller.expect_metric("channel_parked_events", 1).await?;
    picky.rejected.lock().clear();
    let now = Timestamp::now();

    for (item, cause) in [
        (json!({ "discardBefore": now, "only": [] }), "a subscriber's name or uid"),
        (json!({ "name": "a", "discardBefore": now }), "needs only beside it"),
    ] {
        let refused = world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [item] } })).await;
        assert!(refused.is_err_and(|error| format!("{error:#}").contains(cause)), "{cause}");
    }
    let annotate = async |options: String| {
        let annotations = json!({ "quintet.internal/options": options });
        world.subscriptions.patch("a", json!({ "metadata": { "annotations": annotations } })).await
    };
    for (options, cause) in [
        ("discardBefore: NOW", "needs only beside it"),
        ("discardBefore: NOW\nonly:", "only is blank"),
        ("discardBefore: NOW\nonly: [exakt: {id: x}]", "exakt"),
        ("discardBefore: NOW\nonly: [exact: {}]", "a filter is empty"),
        ("redriveBefore: NOW\nonyl: [exact: {id: x}]", "onyl"),
        ("redriveBefore: NOW\nonly: [cesql: id = ]", "only[0].cesql"),
    ] {
        annotate(options.replace("NOW", &now.to_string())).await?;
        eventually(async || {
            let status = world.subscriptions.get("a").await?["status"].to_string();
            ensure!(status.contains(cause), "{options}: {status}");
            Ok(())
        })
        .await?;
    }
    assert_eq!(picky.sink.received().len(), 1);

    annotate(format!("redriveBefore: {now}\r\nonly:\r\n- exact: {{id: 1}}\r\n")).await?;
    expect_recorded(&world, json!({ "redrivenEvents": 1, "stillParked": 0, "discardedBefore": null })).await
}
