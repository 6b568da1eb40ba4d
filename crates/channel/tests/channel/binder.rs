//! Subscriptions without Knative.

use futures::future::try_join_all;
use serde_json::{Value, json};
use testkit::{Context, Objects, Result, Sink, ensure, eventually, example};

use crate::world::{CHANNEL_API, World, address, arrival, door, list, subscriber, text};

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

    world.cluster.expect_event("greetings", "ChannelReconciled").await?;
    controller.settle().await?;
    for child in [world.topics.list().await?, world.pulls.list().await?].concat() {
        let events = world.cluster.events(child["metadata"]["name"].as_str().unwrap_or_default()).await?;
        assert!(events.iter().all(|event| event.type_ != "Normal"), "the Channel tells of its children: {events:?}");
    }
    let events = controller.requests()?.into_iter().filter(|request| request.resource == "events");
    assert_eq!(events.count(), 1, "a new Channel and its Subscription get one Event between them");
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

fn subscription(name: &str, changes: &Value) -> Value {
    let mut spec = json!({ "channel": { "apiVersion": CHANNEL_API, "kind": "Channel", "name": "orders" } });
    json_patch::merge(&mut spec, changes);
    json!({ "metadata": { "name": name }, "spec": spec })
}

fn service(name: &str) -> Value {
    json!({ "metadata": { "name": name }, "spec": { "ports": [{ "port": 80 }] } })
}

/// Waits until Ready has `status`, and returns its reason.
async fn reason_for(subscriptions: &Objects, name: &str, status: &str) -> Result<Value> {
    Ok(subscriptions.expect_condition(name, "Ready", status).await?["reason"].take())
}

fn entry_names(channel: &Value) -> Vec<&str> {
    let mut names: Vec<_> =
        list(&channel["spec"]["subscribers"]).iter().map(|entry| entry["name"].as_str().unwrap_or("by hand")).collect();
    names.sort_unstable();
    names
}

