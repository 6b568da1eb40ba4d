//! Subscribers with a `webhookSecret`.

use std::future::ready;

use axum::response::IntoResponse;
use data_encoding::BASE64;
use http::StatusCode;
use ring::hmac;
use serde_json::{Value, json};
use testkit::{Context, Objects, Received, Result, Sink, ensure, eventually};

use crate::world::{World, address, arrival, door, requests};

const KEY: &[u8] = b"0123456789abcdefghijklmn";
const TYPE: &str = "quintet.internal/webhook";

fn secrets(world: &World) -> Objects {
    world.cluster.objects("v1", "Secret").within("default")
}

fn secret(type_: &str, url: &str) -> Value {
    let keys = format!("whsec_{}\n", BASE64.encode(KEY));
    let data = json!({ "url": url, "header.Authorization": "Bearer hidden-1\n", "signingKeys": keys });
    json!({ "metadata": { "name": "pay" }, "type": type_, "stringData": data })
}

fn verify(request: &Received) -> Result {
    let header = |name| request.header(name).with_context(|| format!("{name} is missing"));
    let signed = [header("webhook-id")?.as_bytes(), header("webhook-timestamp")?.as_bytes(), &request.body].join(&b'.');
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), &signed);
    ensure!(header("webhook-signature")? == format!("v1,{}", BASE64.encode(signature.as_ref())), "a wrong signature");
    Ok(())
}

#[tokio::test]
async fn events_wait_for_a_secret_that_fits_and_then_follow_its_rotation() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().set("webhookSecretNamespaces={default}").start().await?;
    let (secrets, url) = (secrets(&world), format!("{}/hooks", sink.url()));
    secrets.create(secret("Opaque", &url)).await?;
    let subscribers = json!([{ "uid": "a", "subscriberUri": format!("{url}/a") }]);
    let spec = json!({ "subscribers": subscribers, "subscriberOptions": [{ "webhookSecret": "pay" }] });
    world.channels.create(json!({ "metadata": { "name": "orders" }, "spec": spec })).await?;
    world.expect_subscriber("orders", "a", "False", "missing, or its type is not quintet.internal/webhook").await?;
    let ingress = door(&controller, "orders")?;
    world.send_until_accepted(&ingress, "waits", 10).await?;

    secrets.delete("pay").await?;
    secrets.create(secret(TYPE, &format!("{url}/b"))).await?;
    world.expect_subscriber("orders", "a", "False", "not at or below the url of the Secret default/pay").await?;
    assert_eq!(sink.received().len(), 0);

    secrets.patch("pay", json!({ "stringData": { "url": url } })).await?;
    world.all_ready("orders").await?;
    let request = arrival(&sink, "/hooks/a", "waits").await?;
    assert_eq!(request.header("authorization"), Some("Bearer hidden-1"));
    verify(&request)?;

    sink.respond(|request| {
        let is_new = request.header("authorization") == Some("Bearer hidden-2");
        ready(if is_new { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE })
    });
    world.send(&ingress, "retried").await?;
    let first = arrival(&sink, "/hooks/a", "retried").await?;
    secrets.patch("pay", json!({ "stringData": { "header.Authorization": "Bearer hidden-2" } })).await?;
    controller.expect_metric("channel_events_delivered_total", 2).await?;
    let last = arrival(&sink, "/hooks/a", "retried").await?;
    verify(&last)?;
    assert_eq!(first.header("webhook-id"), last.header("webhook-id"));
    assert_ne!(first.header("webhook-id"), request.header("webhook-id"));

    secrets.delete("pay").await?;
    world.expect_subscriber("orders", "a", "False", "it is missing").await?;
    assert!(controller.requests()?.iter().all(|request| request.resource != "secrets" || request.verb == "get"));
    assert!(!controller.log().contains("hidden-"));
    Ok(())
}

#[tokio::test]
async fn the_secret_goes_to_its_url_alone_and_no_answer_brings_it_back() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().set("webhookSecretNamespaces={default}").start().await?;
    sink.respond(|request| {
        let echo = request.header("authorization").unwrap_or_default().to_owned();
        let moved = |to| (StatusCode::TEMPORARY_REDIRECT, [("location", to)]).into_response();
        let reply =
            |body: Value| ([("content-type", "application/cloudevents+json")], body.to_string()).into_response();
        ready(match (request.uri.path(), request.header("ce-id").unwrap_or_default()) {
            ("/hooks", "within") => moved("/hooks/new"),
            ("/hooks", "outside") => moved("/other"),
            ("/hooks", "echoed") => (StatusCode::BAD_REQUEST, echo).into_response(),
            ("/hooks", "invalid") => {
                reply(json!({ "specversion": "1.0", "id": "r", "source": "/", "type": "t", echo: 1 }))
            }
            ("/hooks", "replied") => reply(json!({ "specversion": "1.0", "id": "r", "source": "/", "type": "t" })),
            _ => StatusCode::ACCEPTED.into_response(),
        })
    });
    let [hooks, replies, dead] = ["hooks", "hooks/replies", "hooks/dead"].map(|path| format!("{}/{path}", sink.url()));
    secrets(&world).create(secret(TYPE, &hooks)).await?;
    let delivery = json!({ "retry": 0, "deadLetterSink": { "uri": dead } });
    let subscribers = json!([{ "uid": "a", "subscriberUri": hooks, "replyUri": replies, "delivery": delivery }]);
    let spec = json!({ "subscribers": subscribers, "subscriberOptions": [{ "webhookSecret": "pay" }] });
    let ingress = address(&world.channel("orders", spec).await?)?;
    for id in ["within", "replied", "outside", "echoed", "invalid"] {
        world.send(&ingress, id).await?;
    }

    verify(&arrival(&sink, "/hooks/new", "within").await?)?;
    let mut others = vec![arrival(&sink, "/hooks/replies", "r").await?];
    for (id, code) in [("outside", "307"), ("echoed", "400"), ("invalid", "500")] {
        let letter = arrival(&sink, "/hooks/dead", id).await?;
        let detail = BASE64.decode(letter.header("ce-knativeerrordata").unwrap_or_default().as_bytes())?;
        assert!(detail.ends_with(b"the answer of a webhook is not kept"), "{id}");
        assert_eq!(letter.header("ce-knativeerrorcode"), Some(code));
        others.push(letter);
    }
    assert!(others.iter().all(|it| it.header("authorization").or(it.header("webhook-signature")).is_none()));
    assert_eq!(requests(&sink, "/other", "outside").len(), 0);
    assert!(!controller.log().contains("hidden-"));

    world.cluster.namespace("unlisted").await?;
    let pulls = world.cluster.objects("pubsub.cloud.google.com/v1beta1", "PullSubscription").within("unlisted");
    let spec = json!({ "topic": "orders", "sink": { "uri": hooks }, "options": { "webhookSecret": "pay" } });
    pulls.create(json!({ "metadata": { "name": "a" }, "spec": spec })).await?;
    eventually(async || {
        let status = pulls.get("a").await?["status"].to_string();
        ensure!(status.contains("list it in the chart's webhookSecretNamespaces"), "{status}");
        Ok(())
    })
    .await
}
