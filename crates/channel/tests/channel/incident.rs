//! The outage that `docs/incidents.md` walks through, step by step.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
};

use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Controller, Launcher, Nats, NatsSetup, Result, Sink, Tool, ensure, eventually};

use crate::world::{World, address, consumers, inspect, list, subscriber};

/// A subscriber that gives every request one answer, and remembers the ids that it has taken.
struct Billing {
    sink: Sink,
    status: Arc<AtomicU16>,
    taken: Arc<Mutex<Vec<String>>>,
}

impl Billing {
    async fn start() -> Result<Self> {
        let billing = Self { sink: Sink::start().await?, status: Arc::new(200.into()), taken: Arc::default() };
        let (status, taken) = (Arc::clone(&billing.status), Arc::clone(&billing.taken));
        billing.sink.respond(move |request| {
            let status = StatusCode::from_u16(status.load(Relaxed)).unwrap_or_default();
            taken.lock().extend(request.header("ce-id").filter(|_| status.is_success()).map(str::to_owned));
            ready(status)
        });
        Ok(billing)
    }

    /// Waits until it has taken exactly these since the last call.
    async fn expect_taken(&self, ids: &[&str]) -> Result {
        eventually(async || {
            let mut taken = self.taken.lock();
            taken.sort();
            ensure!(*taken == ids, "it has taken {taken:?}");
            taken.clear();
            Ok(())
        })
        .await
    }
}

/// Waits until `channel inspect` has these fields for billing.
async fn expect_inspected(controller: &Controller, fields: Value) -> Result<Value> {
    eventually(async || {
        let output = inspect(controller, &["default/orders", "-o", "json"]).await?;
        let billing = serde_json::from_str::<Value>(&output.stdout)?["subscribers"][0].take();
        ensure!(fields.as_object().into_iter().flatten().all(|(field, value)| billing[field] == *value), "{billing}");
        Ok(billing)
    })
    .await
}

async fn set_options(world: &World, mut options: Value) -> Result {
    json_patch::merge(&mut options, &json!({ "name": "billing" }));
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [options] } })).await.map(drop)
}

/// What a broker can do beyond parking.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Abilities {
    Counts,
    CountsAndReplays,
    Neither,
}

