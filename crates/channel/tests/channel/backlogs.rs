//! Only an explicit removal ends a backlog, and that is counted and reported.

use http::StatusCode;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Context, Controller, Nats, Result, Sink, ensure, eventually};
use tokio::try_join;

use crate::world::{
    Switched, World, address, arrival, consumers, door, ids, on_each_broker, requests, subscriber, subscription, text,
};

const BROKERS: [&str; 3] = ["memory", "disk", "nats"];

/// Makes a Channel with a Subscription of the same name, for which 20 events wait. Returns the Channel's address.
async fn with_backlog(world: &World, name: &str, down: &Switched) -> Result<String> {
    let url = address(&world.channel(name, json!({})).await?)?;
    world.subscriptions.create(subscription(name, name, &down.sink)).await?;
    world.subscriptions.expect_condition(name, "Ready", "True").await?;
    world.send_all(&url, &ids(20)).await?;
    Ok(url)
}

async fn child_of(world: &World, subscription: &str) -> Result<String> {
    Ok(format!("cre-sub-{}", text(&world.subscriptions.get(subscription).await?["metadata"]["uid"])?))
}

#[tokio::test]
async fn a_subscription_that_is_made_again_continues() -> Result {
    on_each_broker(&BROKERS, "backlogGrace=1h", async |world, _| {
        let subscriber = Switched::start().await?;
        let (url, child) = (with_backlog(world, "again", &subscriber).await?, child_of(world, "again").await?);

        world.subscriptions.delete("again").await?;
        world.subscriptions.expect_gone("again").await?;
        world.pulls.expect_gone(&child).await?;
        world.send(&url, "20").await?;
        world.subscriptions.create(subscription("again", "again", &subscriber.sink)).await?;
        subscriber.set_up(true);

        subscriber.expect_taken("/again", &ids(21)).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn deleted_children_and_a_replaced_channel_lose_nothing() -> Result {
    on_each_broker(&BROKERS, "backlogGrace=1h", async |world, _| {
        let subscriber = Switched::start().await?;
        let (url, child) = (with_backlog(world, "edited", &subscriber).await?, child_of(world, "edited").await?);

        for (objects, name) in [(&world.pulls, child.as_str()), (&world.topics, "cre-edited-chan")] {
            let old = objects.get(name).await?;
            objects.delete(name).await?;
            objects.wait(name, |new| new["metadata"]["uid"] != old["metadata"]["uid"]).await?;
        }
        // This is what `kubectl replace` does with the manifest that the Channel was made from.
        let manifest =
            json!({ "metadata": { "annotations": null, "finalizers": null }, "spec": { "subscribers": null } });
        world.channels.patch("edited", manifest).await?;
        world.send(&url, "20").await?;
        world.channels.wait("edited", |channel| channel["spec"]["subscribers"].is_array()).await?;
        world.all_ready("edited").await?;
        subscriber.set_up(true);

        subscriber.expect_taken("/edited", &ids(21)).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_channel_continues_its_orphaned_children_and_a_copy_does_not() -> Result {
    on_each_broker(&BROKERS, "backlogGrace=1h", async |world, _| {
        let down = Switched::start().await?;
        let spec = json!({ "subscribers": [subscriber("orphan", &down.sink)] });
        world.send_all(&address(&world.channel("orphaned", spec.clone()).await?)?, &ids(20)).await?;
        let original = world.channels.get("orphaned").await?;
        let metadata = json!({ "name": "copy", "annotations": original["metadata"]["annotations"] });
        world.channels.create(json!({ "metadata": metadata, "spec": spec })).await?;
        assert_ne!(world.all_ready("copy").await?["status"]["topicId"], original["status"]["topicId"]);
        world.channels.delete("copy").await?;
        world.channels.expect_gone("copy").await?;

        // The test does the garbage collector's part.
        world.channels.delete_with("orphaned", &DeleteParams::orphan()).await?;
        world.channels.expect("orphaned", "/metadata/finalizers", ["orphan"]).await?;
        for (objects, name) in [(&world.pulls, "cre-sub-orphan"), (&world.topics, "cre-orphaned-chan")] {
            objects.patch(name, json!({ "metadata": { "ownerReferences": null } })).await?;
        }
        world.channels.patch("orphaned", json!({ "metadata": { "finalizers": null } })).await?;
        assert_eq!(world.channel("orphaned", spec).await?["status"]["topicId"], original["status"]["topicId"]);
        down.set_up(true);

        down.expect_taken("/orphan", &ids(20)).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn edits_use_up_no_retries() -> Result {
    on_each_broker(&BROKERS, "backlogGrace=1h", async |world, controller| {
        let down = Switched::start().await?;
        let mut entry = subscriber("patient", &down.sink);
        entry["delivery"] = json!({ "retry": 3, "backoffDelay": "PT10M" });
        world
            .send_all(&address(&world.channel("retried", json!({ "subscribers": [entry] })).await?)?, &ids(10))
            .await?;
        let attempts = || ids(10).iter().map(|id| requests(&down.sink, "/patient", id).len()).min();

        for hours in 1..=6 {
            eventually(async || {
                attempts().filter(|&count| count >= hours).context("an event has not been tried again")
            })
            .await?;
            // The subscriber returns before the last edit, as an event that it refused after that would wait out its delay.
            down.set_up(hours == 6);
            world
                .pulls
                .patch("cre-sub-patient", json!({ "spec": { "retentionDuration": format!("{hours}h") } }))
                .await?;
        }
        world.pulls.expect_condition("cre-sub-patient", "Ready", "True").await?;

        down.expect_taken("/patient", &ids(10)).await?;
        controller.expect_metric(r#"channel_events_dropped_total{channel="retried"}"#, 0).await
    })
    .await
    .map(drop)
}

async fn expect_discarded(world: &World, controller: &Controller, object: &str, series: &str) -> Result {
    let event = world.cluster.expect_event(object, "EventsDiscarded").await?;
    ensure!(event.type_ == "Warning" && event.note.contains("discarded 20 events"), "{event:?}");
    controller.expect_metric(&format!(r#"channel_events_dropped_total{{reason="unsubscribed",{series}}}"#), 20).await
}

#[tokio::test]
async fn what_a_removal_discards_is_counted() -> Result {
    on_each_broker(&BROKERS, "backlogGrace=1s", async |world, controller| {
        let down = Switched::start().await?;
        with_backlog(world, "deleted", &down).await?;
        world.channels.delete("deleted").await?;
        expect_discarded(world, controller, "deleted", r#"channel="deleted",subscriber="deleted""#).await?;

        let unnamed = world.channel("unnamed", json!({ "subscribers": [subscriber("by-hand", &down.sink)] })).await?;
        world.send_all(&address(&unnamed)?, &ids(20)).await?;
        world.channels.patch("unnamed", json!({ "spec": { "subscribers": null } })).await?;
        expect_discarded(world, controller, "unnamed", r#"subscription="cre-sub-by-hand""#).await?;

        world
        .topics
        .create(
            json!({ "metadata": { "name": "own" }, "spec": { "topic": "own", "propagationPolicy": "CreateDelete" } }),
        )
        .await?;
        for name in ["first", "second"] {
            let spec = json!({ "topic": "own", "sink": { "uri": down.sink.url() } });
            world.pulls.create(json!({ "metadata": { "name": name }, "spec": spec })).await?;
            world.pulls.expect_condition(name, "Ready", "True").await?;
        }
        world.topics.expect_condition("own", "Ready", "True").await?;
        world.send_all(&address(&world.topics.get("own").await?)?, &ids(20)).await?;
        world.pulls.delete("first").await?;
        expect_discarded(world, controller, "first", r#"subscription="first""#).await?;
        world.topics.delete("own").await?;
        expect_discarded(world, controller, "own", r#"subscription="second""#).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_removed_subscribers_backlog_ends_with_its_grace() -> Result {
    let nats = on_each_broker(&BROKERS, "backlogGrace=2s", async |world, controller| {
        let down = Switched::start().await?;
        with_backlog(world, "removed", &down).await?;

        world.subscriptions.delete("removed").await?;

        expect_discarded(world, controller, "removed", r#"subscriber="removed""#).await?;
        assert!(controller.expect_log("dropped a backlog").await?.contains(r#""subscriber":"removed""#));
        world.channels.expect("removed", "/metadata/annotations/quintet.internal~1backlogs", Value::Null).await?;
        world.channels.delete("removed").await?;
        world.channels.expect_gone("removed").await
    })
    .await?;
    assert_eq!(consumers(&nats).await?.len(), 0, "a stream was left behind");
    Ok(())
}

#[tokio::test]
async fn no_replica_accepts_an_event_into_a_stream_that_lacks_its_consumers() -> Result {
    const SUBSCRIBERS: usize = 20;
    let (world, sink, mut nats) = (World::start().await?, Sink::start().await?, Nats::start().await?);
    let launcher = world.launcher_on(&nats).set("leaderElection.enabled=true");
    let leader = launcher.start().await?;
    leader.expect_metric("leader_election_master_status", 1).await?;
    let standby = launcher.start().await?;
    let subscribers: Vec<_> = ids(SUBSCRIBERS).iter().map(|uid| subscriber(uid, &sink)).collect();
    world.channel("orders", json!({ "subscribers": subscribers })).await?;
    let doors = [door(&leader, "orders")?, door(&standby, "orders")?];
    world.send(&doors[0], "before").await?;
    world.send(&doors[1], "before").await?;
    // A subscriber with a typo is not ready, but must get its events once that is mended.
    world.pulls.patch("cre-sub-0", json!({ "spec": { "ackDeadline": "1 minuet" } })).await?;
    world.pulls.expect_condition("cre-sub-0", "Ready", "False").await?;

    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    for stream in consumers(&nats).await?.keys() {
        jetstream.delete_stream(stream).await?;
    }
    nats.restart().await?;

    // Each producer posts without a pause, so that its first accepted event is as early as can be.
    let produce = async |url: &str, name: &str| {
        for number in 0..100_000 {
            let id = format!("{name}-{number}");
            match world.event(url, &id).send().await?.status() {
                StatusCode::ACCEPTED => return Ok(id),
                status => ensure!(status == StatusCode::SERVICE_UNAVAILABLE, "the answer was {status}"),
            }
        }
        testkit::bail!("the channel never came back")
    };
    let (first, second) = try_join!(produce(&doors[0], "leader"), produce(&doors[1], "standby"))?;
    world.pulls.patch("cre-sub-0", json!({ "spec": { "ackDeadline": null } })).await?;
    for uid in ids(SUBSCRIBERS) {
        arrival(&sink, &format!("/{uid}"), &first).await?;
        arrival(&sink, &format!("/{uid}"), &second).await?;
    }
    Ok(())
}
