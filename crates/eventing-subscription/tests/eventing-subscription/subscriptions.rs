//! One Subscription's life: its Knative objects, status, Events and gauges.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use testkit::{Context, Proxy, Result, Verdict, ensure, eventually};

use crate::world::{FINALIZER, KNATIVE_CRDS, ORDERS, World, accepted, expect_names, report, set_finalizers};

const KN_SUBSCRIPTION: &str = "billing--team-da";

#[tokio::test]
async fn ready_follows_knative_and_edits_and_drift_are_repaired_in_place() -> Result {
    let world = World::bare("messaging.knative.dev/v1").await?;
    let launcher = world.launcher().helm("--values=deploy/values/eventing-subscription-knative.yaml");
    let mut controller = launcher.set("delivery.deadLetterSink=http://dead-letters").spawn().await?;
    eventually(async || {
        let (code, answer) = controller.probe("/readyz").await?;
        ensure!(code == 500 && answer.contains("subscriptions.messaging.knative.dev"), "{answer}");
        ensure!(answer.contains("Install Knative Eventing"), "{answer}");
        Ok(())
    })
    .await?;
    world.cluster.apply(KNATIVE_CRDS).await?;
    controller.wait_until_ready().await?;

    let subscriptions = world.subscriptions("team-a");
    world.activate("team-a", "shop", "ec-default").await?;
    world.subscribe_with("team-a", "billing", json!({ "source_id": "ec-default" })).await?;
    let channel = "kf5wxkg4bobejchlt6ekbpuwiixddqenw";
    let spec = json!({
        "channel": { "apiVersion": "messaging.knative.dev/v1", "kind": "Channel", "name": channel },
        "subscriber": { "uri": "http://receiver" },
        "delivery": {
            "retry": 10, "backoffPolicy": "exponential", "backoffDelay": "PT1S",
            "deadLetterSink": { "uri": "http://dead-letters" },
        },
    });
    let created = world.kn_subscriptions.expect(KN_SUBSCRIPTION, "/spec", &spec).await?;
    world.channels.expect(channel, "/spec/channelTemplate/apiVersion", "messaging.cloud.google.com/v1beta1").await?;
    world.channels.expect(channel, "/metadata/labels/kyma-event-type", ORDERS).await?;

    world.expect_unready("team-a", "billing", "ChannelNotReady").await?;
    report(&world.channels, channel, "True", json!({ "url": "http://channel" })).await?;
    world.expect_unready("team-a", "billing", "KnativeSubscriptionNotReady").await?;
    let table = world.cluster.kubectl(&["get", "subscriptions.eventing.kyma-project.io", "-n", "team-a"])?;
    let row: Vec<_> = table.lines().nth(1).context("no row")?.split_whitespace().take(6).collect();
    assert_eq!(row, ["billing", "ec-default", ORDERS, "v1", "False", "KnativeSubscriptionNotReady"]);
    world.make_ready(KN_SUBSCRIPTION).await?;
    let ready = subscriptions.expect_condition("billing", "is-ready", "True").await?;
    assert!(ready["last_transition_time"].is_string() && ready["reason"] == "" && ready["message"] == "", "{ready}");

    let drift = json!({ "subscriber": { "ref": { "name": "x" } }, "reply": { "uri": "http://x" }, "delivery": null });
    world.kn_subscriptions.patch(KN_SUBSCRIPTION, json!({ "metadata": { "labels": null }, "spec": drift })).await?;
    world.kn_subscriptions.expect(KN_SUBSCRIPTION, "/spec", &spec).await?;
    subscriptions.patch("billing", json!({ "spec": { "endpoint": "http://moved" } })).await?;
    let edited = world.kn_subscriptions.expect(KN_SUBSCRIPTION, "/spec/subscriber/uri", "http://moved").await?;
    assert_eq!(edited["metadata"]["uid"], created["metadata"]["uid"]);
    world.expect_unready("team-a", "billing", "KnativeSubscriptionNotReady").await?;

    world.make_ready(KN_SUBSCRIPTION).await?;
    subscriptions.expect_condition("billing", "is-ready", "True").await?;
    world.channels.delete(channel).await?;
    world.kn_subscriptions.delete(KN_SUBSCRIPTION).await?;
    world.expect_unready("team-a", "billing", "ChannelNotReady").await?;
    world.kn_subscriptions.expect(KN_SUBSCRIPTION, "/metadata/labels/kyma-ns", "team-a").await?;
    world.make_ready(KN_SUBSCRIPTION).await?;
    subscriptions.expect_condition("billing", "is-ready", "True").await.map(drop)
}

