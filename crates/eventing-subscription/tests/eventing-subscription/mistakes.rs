//! Typos and re-created objects, with the test playing Knative.

use serde_json::{Value, json};
use testkit::{Result, ensure, eventually};

use crate::world::{ORDERS, Producer, World, accepted, expect_names};

const KN_SUBSCRIPTION: &str = "billing--team-da";

/// Lets the Subscription CRD keep any field, as Kyma's own did.
async fn drop_schema(world: &World) -> Result {
    let crds = world.cluster.objects("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let name = "subscriptions.eventing.kyma-project.io";
    let mut versions = crds.get(name).await?["spec"]["versions"].take();
    for version in versions.as_array_mut().into_iter().flatten() {
        version["schema"]["openAPIV3Schema"] =
            json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    }
    crds.patch(name, json!({ "spec": { "versions": versions } })).await.map(drop)
}

#[tokio::test]
async fn an_invalid_edit_keeps_the_last_good_objects_but_not_access() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().start().await?;
    let subscriptions = world.subscriptions("team-a");
    world.activate("team-a", "shop", "shop").await?;
    world.subscribe("team-a", "billing", ORDERS).await?;
    world.make_ready(KN_SUBSCRIPTION).await?;
    let (kn_subscription, channel) =
        (world.kn_subscriptions.get(KN_SUBSCRIPTION).await?, world.channel_of(KN_SUBSCRIPTION).await?);
    drop_schema(&world).await?;

    for (edit, reason) in [
        (json!({ "endpoint": "http://rece iver" }), "EndpointInvalid"),
        (json!({ "endpoint": null, "source_id": "bank" }), "EndpointMissing"),
        (json!({ "endpoint": "http://receiver", "source_id": 7 }), "InvalidSpec"),
    ] {
        // The API server takes a moment to drop the schema.
        eventually(async || subscriptions.patch("billing", json!({ "spec": edit })).await).await?;
        world.expect_unready("team-a", "billing", reason).await?;
    }
    controller.settle().await?;
    assert_eq!(world.kn_subscriptions.get(KN_SUBSCRIPTION).await?, kn_subscription);
    assert_eq!(accepted(&controller, "delete", "channels")?, 0);

    world.channels.delete(&channel).await?;
    let producer = Producer::of(&controller)?;
    assert_eq!(producer.publish(ORDERS, "1").await?, "503", "the topic still has a subscriber");

    world.activations("team-a").delete("shop").await?;
    world.activations("team-a").expect_gone("shop").await?;
    assert_eq!(world.kn_subscriptions.names().await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_misspelt_field_is_refused_or_reported() -> Result {
    let world = World::start().await?;
    for typo in ["delivery.retries=3", "whenFull=Block", "delivery.whenFull=Drop", "resources.request.cpu=1"] {
        let refusal = world.launcher().set(typo).install().await.unwrap_err().to_string();
        assert!(refusal.contains("schema"), "{typo}: {refusal}");
    }
    let mut controller = world.launcher().set("activateAll=true,channel.spec.chanelTemplate.kind=Any").start().await?;

    let spec = json!({ "source_id": "shop", "event_type": ORDERS, "event_type_version": "v1", "endpont": "http://a" });
    let manifest = json!({
        "apiVersion": "eventing.kyma-project.io/v1alpha1", "kind": "Subscription",
        "metadata": { "name": "strict", "namespace": "team-a" }, "spec": spec,
    });
    let refusal = world.cluster.apply_object(manifest).await.unwrap_err();
    assert!(refusal.to_string().contains("endpont"), "{refusal}");

    // A client that does not ask for strict validation has the field dropped.
    world.subscriptions("team-a").create(json!({ "metadata": { "name": "lax" }, "spec": spec })).await?;
    world.expect_unready("team-a", "lax", "EndpointMissing").await?;
    world.activations("team-a").create(json!({ "metadata": { "name": "typo" }, "spec": { "sourceID": "a" } })).await?;
    let event = world.cluster.expect_event("typo", "EventactivationReconcileFailed").await?;
    assert!(event.note.contains("spec.sourceId is not set"), "{event:?}");

    world.subscribe("team-a", "billing", ORDERS).await?;
    let event = world.cluster.expect_event(&world.channel_of(KN_SUBSCRIPTION).await?, "UnknownField").await?;
    assert!(event.note.ends_with("spec.chanelTemplate"), "{event:?}");

    drop_schema(&world).await?;
    eventually(async || {
        let patched = world.subscriptions("team-a").patch("billing", json!({ "spec": { "retries": 3 } })).await?;
        ensure!(patched["spec"]["retries"] != Value::Null, "the schema is still in force");
        Ok(())
    })
    .await?;
    // A watch that was opened under the old schema still drops the field.
    controller.restart().await?;
    assert!(world.cluster.expect_event("billing", "UnknownField").await?.note.ends_with("retries"));
    Ok(())
}

#[tokio::test]
async fn a_channel_outlives_its_last_subscription_by_the_grace() -> Result {
    let world = World::start().await?;
    let mut controller = world.launcher().set("recoveryGrace=1h").start().await?;
    let (subscriptions, activations) = (world.subscriptions("team-a"), world.activations("team-a"));
    world.activate("team-a", "shop", "shop").await?;
    world.subscribe("team-a", "billing", ORDERS).await?;
    let channel = world.channel_of(KN_SUBSCRIPTION).await?;

    // Neither deletion waits for the grace to end the delivery.
    subscriptions.delete("billing").await?;
    subscriptions.expect_gone("billing").await?;
    expect_names(&world.kn_subscriptions, &[]).await?;
    controller.settle().await?;
    world.subscribe("team-a", "billing", ORDERS).await?;
    assert_eq!(world.channel_of(KN_SUBSCRIPTION).await?, channel);
    activations.delete("shop").await?;
    activations.expect_gone("shop").await?;
    expect_names(&world.kn_subscriptions, &[]).await?;
    controller.settle().await?;
    assert_eq!((accepted(&controller, "create", "channels")?, accepted(&controller, "delete", "channels")?), (1, 0));

    controller.stop().await?;
    let _impatient = world.launcher().set("recoveryGrace=1s").start().await?;
    expect_names(&world.channels, &[]).await
}
