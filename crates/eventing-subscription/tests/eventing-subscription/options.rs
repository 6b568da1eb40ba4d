//! What a Subscription's options and edits do to its deliveries, on the `channel` binary.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::future::try_join_all;
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use testkit::{Result, ensure, eventually};
use tokio::time::sleep;

use crate::{kyma_module::Module, world::Producer};

impl Module {
    async fn annotate(&self, name: &str, annotation: &str, text: &str) -> Result {
        let annotations = json!({ format!("quintet.internal/{annotation}"): text });
        self.world.v1alpha2("team-a").patch(name, json!({ "metadata": { "annotations": annotations } })).await.map(drop)
    }

    /// Waits until `channel` has put an option of all its `count` subscribers in force.
    async fn expect_option(&self, count: usize, option: &str, value: serde_json::Value) -> Result {
        let pulls = self.world.cluster.objects("pubsub.cloud.google.com/v1beta1", "PullSubscription");
        eventually(async || {
            let all = pulls.list().await?;
            let in_force = all.iter().filter(|pull| {
                pull["spec"]["options"][option] == value
                    && pull["status"]["observedGeneration"] == pull["metadata"]["generation"]
            });
            ensure!(in_force.count() == count, "{option} is not {value} in {all:?}");
            Ok(())
        })
        .await
    }
}

#[tokio::test]
async fn max_in_flight_limits_requests_and_one_keeps_order_through_client_errors() -> Result {
    let module = Module::start().await?;
    let controller = module.launcher().start().await?;
    let producer = Producer::of(&controller)?;
    for (name, limit) in [("three", "3"), ("one", "1")] {
        let spec = json!({ "types": [format!("{name}.v1")], "config": { "maxInFlightMessages": limit } });
        module.subscribe(name, spec).await?;
    }

    let (open, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    module.sink.respond({
        let most = Arc::clone(&most);
        move |_| {
            let open = Arc::clone(&open);
            most.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
            let most = Arc::clone(&most);
            async move {
                // No request is answered before the limit is reached, and then only slowly.
                while most.load(SeqCst) < 3 {
                    sleep(Duration::from_millis(10)).await;
                }
                sleep(Duration::from_millis(100)).await;
                open.fetch_sub(1, SeqCst);
            }
        }
    });
    let ids: Vec<_> = (0..12).map(|id| id.to_string()).collect();
    try_join_all(ids.iter().map(|id| producer.cloud_event("shop", "three.v1", id))).await?;
    module.channel.expect_metric("channel_events_delivered_total", 12).await?;
    assert_eq!(most.load(SeqCst), 3);

    let seen = Mutex::new(HashSet::new());
    module.sink.respond(move |request| {
        let is_first_attempt = seen.lock().insert(request.body);
        async move { if is_first_attempt { StatusCode::BAD_REQUEST } else { StatusCode::OK } }
    });
    for id in ["a", "b", "c", "d"] {
        producer.cloud_event("shop", "one.v1", id).await?;
    }
    let attempts: Vec<_> = module.sink.expect(12 + 8).await?.into_iter().skip(12).map(|it| it.body).collect();
    assert_eq!(attempts, ["a", "a", "b", "b", "c", "c", "d", "d"]);
    Ok(())
}

#[tokio::test]
async fn events_wait_through_a_pause_a_missing_service_and_an_edit_of_the_other_types() -> Result {
    let module = Module::start().await?;
    let controller = module.launcher().start().await?;
    let (world, producer) = (&module.world, Producer::of(&controller)?);
    module.subscribe("billing", json!({ "types": ["kept.v1", "removed.v1"] })).await?;

    module.annotate("billing", "options", "paused: true").await?;
    module.expect_option(2, "paused", json!(true)).await?;
    for type_ in ["kept.v1", "removed.v1"] {
        assert_eq!(producer.cloud_event("shop", type_, "1").await?, 204);
    }
    module.subscribe("billing", json!({ "types": ["added.v1", "kept.v1"] })).await?;
    assert_eq!(producer.cloud_event("shop", "added.v1", "2").await?, 204);
    assert!(module.sink.received().is_empty());
    module.annotate("billing", "options", "").await?;
    module.expect_arrivals(&["/billing 1 kept.v1", "/billing 2 added.v1"]).await?;

    world.services("team-a").delete("receiver").await?;
    world.v1alpha2("team-a").expect("billing", "/status/ready", false).await?;
    eventually(async || {
        let kn_subscriptions = world.kn_subscriptions.list().await?;
        let is_paused = |it: &serde_json::Value| it["metadata"]["annotations"].to_string().contains("paused");
        ensure!(kn_subscriptions.iter().all(is_paused), "{kn_subscriptions:?}");
        Ok(())
    })
    .await?;
    module.channel.settle().await?;
    assert_eq!(producer.cloud_event("shop", "kept.v1", "3").await?, 204);
    module.channel.settle().await?;
    assert_eq!(module.sink.received().len(), 2);
    world.add_service("team-a").await?;
    module.expect_arrivals(&["/billing 1 kept.v1", "/billing 2 added.v1", "/billing 3 kept.v1"]).await
}

#[tokio::test]
async fn a_subscription_filters_parks_and_redrives_and_is_told_of_a_wrong_option() -> Result {
    let module = Module::start().await?;
    let controller = module.launcher().start().await?;
    let producer = Producer::of(&controller)?;
    let options = "park: true\nfilters: [prefix: {id: eu}]";
    module.apply("billing", json!({})).await?;
    module.annotate("billing", "delivery", "retry: 0").await?;
    module.annotate("billing", "options", options).await?;
    module.expect_option(1, "park", json!(true)).await?;
    module.expect_ready("billing").await?;
    module.channel.settle().await?;

    module.sink.respond(async |_| StatusCode::INTERNAL_SERVER_ERROR);
    for id in ["us1", "eu1"] {
        producer.cloud_event("shop", "order.created.v1", id).await?;
    }
    module.channel.expect_metric("channel_events_filtered_total", 1).await?;
    module.channel.expect_metric("channel_events_parked_total", 1).await?;
    module.sink.respond(async |_| StatusCode::OK);
    module.annotate("billing", "options", &format!("{options}\nredriveBefore: {}", Timestamp::now())).await?;
    module.expect_arrivals(&["/billing eu1 order.created.v1"; 2]).await?;

    module.annotate("billing", "options", "pause: true").await?;
    let subscriptions = module.world.v1alpha2("team-a");
    let inactive =
        subscriptions.wait("billing", |it| it["status"].to_string().contains("unknown field `pause`")).await?;
    assert_eq!(inactive["status"]["ready"], false);
    Ok(())
}
