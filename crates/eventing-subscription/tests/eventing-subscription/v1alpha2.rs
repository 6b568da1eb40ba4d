//! The schema, status and access rules of `v1alpha2`, with the test playing Knative.

use serde_json::{Value, json};
use testkit::{Context, Result, Sink, ensure, eventually};

use crate::world::{ORDERS, Producer, World, expect_names, report, text};

const SPEC_VALID: &str = "Subscription spec valid";

/// Waits for `count` Knative Subscriptions, and gives their names.
async fn kn_subscriptions(world: &World, count: usize) -> Result<Vec<String>> {
    eventually(async || {
        let names = world.kn_subscriptions.names().await?;
        ensure!(names.len() == count, "found {names:?}");
        Ok(names)
    })
    .await
}

#[tokio::test]
async fn the_status_has_kymas_shape_and_follows_the_service_and_the_types() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().set("activateAll=true").start().await?;
    let subscriptions = world.v1alpha2("team-a");
    let row = || -> Result<String> {
        let table = world.cluster.kubectl(&["get", "subscriptions.eventing.kyma-project.io", "-n", "team-a"])?;
        Ok(table.lines().nth(1).context("no row")?.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let mixed = world.apply_v1alpha2("team-a", "bad", "80", json!({ "event_type": ORDERS })).await.unwrap_err();
    assert!(mixed.to_string().contains("cannot be mixed"), "{mixed}");
    let partial = world.apply_v1alpha2("team-a", "bad", "80", json!({ "sink": null })).await.unwrap_err();
    assert!(partial.to_string().contains("give source, types and sink"), "{partial}");

    world.apply_v1alpha2("team-a", "billing", "80", json!({ "types": ["order/s.paid.v1", "cart.v1"] })).await?;
    let invalid = subscriptions.expect_condition("billing", SPEC_VALID, "False").await?;
    assert!(text(&invalid["message"])?.contains("Service receiver, which does not exist"), "{invalid}");
    let status =
        json!({ "observedGeneration": 1, "ready": false, "types": [], "backend": {}, "conditions": [invalid] });
    subscriptions.expect("billing", "/status", status).await?;
    assert!(row()?.contains("False Subscription spec has validation errors"), "{}", row()?);
    assert_eq!(world.channels.names().await?, [""; 0]);

    world.add_service("team-a").await?;
    let names = kn_subscriptions(&world, 2).await?;
    world.make_ready(&names[0]).await?;
    subscriptions.expect_condition("billing", "Subscription active", "False").await?;
    world.make_ready(&names[1]).await?;
    let ready = subscriptions.expect("billing", "/status/ready", true).await?;
    assert_eq!(ready["metadata"]["finalizers"], json!(["eventing.kyma-project.io"]));
    assert_eq!(
        ready["status"]["types"][0],
        json!({ "originalType": "order/s.paid.v1", "cleanType": "orders.paid.v1" })
    );
    assert!(ready["status"]["conditions"][1]["lastTransitionTime"].is_string(), "{ready}");
    assert!(row()?.starts_with(r#"billing shop ["order/s.paid.v1","cart.v1"] True NATS"#), "{}", row()?);
    let ignored = subscriptions.expect_condition("billing", "OptionsSupported", "False").await?;
    assert!(text(&ignored["message"])?.ends_with("maxConcurrency, retryClientErrors"), "{ignored}");
    controller.expect_metric(r#"eventing_ec_subscription_status{subscription_name="billing"}"#, 2).await?;

    let cart = format!("billing--team-da.{}", text(&ready["status"]["backend"]["types"][1]["consumerName"])?);
    let before = world.kn_subscriptions.get(&cart).await?;
    subscriptions.patch("billing", json!({ "spec": { "types": ["shop.*"], "typeMatching": "exact" } })).await?;
    let invalid = subscriptions.expect_condition("billing", SPEC_VALID, "False").await?;
    assert!(text(&invalid["message"])?.contains("wildcards"), "{invalid}");
    expect_names(&world.kn_subscriptions, &[&names[0], &names[1]]).await?;
    subscriptions.patch("billing", json!({ "spec": { "types": ["shop.cart.v1"] } })).await?;
    expect_names(&world.kn_subscriptions, &[&cart]).await?;
    assert_eq!(world.kn_subscriptions.get(&cart).await?, before);

    subscriptions.delete("billing").await?;
    subscriptions.expect_gone("billing").await?;
    expect_names(&world.channels, &[]).await
}

#[tokio::test]
async fn an_activation_opens_one_source_however_it_is_subscribed_to() -> Result {
    let (world, ingress) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    world.add_service("team-a").await?;
    world.activate("team-a", "lookalike", "ecprod").await?;
    world.activate("team-a", "url", "https://shop.example/eu").await?;
    world.activate("team-a", "sap", "sap").await?;
    for (name, spec) in [
        ("standard", json!({ "source": "ec.prod" })),
        ("exact", json!({ "source": "ecprod", "typeMatching": "exact", "types": ["bank.paid.v1"] })),
        ("prefixed", json!({ "source": "sap", "typeMatching": "exact", "types": ["sap.kyma.custom.bank.a.b.v1"] })),
    ] {
        world.apply_v1alpha2("team-a", name, "80", spec).await?;
        let refused = world.v1alpha2("team-a").expect_condition(name, "Subscription active", "False").await?;
        assert!(text(&refused["message"])?.starts_with("no EventActivation"), "{refused}");
    }
    for (name, spec) in [
        ("lookalike", json!({ "source": "ecprod" })),
        ("url", json!({ "source": "https://shop.example/eu" })),
        ("sap", json!({ "source": "sap", "types": ["kyma.custom.bank.a.b.v1"] })),
    ] {
        world.apply_v1alpha2("team-a", name, "80", spec).await?;
    }
    for kn_subscription in kn_subscriptions(&world, 3).await? {
        report(&world.channels, &world.channel_of(&kn_subscription).await?, "True", json!({ "url": ingress.url() }))
            .await?;
    }

    let producer = Producer::of(&controller)?;
    for (source, type_, status) in [
        ("ecprod", "order.created.v1", 202),
        ("https://shop.example/eu", "order.created.v1", 202),
        ("ec.prod", "order.created.v1", 200),
        ("sap", "sap.kyma.custom.bank.a.b.v1", 200),
    ] {
        assert_eq!(producer.cloud_event(source, type_, "1").await?, status, "{source}");
    }
    assert_eq!(ingress.received().len(), 2);

    world.activations("team-a").delete("url").await?;
    world.activations("team-a").expect_gone("url").await?;
    assert_eq!(world.kn_subscriptions.names().await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn early_v1alpha1_fields_and_both_annotations_reach_the_knative_subscription() -> Result {
    let world = World::start().await?;
    let _controller = world.launcher().set("activateAll=true").start().await?;
    let manifest = "
apiVersion: eventing.kyma-project.io/v1alpha1
kind: Subscription
metadata:
  name: billing
  namespace: team-a
  annotations: {quintet.internal/options: 'park: true', quintet.internal/delivery: 'retry: 3'}
spec:
  {source_id: shop, event_type: a, event_type_version: v1, endpoint: 'http://a', max_inflight: 400,
   push_request_timeout_ms: 2000}
";
    world.cluster.apply(manifest).await?;
    let delivery = json!({ "retry": 3, "backoffPolicy": "exponential", "backoffDelay": "PT1S", "timeout": "PT2S" });
    let kn_subscription = world.kn_subscriptions.expect("billing--team-da", "/spec/delivery", delivery).await?;
    let options: Value =
        serde_json::from_str(&text(&kn_subscription["metadata"]["annotations"]["quintet.internal/options"])?)?;
    assert_eq!(options, json!({ "maxConcurrency": 400, "park": true, "whenFull": "Block" }));

    world.cluster.apply(&manifest.replace("retry: 3", "retries: 4")).await?;
    assert!(world.expect_unready("team-a", "billing", "InvalidSpec").await?.contains("retries"));
    assert_eq!(world.kn_subscriptions.get("billing--team-da").await?, kn_subscription);
    Ok(())
}
