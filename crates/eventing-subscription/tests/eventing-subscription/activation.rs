//! EventActivations as an access rule.

use http::{Method, StatusCode};
use serde_json::json;
use testkit::{Proxy, Result, Verdict};

use crate::world::{ORDERS, World, expect_names, expect_terminating, set_finalizers};

const FINALIZER: &str = "eventactivation.finalizers.kyma-project.io";

#[tokio::test]
async fn activation_is_worked_out_for_each_subscription_on_every_pass() -> Result {
    let world = World::start().await?;
    let mut controller = world.launcher().start().await?;
    for (namespace, name, source) in
        [("team-a", "one", "shop"), ("team-a", "two", "shop"), ("team-a", "upper", "Shop"), ("team-b", "one", "shop")]
    {
        world.subscribe_with(namespace, name, json!({ "source_id": source })).await?;
        world.expect_unready(namespace, name, "NotActivated").await?;
    }
    world.activations("team-b").create(json!({ "metadata": { "name": "empty" } })).await?;
    expect_names(&world.channels, &[]).await?;

    world.activate("team-a", "shop", "shop").await?;
    expect_names(&world.kn_subscriptions, &["one--team-da", "two--team-da"]).await?;
    world.subscriptions("team-a").expect_condition("two", "events-activated", "True").await?;

    world.subscriptions("team-a").patch("two", json!({ "spec": { "source_id": "bank" } })).await?;
    world.subscriptions("team-a").expect_condition("two", "events-activated", "False").await?;
    expect_names(&world.kn_subscriptions, &["one--team-da"]).await?;

    world.activations("team-a").patch("shop", json!({ "spec": { "sourceId": "Shop" } })).await?;
    expect_names(&world.kn_subscriptions, &["upper--team-da"]).await?;
    world.expect_unready("team-a", "one", "NotActivated").await?;

    controller.stop().await?;
    let _open = world.launcher().set("activateAll=true").start().await?;
    expect_names(&world.kn_subscriptions, &["one--team-da", "one--team-db", "two--team-da", "upper--team-da"]).await?;
    world.activations("team-a").expect("shop", "/metadata/finalizers", ()).await.map(drop)
}

#[tokio::test]
async fn a_read_error_changes_nothing_and_the_last_activation_is_released_last() -> Result {
    const KN_SUBSCRIPTION: &str = "billing--team-da";
    let world = World::start().await?;
    let proxy = Proxy::start(&world.cluster).await?;
    let controller = world.launcher().through(&proxy).set("reconcile.maxRetryDelay=1s").start().await?;
    let activations = world.activations("team-a");
    for name in ["first", "second"] {
        world.activate("team-a", name, "shop").await?;
        activations.expect(name, "/metadata/finalizers", [FINALIZER]).await?;
    }
    world.subscribe("team-a", "billing", ORDERS).await?;
    world.make_ready(KN_SUBSCRIPTION).await?;
    set_finalizers(&world.kn_subscriptions, KN_SUBSCRIPTION, &["example.com/knative"]).await?;

    proxy.intercept(|request| {
        let reads_activations = request.uri.path().ends_with("/eventactivations");
        if reads_activations { Verdict::Refuse(StatusCode::INTERNAL_SERVER_ERROR) } else { Verdict::Pass }
    });
    proxy.expire_watches();
    controller.expect_log("cannot list eventactivations").await?;
    world.subscriptions("team-a").patch("billing", json!({ "spec": { "endpoint": "http://moved" } })).await?;
    world.kn_subscriptions.expect(KN_SUBSCRIPTION, "/spec/subscriber/uri", "http://moved").await?;
    proxy.heal();

    activations.delete("first").await?;
    activations.expect_gone("first").await?;
    controller.settle().await?;
    assert!(world.kn_subscriptions.get(KN_SUBSCRIPTION).await?["metadata"]["deletionTimestamp"].is_null());

    proxy.intercept(|request| {
        if request.method == Method::DELETE { Verdict::Refuse(StatusCode::FORBIDDEN) } else { Verdict::Pass }
    });
    activations.delete("second").await?;
    world.expect_unready("team-a", "billing", "SubscriptionReconcileFailed").await?;
    proxy.heal();
    expect_terminating(&world.kn_subscriptions, KN_SUBSCRIPTION).await?;
    world.expect_unready("team-a", "billing", "NotActivated").await?;
    controller.settle().await?;
    assert_eq!(activations.names().await?, ["second"], "Knative has not yet stopped the delivery");

    set_finalizers(&world.kn_subscriptions, KN_SUBSCRIPTION, &[]).await?;
    activations.expect_gone("second").await?;
    let event = world.cluster.expect_event("second", "EventactivationReconciled").await?;
    assert_eq!(event.note, r#"EventActivation reconciled, name: "second"; namespace: "team-a""#);
    Ok(())
}