/// Follows the guide, and returns the controller. One event is left parked.
pub(crate) async fn follow_the_guide(
    world: &World,
    launcher: Launcher<'_>,
    abilities: Abilities,
) -> Result<Controller> {
    let (mut controller, billing, audit) = (launcher.start().await?, Billing::start().await?, Sink::start().await?);
    let mut entry = subscriber("b", &billing.sink);
    entry["name"] = json!("billing");
    let options = json!([{ "name": "billing" }]);
    let spec = json!({ "replayWindow": "1h", "subscribers": [entry, subscriber("audit", &audit)], "subscriberOptions": options });
    let url = address(&world.channel("orders", spec).await?)?;
    let count = |count: u32| (abilities != Abilities::Neither).then_some(count);
    world.send(&url, "0").await?;
    billing.expect_taken(&["0"]).await?;
    let before_the_outage = Timestamp::now();

    // A bad release first rejects events, and then stops answering.
    billing.status.store(400, Relaxed);
    world.send_all(&url, &["1", "2"].map(String::from)).await?;
    controller.expect_metric("channel_events_parked_total", 2).await?;
    billing.status.store(503, Relaxed);
    world.send_all(&url, &["3", "4", "5"].map(String::from)).await?;

    // Notice, and inspect.
    world.channels.expect("orders", "/status/subscribers/0/delivering/reason", "SubscriberFailing").await?;
    let found =
        expect_inspected(&controller, json!({ "state": "Failing", "backlog": count(3), "parked": count(2) })).await?;
    assert!(found["oldest"].is_string() && found["lastFailure"].to_string().contains("answered 503"), "{found}");
    let table = inspect(&controller, &["default/orders", "--parked", "billing"]).await?.stdout;
    assert!(table.starts_with("PARKED AT") && table.contains("rejected: 127.0.0.1"), "{table}");
    let typo = inspect(&controller, &["default/orders", "--parked", "biling"]).await?;
    assert!(typo.code != Some(0) && typo.stderr.contains("has no subscriber biling"), "{typo:?}");

    // Pause, and mend.
    set_options(world, json!({ "paused": true })).await?;
    world.channels.expect("orders", "/status/subscribers/0/delivering/reason", "SubscriberPaused").await?;
    if abilities == Abilities::CountsAndReplays {
        controller.stop().await?;
        controller.restart().await?;
    }
    expect_inspected(&controller, json!({ "state": "Paused" })).await?;
    let requests = billing.sink.received().len();
    world.send_until_accepted(&url, "6", 0).await?;
    audit.expect(7).await?;
    assert_eq!(billing.sink.received().len(), requests);
    billing.status.store(200, Relaxed);

    // Resume slowly.
    set_options(world, json!({ "maxConcurrency": 1, "maxRate": 20 })).await?;
    billing.expect_taken(&["3", "4", "5", "6"]).await?;

    // Redrive. An event that is parked later stays.
    let now = Timestamp::now();
    billing.status.store(400, Relaxed);
    world.send(&url, "7").await?;
    controller.expect_log(r#""id":"7""#).await?;
    billing.status.store(200, Relaxed);
    set_options(world, json!({ "redriveBefore": now })).await?;
    world.channels.expect("orders", "/status/subscribers/0/redrivenBefore", now).await?;
    billing.expect_taken(&["1", "2"]).await?;
    assert!(billing.sink.received().iter().all(|request| request.header("knative-quintet-parked").is_none()));
    expect_inspected(&controller, json!({ "state": "Incomplete", "backlog": count(0), "parked": count(1) })).await?;

    if abilities == Abilities::CountsAndReplays {
        replay(world, &mut controller, &billing, before_the_outage).await?;
    }
    assert_eq!(controller.metric("channel_events_dropped_total").await?, Some(0.0));
    discard_one(world, &controller, &billing, &url).await?;
    Ok(controller)
}

/// Parks one more event, and discards it.
async fn discard_one(world: &World, controller: &Controller, billing: &Billing, url: &str) -> Result {
    billing.status.store(400, Relaxed);
    world.send_until_accepted(url, "poison", 0).await?;
    controller.expect_log(r#""id":"poison""#).await?;
    set_options(world, json!({ "discardBefore": Timestamp::now(), "only": [{ "exact": { "id": "poison" } }] })).await?;
    world.channels.expect("orders", "/status/subscribers/0/discardedEvents", 1).await?;
    controller.expect_metric("channel_events_dropped_total", 1).await
}

async fn replay(world: &World, controller: &mut Controller, billing: &Billing, from: Timestamp) -> Result {
    set_options(world, json!({ "replayFrom": from - SignedDuration::from_hours(2) })).await?;
    world.expect_subscriber("orders", "b", "False", "longer ago than the channel's replayWindow").await?;

    set_options(world, json!({ "replayFrom": from })).await?;
    let channel = world.channels.expect("orders", "/status/subscribers/0/replayedFrom", from).await?;
    billing.expect_taken(&["1", "2", "3", "4", "5", "6", "7"]).await?;
    assert!(list(&channel["status"]["subscribers"])[1]["replayedFrom"].is_null());

    // It happens once, however often it is reconciled.
    controller.stop().await?;
    controller.restart().await?;
    set_options(world, json!({ "replayFrom": from, "maxRate": 100 })).await?;
    expect_only_a_new_event(world, controller, billing, "8").await?;

    // Nor does it happen for a child that is made again, as in a restore, or for a successor of the subscriber.
    let deleted = world.pulls.get("cre-sub-b").await?["metadata"]["uid"].take();
    world.pulls.delete("cre-sub-b").await?;
    eventually(async || {
        ensure!(world.pulls.get("cre-sub-b").await?["metadata"]["uid"] != deleted, "it is still there");
        Ok(())
    })
    .await?;
    world.pulls.expect("cre-sub-b", "/status/replayedFrom", from).await?;
    expect_only_a_new_event(world, controller, billing, "9").await?;

    let mut entries = channel["spec"]["subscribers"].clone();
    entries[0]["uid"] = json!("successor");
    world.channels.patch("orders", json!({ "spec": { "subscribers": entries } })).await?;
    world.pulls.expect("cre-sub-successor", "/status/replayedFrom", from).await?;
    expect_only_a_new_event(world, controller, billing, "10").await
}

/// Sends an event, and waits until billing has taken it, and has neither taken nor is due any other.
async fn expect_only_a_new_event(world: &World, controller: &Controller, billing: &Billing, id: &str) -> Result {
    world.send_until_accepted(&address(&world.all_ready("orders").await?)?, id, 0).await?;
    expect_inspected(controller, json!({ "state": "Incomplete", "backlog": 0, "parked": 1 })).await?;
    billing.expect_taken(&[id]).await
}

#[tokio::test]
async fn the_guide_works_on_jetstream_and_a_deleted_channel_leaves_nothing() -> Result {
    // Old servers deliver an event twice after it was given back, and this test counts exactly.
    let setup = NatsSetup { tool: Tool::NatsServerCurrent, ..NatsSetup::default() };
    let (world, nats) = (World::start().await?, Nats::start_as(&setup).await?);
    let controller =
        follow_the_guide(&world, world.launcher_on(&nats).set("backlogGrace=0s"), Abilities::CountsAndReplays).await?;
    controller.expect_metric("channel_parked_events", 1).await?;
    assert_eq!(controller.metric("channel_orphaned_topics").await?, None);

    world.channels.delete("orders").await?;
    world.channels.expect_gone("orders").await?;
    assert_eq!(consumers(&nats).await?, [].into());
    controller.expect_metric(r#"channel_events_dropped_total{reason="unsubscribed"}"#, 1).await
}

#[tokio::test]
async fn the_guide_works_on_disk() -> Result {
    let world = World::start().await?;
    let controller = follow_the_guide(&world, world.launcher().set("broker=disk"), Abilities::CountsAndReplays).await?;
    controller.expect_metric("channel_parked_events", 1).await
}

#[tokio::test]
async fn the_guide_works_in_memory_and_parked_events_do_not_hold_up_a_shutdown() -> Result {
    let world = World::start().await?;
    let mut controller = follow_the_guide(&world, world.launcher(), Abilities::Counts).await?;
    world.channels.expect("orders", "/status/subscribers/0/ready", "True").await?;
    controller.stop().await?;
    assert!(controller.log().contains("dropped the events that the memory broker still held"));
    Ok(())
}
