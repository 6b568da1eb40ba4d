//! No accepted event is lost, whatever dies on its way.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::try_join_all;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use testkit::{Launcher, Nats, Result, Sink, ensure, eventually_within};
use tokio::{time::sleep, try_join};

use crate::world::{World, door, subscriber};

const EVENTS: usize = 20_000;
const PRODUCERS: usize = 32;
const SUBSCRIBERS: [&str; 3] = ["a", "b", "c"];
const DEADLINE: Duration = Duration::from_mins(10);

/// A subscriber that counts how often it has taken each numbered event.
struct Tally {
    sink: Sink,
    taken: Arc<Mutex<Vec<u32>>>,
    down: Arc<AtomicBool>,
}

impl Tally {
    async fn start(events: usize) -> Result<Self> {
        let tally =
            Self { sink: Sink::start().await?, taken: Arc::new(Mutex::new(vec![0; events])), down: Arc::default() };
        let (taken, down) = (Arc::clone(&tally.taken), Arc::clone(&tally.down));
        tally.sink.respond(move |request| {
            let intact = request.header("ce-id").filter(|id| request.body == format!("data of {id}"));
            let number = intact.and_then(|id| id.parse::<usize>().ok()).filter(|_| !down.load(Relaxed));
            number.inspect(|&number| taken.lock()[number] += 1);
            std::future::ready(if number.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE })
        });
        Ok(tally)
    }
}

/// Sends `events` through two replicas of `launcher`. On the way the leader is killed, the broker
/// is `disturbed`, and a subscriber fails for a while.
pub(crate) async fn assert_nothing_is_lost(
    world: &World,
    launcher: Launcher<'_>,
    events: usize,
    ack_deadline: &str,
    disturb_broker: impl Future<Output = Result>,
) -> Result {
    let launcher = launcher.set("replicaCount=2,leaderElection.enabled=true,dataPlaneThreads=2");
    let mut leader = launcher.start().await?;
    leader.expect_metric("leader_election_master_status", 1).await?;
    let standby = launcher.start().await?;
    let tallies = try_join_all(SUBSCRIBERS.map(|_| Tally::start(events))).await?;
    let subscribers: Vec<_> =
        SUBSCRIBERS.iter().zip(&tallies).map(|(uid, tally)| subscriber(uid, &tally.sink)).collect();
    // Nothing is read until the deadline is set: the Pub/Sub emulator goes on feeding streams that were closed.
    let unusable = SUBSCRIBERS.map(|uid| json!({ "uid": uid, "subscriberUri": "ftp://127.0.0.1" }));
    world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": { "subscribers": unusable } })).await?;
    for name in SUBSCRIBERS.map(|uid| format!("cre-sub-{uid}")) {
        world.pulls.expect_condition(&name, "Ready", "False").await?;
        world.pulls.patch(&name, json!({ "spec": { "ackDeadline": ack_deadline } })).await?;
    }
    world.channels.patch("orders", json!({ "spec": { "subscribers": subscribers } })).await?;
    world.all_ready("orders").await?;

    let doors = [door(&leader, "orders")?, door(&standby, "orders")?];
    let (next, refusals) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let last_fault = testkit::CancellationToken::new();
    // Like a real producer, it tries the other replica until one accepts.
    let produce = async || {
        while let number = next.fetch_add(1, Relaxed)
            && number < events
        {
            // However long the restart takes, some load is left for the last fault.
            if number >= events * 7 / 10 {
                last_fault.cancelled().await;
            }
            let mut tries = 0;
            while let Err(error) = world.send(&doors[(number + tries) % doors.len()], &number.to_string()).await {
                refusals.fetch_add(1, Relaxed);
                tries += 1;
                ensure!(tries < 1000, error);
                sleep(Duration::from_millis(50)).await;
            }
        }
        Ok(())
    };
    let reached = async |tenths: usize| {
        let sent = async || {
            ensure!(next.load(Relaxed) >= events * tenths / 10, "the producers are stuck");
            Ok(())
        };
        eventually_within(DEADLINE, sent).await
    };
    let faults = async {
        reached(1).await?;
        tallies[0].down.store(true, Relaxed);
        reached(2).await?;
        leader.kill();
        reached(3).await?;
        tallies[0].down.store(false, Relaxed);
        leader.restart().await?;
        reached(6).await?;
        ensure!(next.load(Relaxed) < events, "the load ended before the last fault");
        last_fault.cancel();
        disturb_broker.await
    };
    try_join!(try_join_all((0..PRODUCERS).map(|_| produce())), faults)?;

    let count = |of: fn(u32) -> u32| {
        tallies.iter().map(|tally| tally.taken.lock().iter().map(|&n| of(n)).sum()).collect::<Vec<u32>>()
    };
    eventually_within(DEADLINE, async || {
        let missing = count(|taken| (taken == 0).into());
        ensure!(missing == [0; 3], "{missing:?} events are missing");
        // Duplicates may still be on their way. Not every broker tells.
        let backlog = standby.metric("channel_backlog_events").await?;
        ensure!(backlog.is_none_or(|events| events == 0.0), "{backlog:?} events are still in the broker");
        Ok(())
    })
    .await?;
    let (duplicates, refusals) = (count(|taken| taken - 1), refusals.into_inner());
    eprintln!(
        "{events} events, none lost; duplicates for each subscriber: {duplicates:?}; refused requests: {refusals}"
    );
    assert_eq!(standby.metric("channel_events_dropped_total").await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn jetstream_loses_nothing_to_a_killed_replica_a_killed_broker_and_a_subscriber_outage() -> Result {
    let (world, mut nats) = (World::start().await?, Nats::start().await?);
    assert_nothing_is_lost(&world, world.launcher_on(&nats), EVENTS, "5s", nats.restart()).await
}
