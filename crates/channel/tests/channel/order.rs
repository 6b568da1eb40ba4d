//! The events of one key arrive in order, whatever dies on their way.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::try_join_all;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Controller, Launcher, Nats, Received, Result, Sink, ensure, eventually_within};
use tokio::{time::sleep, try_join};

use crate::world::{World, address, door, expect_status, subscriber};

const DEADLINE: Duration = Duration::from_mins(10);
const STUCK: &str = "stuck";

/// A subscriber that fails one request in ten, and all for the key [`STUCK`].
struct Ledger {
    sink: Sink,
    state: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    /// For each key, the number of the first event that it has not taken.
    next: BTreeMap<String, usize>,
    /// The events that were sent before the one before them had been taken.
    early: BTreeSet<(String, usize)>,
}

impl Ledger {
    async fn start() -> Result<Self> {
        let ledger = Self { sink: Sink::start().await?, state: Arc::default() };
        let (state, random) = (Arc::clone(&ledger.state), Mutex::new(fastrand::Rng::with_seed(18)));
        ledger.sink.respond(move |request| {
            let Some((key, number)) = key_and_number(&request) else { return ready(StatusCode::BAD_REQUEST) };
            let Taken { next, early } = &mut *state.lock();
            let next = next.entry(key.to_owned()).or_default();
            if number > *next {
                early.insert((key.to_owned(), number));
            }
            if key == STUCK || random.lock().u8(..10) == 0 {
                return ready(StatusCode::SERVICE_UNAVAILABLE);
            }
            *next = (*next).max(number + 1);
            ready(StatusCode::OK)
        });
        Ok(ledger)
    }

    async fn expect_all(&self, keys: usize, events: usize) -> Result {
        eventually_within(DEADLINE, async || {
            let state = self.state.lock();
            let complete = state.next.values().filter(|&&next| next == events).count();
            ensure!(complete == keys || !state.early.is_empty(), "{:?}", state.next);
            Ok(())
        })
        .await?;
        assert_eq!(self.state.lock().early, BTreeSet::new());
        Ok(())
    }
}

fn key_and_number(request: &Received) -> Option<(&str, usize)> {
    Some((request.header("ce-partitionkey")?, request.header("ce-id")?.parse().ok()?))
}

fn ordered_channel(subscriber: &Value) -> Value {
    json!({ "orderingKey": "partitionkey", "subscribers": [subscriber], "delivery": { "backoffDelay": "PT0.1S" } })
}

/// Like a real producer, it sends an event only once the last has had its 202, and tries every replica for that.
async fn produce(world: &World, doors: &[String], key: &str, number: usize) -> Result {
    let mut tries = 0;
    loop {
        let request = world.event(&doors[(number + tries) % doors.len()], &number.to_string());
        match expect_status(request.header("ce-partitionkey", key), StatusCode::ACCEPTED).await {
            Ok(_) => return Ok(()),
            Err(error) => ensure!(tries < 2000, error),
        }
        tries += 1;
        sleep(Duration::from_millis(50)).await;
    }
}

