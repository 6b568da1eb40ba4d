//! The publisher, with a sink in the place of the channel's ingress.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::future::try_join_all;
use http::{Method, StatusCode};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use testkit::{Authority, Context, Proxy, Result, Sink, Verdict, ensure, eventually};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::world::{ORDERS, Producer, World, report, v1_event};

const ID: &str = "0b5e7a52-6c1f-4d0e-9a53-3f1c2d4e5f60";
const DATA: &str = r#"{ "z": 12345678901234567890123, "a": 1.10 }"#;

/// Makes the channel for orders, as another replica's reconciler and Knative would.
async fn add_channel(world: &World, ready: &str, address: Value) -> Result {
    let labels = json!({ "kyma-source-id": "shop", "kyma-event-type": ORDERS, "kyma-event-type-version": "v1" });
    world.channels.create(json!({ "metadata": { "name": "orders", "labels": labels }, "spec": {} })).await?;
    report(&world.channels, "orders", ready, address).await
}

#[tokio::test]
async fn every_format_reaches_the_channel_untouched_and_bad_requests_get_4xx() -> Result {
    let (world, ingress) = (World::start().await?, Sink::start().await?);
    add_channel(&world, "True", json!({ "url": format!("{}/orders", ingress.url()) })).await?;
    let controller = world.launcher().start().await?;
    let producer = Producer::of(&controller)?;

    for (method, path, status) in
        [(Method::GET, "/v1/events", 405), (Method::PUT, "/v2/events", 405), (Method::OPTIONS, "/publish", 200)]
    {
        let response = producer.http.request(method, format!("{}{path}", producer.url)).send().await?;
        assert_eq!((response.status().as_u16(), response.headers()["allow"].to_str()?), (status, "POST, OPTIONS"));
    }
    let message = "event-type is required";
    let detail = json!({ "field": "event-type", "type": "missing_field", "message": message, "moreInfo": "" });
    let error = json!({ "status": 400, "type": "validation_violation", "message": message, "moreInfo": "", "details": [detail] });
    assert_eq!(producer.post("/v1/events", &[], &v1_event("", "1")).await?, (400, error));
    let padded = |length: usize| v1_event("unheard", "1") + &" ".repeat(length - v1_event("unheard", "1").len());
    assert_eq!(producer.post("/v1/events", &[], &padded(65_536)).await?.1["status"], "ignored");
    let (status, error) = producer.post("/v1/events", &[], &padded(65_537)).await?;
    assert_eq!((status, &error["type"]), (413, &json!("request_body_too_large")));
    // Python's urllib reads the answer only once it has sent everything.
    let (mut stream, mut answer) =
        (TcpStream::connect(controller.flag("--publish-bind-address")?).await?, String::new());
    stream.write_all(b"POST /publish HTTP/1.1\r\nconnection: close\r\ncontent-length: 16000000\r\n\r\n").await?;
    stream.write_all(&vec![0; 16_000_000]).await?;
    stream.read_to_string(&mut answer).await?;
    assert!(answer.starts_with("HTTP/1.1 413 "), "{answer}");

    let attributes = format!(r#""id":"{ID}","source":"shop","type":"{ORDERS}","data":{DATA}"#);
    let v2 = format!(r#"{{"specversion":"0.3","eventtypeversion":"v1","time":"2026-01-31T09:30:00Z",{attributes}}}"#);
    let structured = format!(r#"{{"specversion":"1.0",{attributes}}}"#);
    let binary = [("ce-specversion", "1.0"), ("ce-id", ID), ("ce-source", "shop"), ("ce-type", ORDERS)];
    let receipt =
        json!({ "event-id": ID, "status": "published", "reason": "Message successfully published to the channel" });
    assert_eq!(producer.publish(ORDERS, DATA).await?, "published");
    assert_eq!(producer.post("/v2/events", &[], &v2).await?, (200, receipt.clone()));
    assert_eq!(producer.post("/publish", &binary, DATA).await?, (202, receipt.clone()));
    let content_type = [("content-type", "application/cloudevents+json")];
    assert_eq!(producer.post("/publish", &content_type, &structured).await?, (202, receipt));

    let received = ingress.received();
    assert_eq!(received.iter().map(|it| it.body.clone()).collect::<Vec<_>>(), [DATA, DATA, DATA, &structured]);
    let versions: Vec<_> = received.iter().map(|request| request.header("ce-specversion")).collect();
    assert_eq!(versions, [Some("0.3"), Some("0.3"), Some("1.0"), None]);
    assert!(received.iter().all(|request| request.uri == "/orders"));
    let counted = r#"total_published_messages{namespace="quintet",status="published",event_type="order.created"}"#;
    controller.expect_metric(counted, 4).await?;

    let knows_channel = AtomicBool::new(false);
    ingress.respond(move |_| {
        let known = knows_channel.swap(true, Ordering::Relaxed);
        async move { if known { StatusCode::ACCEPTED } else { StatusCode::NOT_FOUND } }
    });
    assert_eq!(producer.publish(ORDERS, "1").await?, "published");
    ingress.respond(async |_| StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(producer.publish(ORDERS, "1").await?, "429");
    controller.expect_metric(r#"total_published_messages{status="failed"}"#, 1).await?;

    world.channels.delete("orders").await?;
    eventually(async || {
        ensure!(controller.metric(counted).await?.is_none(), "the series has outlived its channel");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn ignored_is_answered_only_when_no_channel_exists() -> Result {
    let (world, ingress) = (World::start().await?, Sink::start().await?);
    let proxy = Proxy::start(&world.cluster).await?;
    let controller = world.launcher().through(&proxy).start().await?;
    let producer = Producer::of(&controller)?;

    let types: Vec<_> = (0..100).map(|number| format!("unheard{}", number % 40)).collect();
    let answers = try_join_all(types.iter().map(|type_| producer.publish(type_, "1"))).await?;
    assert_eq!(answers, ["ignored"; 100]);
    let reads = controller.requests()?.iter().filter(|request| request.resource == "channels").count();
    assert!(reads < 50, "100 requests shared {reads} reads");

    proxy.pause_watches("/channels?");
    add_channel(&world, "False", json!({ "url": ingress.url() })).await?;
    let (status, error) = producer.post("/v1/events", &[], &v1_event(ORDERS, "1")).await?;
    assert_eq!((status, &error["message"]), (503, &json!("channel quintet/orders is not ready: Played: by the test")));
    report(&world.channels, "orders", "True", json!({ "url": ingress.url() })).await?;
    assert_eq!(producer.publish(ORDERS, "1").await?, "published", "the cache has not seen the channel");

    // With the API server gone, known channels go on and nothing is called ignored.
    proxy.heal();
    proxy.intercept(|_| Verdict::Reset);
    eventually(async || {
        ensure!(producer.publish(ORDERS, "1").await? == "published", "the cache has not caught up");
        Ok(())
    })
    .await?;
    assert_eq!(producer.publish("unheard", "1").await?, "503");

    proxy.heal();
    proxy.pause_watches("/channels?");
    world.channels.delete("orders").await?;
    ingress.respond(async |_| StatusCode::NOT_FOUND);
    assert_eq!(producer.publish(ORDERS, "1").await?, "ignored", "the cache still has the channel");

    // A channel that is wanted but cannot be made yet: the event has a subscriber, and must come again.
    proxy.intercept(|request| if request.method == Method::POST { Verdict::Reset } else { Verdict::Pass });
    world.activate("team-a", "shop", "shop").await?;
    world.subscribe("team-a", "billing", "order.refunded").await?;
    world.expect_unready("team-a", "billing", "SubscriptionReconcileFailed").await?;
    assert_eq!(producer.publish("order.refunded", "1").await?, "503");
    Ok(())
}

#[tokio::test]
async fn a_channel_that_is_away_for_seconds_still_gets_the_event() -> Result {
    let (world, ingress) = (World::start().await?, Sink::start().await?);
    add_channel(&world, "True", json!({ "url": ingress.url() })).await?;
    let controller = world.launcher().start().await?;
    let back = tokio::time::Instant::now() + std::time::Duration::from_secs(6);
    ingress.respond(move |request| {
        std::future::ready(if request.at < back { StatusCode::NOT_FOUND } else { StatusCode::ACCEPTED })
    });

    assert_eq!(Producer::of(&controller)?.publish(ORDERS, "1").await?, "published");
    Ok(())
}

#[tokio::test]
async fn a_channels_certificate_is_verified() -> Result {
    let (world, ingress, authority) = (World::start().await?, Sink::start().await?, Authority::generate()?);
    let url = tls_in_front_of(&ingress, &authority).await?;
    add_channel(&world, "True", json!({ "url": url })).await?;
    let controller = world.launcher().start().await?;
    let producer = Producer::of(&controller)?;

    let (status, error) = producer.post("/v1/events", &[], &v1_event(ORDERS, "1")).await?;
    assert!(status == 503 && error["message"].to_string().contains("invalid peer certificate"), "{error}");
    assert!(ingress.received().is_empty());

    report(&world.channels, "orders", "True", json!({ "url": url, "CACerts": authority.ca })).await?;
    assert_eq!(producer.publish(ORDERS, "1").await?, "published");
    Ok(())
}

/// Serves `sink` over TLS, one connection at a time, until the test ends.
async fn tls_in_front_of(sink: &Sink, authority: &Authority) -> Result<String> {
    let certificate = CertificateDer::from_pem_slice(authority.certificate.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(authority.key.as_bytes())?;
    let provider = Arc::clone(CryptoProvider::get_default().context("no provider is installed")?);
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let (url, behind) = (format!("https://{}", listener.local_addr()?), sink.url().replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let (Ok(mut client), Ok(mut sink)) = (acceptor.accept(stream).await, TcpStream::connect(&behind).await) {
                let _ = copy_bidirectional(&mut client, &mut sink).await;
            }
        }
    });
    Ok(url)
}
