//! Retries, replies and dead letters. The dispatcher's unit tests cover the arithmetic.

use std::{future::pending, sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use data_encoding::BASE64;
use http::StatusCode;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use testkit::{Authority, Context, Controller, Port, Received, Result, Sink, ensure, eventually};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::world::{World, address, arrival, door, requests, subscriber};

const REPLY: [(&str, &str); 4] = [("ce-specversion", "1.0"), ("ce-id", "reply"), ("ce-source", "/s"), ("ce-type", "t")];

/// Answers as the first part of the path says.
async fn by_path(request: Received) -> Response {
    match request.uri.path().split('/').nth(1).unwrap_or_default() {
        "failing" => (StatusCode::INTERNAL_SERVER_ERROR, "e".repeat(100_000)).into_response(),
        "rejecting" => (StatusCode::BAD_REQUEST, "no thanks").into_response(),
        "moved" => (StatusCode::TEMPORARY_REDIRECT, [("location", "/moved")]).into_response(),
        "busy" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response(),
        "hanging" => pending().await,
        "replying" => (REPLY, [("set-cookie", "a"), ("knative-hop", "1")], "answer").into_response(),
        "accepting" => (StatusCode::ACCEPTED, REPLY).into_response(),
        "chatting" => "no event".into_response(),
        "boasting" => (REPLY, vec![0; 2 << 20]).into_response(),
        _ => StatusCode::NO_CONTENT.into_response(),
    }
}

/// A subscriber at `/<uid>` whose dead letters go to `/dead/<uid>`. `changes` are merged in.
fn guarded(uid: &str, sink: &Sink, changes: &Value) -> Value {
    let mut entry = subscriber(uid, sink);
    let dead_letter_sink = json!({ "uri": format!("{}/dead/{uid}", sink.url()) });
    entry["delivery"] = json!({ "retry": 2, "backoffDelay": "PT0.2S", "deadLetterSink": dead_letter_sink });
    json_patch::merge(&mut entry, changes);
    entry
}

/// The destination, code and data with which the event "1" reaches a subscriber's dead-letter sink.
async fn dead_letter(sink: &Sink, uid: &str) -> Result<(String, String, String)> {
    let letter = arrival(sink, &format!("/dead/{uid}"), "1").await?;
    ensure!(letter.body == "data of 1" && letter.header("prefer").is_none(), "{letter:?}");
    let header = |name| letter.header(name).map(str::to_owned).context(name);
    let data = String::from_utf8(BASE64.decode(header("ce-knativeerrordata")?.as_bytes())?)?;
    Ok((header("ce-knativeerrordest")?.replace(sink.url(), ""), header("ce-knativeerrorcode")?, data))
}

fn gaps(attempts: &[Received]) -> Vec<Duration> {
    attempts.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

async fn expect_count(controller: &Controller, metric: &str, uid: &str, count: u32) -> Result {
    controller.expect_metric(&format!(r#"channel_events_{metric}_total{{subscription="cre-sub-{uid}"}}"#), count).await
}

#[tokio::test]
async fn failures_are_retried_as_asked_and_then_dead_lettered_with_their_cause_or_dropped_aloud() -> Result {
    let (world, sink, closed) = (World::start().await?, Sink::start().await?, Port::reserve()?);
    let controller = world.launcher().set("defaultOptions.park=false").start().await?;
    sink.respond(by_path);
    let at = |path: &str| format!("{}/{path}", sink.url());
    let subscribers = [
        guarded("failing", &sink, &json!({})),
        guarded("rejecting", &sink, &json!({})),
        guarded("moved", &sink, &json!({})),
        guarded("busy", &sink, &json!({ "delivery": { "retry": 1, "retryAfterMax": "PT1S" } })),
        guarded("hanging", &sink, &json!({ "delivery": { "retry": 1, "timeout": "PT0.3S" } })),
        guarded("closed", &sink, &json!({ "subscriberUri": closed.url() })),
        json!({ "uid": "refused", "subscriberUri": at("rejecting/unguarded") }),
        json!({ "uid": "spent", "subscriberUri": at("failing/unguarded"), "delivery": { "retry": 1 } }),
        guarded(
            "stuck",
            &sink,
            &json!({
                "subscriberUri": at("rejecting/stuck"),
                "delivery": { "retry": 0, "deadLetterSink": { "uri": at("rejecting/dead") } },
            }),
        ),
    ];
    world.send(&address(&world.channel("orders", json!({ "subscribers": subscribers })).await?)?, "1").await?;

    let cause = |path: &str, code: &str, data: &str| (path.to_owned(), code.to_owned(), data.to_owned());
    assert_eq!(dead_letter(&sink, "failing").await?, cause("/failing", "500", &"e".repeat(768)));
    assert_eq!(dead_letter(&sink, "rejecting").await?, cause("/rejecting", "400", "no thanks"));
    assert_eq!(dead_letter(&sink, "moved").await?, cause("/moved", "307", ""));
    assert_eq!(dead_letter(&sink, "busy").await?, cause("/busy", "429", ""));
    assert_eq!(
        dead_letter(&sink, "hanging").await?,
        cause("/hanging", "500", "dispatch error: no answer within 300ms")
    );
    assert!(dead_letter(&sink, "closed").await?.2.contains("refused"));
    let attempts = |path| requests(&sink, path, "1");
    assert_eq!(["/failing", "/rejecting", "/moved", "/busy"].map(|path| attempts(path).len()), [3, 1, 6, 2]);
    let waits = [gaps(&attempts("/failing")), gaps(&attempts("/busy"))].concat();
    assert!(waits.iter().zip([200, 400, 1000]).all(|(wait, least)| wait.as_millis() >= least), "{waits:?}");
    expect_count(&controller, "retried", "failing", 2).await?;
    expect_count(&controller, "dead_lettered", "failing", 1).await?;

    for (uid, reason) in [("refused", "rejected"), ("spent", "exhausted")] {
        controller.expect_metric(&format!(r#"channel_events_dropped_total{{reason="{reason}"}}"#), 1).await?;
        assert!(controller.expect_log(&format!(r#""reason":"{reason}""#)).await?.contains(uid));
    }

    // A dead-letter sink that fails keeps the event in the broker until it is repaired.
    eventually(async || attempts("/rejecting/dead").get(2).map(drop).context("not retried")).await?;
    controller.expect_metric("channel_backlog_events", 1).await?;
    let repaired = guarded("stuck", &sink, &json!({ "subscriberUri": at("rejecting/stuck") }));
    world.channels.patch("orders", json!({ "spec": { "subscribers": [repaired] } })).await?;
    assert_eq!(dead_letter(&sink, "stuck").await?.0, "/rejecting/stuck");
    assert_eq!(attempts("/rejecting/stuck").len(), 1);
    Ok(())
}

#[tokio::test]
async fn only_an_event_without_202_is_a_reply_and_a_failed_reply_is_retried_alone() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    sink.respond(by_path);
    let at = |path: &str| format!("{}/{path}", sink.url());
    let replying_to = |uid, reply| guarded(uid, &sink, &json!({ "replyUri": at(reply) }));
    let subscribers = [
        replying_to("replying", "replies"),
        replying_to("accepting", "never"),
        replying_to("chatting", "never"),
        replying_to("boasting", "never"),
        guarded("unheard", &sink, &json!({ "subscriberUri": at("replying/unheard"), "replyUri": at("failing") })),
        guarded("unasked", &sink, &json!({ "subscriberUri": at("replying/unasked") })),
    ];
    let url = address(&world.channel("orders", json!({ "subscribers": subscribers })).await?)?;

    world.event(&url, "1").header("traceparent", "trace").body("data of 1").send().await?.error_for_status()?;

    let reply = arrival(&sink, "/replies", "reply").await?;
    let headers = ["traceparent", "knative-hop", "set-cookie", "prefer"].map(|name| reply.header(name));
    assert_eq!((headers, &reply.body[..]), ([Some("trace"), Some("1"), None, None], &b"answer"[..]));
    assert!(dead_letter(&sink, "boasting").await?.2.contains("over the limit"));
    assert_eq!(dead_letter(&sink, "unheard").await?.0, "/failing");
    assert_eq!((requests(&sink, "/replying/unheard", "1").len(), requests(&sink, "/failing", "reply").len()), (1, 3));
    controller.expect_metric("channel_events_delivered_total", 4).await?;
    assert!(sink.received().iter().all(|request| request.uri != "/never"));
    Ok(())
}

#[tokio::test]
async fn a_waiting_reply_is_dropped_when_its_url_is_removed() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    sink.respond(by_path);
    let mut entry = subscriber("replying", &sink);
    entry["replyUri"] = json!(format!("{}/failing", sink.url()));
    let url = address(&world.channel("orders", json!({ "subscribers": [entry] })).await?)?;
    world.send(&url, "1").await?;
    arrival(&sink, "/failing", "reply").await?;

    world.channels.patch("orders", json!({ "spec": { "subscribers": [subscriber("replying", &sink)] } })).await?;
    controller.expect_metric("channel_events_delivered_total", 1).await?;
    assert!(requests(&sink, "/replying", "reply").is_empty());
    Ok(())
}

#[tokio::test]
async fn waiting_events_hold_up_no_others_and_are_retried_until_their_retention_ends() -> Result {
    const POISONED: usize = 200;
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    sink.respond(
        async |request| if request.header("ce-id") == Some("good") { StatusCode::OK } else { StatusCode::NOT_FOUND },
    );
    let url = address(&world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?)?;

    for number in 0..POISONED {
        world.send(&url, &number.to_string()).await?;
    }
    world.send(&url, "good").await?;

    arrival(&sink, "/a", "good").await?;
    eventually(async || requests(&sink, "/a", "0").get(2).map(drop).context("not retried twice")).await?;
    let waits = gaps(&requests(&sink, "/a", "0"));
    assert!(waits[0] >= Duration::from_secs(1) && waits[1] >= Duration::from_secs(2), "{waits:?}");
    expect_count(&controller, "parked", "a", 0).await?;

    world.pulls.patch("cre-sub-a", json!({ "spec": { "retentionDuration": "10s" } })).await?;
    controller.expect_metric("channel_events_parked_total", POISONED.try_into()?).await?;
    controller.expect_metric("channel_backlog_events", 0).await
}

/// Terminates TLS in front of `sink`.
async fn tls_in_front_of(sink: &Sink, authority: &Authority) -> Result<(String, AbortOnDropHandle<()>)> {
    let certificate = CertificateDer::from_pem_slice(authority.certificate.as_bytes())?;
    let config = rustls::ServerConfig::builder_with_provider(Arc::clone(
        rustls::crypto::CryptoProvider::get_default().context("no provider")?,
    ))
    .with_safe_default_protocol_versions()?
    .with_no_client_auth()
    .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(authority.key.as_bytes())?)?;
    let (acceptor, listener) =
        (tokio_rustls::TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let (url, behind) = (format!("https://{}", listener.local_addr()?), sink.url().replace("http://", ""));
    let server = tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, behind) = (acceptor.accept(stream), TcpStream::connect(behind.clone()));
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut handshake.await?, &mut behind.await?).await });
        }
    });
    Ok((url, AbortOnDropHandle::new(server)))
}

