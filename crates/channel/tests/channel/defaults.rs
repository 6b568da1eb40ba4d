//! With nothing set, no accepted event is lost and no stranger gets in.

use http::{StatusCode, header::WWW_AUTHENTICATE};
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Controller, Result, Sink, ensure, eventually};

use crate::world::{
    CHANNEL_API, Switched, World, address, arrival, audience, ids, inspect, subscriber, subscription, text,
};

/// Starts the controller with its binder, and makes the Channel `orders`, for which events then carry a token.
async fn start(world: &World, values: &str) -> Result<(Controller, String)> {
    let controller = world.on_defaults().set("bindSubscriptions=true").set(values).start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    world.send_tokens_for("orders").await?;
    Ok((controller, url))
}

async fn subscribe(world: &World, manifest: Value) -> Result {
    let name = text(&manifest["metadata"]["name"])?;
    world.subscriptions.create(manifest).await?;
    world.subscriptions.expect_condition(&name, "Ready", "True").await.map(drop)
}

#[tokio::test]
async fn waiting_events_outlast_the_pod() -> Result {
    let (world, billing) = (World::start().await?, Switched::start().await?);
    let (mut controller, url) = start(&world, "").await?;
    subscribe(&world, subscription("billing", "orders", &billing.sink)).await?;
    world.send_all(&url, &ids(20)).await?;

    controller.restart().await?;
    billing.set_up(true);

    billing.expect_taken("/billing", &ids(20)).await
}

#[tokio::test]
async fn a_caller_needs_a_token_from_the_channels_namespace_and_is_told_so() -> Result {
    let world = World::start().await?;
    let _controller = world.on_defaults().start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    world.cluster.namespace("other").await?;
    let stranger = world.cluster.token("other", "producer", &audience("orders")).await?;

    for (request, status) in [
        (world.event(&url, "1"), StatusCode::UNAUTHORIZED),
        (world.event(&url, "1").bearer_auth(stranger), StatusCode::FORBIDDEN),
    ] {
        let answer = request.send().await?;
        assert_eq!((answer.status(), answer.headers().contains_key(WWW_AUTHENTICATE)), (status, true));
        assert!(answer.text().await?.contains(&audience("orders")));
    }
    world.send_tokens_for("orders").await?;
    world.send(&url, "1").await
}

#[tokio::test]
async fn what_a_subscriber_rejects_or_never_takes_is_parked_and_shown() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (controller, url) = start(&world, "").await?;
    let statuses = ["400", "401", "403", "500"].map(String::from);
    sink.respond(async |request| request.header("ce-id").and_then(|id| id.parse().ok()).unwrap_or(StatusCode::OK));
    let mut billing = subscription("billing", "orders", &sink);
    billing["spec"]["delivery"] = json!({ "retry": 1, "backoffDelay": "PT0.1S" });
    subscribe(&world, billing).await?;

    world.send_all(&url, &statuses).await?;

    controller.expect_metric("channel_parked_events", 4).await?;
    assert_eq!(
        world.subscriptions.expect_condition("billing", "AllDelivered", "False").await?["reason"],
        "EventsParked"
    );
    assert_eq!(world.cluster.expect_event("billing", "EventsParked").await?.type_, "Warning");
    assert!(controller.metric("channel_parked_bytes").await? > Some(0.0));
    let report: Value = serde_json::from_str(&inspect(&controller, &["default/orders", "-o", "json"]).await?.stdout)?;
    assert_eq!(report["subscribers"][0]["parked"], 4);
    assert_ne!(report["subscribers"][0]["state"], "Delivering");

    let mended = Switched::start().await?;
    mended.set_up(true);
    let mut patch = subscription("billing", "orders", &mended.sink);
    world.subscriptions.patch("billing", patch.clone()).await?;
    world.subscriptions.expect_condition("billing", "Ready", "True").await?;
    let redrive = json!({ "redriveBefore": Timestamp::now() }).to_string();
    patch["metadata"]["annotations"] = json!({ "quintet.internal/options": redrive });
    world.subscriptions.patch("billing", patch).await?;
    mended.expect_taken("/billing", &statuses).await?;
    world.subscriptions.wait("billing", |it| !it["status"].to_string().contains("EventsParked")).await?;
    controller.expect_metric("channel_events_dropped_total", 0).await
}

