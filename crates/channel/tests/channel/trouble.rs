//! A failing subscriber, a full channel and a likely mistake show on the user's own objects.

use http::StatusCode;
use serde_json::{Value, json};
use testkit::{Context, Nats, Objects, Result, Sink, ensure, eventually};

use crate::world::{
    CHANNEL_API, Switched, World, address, arrival, consumers, expect_status, ids, on_each_broker, requests,
    subscriber, subscription, text,
};

/// The size of the events with which the tests fill a channel of 200k.
const SIZE: usize = 5000;
const VALUES: &str = "disk.channelSize=200k,nats.stream.maxSize=200k,shedAfter=2s";
const BROKERS: [&str; 2] = ["disk", "nats"];

async fn expect_fault(objects: &Objects, name: &str, type_: &str, reason: &str, words: &str) -> Result {
    eventually(async || {
        let condition = objects.expect_condition(name, type_, "False").await?;
        ensure!(condition["reason"] == reason && text(&condition["message"])?.contains(words), "{condition}");
        Ok(())
    })
    .await
}

async fn subscribe(world: &World, subscription: Value) -> Result<Value> {
    let created = world.subscriptions.create(subscription).await?;
    world.subscriptions.expect_condition(&text(&created["metadata"]["name"])?, "Ready", "True").await?;
    Ok(created)
}