#[tokio::test]
async fn certificates_count_for_their_own_subscriber_and_loopback_needs_its_flag() -> Result {
    let (world, sink, authority) = (World::start().await?, Sink::start().await?, Authority::generate()?);
    let (https, _server) = tls_in_front_of(&sink, &authority).await?;
    let controller = world.launcher().start().await?;
    let secure = |uid: &str, ca: Option<&str>| {
        guarded(uid, &sink, &json!({ "subscriberUri": format!("{https}/{uid}"), "subscriberCACerts": ca }))
    };
    let subscribers = [
        secure("trusting", Some(&authority.ca)),
        secure("wary", None),
        secure("misled", Some(&Authority::generate()?.ca)),
    ];

    world.send(&address(&world.channel("orders", json!({ "subscribers": subscribers })).await?)?, "1").await?;

    arrival(&sink, "/trusting", "1").await?;
    for uid in ["wary", "misled"] {
        assert!(dead_letter(&sink, uid).await?.2.contains("certificate"), "{uid}");
    }

    drop(controller);
    let before = sink.received().len();
    let strict = world.launcher().set("allowLoopbackDestinations=false").start().await?;
    world.expect_subscriber("orders", "trusting", "False", "--allow-loopback-destinations").await?;
    world.send(&door(&strict, "orders")?, "2").await?;
    strict.expect_metric("channel_backlog_events", 3).await?;
    assert_eq!(sink.received().len(), before);
    Ok(())
}