#[tokio::test]
async fn only_status_and_our_finalizer_are_patched_and_events_come_on_change_with_the_real_cause() -> Result {
    let world = World::start().await?;
    let proxy = Proxy::start(&world.cluster).await?;
    let mut controller = world.launcher().through(&proxy).set("reconcile.maxRetryDelay=1s").start().await?;
    let subscriptions = world.subscriptions("team-a");
    proxy.intercept(|request| {
        let creates_channel = request.method == Method::POST && request.uri.path().ends_with("/channels");
        if creates_channel { Verdict::Refuse(StatusCode::FORBIDDEN) } else { Verdict::Pass }
    });
    world.activate("team-a", "shop", "shop").await?;
    world.subscribe("team-a", "billing", ORDERS).await?;
    let cause = world.expect_unready("team-a", "billing", "SubscriptionReconcileFailed").await?;
    assert!(cause.starts_with("cannot create Channel quintet/k") && cause.ends_with("403 Forbidden"), "{cause}");
    eventually(async || {
        let errors = controller.metric("controller_runtime_reconcile_errors_total").await?;
        ensure!(errors >= Some(3.0), "it has failed only {errors:?} times");
        Ok(())
    })
    .await?;
    proxy.heal();
    world.make_ready(KN_SUBSCRIPTION).await?;
    subscriptions.expect_condition("billing", "is-ready", "True").await?;

    controller.settle().await?;
    assert_eq!(accepted(&controller, "update", "subscriptions")?, 0);
    assert_eq!(accepted(&controller, "patch", "subscriptions")?, 1);
    let before = controller.requests()?.len();
    set_finalizers(&subscriptions, "billing", &[FINALIZER, "example.com/audit"]).await?;
    controller.restart().await?;
    controller.expect_metric(r#"controller_runtime_reconcile_total{controller="eventactivation"}"#, 1).await?;
    controller.settle().await?;
    let since = controller.requests()?.split_off(before);
    assert!(since.iter().all(|request| request.verb == "list" || request.resource.is_empty()), "{since:?}");

    subscriptions.delete("billing").await?;
    subscriptions.expect("billing", "/metadata/finalizers", ["example.com/audit"]).await?;
    world.expect_unready("team-a", "billing", "Deleting").await?;
    expect_names(&world.channels, &[]).await?;
    controller.settle().await?;
    let events = world.cluster.events("billing").await?;
    assert!(events.iter().all(|event| event.reporter == "subscription-controller"), "{events:?}");
    assert_eq!(
        events.iter().map(|event| format!("{} {}: {}", event.type_, event.reason, event.note)).collect::<Vec<_>>(),
        [
            &format!("Warning SubscriptionReconcileFailed: Subscription reconciliation failed: {cause}"),
            r#"Normal SubscriptionReconciled: Subscription reconciled, name: "billing"; namespace: "team-a""#,
            r#"Normal SubscriptionReconciled: Subscription reconciled and deleted, name: "billing"; namespace: "team-a""#,
        ]
    );
    Ok(())
}

#[tokio::test]
async fn gauges_are_derived_from_the_current_state() -> Result {
    let world = World::start().await?;
    let mut controller = world.launcher().set("activateAll=true").start().await?;
    for namespace in ["team-a", "team-b"] {
        world.subscribe(namespace, "billing", ORDERS).await?;
    }
    world.make_ready(KN_SUBSCRIPTION).await?;
    world.subscriptions("team-a").expect_condition("billing", "is-ready", "True").await?;
    controller.restart().await?;

    let channel = format!(r#"total_knative_channels{{name="{}"}}"#, world.channel_of(KN_SUBSCRIPTION).await?);
    controller.expect_metric(&channel, 1).await?;
    let gauges = ["total_kyma_subscriptions", "total_knative_subscriptions"];
    for gauge in gauges {
        controller.expect_metric(&format!(r#"{gauge}{{namespace="team-a",name="billing",ready="true"}}"#), 1).await?;
        controller.expect_metric(&format!(r#"{gauge}{{namespace="team-b",name="billing",ready="false"}}"#), 1).await?;
    }

    world.subscriptions("team-b").delete("billing").await?;
    report(&world.kn_subscriptions, KN_SUBSCRIPTION, "False", Value::Null).await?;
    for gauge in gauges {
        controller.expect_metric(&format!(r#"{gauge}{{namespace="team-a",ready="false"}}"#), 1).await?;
        controller.expect_metric(gauge, 1).await?;
    }
    controller.expect_metric("total_knative_channels", 1).await
}

#[tokio::test]
async fn the_longest_values_work_and_a_missing_endpoint_is_reported() -> Result {
    let world = World::start().await?;
    let _controller = world.launcher().set("activateAll=true").start().await?;
    let (namespace, name, source) = (format!("n{}n", "-".repeat(61)), "a".repeat(253), "S".repeat(253));
    world.cluster.namespace(&namespace).await?;
    let subscriptions = world.subscriptions(&namespace);

    let spec = json!({ "source_id": source, "event_type": "t".repeat(64) });
    world.subscribe_with(&namespace, &name, spec).await?;
    let kn_subscription =
        eventually(async || world.kn_subscriptions.names().await?.pop().context("no Knative Subscription")).await?;
    world.make_ready(&kn_subscription).await?;
    subscriptions.expect_condition(&name, "is-ready", "True").await?;
    let channel = world.channel_of(&kn_subscription).await?;
    world.channels.expect(&channel, "/metadata/annotations/quintet.internal~1source-id", &source).await?;

    subscriptions.patch(&name, json!({ "spec": { "endpoint": null } })).await?;
    assert_eq!(world.expect_unready(&namespace, &name, "EndpointMissing").await?, "spec.endpoint is not set");
    world.cluster.expect_event(&name, "SubscriptionReconcileFailed").await?;
    world.kn_subscriptions.expect(&kn_subscription, "/spec/subscriber/uri", "http://receiver").await?;
    subscriptions.delete(&name).await?;
    expect_names(&world.kn_subscriptions, &[]).await?;
    expect_names(&world.channels, &[]).await?;

    for (field, value) in [("source_id", "a_b"), ("event_type_version", "v1000"), ("endpoint", "ftp://x")] {
        let refusal = world.subscribe_with("team-a", "bad", json!({ field: value })).await.unwrap_err();
        assert!(refusal.to_string().contains(&format!("spec.{field}")), "{refusal}");
    }
    Ok(())
}
