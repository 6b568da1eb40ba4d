//! Subscribers, producers and clusters that worked with Knative.

use std::fs;

use axum::response::IntoResponse;
use data_encoding::BASE64URL_NOPAD;
use http::{StatusCode, header::CONTENT_TYPE};
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use serde_json::{Value, json};
use testkit::{Chart, Cluster, Context, Proxy, Result, Sink, TokenSigner, Verdict};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::world::{World, address, arrival, audience, door, expect_status, list, subscriber, text};

/// The API server accepts it besides its own, and it is no URL.
const SECOND_ISSUER: &str = "kubernetes.default.svc";

#[tokio::test]
async fn what_worked_with_knative_works() -> Result {
    let world = World::on(Cluster::start_with(&[&format!("--service-account-issuer={SECOND_ISSUER}")]).await?)?;
    let (sink, directory) = (Sink::start().await?, world.cluster.path().join("tls"));
    let (key, mut expired) = (KeyPair::generate()?, CertificateParams::new(["localhost".to_owned()])?);
    expired.not_after = date_time_ymd(2020, 1, 1);
    fs::create_dir(&directory)?;
    fs::write(directory.join("tls.crt"), expired.self_signed(&key)?.pem())?;
    fs::write(directory.join("tls.key"), key.serialize_pem())?;
    let launcher = world.launcher().set("bindSubscriptions=true,ingress.tls.secret=tls");
    let mut controller = launcher.arg(format!("--ingress-tls-directory={}", directory.display())).start().await?;

    subscribers_and_producers(&world, &sink).await?;
    a_refused_body_is_read_so_that_its_sender_sees_the_answer(controller.flag("--ingress-bind-address")?).await?;
    manifests(&world, &sink).await?;

    let condition = world.channels.expect_condition("orders", "CertificateValid", "False").await?;
    assert_eq!(condition["reason"], "CertificateExpired");
    controller.expect_log("certificate expired at 2020-01-01").await?;
    controller.expect_metric("channel_certificate_expiration_timestamp_seconds", 1_577_836_800).await?;

    controller.kill();
    issuers(&world).await
}

async fn subscribers_and_producers(world: &World, sink: &Sink) -> Result {
    const REPLY: &str = r#"{"specversion":"1.0","id":"reply","source":"/s","type":"t","correlationId":"7"}"#;
    sink.respond(async |request| match request.uri.path() {
        _ if request.header("user-agent").is_none() => StatusCode::FORBIDDEN.into_response(),
        "/" => StatusCode::BAD_REQUEST.into_response(),
        "/moved" => (StatusCode::TEMPORARY_REDIRECT, [("location", "/moved/")]).into_response(),
        "/creating" => (StatusCode::CREATED, [(CONTENT_TYPE, "application/cloudevents+json")], REPLY).into_response(),
        _ => StatusCode::ACCEPTED.into_response(),
    });
    let at = |path: &str| format!("{}/{path}", sink.url());
    let with_password = sink.url().replace("://", "://me:secret@");
    let subscribers = [
        subscriber("moved", sink),
        json!({ "uid": "creating", "subscriberUri": at("creating"), "replyUri": at("replies") }),
        json!({ "uid": "bare", "subscriberUri": with_password, "delivery": { "deadLetterSink": { "uri": at("dead") } } }),
    ];
    let url = address(&world.channel("orders", json!({ "subscribers": subscribers })).await?)?;

    expect_status(world.event(&url, "1").header("ce-dataschema", "#").body("data"), StatusCode::ACCEPTED).await?;

    let moved = arrival(sink, "/moved/", "1").await?;
    assert_eq!((&moved.body[..], moved.header("ce-originaldataschema")), (&b"data"[..], Some("#")));
    assert_eq!(arrival(sink, "/replies", "reply").await?.header("ce-correlationid"), Some("7"));
    assert_eq!(arrival(sink, "/dead", "1").await?.header("ce-knativeerrordest"), Some(sink.url()));
    Ok(())
}

/// Sends as Python's urllib does: all of the request, and only then does it read.
async fn a_refused_body_is_read_so_that_its_sender_sees_the_answer(ingress: &str) -> Result {
    const SIZE: usize = 16 << 20;
    let (mut stream, mut answer) = (TcpStream::connect(ingress).await?, String::new());
    let head = format!("POST /default/orders HTTP/1.1\r\nconnection: close\r\ncontent-length: {SIZE}\r\n\r\n");
    stream.write_all(&[head.as_bytes(), &vec![0; SIZE]].concat()).await?;
    stream.read_to_string(&mut answer).await?;
    assert!(answer.starts_with("HTTP/1.1 413 "), "{answer}");
    Ok(())
}

