//! Topics and PullSubscriptions that belong to no Channel.

use http::StatusCode;
use serde_json::{Value, json};
use testkit::{Result, Sink};

use crate::world::{CHANNEL_API, World, address, arrival, expect_status, subscriber, text};

fn object(name: &str, spec: &Value) -> Value {
    json!({ "metadata": { "name": name }, "spec": spec })
}

#[tokio::test]
async fn a_topic_is_created_and_deleted_as_its_policy_says_and_only_in_its_namespace() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let _controller = world.launcher().set("brokerCheckInterval=300ms").start().await?;
    let World { topics, pulls, .. } = &world;
    let topic =
        |name, policy: Option<&str>| object(name, &json!({ "topic": "Orders.v1", "propagationPolicy": policy }));
    let pull = object("reader", &json!({ "topic": "Orders.v1", "sink": { "uri": sink.url() } }));
    let remove = async |name| topics.delete(name).await.and(topics.expect_gone(name).await);

    topics.create(topic("observer", Some("NoCreateNoDelete"))).await?;
    pulls.create(pull.clone()).await?;
    assert_eq!(topics.expect_condition("observer", "TopicExists", "False").await?["reason"], "TopicReconcileFailed");
    assert_eq!(pulls.expect_condition("reader", "Ready", "False").await?["reason"], "SubscriptionReconcileFailed");
    let url = address(&topics.get("observer").await?)?;
    expect_status(world.event(&url, "0"), StatusCode::SERVICE_UNAVAILABLE).await?;

    topics.create(topic("maker", None)).await?;
    topics.expect_condition("observer", "Ready", "True").await?;
    pulls.expect_condition("reader", "Ready", "True").await?;
    world.cluster.expect_event("maker", "TopicReconciled").await?;
    world.cluster.expect_event("reader", "PullSubscriptionReconciled").await?;
    remove("maker").await?;
    topics.create(topic("second-owner", Some("CreateDelete"))).await?;
    topics.expect_condition("second-owner", "Ready", "True").await?;
    remove("second-owner").await?;
    world.send(&url, "1").await?;
    arrival(&sink, "/", "1").await?;

    world.cluster.namespace("other").await?;
    pulls.within("other").create(pull).await?;
    pulls.within("other").expect_condition("reader", "Subscribed", "False").await?;

    topics.patch("observer", json!({ "spec": { "propagationPolicy": "CreateDelete" } })).await?;
    remove("observer").await?;
    pulls.expect_condition("reader", "Subscribed", "False").await.map(drop)
}

#[tokio::test]
async fn events_wait_for_an_unresolved_transformer_and_reach_the_sink_with_its_overrides() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    let World { topics, pulls, .. } = &world;
    sink.respond(async |_| {
        ([("ce-specversion", "1.0"), ("ce-id", "changed"), ("ce-source", "/s"), ("ce-type", "t")], "new")
    });
    topics.create(object("orders", &json!({ "topic": "orders" }))).await?;
    let spec = json!({
        "topic": "orders",
        "transformer": { "uri": format!("{}/transformer", sink.url()) },
        "sink": { "uri": format!("{}/sink", sink.url()) },
        "ceOverrides": { "extensions": { "shard": 3 } },
        "mode": "CloudEventsStructured",
    });
    pulls.create(object("reader", &spec)).await?;
    pulls.expect_condition("reader", "Ready", "True").await?;
    topics.expect_condition("orders", "Ready", "True").await?;
    let url = address(&topics.get("orders").await?)?;

    world.send(&url, "1").await?;

    let bodies = sink.expect(2).await?.into_iter().map(|request| serde_json::from_slice::<Value>(&request.body));
    let seen: Vec<_> =
        bodies.map(|body| body.map(|event| json!([event["id"], event["shard"]]))).collect::<serde_json::Result<_>>()?;
    assert_eq!(seen, [json!(["1", null]), json!(["changed", "3"])]);

    // The ref's own namespace does not count.
    let reference = json!({ "apiVersion": CHANNEL_API, "kind": "Channel", "name": "later", "namespace": "other" });
    pulls.patch("reader", json!({ "spec": { "transformer": { "uri": null, "ref": reference } } })).await?;
    let unresolved = pulls.expect_condition("reader", "Ready", "False").await?;
    assert!(text(&unresolved["message"])?.contains("Channel default/later does not exist"), "{unresolved}");
    world.send(&url, "2").await?;
    controller.expect_metric(r#"channel_backlog_events{subscription="reader"}"#, 1).await?;
    assert_eq!(sink.received().len(), 2, "the event must not skip the transformer");

    world.channel("later", json!({ "subscribers": [subscriber("later", &sink)] })).await?;
    controller.expect_metric(r#"channel_events_received_total{channel="later"}"#, 1).await?;

    pulls.patch("reader", json!({ "spec": { "ackDeadline": "1h" } })).await?;
    assert!(text(&pulls.expect_condition("reader", "Deployed", "False").await?["message"])?.contains("ackDeadline"));
    Ok(())
}
