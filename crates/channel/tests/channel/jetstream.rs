//! What changes with a broker that is another process.

use futures::TryStreamExt;
use http::StatusCode;
use serde_json::json;
use testkit::{Context, Nats, Result, Sink, eventually};

use crate::world::{World, arrival, door, expect_status, requests, subscriber, text};

async fn streams(nats: &Nats) -> Result<(async_nats::jetstream::Context, Vec<String>)> {
    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let names = jetstream.stream_names().try_collect().await?;
    Ok((jetstream, names))
}

#[tokio::test]
async fn a_channel_moves_off_memory_but_never_off_a_durable_broker() -> Result {
    let (world, sink, mut nats) = (World::start().await?, Sink::start().await?, Nats::start().await?);
    let mut on_memory = world.launcher().start().await?;
    world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?;
    on_memory.stop().await?;

    // The broker is down when the controller starts.
    nats.kill();
    let mut on_nats = world.launcher_on(&nats).start().await?;
    let url = door(&on_nats, "orders")?;
    on_nats.expect_log("cannot connect to NATS").await?;
    assert!(text(&world.channels.expect_condition("orders", "Ready", "False").await?["message"])?.contains("NATS"));
    expect_status(world.event(&url, "early"), StatusCode::SERVICE_UNAVAILABLE).await?;
    nats.restart().await?;
    world.cluster.expect_event("orders", "BrokerChanged").await?;
    assert_eq!(world.all_ready("orders").await?["status"]["broker"], "nats");

    sink.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);
    world.send(&url, "kept").await?;
    arrival(&sink, "/a", "kept").await?;
    on_nats.stop().await?;
    let attempts = requests(&sink, "/a", "kept").len();
    sink.respond(async |_| StatusCode::OK);

    on_memory.restart().await?;
    assert_eq!(world.channels.expect_condition("orders", "Ready", "False").await?["reason"], "BrokerMismatch");
    expect_status(world.event(&door(&on_memory, "orders")?, "lost"), StatusCode::SERVICE_UNAVAILABLE).await?;
    on_memory.stop().await?;

    on_nats.restart().await?;
    world.all_ready("orders").await?;
    eventually(async || requests(&sink, "/a", "kept").get(attempts).map(drop).context("not redelivered")).await?;
    on_nats.settle().await?;
    let before = on_nats.writes()?;
    on_nats.restart().await?;
    on_nats.settle().await?;
    assert_eq!(on_nats.writes()?, before, "a restart must write nothing");
    Ok(())
}

#[tokio::test]
async fn what_vanishes_from_the_broker_is_made_again_and_what_is_deleted_leaves_it() -> Result {
    let (world, sink, mut nats) = (World::start().await?, Sink::start().await?, Nats::start().await?);
    let controller = world.launcher_on(&nats).set("backlogGrace=0s").start().await?;
    world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?;
    let url = door(&controller, "orders")?;
    let consumer = text(&world.pulls.get("cre-sub-a").await?["status"]["subscriptionId"])?;
    let (jetstream, names) = streams(&nats).await?;
    let ack_wait =
        async || Result::Ok(jetstream.get_stream(&names[0]).await?.consumer_info(&consumer).await?.config.ack_wait);

    assert_eq!(ack_wait().await?.as_secs(), 30);
    world.pulls.patch("cre-sub-a", json!({ "spec": { "ackDeadline": "45s" } })).await?;
    world.pulls.expect_condition("cre-sub-a", "Ready", "True").await?;
    assert_eq!(ack_wait().await?.as_secs(), 45);

    // Long before the periodic check, a failing publish or pull tells.
    jetstream.delete_stream(&names[0]).await?;
    let _may_be_repaired_already = world.event(&url, "lost").send().await?;
    world.cluster.expect_event("cre-orders-chan", "TopicRecreated").await?;
    world.cluster.expect_event("cre-sub-a", "SubscriptionRecreated").await?;
    world.send(&url, "1").await?;
    arrival(&sink, "/a", "1").await?;

    nats.kill();
    expect_status(world.event(&url, "2"), StatusCode::SERVICE_UNAVAILABLE).await?;
    assert_eq!((controller.probe("/healthz").await?.0, controller.probe("/readyz").await?.0), (200, 200));
    world.channels.delete("orders").await?;
    world.cluster.expect_event("orders", "SubscriptionDeleteFailed").await?;
    nats.restart().await?;
    world.channels.expect_gone("orders").await?;
    assert_eq!(streams(&nats).await?.1, [""; 0]);
    Ok(())
}
