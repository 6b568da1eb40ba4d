//! Subscriptions without Knative.

use serde_json::{Value, json};
use testkit::{Result, Sink, example};

use crate::world::{World, address, arrival};

#[tokio::test]
async fn the_example_carries_an_event_and_leaves_nothing_behind() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let mut controller = world.launcher().set("bindSubscriptions=true").start().await?;

    world.cluster.apply(&example("channel")?.replace("http://event-display.default", sink.url())).await?;
    world.subscriptions.expect_condition("display", "Ready", "True").await?;
    world.send(&address(&world.channels.get("greetings").await?)?, "1").await?;

    assert_eq!(arrival(&sink, "/", "1").await?.body, "data of 1");
    world
        .subscriptions
        .expect("display", "/status/physicalSubscription", json!({ "subscriberUri": sink.url() }))
        .await?;

    controller.settle().await?;
    let before = controller.writes()?;
    controller.restart().await?;
    world.send(&address(&world.channels.get("greetings").await?)?, "2").await?;
    arrival(&sink, "/", "2").await?;
    controller.settle().await?;
    assert_eq!(controller.writes()?, before, "a restart must write nothing");

    world.subscriptions.delete("display").await?;
    world.subscriptions.expect_gone("display").await?;
    world.channels.expect("greetings", "/spec/subscribers", Value::Null).await?;
    world.channels.delete("greetings").await?;
    world.channels.expect_gone("greetings").await?;
    assert_eq!((world.topics.list().await?, world.pulls.list().await?), (vec![], vec![]));
    controller.stop().await
}