async fn manifests(world: &World, sink: &Sink) -> Result {
    let subscription = |name: &str, version: &str, group: &str, kind: &str| {
        let channel = json!({ "apiVersion": format!("{group}/{version}"), "kind": kind, "name": "demo" });
        json!({
            "apiVersion": format!("messaging.knative.dev/{version}"), "kind": "Subscription",
            "metadata": { "name": name, "namespace": "default" },
            "spec": { "channel": channel, "subscriber": { "uri": format!("{}/{name}", sink.url()) } },
        })
    };
    let channel = json!({
        "apiVersion": "messaging.cloud.google.com/v1beta1", "kind": "Channel",
        "metadata": { "name": "demo", "namespace": "default" }, "spec": { "serviceAccountName": "demo" },
    });
    let items = [
        channel,
        subscription("gcp", "v1beta1", "messaging.cloud.google.com", "Channel"),
        subscription("in-memory", "v1", "messaging.knative.dev", "InMemoryChannel"),
        subscription("generic", "v1", "messaging.knative.dev", "Channel"),
    ];
    let file = world.cluster.path().join("manifests.yaml");
    fs::write(&file, items.map(|item| format!("---\n{item}\n")).concat())?;
    world.cluster.kubectl(&["apply", "--validate=strict", &format!("--filename={}", file.display())])?;

    world.subscriptions.expect_condition("gcp", "Ready", "True").await?;
    world.send(&address(&world.channels.get("demo").await?)?, "2").await?;
    arrival(sink, "/gcp", "2").await?;
    for name in ["in-memory", "generic"] {
        let ready = world.subscriptions.expect_condition(name, "Ready", "False").await?;
        assert!(text(&ready["message"])?.contains("messaging.cloud.google.com/v1beta1"), "{ready}");
        world.cluster.expect_event(name, "ChannelKindNotServed").await?;
    }
    Ok(())
}

async fn issuers(world: &World) -> Result {
    let issued = world.cluster.token("default", "till", &audience("orders")).await?;
    let claims: Value =
        serde_json::from_slice(&BASE64URL_NOPAD.decode(issued.split('.').nth(1).context("no JWT")?.as_bytes())?)?;
    let of_issuer = |issuer: &str, signer: &TokenSigner| {
        let mut claims = claims.clone();
        claims["iss"] = json!(issuer);
        signer.sign(&claims)
    };
    let signer = world.cluster.token_signer().await?;
    let cases = [
        (issued.clone(), StatusCode::ACCEPTED),
        (of_issuer(SECOND_ISSUER, &signer)?, StatusCode::ACCEPTED),
        (of_issuer("https://retired", &signer)?, StatusCode::UNAUTHORIZED),
        (of_issuer(SECOND_ISSUER, &TokenSigner::generate(signer.id())?)?, StatusCode::UNAUTHORIZED),
    ];
    let proxy = Proxy::start(&world.cluster).await?;
    // An API server whose first issuer is no URL publishes no keys.
    for publishes_keys in [true, false] {
        proxy.intercept(move |request| {
            let is_hidden = !publishes_keys && request.uri.path().contains("openid");
            if is_hidden { Verdict::Refuse(StatusCode::NOT_FOUND) } else { Verdict::Pass }
        });
        let launcher = world.launcher().set("bindSubscriptions=true,security.authentication=required");
        let mut controller = launcher.through(&proxy).start().await?;
        let url = door(&controller, "orders")?;
        testkit::eventually(async || {
            expect_status(world.event(&url, "3").bearer_auth(&issued), StatusCode::ACCEPTED).await
        })
        .await?;
        for (token, status) in &cases {
            expect_status(world.event(&url, "3").bearer_auth(token), *status).await?;
        }
        controller.kill();
    }
    Ok(())
}

#[test]
fn the_charts_certificates_have_the_subject_that_some_issuers_need() -> Result {
    for (chart, value) in [("channel", "ingress"), ("eventing-subscription", "publisher")] {
        let spec = |namespace: &str| -> Result<Value> {
            let chart = Chart::render(chart, "bus", namespace, &[format!("--set={value}.tls.issuerRef.name=vault")])?;
            Ok(chart.all("Certificate").next().context("there is no Certificate")?["spec"].clone())
        };
        let (usual, long) = (spec("events")?, spec(&"n".repeat(63))?);
        assert!(list(&usual["dnsNames"]).contains(&usual["commonName"]), "{usual}");
        assert!(long["commonName"].is_null() && long["subject"].is_object(), "{long}");
    }
    Ok(())
}
