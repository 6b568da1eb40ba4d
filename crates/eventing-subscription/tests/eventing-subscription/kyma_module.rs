//! The bus in place of Kyma's eventing module, beside the `channel` binary.

use serde_json::{Value, json};
use testkit::{Controller, Launcher, Result, Sink, ensure, eventually};

use crate::world::{ORDERS, Producer, World, text};

const PREFIXED: &str = "sap.kyma.custom.shop.order.created.v1";

/// `channel`, and one sink behind the Service `receiver` of `team-a`.
pub(crate) struct Module {
    pub(crate) world: World,
    pub(crate) sink: Sink,
    pub(crate) channel: Controller,
}

impl Module {
    pub(crate) async fn start() -> Result<Self> {
        let world = World::bare("messaging.cloud.google.com/v1beta1").await?;
        let channel = world.cluster.controller("channel").set("bindSubscriptions=true,allowLoopbackDestinations=true");
        let channel = channel.start().await?;
        world.add_service("team-a").await?;
        Ok(Self { world, sink: Sink::start().await?, channel })
    }

    pub(crate) fn launcher(&self) -> Launcher<'_> {
        let launcher = self.world.launcher().helm("--values=deploy/values/eventing-subscription-channel.yaml");
        let launcher = launcher.helm("--values=deploy/values/eventing-subscription-kyma.yaml");
        launcher.set("delivery.sinkHost=127.0.0.1,delivery.backoffDelay=100ms")
    }

    pub(crate) async fn apply(&self, name: &str, changes: Value) -> Result {
        self.world.apply_v1alpha2("team-a", name, self.sink.port(), changes).await
    }

    pub(crate) async fn expect_ready(&self, name: &str) -> Result {
        self.world.v1alpha2("team-a").expect_condition(name, "Subscription active", "True").await.map(drop)
    }

    pub(crate) async fn subscribe(&self, name: &str, changes: Value) -> Result {
        self.apply(name, changes).await?;
        self.expect_ready(name).await
    }

    /// Waits until exactly these events have arrived, each as `<path> <id> <type>`.
    pub(crate) async fn expect_arrivals(&self, expected: &[impl AsRef<str>]) -> Result {
        let mut expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        expected.sort_unstable();
        eventually(async || {
            let describe = |it: testkit::Received| {
                format!("{} {} {}", it.uri, it.header("ce-id").unwrap_or("-"), it.header("ce-type").unwrap_or("-"))
            };
            let mut arrived: Vec<_> = self.sink.received().into_iter().map(describe).collect();
            arrived.sort_unstable();
            ensure!(arrived == expected, "{arrived:#?} have arrived, not {expected:#?}");
            Ok(())
        })
        .await
    }
}

fn legacy_order() -> Value {
    json!({ "event-type": ORDERS, "event-type-version": "v1", "event-time": "2026-01-31T09:30:00Z", "data": [1] })
}