#[tokio::test]
async fn events_whose_retention_ends_during_a_pause_are_parked() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (controller, url) = start(&world, "").await?;
    let set = async |options: Value| {
        let spec = json!({ "subscribers": [subscriber("a", &sink)], "subscriberOptions": [options] });
        world.channels.patch("orders", json!({ "spec": spec })).await
    };
    set(json!({ "paused": true })).await?;
    world.pulls.expect_condition("cre-sub-a", "Ready", "True").await?;
    world.pulls.patch("cre-sub-a", json!({ "spec": { "retentionDuration": "10s" } })).await?;
    world.send_all(&url, &ids(5)).await?;
    let age = "channel_backlog_age_seconds";
    eventually(async || {
        ensure!(controller.metric(age).await? > Some(11.0), "the events are within their retention");
        Ok(())
    })
    .await?;

    set(json!({ "paused": false })).await?;

    controller.expect_metric("channel_parked_events", 5).await?;
    controller.expect_metric("channel_events_dropped_total", 0).await
}

#[tokio::test]
async fn a_drop_that_was_asked_for_is_shown() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (controller, url) = start(&world, "defaultOptions.park=false").await?;
    world.send(&url, "unheard").await?;
    assert!(controller.expect_log("no subscriber").await?.contains("orders"));
    sink.respond(async |_| StatusCode::BAD_REQUEST);
    subscribe(&world, subscription("billing", "orders", &sink)).await?;

    world.send_all(&url, &ids(3)).await?;

    controller.expect_metric("channel_events_dropped_total", 3).await?;
    assert_eq!(
        world.subscriptions.expect_condition("billing", "AllDelivered", "False").await?["reason"],
        "EventsDropped"
    );
    assert_eq!(world.cluster.expect_event("billing", "EventsDropped").await?.type_, "Warning");
    let report: Value = serde_json::from_str(&inspect(&controller, &["default/orders", "-o", "json"]).await?.stdout)?;
    assert_eq!(report["subscribers"][0]["dropped"], 3);
    Ok(())
}

