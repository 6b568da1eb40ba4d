//! The way from the disk to another broker keeps the Channels, and delivers what was waiting.

use std::{future::ready, time::Duration};

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use testkit::{CancellationToken, Launcher, Nats, Result, Sink};
use tokio::{time::sleep, try_join};

use crate::world::{Switched, World, arrival, door, ids, requests, subscriber};

#[tokio::test]
async fn the_disk_drains_into_jetstream() -> Result {
    let (world, nats) = (World::start().await?, Nats::start().await?);
    assert_the_disk_drains(&world, world.launcher_on(&nats), "nats").await
}

#[tokio::test]
async fn a_drain_counts_parked_events_and_ends_when_their_subscribers_are_removed() -> Result {
    let (world, nats, rejecting) = (World::start().await?, Nats::start().await?, Sink::start().await?);
    rejecting.respond(|_| ready(StatusCode::BAD_REQUEST));
    let mut controller = world.launcher().set("broker=disk").start().await?;
    for name in ["idle", "busy"] {
        let spec = json!({ "subscribers": [subscriber(name, &rejecting)], "subscriberOptions": [{ "park": true }] });
        world.channel(name, spec).await?;
        world.send_all(&door(&controller, name)?, &ids(20)).await?;
    }
    controller.expect_metric("channel_parked_events", 40).await?;
    controller.stop().await?;

    let controller = world.launcher_on(&nats).set("disk.drain=true,backlogGrace=1s").start().await?;
    world.channels.expect("idle", "/status/broker", "nats").await?;
    controller.expect_metric("channel_parked_events", 40).await?;
    world.send_until_accepted(&door(&controller, "busy")?, "parked on the target", 0).await?;
    controller.expect_metric("channel_parked_events", 41).await?;
    controller.expect_metric("channel_disk_events_left", 40).await?;

    world.channels.patch("idle", json!({ "spec": { "subscribers": [] } })).await?;
    world.channels.delete("busy").await?;

    controller.expect_metric(r#"channel_events_dropped_total{reason="unsubscribed"}"#, 41).await?;
    controller.expect_log("the disk is drained").await.map(drop)
}

/// Follows docs/channel-disk.md from the disk to `target`, which runs the broker `name`.
pub(crate) async fn assert_the_disk_drains(world: &World, target: Launcher<'_>, name: &str) -> Result {
    let (behind, current) = (Switched::start().await?, Sink::start().await?);
    let mut controller = world.launcher().set("broker=disk").start().await?;
    let subscribers = [subscriber("behind", &behind.sink), subscriber("current", &current)];
    let before = world.channel("orders", json!({ "subscribers": subscribers })).await?;
    // The Pub/Sub emulator goes on feeding the streams of a stopped process, and takes those events back this late.
    for name in ["cre-sub-behind", "cre-sub-current"] {
        world.pulls.patch(name, json!({ "spec": { "ackDeadline": "10s" } })).await?;
    }
    let mut accepted = ids(50);
    world.send_all(&door(&controller, "orders")?, &accepted).await?;
    controller.expect_metric("channel_events_delivered_total", 50).await?;
    controller.stop().await?;

    // Whoever forgets the drain is told so, and loses nothing.
    let mut controller = target.start().await?;
    let refused = world.channels.expect_condition("orders", "Ready", "False").await?;
    assert!(refused["message"].to_string().contains("--disk-drain"), "{refused}");
    controller.stop().await?;

    // Events arrive throughout the move.
    let mut controller = target.clone().set("disk.drain=true").spawn().await?;
    let (url, moved, meanwhile) = (door(&controller, "orders")?, CancellationToken::new(), Mutex::new(Vec::new()));
    let produce = async {
        for id in (0..20_000).map(|number| format!("moving-{number}")).take_while(|_| !moved.is_cancelled()) {
            if world.send(&url, &id).await.is_ok() {
                meanwhile.lock().push(id);
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    };
    let wait = async {
        let _stop_producing = moved.clone().drop_guard();
        world.channels.expect("orders", "/status/broker", name).await?;
        world.all_ready("orders").await
    };
    let ((), after) = try_join!(produce, wait)?;
    world.send_until_accepted(&url, "moved", 0).await?;
    accepted.extend(meanwhile.into_inner().into_iter().chain(["moved".to_owned()]));
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    controller.expect_metric("channel_disk_events_left", 50).await?;

    behind.set_up(true);
    behind.expect_taken("/behind", &accepted).await?;
    controller.expect_log("the disk is drained").await?;
    controller.expect_metric("channel_disk_events_left", 0).await?;
    controller.stop().await?;

    let controller = target.start().await?;
    world.send(&door(&controller, "orders")?, "last").await?;
    behind.expect_taken("/behind", &["last".to_owned()]).await?;
    for id in &accepted {
        arrival(&current, "/current", id).await?;
    }
    assert!(ids(50).iter().all(|id| requests(&current, "/current", id).len() == 1), "it got another's backlog");
    Ok(())
}