#[tokio::test]
async fn references_are_resolved_and_followed_and_replies_reach_another_channel() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let _controller = world.launcher().set("bindSubscriptions=true").set("clusterDomain=example").start().await?;
    let (subscriptions, services) = (&world.subscriptions, world.cluster.objects("v1", "Service").within("default"));
    let reason = async |name, status| reason_for(subscriptions, name, status).await;

    // No event is sent while this Subscription exists, so its address is never looked up.
    let to_service =
        json!({ "subscriber": { "ref": { "apiVersion": "v1", "kind": "Service", "name": "shop" }, "uri": "/in" } });
    subscriptions.create(subscription("service", &to_service)).await?;
    let foreign = json!({ "channel": { "kind": "KafkaChannel" }, "subscriber": { "uri": sink.url() } });
    subscriptions.create(subscription("foreign", &foreign)).await?;
    assert_eq!(reason("service", "Unknown").await?, "ChannelReferenceFailed");
    let spec = json!({ "subscribers": [subscriber("by-hand", &sink)] });
    world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": spec })).await?;
    let orders = world.expect_subscriber("orders", "by-hand", "True", "").await?;
    assert_eq!(reason("service", "False").await?, "SubscriberResolveFailed");

    services.create(service("shop")).await?;
    reason("service", "True").await?;
    subscriptions
        .expect("service", "/status/physicalSubscription/subscriberUri", "http://shop.default.svc.example/in")
        .await?;
    services.delete("shop").await?;
    assert_eq!(reason("service", "False").await?, "SubscriberResolveFailed");
    assert_eq!(
        entry_names(&world.channels.get("orders").await?),
        ["by hand", "service"],
        "the entry keeps its backlog"
    );
    subscriptions.delete("service").await?;
    subscriptions.expect_gone("service").await?;

    let answers = world.channel("answers", json!({ "subscribers": [subscriber("answers", &sink)] })).await?;
    let reply = json!({ "ref": { "apiVersion": CHANNEL_API, "kind": "Channel", "name": "answers" } });
    let asking = json!({ "subscriber": { "uri": format!("{}/asking", sink.url()) }, "reply": reply });
    subscriptions.create(subscription("asking", &asking)).await?;
    reason("asking", "True").await?;
    subscriptions.expect("asking", "/status/physicalSubscription/replyUri", address(&answers)?).await?;
    sink.respond(async |_| [("ce-specversion", "1.0"), ("ce-id", "reply"), ("ce-source", "/s"), ("ce-type", "t")]);
    world.send(&address(&orders)?, "1").await?;
    arrival(&sink, "/answers", "reply").await?;

    assert_eq!(reason("foreign", "False").await?, "ChannelKindNotServed");
    assert_eq!(subscriptions.get("foreign").await?["metadata"]["finalizers"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn many_subscriptions_at_once_lose_no_entry_and_none_outlives_its_subscription() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let mut controller = world.launcher().set("bindSubscriptions=true").start().await?;
    world.channel("orders", json!({})).await?;
    let (subscriptions, to_sink) = (&world.subscriptions, json!({ "subscriber": { "uri": sink.url() } }));
    let names: Vec<_> = (10..30).map(|number| format!("s{number}")).collect();

    try_join_all(names.iter().map(|name| subscriptions.create(subscription(name, &to_sink)))).await?;
    try_join_all(names.iter().map(|name| subscriptions.expect_condition(name, "Ready", "True"))).await?;
    world.send(&door(&controller, "orders")?, "1").await?;
    sink.expect(names.len()).await?;

    subscriptions.patch("s10", json!({ "spec": { "subscriber": { "audience": "sink" } } })).await?;
    let refused = subscriptions.expect_condition("s10", "Ready", "False").await?;
    eventually(async || {
        let message = text(&subscriptions.expect_condition("s10", "Ready", "False").await?["message"])?;
        ensure!(message.contains("OIDC audience"), "{message}");
        Ok(())
    })
    .await?;
    assert_eq!(refused["reason"], "SubscriptionNotMarkedReadyByChannel");
    assert!(subscriptions.patch("s10", json!({ "spec": { "channel": { "name": "other" } } })).await.is_err());

    // One goes without its finalizer, while nothing is watching.
    controller.kill();
    subscriptions.patch("s11", json!({ "metadata": { "finalizers": null } })).await?;
    try_join_all(names[1..].iter().map(|name| subscriptions.delete(name))).await?;
    controller.restart().await?;
    world.channels.wait("orders", |channel| entry_names(channel) == ["s10"]).await?;

    world.channels.delete("orders").await?;
    world.channels.expect_gone("orders").await?;
    subscriptions.delete("s10").await?;
    try_join_all(names.iter().map(|name| subscriptions.expect_gone(name))).await.map(drop)
}

#[tokio::test]
async fn a_kind_becomes_readable_through_the_aggregated_role() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let _controller = world.launcher().set("bindSubscriptions=true").set("reconcile.maxRetryDelay=1s").start().await?;
    world.cluster.apply(ADDRESSABLE_KIND).await?;
    let mailboxes = world.cluster.objects("example.com/v1", "Mailbox").within("default");
    let mailbox = |path: &str| json!({ "address": { "url": format!("{}/{path}", sink.url()) } });
    mailboxes.create(json!({ "metadata": { "name": "box" }, "status": mailbox("first") })).await?;
    let orders = world.channel("orders", json!({})).await?;

    let reference = json!({ "apiVersion": "example.com/v1", "kind": "Mailbox", "name": "box" });
    world.subscriptions.create(subscription("mail", &json!({ "subscriber": { "ref": reference } }))).await?;
    let refused = world.subscriptions.expect_condition("mail", "Ready", "False").await?;
    assert!(text(&refused["message"])?.contains("forbidden"), "{refused}");

    world.cluster.start_controller_manager()?;
    world.subscriptions.expect_condition("mail", "Ready", "True").await?;
    let roles = world.cluster.objects("rbac.authorization.k8s.io/v1", "ClusterRole");
    let resolvers = roles.select("app.kubernetes.io/name=channel").await?;
    let resolver = resolvers.iter().find(|role| role["aggregationRule"].is_object()).context("no aggregated role")?;
    // With rules of the chart's own in it, it could outlive an uninstall.
    assert_eq!(resolver["rules"], roles.get("mailboxes").await?["rules"]);
    mailboxes.patch("box", json!({ "status": mailbox("second") })).await?;
    let moved = format!("{}/second", sink.url());
    world.subscriptions.expect("mail", "/status/physicalSubscription/subscriberUri", moved).await?;
    world.subscriptions.expect_condition("mail", "Ready", "True").await?;
    world.send(&address(&orders)?, "1").await?;
    assert_eq!(sink.expect(1).await?[0].uri, "/second");
    Ok(())
}

const ADDRESSABLE_KIND: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mailboxes.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Mailbox, plural: mailboxes}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mailboxes, labels: {duck.knative.dev/addressable: "true"}}
rules: [{apiGroups: [example.com], resources: [mailboxes], verbs: [get, list, watch]}]
"#;