#[tokio::test]
async fn a_new_subscription_with_a_mistake_collects_its_events() -> Result {
    let (world, sink) = (World::start().await?, Switched::start().await?);
    let (_controller, url) = start(&world, "").await?;
    sink.set_up(true);
    let missing = json!({ "uri": null, "ref": { "apiVersion": "v1", "kind": "Service", "name": "not-yet" } });
    let mistakes = [
        ("unresolved", json!({ "spec": { "subscriber": missing } })),
        ("mistyped", json!({ "metadata": { "annotations": { "quintet.internal/options": "whenful: Shed" } } })),
    ];
    for (name, mistake) in &mistakes {
        let mut manifest = subscription(name, "orders", &sink.sink);
        json_patch::merge(&mut manifest, mistake);
        let created = world.subscriptions.create(manifest).await?;
        world.subscriptions.expect_condition(name, "Ready", "False").await?;
        let child = format!("cre-sub-{}", text(&created["metadata"]["uid"])?);
        world.pulls.expect_condition(&child, "Subscribed", "True").await?;
    }

    world.send_all(&url, &ids(5)).await?;

    for (name, _) in mistakes {
        let subscriber = json!({ "ref": null, "uri": format!("{}/{name}", sink.sink.url()) });
        let mend = json!({ "metadata": { "annotations": null }, "spec": { "subscriber": subscriber } });
        world.subscriptions.patch(name, mend).await?;
        sink.expect_taken(&format!("/{name}"), &ids(5)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_channel_that_is_deleted_and_applied_again_has_its_backlogs() -> Result {
    let (world, billing) = (World::start().await?, Switched::start().await?);
    let (mut controller, url) = start(&world, "").await?;
    let spec = json!({ "subscribers": [subscriber("by-hand", &billing.sink)] });
    world.channels.patch("orders", json!({ "spec": spec })).await?;
    world.expect_subscriber("orders", "by-hand", "True", "").await?;
    subscribe(&world, subscription("billing", "orders", &billing.sink)).await?;
    world.send_all(&url, &ids(5)).await?;

    world.subscriptions.delete("billing").await?;
    world.channels.delete("orders").await?;
    world.channels.expect_gone("orders").await?;
    world.subscriptions.expect_gone("billing").await?;
    controller.restart().await?;
    world.channel("orders", spec).await?;
    subscribe(&world, subscription("billing", "orders", &billing.sink)).await?;
    billing.set_up(true);

    billing.expect_taken("/billing", &ids(5)).await?;
    billing.expect_taken("/by-hand", &ids(5)).await?;
    world.topics.wait("cre-orders-chan", |_| true).await?;
    eventually(async || {
        ensure!(world.topics.names().await? == ["cre-orders-chan"], "the deleted Channel's Topic is left");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_deleted_channel_gives_up_its_space_when_that_is_needed() -> Result {
    let (world, down) = (World::start().await?, Switched::start().await?);
    let controller = world.launcher().set("memory.channelSize=2Mi,memory.totalSize=2Mi").start().await?;
    let spec = json!({ "subscribers": [subscriber("a", &down.sink)] });
    let held = world.fill(&address(&world.channel("old", spec.clone()).await?)?, 32 << 10).await?;
    assert!(controller.metric("channel_broker_used_bytes").await?.is_some());

    world.channels.delete("old").await?;
    world.channels.expect_gone("old").await?;

    world.send_until_accepted(&address(&world.channel("new", spec).await?)?, "1", 256 << 10).await?;
    controller.expect_metric(r#"channel_events_dropped_total{channel="old"}"#, held.len().try_into()?).await
}

#[tokio::test]
async fn our_channels_reach_each_other_under_the_subscriptions_identity_and_without_tokens() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (controller, url) = start(&world, "").await?;
    world.cluster.namespace("other").await?;
    world.channel("next", json!({})).await?;
    subscribe(&world, subscription("end", "next", &sink)).await?;
    let foreign = world.channels.within("other");
    foreign
        .create(json!({ "metadata": { "name": "audit" }, "spec": { "subscribers": [subscriber("audit", &sink)] } }))
        .await?;
    let foreign_url = address(&foreign.expect("audit", "/status/subscribers/0/ready", "True").await?)?;
    let next = json!({ "ref": { "apiVersion": CHANNEL_API, "kind": "Channel", "name": "next" } });
    for (name, destination) in [("near", next), ("far", json!({ "uri": foreign_url }))] {
        let mut manifest = subscription(name, "orders", &sink);
        manifest["spec"]["subscriber"] = destination;
        subscribe(&world, manifest).await?;
    }

    world.send(&url, "1").await?;

    arrival(&sink, "/end", "1").await?;
    controller.expect_metric(r#"channel_events_parked_total{subscriber="far"}"#, 1).await?;
    let from = json!({ "apiVersion": "messaging.knative.dev/v1", "kind": "Subscription", "namespace": "default", "name": "far" });
    let policies = world.cluster.objects("eventing.knative.dev/v1alpha1", "EventPolicy").within("other");
    policies.create(json!({ "metadata": { "name": "far" }, "spec": { "from": [{ "ref": from }] } })).await?;
    foreign.expect("audit", "/status/policies/0/name", "far").await?;
    world.send(&url, "2").await?;
    arrival(&sink, "/audit", "2").await?;
    assert_eq!(
        controller.writes()?.iter().find(|write| write.resource.starts_with("serviceaccounts")).map(|it| &it.verb),
        None
    );
    Ok(())
}