#[tokio::test]
async fn an_event_reaches_each_subscription_of_either_api_once_under_one_id() -> Result {
    let module = Module::start().await?;
    let (world, controller) = (&module.world, module.launcher().start().await?);
    let producer = Producer::of(&controller)?;
    module.subscribe("standard", json!({ "types": ["order.created.v1", "order_paid.v1"] })).await?;
    module
        .subscribe("exact", json!({ "typeMatching": "exact", "source": "", "types": ["shop.order.created.v1"] }))
        .await?;
    module.subscribe("prefixed", json!({ "typeMatching": "exact", "source": "/a/b", "types": [PREFIXED] })).await?;
    world.subscribe_with("team-a", "old", json!({ "endpoint": format!("{}/old", module.sink.url()) })).await?;
    world.subscriptions("team-a").expect_condition("old", "is-ready", "True").await?;

    let mut expected = Vec::new();
    for (path, status) in [("/shop/v1/events", ""), ("/v1/events", "published")] {
        let (code, receipt) = producer.post(path, &[("source-id", "shop")], &legacy_order().to_string()).await?;
        assert_eq!((code, &receipt["status"]), (200, &json!(status)));
        let id = text(&receipt["event-id"])?;
        let forms =
            [("standard", "order.created.v1"), ("exact", "order.created.v1"), ("prefixed", PREFIXED), ("old", ORDERS)];
        expected.extend(forms.map(|(name, type_)| format!("/{name} {id} {type_}")));
    }
    assert_eq!(producer.cloud_event("any", "sap.kyma.custom.sh-op.order.created.v1", "1").await?, 204);
    assert_eq!(producer.cloud_event("shop", "order_paid.v1", "2").await?, 204);
    assert_eq!(producer.cloud_event("shop", "unheard.v1", "3").await?, 204);
    assert_eq!(producer.cloud_event("shop", "sap.kyma.custom.short", "4").await?, 400);
    expected.extend([format!("/prefixed 1 {PREFIXED}"), "/standard 2 order_paid.v1".to_owned()]);
    module.expect_arrivals(&expected).await?;
    for event in module.sink.received() {
        let original = event.header("ce-type").filter(|type_| ![PREFIXED, ORDERS].contains(type_));
        assert_eq!(event.header("ce-originaltype"), original);
    }

    let message = "event-type is required";
    let detail = json!({ "field": "event-type", "type": "missing_field", "message": message });
    let error = json!({ "status": 400, "type": "validation_violation", "message": message, "details": [detail] });
    assert_eq!(producer.post("/shop/v1/events", &[], "{}").await?, (400, error));
    let subscribed = producer.http.get(format!("{}/shop/v1/events/subscribed", producer.url)).send().await?;
    let listed = [ORDERS, "order_paid"].map(|name| json!({ "name": name, "version": "v1" }));
    assert_eq!(subscribed.json::<Value>().await?, json!({ "eventsInfo": listed }));
    controller.expect_metric(r#"eventing_epp_requests_total{code="204",path="/publish"}"#, 3).await?;
    controller.expect_metric(r#"eventing_epp_event_type_published_total{event_type="order_paid.v1"}"#, 1).await
}

#[tokio::test]
async fn kymas_own_crd_works_without_event_activations_and_names_that_clean_alike_are_warned_of() -> Result {
    let module = Module::start().await?;
    let (cluster, subscriptions) = (&module.world.cluster, module.world.v1alpha2("team-a"));
    cluster.apply(include_str!("kyma-crd.yaml")).await?;
    // As Kyma's controller leaves it.
    module.apply("plain", json!({})).await?;
    subscriptions.patch("plain", json!({ "metadata": { "finalizers": ["eventing.kyma-project.io"] } })).await?;
    subscriptions.patch_status("plain", json!({ "ready": true, "types": [], "backend": { "ev2hash": 7 } })).await?;

    let mut controller = module.launcher().set("crds.enabled=false,recoveryGrace=1h").start().await?;
    module.expect_ready("plain").await?;
    let producer = Producer::of(&controller)?;
    assert_eq!(producer.cloud_event("s.hop", "order.created.v1", "1").await?, 204);
    let warning = cluster.expect_event("plain", "NamesCleanAlike").await?;
    assert!(warning.note.contains(r#"from "s.hop""#), "{warning:?}");

    module.subscribe("slashed", json!({ "source": "/shop" })).await?;
    cluster.expect_event("slashed", "NamesCleanAlike").await?;
    assert_eq!(producer.cloud_event("/shop", "order.created.v1", "2").await?, 204);
    module.expect_arrivals(&["/plain 1", "/plain 2", "/slashed 2"].map(|it| format!("{it} order.created.v1"))).await?;

    controller.settle().await?;
    let before = controller.writes()?.len();
    controller.restart().await?;
    controller.expect_metric("eventing_ec_health", 1).await?;
    controller.settle().await?;
    let since = controller.writes()?.split_off(before);
    assert!(since.iter().all(|write| write.resource == "events"), "{since:?}");

    subscriptions.delete("plain").await?;
    subscriptions.expect_gone("plain").await
}

#[tokio::test]
async fn a_batch_is_split_among_its_channels_unless_one_event_is_invalid() -> Result {
    let module = Module::start().await?;
    let controller = module.launcher().set("publisher.noContent=false").start().await?;
    module.subscribe("both", json!({ "types": ["a.v1", "b.v1"] })).await?;
    let post = async |types: &[&str]| {
        let events = types.iter().enumerate().map(|(index, type_)| {
            json!({ "specversion": "1.0", "id": index.to_string(), "source": "shop", "type": type_, "data": index })
        });
        let content_type = [("content-type", "application/cloudevents-batch+json; charset=utf-8")];
        Producer::of(&controller)?.post("/publish", &content_type, &events.collect::<Value>().to_string()).await
    };

    let (status, error) = post(&["b.v1", "a.v1", ""]).await?;
    assert_eq!(
        (status, &error["message"]),
        (400, &json!(r#"event 2 of the batch, with the id "2": type is required"#))
    );
    assert_eq!(post(&[]).await?, (200, json!({ "published": 0, "ignored": 0 })));
    assert_eq!(post(&["a.v1", "b.v1", "unheard.v1", "a.v1"]).await?, (202, json!({ "published": 3, "ignored": 1 })));
    module.expect_arrivals(&["/both 0 a.v1", "/both 1 b.v1", "/both 3 a.v1"]).await?;
    module.channel.expect_metric("channel_events_received_total", 3).await
}
