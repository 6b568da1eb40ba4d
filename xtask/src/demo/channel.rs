//! An event goes through a channel, and arrives although its subscriber fails at first.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use http::StatusCode;
use serde_json::json;
use testkit::{Cluster, Sink, example, http_client};

use super::{Running, say};

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let launcher = cluster.controller("channel").set("bindSubscriptions=true").set("allowLoopbackDestinations=true");
    let controller = launcher.quiet().start().await?;

    // There are no pods here, so a server on loopback plays the subscriber.
    let (sink, has_failed) = (Sink::start().await?, AtomicBool::new(false));
    sink.respond(move |_| {
        std::future::ready(if has_failed.swap(true, Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        })
    });
    cluster.apply(&example("channel")?.replace("http://event-display.default", sink.url())).await?;

    let objects = |api_version, kind| cluster.objects(api_version, kind).within("default");
    objects("messaging.knative.dev/v1", "Subscription").expect_condition("display", "Ready", "True").await?;
    let channel = objects("messaging.cloud.google.com/v1beta1", "Channel").get("greetings").await?;
    let address = channel["status"]["address"]["url"].as_str().context("the Channel has no address")?;
    say(format!("Channel greetings is at {address}, and Subscription display is ready"));

    let mut request = http_client()?.post(address).json(&json!({ "hello": "world" }));
    for (name, value) in [("specversion", "1.0"), ("id", "1"), ("source", "demo"), ("type", "greeting")] {
        request = request.header(format!("ce-{name}"), value);
    }
    say(format!("an event was posted there: {}", request.send().await?.error_for_status()?.status()));

    let attempts = sink.expect(2).await?;
    let (pause, data) = (attempts[1].at - attempts[0].at, String::from_utf8_lossy(&attempts[1].body));
    say(format!("the subscriber failed once, and {pause:.1?} later received {data}"));
    Ok(Box::new((controller, sink)))
}