#[tokio::test]
async fn a_blocking_subscriber_fills_its_channel_and_loses_nothing() -> Result {
    on_each_broker(&BROKERS, VALUES, async |world, controller| {
        let (down, healthy) = (Switched::start().await?, Sink::start().await?);
        let url = address(&world.channel("blocked", json!({})).await?)?;
        subscribe(world, subscription("billing", "blocked", &down.sink)).await?;
        subscribe(world, subscription("shipping", "blocked", &healthy)).await?;
        world.send(&url, "first").await?;

        for (objects, name) in [(&world.subscriptions, "billing"), (&world.channels, "blocked")] {
            expect_fault(objects, name, "Delivering", "SubscriberFailing", "503").await?;
            objects.expect_condition(name, "Ready", "True").await?;
            assert!(world.cluster.expect_event(name, "SubscriberFailing").await?.note.contains("billing"));
        }
        assert!(
            controller
                .log()
                .lines()
                .any(|line| line.contains("delivery failed") && line.contains(r#""subscriber":"billing""#))
        );
        let age =
            async || controller.metric(r#"channel_backlog_age_seconds{channel="blocked",subscriber="billing"}"#).await;
        eventually(async || age().await?.filter(|&seconds| seconds >= 2.0).context("the backlog has no age")).await?;

        let accepted = world.fill(&url, SIZE).await?;
        for (objects, name) in [(&world.subscriptions, "shipping"), (&world.channels, "blocked")] {
            expect_fault(objects, name, "Delivering", "ChannelFull", "default/billing holds the space").await?;
            world.cluster.expect_event(name, "ChannelFull").await?;
        }

        down.set_up(true);
        down.expect_taken("/billing", &accepted).await?;
        for (objects, name) in
            [(&world.subscriptions, "billing"), (&world.subscriptions, "shipping"), (&world.channels, "blocked")]
        {
            objects.expect_condition(name, "Delivering", "True").await?;
        }
        Ok(())
    })
    .await
    .map(drop)
}

/// Sends three times what the channel holds, and waits until `path` has it all.
async fn expect_flow(world: &World, url: &str, healthy: &Sink, path: &str) -> Result {
    for id in ids(120) {
        world.send_until_accepted(url, &id, SIZE).await?;
    }
    for id in ids(120) {
        arrival(healthy, path, &id).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_shed_subscriber_gives_way() -> Result {
    on_each_broker(&BROKERS, VALUES, async |world, controller| {
        let (down, healthy) = (Switched::start().await?, Sink::start().await?);
        let spec = json!({ "subscriberOptions": [{ "name": "lettered", "whenFull": "Shed" }] });
        let url = address(&world.channel("shed", spec).await?)?;
        let (mut dropped, mut lettered) =
            (subscription("dropped", "shed", &down.sink), subscription("lettered", "shed", &down.sink));
        dropped["metadata"]["annotations"] = json!({ "quintet.internal/options": "{whenFull: Shed, park: false}" });
        lettered["spec"]["delivery"] =
            json!({ "retry": 1000, "deadLetterSink": { "uri": format!("{}/dead", healthy.url()) } });
        for one in [dropped, lettered, subscription("tenant", "shed", &healthy)] {
            subscribe(world, one).await?;
        }

        expect_flow(world, &url, &healthy, "/tenant").await?;

        assert_eq!(arrival(&healthy, "/dead", "0").await?.header("ce-knativeerrorcode"), Some("503"));
        down.set_up(true);
        down.expect_taken("/dropped", &["119".to_owned()]).await?;
        for (subscriber, shed) in
            [("dropped", r#"dropped_total{reason="overflow","#), ("lettered", "dead_lettered_total{")]
        {
            let count = async |series: &str| {
                controller.metric(&format!(r#"channel_events_{series}subscriber="{subscriber}"}}"#)).await
            };
            eventually(async || {
                let (shed, delivered) =
                    (count(shed).await?.unwrap_or_default(), count("delivered_total{").await?.unwrap_or_default());
                ensure!(
                    shed >= 80.0 && (shed + delivered - 120.0).abs() < 0.5,
                    "{subscriber}: {shed} shed, {delivered} delivered"
                );
                Ok(())
            })
            .await?;
        }
        Ok(())
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_removed_subscriber_gives_way() -> Result {
    on_each_broker(&BROKERS, VALUES, async |world, _| {
        let healthy = Sink::start().await?;
        let url = address(&world.channel("left", json!({})).await?)?;
        subscribe(world, subscription("leaving", "left", &healthy)).await?;
        subscribe(world, subscription("staying", "left", &healthy)).await?;
        world.subscriptions.delete("leaving").await?;
        world.subscriptions.expect_gone("leaving").await?;

        expect_flow(world, &url, &healthy, "/staying").await?;

        assert!(world.cluster.expect_event("left", "EventsDiscarded").await?.note.contains("leaving"));
        Ok(())
    })
    .await
    .map(drop)
}

/// An entry as Knative writes it.
fn named(name: &str, uid: &str, sink: &Sink) -> Value {
    json!({ "uid": uid, "name": name, "subscriberUri": format!("{}/{name}", sink.url()) })
}

#[tokio::test]
async fn an_entry_without_its_subscription_is_named_and_keeps_its_events() -> Result {
    on_each_broker(&BROKERS, VALUES, async |world, controller| {
        let (down, healthy) = (Switched::start().await?, Sink::start().await?);
        let entries = [named("stale", "stale", &down.sink), named("by-hand", "by-hand", &healthy)];
        let url = address(&world.channel("abandoned", json!({ "subscribers": entries })).await?)?;
        expect_fault(&world.channels, "abandoned", "WellConfigured", "SubscriptionMissing", "stale").await?;
        world.cluster.expect_event("abandoned", "SubscriptionMissing").await?;

        let accepted = world.fill(&url, SIZE).await?;

        expect_fault(&world.channels, "abandoned", "HasSpace", "ChannelFillingUp", "default/stale").await?;
        down.set_up(true);
        down.expect_taken("/stale", &accepted).await?;
        controller.expect_metric("channel_events_dropped_total", 0).await
    })
    .await
    .map(drop)
}

/// Knative finds its entries by UID, so after a restore it adds a second one for each Subscription.
#[tokio::test]
async fn an_entry_that_was_left_behind_hands_over_to_its_successor() -> Result {
    on_each_broker(&BROKERS, VALUES, async |world, _| {
        let down = Switched::start().await?;
        let old = named("restored", "old", &down.sink);
        world.send_all(&address(&world.channel("doubled", json!({ "subscribers": [old] })).await?)?, &ids(20)).await?;

        subscribe(world, subscription("restored", "doubled", &down.sink)).await?;

        world.expect_subscriber("doubled", "old", "False", "made again").await?;
        world.pulls.expect_gone("cre-sub-old").await?;
        down.set_up(true);
        down.expect_taken("/restored", &ids(20)).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn likely_mistakes_are_warned_of() -> Result {
    on_each_broker(&BROKERS, VALUES, async |world, controller| {
    let sink = Sink::start().await?;
    sink.respond(async |_| StatusCode::BAD_REQUEST);
    let url = address(&world.channel("careless", json!({})).await?)?;
    world.channel("unread", json!({})).await?;
    let mut typo = subscription("typo", "careless", &sink);
    typo["spec"]["delivery"] = json!({ "retries": 3, "deadLetterSink": { "ref": { "apiVersion": CHANNEL_API, "kind": "Channel", "name": "unread" } } });
    subscribe(world, typo).await?;
    expect_fault(&world.subscriptions, "typo", "WellConfigured", "UnknownField", "delivery.retries").await?;
    world.cluster.expect_event("typo", "UnknownField").await?;

    world.subscriptions.patch("typo", json!({ "spec": { "delivery": { "retries": null } } })).await?;
    expect_fault(&world.subscriptions, "typo", "WellConfigured", "DeadLetterSinkHasNoSubscribers", "default/unread")
        .await?;
    world.send_all(&url, &ids(10)).await?;
    sink.expect(10).await?;
    let reader = Switched::start().await?;
    reader.set_up(true);
    world.channels.patch("unread", json!({ "spec": { "subscribers": [subscriber("reader", &reader.sink)] } })).await?;
    reader.expect_taken("/reader", &ids(10)).await?;
    controller.expect_metric("channel_events_discarded_total", 0).await?;
    world.subscriptions.wait("typo", |typo| !typo["status"].to_string().contains("WellConfigured")).await?;

    let annotations = json!({ "quintet.internal/options": "whenFul: Shed" });
    world.subscriptions.patch("typo", json!({ "metadata": { "annotations": annotations } })).await?;
    expect_fault(&world.subscriptions, "typo", "Ready", "SubscriptionNotMarkedReadyByChannel", "whenFul").await?;
    assert_eq!(requests(&sink, "/typo", "0").len(), 1);
    Ok(())
}).await.map(drop)
}

#[tokio::test]
async fn an_orphaned_consumer_gives_way() -> Result {
    let (world, nats, healthy) = (&World::start().await?, &Nats::start().await?, Sink::start().await?);
    let _controller = world.launcher_on(nats).set(VALUES).start().await?;
    let url = address(&world.channel("forgotten", json!({ "subscribers": [subscriber("live", &healthy)] })).await?)?;
    let stream = consumers(nats).await?.into_keys().next().context("no stream")?;
    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let config = async_nats::jetstream::consumer::pull::Config {
        durable_name: Some("cre-pull-lost".to_owned()),
        ..Default::default()
    };
    jetstream.create_consumer_on_stream(config, &stream).await?;

    world.topics.patch("cre-forgotten-chan", json!({ "metadata": { "labels": { "touched": "true" } } })).await?;
    expect_fault(&world.channels, "forgotten", "WellConfigured", "OrphanedSubscription", "cre-pull-lost").await?;
    expect_status(world.event(&url, "kept"), StatusCode::ACCEPTED).await?;
    assert!(consumers(nats).await?[&stream].contains("cre-pull-lost"), "its object may yet be restored");

    expect_flow(world, &url, &healthy, "/live").await?;
    assert!(world.cluster.expect_event("forgotten", "EventsDiscarded").await?.note.contains("cre-pull-lost"));
    Ok(())
}
