//! Events wait on disk for a subscriber that is down, and arrive although the channel is killed meanwhile.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use serde_json::json;
use testkit::{Cluster, Sink, eventually, example};
use tokio::time::Instant;

use super::{Running, event, say, show_refusal};

const GREETED: [&str; 3] = ["world", "moon", "stars"];

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    // There are no pods here, so a server on loopback plays the subscriber.
    let launcher = cluster.controller("channel").set("bindSubscriptions=true").set("allowLoopbackDestinations=true");
    let mut controller = launcher.quiet().start().await?;

    let sink = Sink::start().await?;
    sink.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);
    cluster.apply(&example("channel")?.replace("http://event-display.default", sink.url())).await?;

    let objects = |api_version, kind| cluster.objects(api_version, kind).within("default");
    objects("messaging.knative.dev/v1", "Subscription").expect_condition("display", "Ready", "True").await?;
    let channel = objects("messaging.cloud.google.com/v1beta1", "Channel").get("greetings").await?;
    let address = channel["status"]["address"]["url"].as_str().context("the Channel has no address")?;
    say(format!("Channel greetings is at {address}, and Subscription display is ready"));

    let greeting = |id| event(address, "demo", "greeting", id, &json!({ "hello": id }));
    show_refusal(greeting("stranger")?).await?;
    let audience = channel["status"]["address"]["audience"].as_str().context("the Channel has no audience")?;
    let token = cluster.token("default", "greeter", audience).await?;
    say(format!("ServiceAccount default/greeter has a token for {audience}"));
    for id in GREETED {
        let status = greeting(id)?.bearer_auth(&token).send().await?.error_for_status()?.status();
        say(format!("it posted an event while the subscriber is down: {status}"));
    }

    controller.kill();
    say("the channel was killed with SIGKILL. It starts again on the same directory, and the subscriber is back");
    sink.respond(async |_| StatusCode::OK);
    let restarted = Instant::now();
    controller.restart().await?;
    let arrived = eventually(async || {
        let since = sink.received().into_iter().filter(|request| request.at > restarted);
        let bodies: BTreeSet<_> = since.map(|request| request.body).collect();
        ensure!(bodies.len() == GREETED.len(), "only {bodies:?} arrived");
        Ok(bodies)
    });
    for data in arrived.await? {
        say(format!("  the subscriber received {}", String::from_utf8_lossy(&data)));
    }
    Ok(Box::new((controller, sink)))
}
