//! The whole bus: this controller on the `channel` controller, with no Knative.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use http::StatusCode;
use serde_json::json;
use testkit::{Controller, Launcher, Result, Sink, ensure, eventually};
use tokio::{time::sleep, try_join};

use crate::world::{HOME, ORDERS, Producer, World, expect_names};

pub(crate) async fn start() -> Result<(World, Controller)> {
    let world = World::bare("messaging.cloud.google.com/v1beta1").await?;
    let channel = world.cluster.controller("channel").set("bindSubscriptions=true");
    let channel = channel.set("allowLoopbackDestinations=true").start().await?;
    Ok((world, channel))
}

pub(crate) fn launcher(world: &World) -> Launcher<'_> {
    world.launcher().helm("--values=deploy/values/eventing-subscription-channel.yaml")
}

#[tokio::test]
async fn events_reach_activated_namespaces_are_retried_and_stop_when_access_is_revoked() -> Result {
    let (world, _channel) = start().await?;
    let (team_a, team_b, dead_letters) = (Sink::start().await?, Sink::start().await?, Sink::start().await?);
    let launcher = launcher(&world).set("leaderElection.enabled=true,delivery.retry=2,delivery.backoffDelay=100ms");
    let launcher = launcher.set(&format!("delivery.deadLetterSink={}", dead_letters.url()));
    let _leader = launcher.start().await?;
    for (namespace, sink) in [("team-a", &team_a), ("team-b", &team_b)] {
        world.activate(namespace, "shop", "shop").await?;
        world.subscribe_with(namespace, "orders", json!({ "endpoint": sink.url() })).await?;
        world.subscriptions(namespace).expect_condition("orders", "is-ready", "True").await?;
    }
    let standby = launcher.start().await?;
    let producer = Producer::of(&standby)?;

    let data = r#"{ "z": 12345678901234567890123, "a": 1.10 }"#;
    assert_eq!(producer.publish(ORDERS, data).await?, "published");
    let envelope = format!(r#"{{"specversion":"1.0","id":"2","source":"shop","type":"{ORDERS}","data":{data}}}"#);
    assert_eq!(producer.post("/publish", &[("content-type", "application/cloudevents+json")], &envelope).await?.0, 202);
    for sink in [&team_a, &team_b] {
        for event in sink.expect(2).await? {
            assert_eq!((event.header("ce-type"), event.body.as_ref()), (Some(ORDERS), data.as_bytes()));
        }
    }

    world.activations("team-b").delete("shop").await?;
    world.activations("team-b").expect_gone("shop").await?;
    let channel = world.channel_of("orders--team-da").await?;
    world
        .channels
        .wait(&channel, |it| it["status"]["subscribers"].as_array().is_some_and(|all| all.len() == 1))
        .await?;
    team_a.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(producer.publish(ORDERS, "3").await?, "published");
    assert_eq!(dead_letters.expect(1).await?[0].body, "3");
    assert_eq!((team_a.received().len(), team_b.received().len()), (2 + 3, 2));
    Ok(())
}

#[tokio::test]
async fn a_subscription_filters_on_data_and_takes_its_webhook_secret_from_its_own_namespace() -> Result {
    let (world, sink) = (World::bare("messaging.cloud.google.com/v1beta1").await?, Sink::start().await?);
    let channel = world.cluster.controller("channel").set("bindSubscriptions=true,allowLoopbackDestinations=true");
    let _channel = channel.set(&format!("webhookSecretNamespaces={{team-a,{HOME}}}")).start().await?;
    let controller = launcher(&world).start().await?;
    world.activate("team-a", "shop", "shop").await?;
    let store = async |namespace: &str| {
        let data = json!({ "url": sink.url(), "header.X-Key": namespace });
        let secret = json!({ "metadata": { "name": "pay" }, "type": "quintet.internal/webhook", "stringData": data });
        world.cluster.objects("v1", "Secret").within(namespace).create(secret).await
    };
    store(HOME).await?;
    world.subscribe_with("team-a", "orders", json!({ "endpoint": sink.url() })).await?;
    let (subscriptions, options) =
        (world.subscriptions("team-a"), "{webhookSecret: pay, filters: [cel: data.total > 1000]}");
    subscriptions
        .patch("orders", json!({ "metadata": { "annotations": { "quintet.internal/options": options } } }))
        .await?;
    subscriptions.wait("orders", |it| it["status"].to_string().contains("Secret team-a/pay: it is missing")).await?;

    store("team-a").await?;
    subscriptions.expect_condition("orders", "is-ready", "True").await?;
    for data in [r#"{"total":1000}"#, r#"{"total":1001}"#] {
        assert_eq!(Producer::of(&controller)?.publish(ORDERS, data).await?, "published");
    }
    let received = sink.expect(1).await?;
    assert_eq!((received[0].header("x-key"), received[0].body.as_ref()), (Some("team-a"), &br#"{"total":1001}"#[..]));
    Ok(())
}

#[tokio::test]
async fn fifty_subscriptions_churn_and_leave_what_is_wanted_while_a_steady_one_misses_no_event() -> Result {
    let (world, _channel) = start().await?;
    let controller = launcher(&world).start().await?;
    let (steady, others, producer) = (Sink::start().await?, Sink::start().await?, Producer::of(&controller)?);
    try_join_all(["team-a", "team-b"].map(|namespace| world.activate(namespace, "shop", "shop"))).await?;
    world.subscribe_with("team-a", "steady", json!({ "endpoint": steady.url() })).await?;
    world.subscriptions("team-a").expect_condition("steady", "is-ready", "True").await?;
    let before = world.subscriptions("team-a").get("steady").await?;

    let churning = Cell::new(true);
    let publish = async {
        let mut sent = BTreeSet::new();
        while churning.get() {
            let data = sent.len().to_string();
            let answer = producer.publish(ORDERS, &data).await?;
            ensure!(answer == "published", "event {data} was answered with {answer}");
            sent.insert(data.into_bytes());
            sleep(Duration::from_millis(50)).await;
        }
        Ok(sent)
    };
    let churn = async {
        let kept = try_join_all((0..50).map(|number| churn(&world, number, others.url()))).await?;
        let wanted = kept.iter().flatten().map(String::as_str).chain(["steady--team-da"]);
        expect_names(&world.kn_subscriptions, &wanted.collect::<Vec<_>>()).await?;
        expect_names(&world.channels, &[&world.channel_of("steady--team-da").await?]).await?;
        churning.set(false);
        Ok(())
    };
    let (sent, ()) = try_join!(publish, churn)?;

    eventually(async || {
        let received: BTreeSet<_> = steady.received().into_iter().map(|event| event.body.to_vec()).collect();
        ensure!(received == sent, "{} of {} events have arrived", received.len(), sent.len());
        Ok(())
    })
    .await?;
    assert_eq!(world.subscriptions("team-a").get("steady").await?, before, "its status never moved");
    Ok(())
}

/// Creates a Subscription, moves it to another type and back, and deletes it or edits its endpoint.
/// Gives the name of its Knative Subscription if it stays.
async fn churn(world: &World, number: usize, endpoint: &str) -> Result<Option<String>> {
    let (name, subscriptions) = (format!("s{number}"), world.subscriptions("team-b"));
    world.subscribe_with("team-b", &name, json!({ "endpoint": endpoint })).await?;
    for type_ in ["order.refunded", ORDERS] {
        // Some edits wait for the controller and some race it.
        if number.is_multiple_of(3) {
            subscriptions.expect_condition(&name, "is-ready", "True").await?;
        }
        subscriptions.patch(&name, json!({ "spec": { "event_type": type_ } })).await?;
    }
    if number.is_multiple_of(2) {
        subscriptions.delete(&name).await?;
        return subscriptions.expect_gone(&name).await.map(|()| None);
    }
    let (kn_subscription, moved) = (format!("{name}--team-db"), format!("{endpoint}/{name}"));
    subscriptions.patch(&name, json!({ "spec": { "endpoint": moved } })).await?;
    subscriptions.expect_condition(&name, "is-ready", "True").await?;
    assert_eq!(world.kn_subscriptions.get(&kn_subscription).await?["spec"]["subscriber"]["uri"], moved);
    Ok(Some(kn_subscription))
}
