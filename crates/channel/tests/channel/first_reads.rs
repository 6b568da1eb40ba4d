//! A new process must conclude nothing from a read that has failed, or has not ended yet.

use http::StatusCode;
use serde_json::{Value, json};
use testkit::{CancellationToken, Proxy, Result, Sink, Verdict, ensure, eventually};

use crate::world::{World, arrival, door, expect_status, requests, subscriber, subscription};

/// Creates a Subscription that wants only the event `wanted`, and returns its entry as Knative writes it.
async fn filtering_entry(world: &World, name: &str, sink: &Sink) -> Result<Value> {
    let mut manifest = subscription(name, "orders", sink);
    manifest["metadata"]["annotations"] = json!({ "quintet.internal/options": "filters: [{exact: {id: wanted}}]" });
    let mut entry = subscriber(name, sink);
    entry["uid"] = world.subscriptions.create(manifest).await?["metadata"]["uid"].take();
    entry["name"] = json!(name);
    Ok(entry)
}

#[tokio::test]
async fn subscriptions_that_cannot_be_read_keep_their_options_and_new_ones_wait() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (proxy, launcher) = (Proxy::start(&world.cluster).await?, world.launcher().set("broker=disk"));
    // Only the binder's chart has the CRD that Knative would bring.
    launcher.clone().set("bindSubscriptions=true").install().await?;
    let mut controller = launcher.through(&proxy).start().await?;
    let old = filtering_entry(&world, "old", &sink).await?;
    world.channel("orders", json!({ "subscribers": [old] })).await?;

    controller.kill();
    let new = filtering_entry(&world, "new", &sink).await?;
    world.channels.patch("orders", json!({ "spec": { "subscribers": [old, new] } })).await?;
    proxy.intercept(|request| {
        if request.uri.path().contains("/subscriptions") {
            Verdict::Refuse(StatusCode::FORBIDDEN)
        } else {
            Verdict::Pass
        }
    });
    controller.restart().await?;
    world.expect_subscriber("orders", new["uid"].as_str().unwrap_or_default(), "False", "could not be read").await?;
    controller.settle().await?;
    assert_eq!(world.pulls.names().await?.len(), 1, "the new subscriber has started without its options");
    let url = door(&controller, "orders")?;
    world.send(&url, "unwanted").await?;
    controller.expect_metric(r#"channel_events_filtered_total{subscriber="old"}"#, 1).await?;

    proxy.heal();
    world.all_ready("orders").await?;
    world.send(&url, "unwanted").await?;
    world.send(&url, "wanted").await?;
    controller.expect_metric("channel_events_filtered_total", 3).await?;
    for path in ["/old", "/new"] {
        arrival(&sink, path, "wanted").await?;
        assert!(requests(&sink, path, "unwanted").is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn the_loop_guard_is_on_when_channels_are_listed_last() -> Result {
    const HOPS: &str = "knative-quintet-hops";
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (proxy, launcher) = (Proxy::start(&world.cluster).await?, world.launcher().set("broker=disk"));
    let mut first = launcher.start().await?;
    // The sink stands for a proxy before the ingress, so only its path tells that it leads to a Channel.
    world
        .channel(
            "orders",
            json!({ "subscribers": [{ "uid": "a", "subscriberUri": format!("{}/default/orders", sink.url()) }] }),
        )
        .await?;
    first.stop().await?;

    let listed = CancellationToken::new();
    let held = Verdict::HoldUntil(listed.clone());
    proxy
        .intercept(move |request| if request.uri.path().ends_with("/channels") { held.clone() } else { Verdict::Pass });
    let mut controller = launcher.through(&proxy).spawn().await?;
    eventually(async || {
        let (_, checks) = controller.probe("/readyz").await?;
        ensure!(checks.contains("[+]pullsubscriptions") && checks.contains("[-]channels"), "{checks}");
        Ok(())
    })
    .await?;
    listed.cancel();
    controller.wait_until_ready().await?;

    let url = door(&controller, "orders")?;
    world.send(&url, "fresh").await?;
    assert_eq!(arrival(&sink, "/default/orders", "fresh").await?.header(HOPS), Some("1"));
    expect_status(world.event(&url, "looping").header(HOPS, 255), StatusCode::ACCEPTED).await?;
    controller.expect_metric("channel_events_parked_total", 1).await?;
    assert!(requests(&sink, "/default/orders", "looping").is_empty());
    Ok(())
}