/// Sends `size` events for each of `size` keys through the replicas of `launcher`. If the broker is to be disturbed,
/// each replica is killed before that, and afterwards each is stopped and started as in an upgrade.
pub(crate) async fn assert_order_is_kept(
    world: &World,
    launcher: Launcher<'_>,
    (replicas, size): (usize, usize),
    disturb_broker: Option<impl Future<Output = Result>>,
) -> Result {
    let launcher =
        launcher.set(&format!("replicaCount={replicas},leaderElection.enabled={},dataPlaneThreads=2", replicas > 1));
    let (mut running, ledger) = (Vec::<Controller>::new(), Ledger::start().await?);
    for _ in 0..replicas {
        running.push(launcher.start().await?);
    }
    // Nothing is read until the deadline is set: the Pub/Sub emulator goes on feeding streams that were closed.
    let mut spec = ordered_channel(&subscriber("ledger", &ledger.sink));
    spec["subscriberOptions"] = json!([{ "paused": true }]);
    world.channel("orders", spec).await?;
    world.pulls.patch("cre-sub-ledger", json!({ "spec": { "ackDeadline": "3s" } })).await?;
    world.pulls.expect_condition("cre-sub-ledger", "Ready", "True").await?;
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": null } })).await?;
    let doors: Vec<_> = running.iter().map(|replica| door(replica, "orders")).collect::<Result<_>>()?;
    for number in 0..3 {
        produce(world, &doors, STUCK, number).await?;
    }

    // The load is let through in parts, so that each fault meets events under way.
    let (allowed, sent) = (tokio::sync::watch::Sender::new(0), AtomicUsize::new(0));
    let produce_key = async |key: usize| {
        for number in 0..size {
            allowed.subscribe().wait_for(|&allowed| number < allowed).await.map(drop)?;
            produce(world, &doors, &key.to_string(), number).await?;
            sent.fetch_add(1, Relaxed);
        }
        Result::Ok(())
    };
    let parts = 2 * replicas + 1;
    let in_the_middle_of = async |part: usize| {
        allowed.send_replace(size * (part + 1) / parts);
        eventually_within(DEADLINE, async || {
            ensure!(sent.load(Relaxed) >= size * size * (2 * part + 1) / (2 * parts), "the producers are stuck");
            Ok(())
        })
        .await
    };
    let faults = async {
        let Some(disturb_broker) = disturb_broker else { return in_the_middle_of(parts - 1).await };
        for (part, replica) in running.iter_mut().enumerate() {
            in_the_middle_of(part).await?;
            replica.restart().await?;
        }
        in_the_middle_of(replicas).await?;
        disturb_broker.await?;
        for (part, replica) in running.iter_mut().enumerate() {
            in_the_middle_of(replicas + 1 + part).await?;
            replica.stop().await?;
            replica.restart().await?;
        }
        Ok(())
    };
    try_join!(try_join_all((0..size).map(produce_key)), faults)?;
    ledger.expect_all(size, size).await
}

#[tokio::test]
async fn jetstream_keeps_order_through_killed_replicas_a_killed_broker_and_an_upgrade() -> Result {
    let (world, mut nats) = (World::start().await?, Nats::start().await?);
    assert_order_is_kept(&world, world.launcher_on(&nats), (2, 100), Some(nats.restart())).await
}

#[tokio::test]
async fn the_disk_broker_keeps_order_through_a_kill_and_an_upgrade() -> Result {
    let world = World::start().await?;
    assert_order_is_kept(&world, world.launcher().set("broker=disk"), (1, 100), Some(ready(Ok(())))).await
}

#[tokio::test]
async fn order_outlasts_a_pause_and_an_edit_and_a_stuck_key_holds_up_no_other() -> Result {
    let (world, ledger) = (World::start().await?, Ledger::start().await?);
    let _controller = world.launcher().start().await?;
    let doors = [address(&world.channel("orders", ordered_channel(&subscriber("ledger", &ledger.sink))).await?)?];
    let produce_all = async |numbers: std::ops::Range<usize>| {
        let produce_key = async |key: &str| {
            for number in numbers.clone() {
                produce(&world, &doors, key, number).await?;
            }
            Result::Ok(())
        };
        try_join_all([STUCK, "a", "b", "c"].map(produce_key)).await
    };

    produce_all(0..30).await?;
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [{ "paused": true }] } })).await?;
    produce_all(30..40).await?;
    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": null } })).await?;
    world.pulls.patch("cre-sub-ledger", json!({ "spec": { "ackDeadline": "7s" } })).await?;
    produce_all(40..50).await?;

    ledger.expect_all(3, 50).await?;
    let refusal = world.channels.patch("orders", json!({ "spec": { "orderingKey": null } })).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("spec.orderingKey is immutable"), "{refusal:#}");
    Ok(())
}

#[tokio::test]
async fn ordered_without_a_key_makes_the_whole_channel_wait_for_one_event() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let _controller = world.launcher().start().await?;
    let requests = AtomicUsize::new(0);
    sink.respond(move |_| {
        ready(if requests.fetch_add(1, Relaxed) == 0 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
    });
    let spec = json!({ "subscribers": [subscriber("a", &sink)], "subscriberOptions": [{ "ordered": true }] });
    let url = address(&world.channel("orders", spec).await?)?;
    for id in ["created", "paid", "shipped"] {
        world.send(&url, id).await?;
    }

    let received = sink.expect(4).await?;
    let ids: Vec<_> = received.iter().filter_map(|request| request.header("ce-id")).collect();
    assert_eq!(ids, ["created", "created", "paid", "shipped"]);
    Ok(())
}
