//! What producers are told, and what the memory broker keeps.

use std::time::Duration;

use futures::future::try_join_all;
use http::{Method, StatusCode};
use serde_json::json;
use testkit::{CancellationToken, Context, Nats, Proxy, Result, Signal, Sink, Verdict, ensure, eventually};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::Instant,
};

use crate::world::{World, address, arrival, door, expect_status, subscriber};

#[tokio::test]
async fn events_arrive_as_they_were_sent_and_anything_else_gets_a_clear_answer() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().set("ingress.maxEventSize=100k").start().await?;
    let mut as_json = subscriber("json", &sink);
    as_json["delivery"] = json!({ "format": "json" });
    let url =
        address(&world.channel("orders", json!({ "subscribers": [subscriber("binary", &sink), as_json] })).await?)?;
    let structured =
        |body: &str| world.http.post(&url).header("content-type", "application/cloudevents+json").body(body.to_owned());

    let passed = [
        ("ce-subject", "100% größe"),
        ("ce-time", "2020-01-02T03:04:05.0+02:00"),
        ("traceparent", "t"),
        ("baggage", "b"),
    ];
    let data: Vec<u8> = (0..=u8::MAX).cycle().take(100_000).collect();
    let request =
        passed.iter().fold(world.event(&url, "1"), |request, &(name, value)| request.header(name, value.as_bytes()));
    expect_status(request.bearer_auth("secret").body(data.clone()), StatusCode::ACCEPTED).await?;
    let arrived = arrival(&sink, "/binary", "1").await?;
    for (name, value) in passed.into_iter().chain([("prefer", "reply"), ("kn-namespace", "default")]) {
        assert_eq!(arrived.header(name), Some(value));
    }
    assert_eq!((arrived.header("authorization"), arrived.header("content-type")), (None, None));
    assert_eq!(arrived.body, data);

    let older = r#"{"specversion":"0.3","id":"2","source":"/s","type":"t","n":7,"data":{"b":1.10, "a":1e400}}"#;
    expect_status(structured(older), StatusCode::ACCEPTED).await?;
    let arrived = arrival(&sink, "/binary", "2").await?;
    assert_eq!((arrived.header("ce-specversion"), arrived.header("ce-n")), (Some("0.3"), Some("7")));
    assert_eq!(arrived.body, r#"{"b":1.10, "a":1e400}"#);
    assert!(sink.expect(4).await?.iter().any(|request| request.uri == "/json" && request.body == older));

    let refused = [
        (world.http.post(&url).body("{}"), StatusCode::BAD_REQUEST, "no CloudEvent"),
        (world.event(&url, ""), StatusCode::BAD_REQUEST, "id is required"),
        (structured("{"), StatusCode::BAD_REQUEST, "JSON"),
        (
            world.event(&url, "3").header("content-type", "application/cloudevents-batch+protobuf"),
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "format is not supported",
        ),
        (world.event(&url, "3").header("content-encoding", "gzip"), StatusCode::UNSUPPORTED_MEDIA_TYPE, "Encoding"),
        (world.event(&url, "3").header("ce-time", "2026-12-26 10:00:00"), StatusCode::BAD_REQUEST, "attribute time"),
        (world.http.get(&url), StatusCode::METHOD_NOT_ALLOWED, "POST"),
        (world.event(&format!("{url}-not"), "3"), StatusCode::NOT_FOUND, "no channel"),
    ];
    for (request, status, cause) in refused {
        let answer = expect_status(request, status).await?;
        assert!(answer.contains(cause), "{answer}");
    }
    let options = world.http.request(Method::OPTIONS, &url).send().await?;
    assert_eq!((options.status(), options.headers()["allow"].to_str()?), (StatusCode::OK, "POST, OPTIONS"));
    assert_eq!(options.headers()["webhook-allowed-origin"], "*");

    // The answer comes although no byte of the body does.
    let mut stream = TcpStream::connect(controller.flag("--ingress-bind-address")?).await?;
    stream.write_all(b"POST /default/orders HTTP/1.1\r\ncontent-length: 100001\r\n\r\n").await?;
    let status_line = BufReader::new(stream).lines().next_line().await?;
    assert_eq!(status_line.as_deref(), Some("HTTP/1.1 413 Payload Too Large"));

    controller.expect_metric(r#"channel_events_received_total{channel="orders"}"#, 2).await?;
    controller.expect_metric("channel_delivery_latency_seconds_count", 4).await?;
    controller.expect_metric(r#"channel_requests_refused_total{code="400"}"#, 4).await
}

#[tokio::test]
async fn a_cache_that_is_behind_or_an_api_server_that_is_down_turns_no_event_away() -> Result {
    let (mut world, sink, nats) = (World::start().await?, Sink::start().await?, Nats::start().await?);
    let proxy = Proxy::start(&world.cluster).await?;
    let launcher = world.launcher_on(&nats).set("leaderElection.enabled=true");
    let launcher =
        launcher.set("leaderElection.leaseDuration=6s,leaderElection.renewDeadline=4s,leaderElection.retryPeriod=1s");
    let leader = launcher.start().await?;
    leader.expect_metric("leader_election_master_status", 1).await?;
    let standby = launcher.through(&proxy).start().await?;

    proxy.pause_watches("google.com");
    world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?;
    let url = door(&standby, "orders")?;
    let reads = || standby.requests().map(|all| all.iter().filter(|request| request.verb == "get").count());
    let (ids, before): (Vec<_>, _) = ((0..100).map(|number| number.to_string()).collect(), reads()?);
    try_join_all(ids.iter().map(|id| world.send(&url, id))).await?;
    sink.expect(ids.len()).await?;
    assert!((1..ids.len() / 2).contains(&(reads()? - before)), "requests share their reads");
    proxy.intercept(|_| Verdict::Refuse(StatusCode::INTERNAL_SERVER_ERROR));
    expect_status(world.event(&url, "unknown"), StatusCode::SERVICE_UNAVAILABLE).await?;
    proxy.heal();
    standby.expect_metric(r#"channel_backlog_events{channel="orders"}"#, 0).await?;
    standby.settle().await?;

    world.cluster.stop_api_server();
    leader.expect_metric("leader_election_master_status", 0).await?;
    for (replica, id) in [(&leader, "via-leader"), (&standby, "via-standby")] {
        world.send(&door(replica, "orders")?, id).await?;
        arrival(&sink, "/a", id).await?;
        assert_eq!(replica.probe("/readyz").await?.0, 200);
        expect_status(world.event(&door(replica, "absent")?, id), StatusCode::SERVICE_UNAVAILABLE).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_full_channel_says_429_drops_nothing_and_drains_on_sigterm() -> Result {
    let (world, sink, release) = (World::start().await?, Sink::start().await?, CancellationToken::new());
    let mut controller = world.launcher().set("memory.channelSize=200k").start().await?;
    let stalled = Sink::start().await?;
    stalled.respond({
        let release = release.clone();
        move |_| release.clone().cancelled_owned()
    });
    let subscribers = [subscriber("stalled", &stalled), subscriber("quick", &sink)];
    let full = address(&world.channel("full", json!({ "subscribers": subscribers })).await?)?;
    let other = address(&world.channel("other", json!({ "subscribers": [subscriber("other", &sink)] })).await?)?;

    let mut accepted = 0;
    let (refusal, held) = loop {
        let started = Instant::now();
        let response = world.event(&full, &accepted.to_string()).body(vec![0; 1000]).send().await?;
        if response.status() != StatusCode::ACCEPTED {
            break (response, started.elapsed());
        }
        accepted += 1;
        ensure!(accepted <= 200, "the channel has no limit");
    };
    assert_eq!((refusal.status(), refusal.headers()["retry-after"].to_str()?), (StatusCode::TOO_MANY_REQUESTS, "1"));
    assert!(held > Duration::from_millis(500) && accepted > 100, "{held:?} {accepted}");
    sink.expect(accepted).await?;
    assert_eq!(stalled.expect(64).await?.len(), 64, "one subscriber gets no more requests at once");
    world.send(&other, "elsewhere").await?;
    arrival(&sink, "/other", "elsewhere").await?;
    eventually(async || {
        let used = controller.metric(r#"channel_storage_used_bytes{channel="full"}"#).await?.context("no sample")?;
        ensure!((198_000.0..=200_000.0).contains(&used), "{used}");
        Ok(())
    })
    .await?;

    controller.process().signal(Signal::TERM)?;
    controller.expect_log("shutting down").await?;
    release.cancel();
    assert!(controller.process().exited().await?.success());
    assert_eq!(stalled.received().len(), accepted);
    Ok(())
}

#[tokio::test]
async fn a_standby_builds_its_own_memory_topics_and_names_what_it_loses_at_exit() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let launcher = world.launcher().set("leaderElection.enabled=true").arg("--graceful-shutdown-timeout=1s");
    let leader = launcher.start().await?;
    world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?;
    let mut standby = launcher.start().await?;
    sink.respond(async |_| StatusCode::SERVICE_UNAVAILABLE);

    world.send(&door(&standby, "orders")?, "1").await?;

    arrival(&sink, "/a", "1").await?;
    assert_eq!(leader.metric("leader_election_master_status").await?, Some(1.0));
    standby.stop().await?;
    assert!(standby.expect_log("still held").await?.contains(r#""events":1"#));
    Ok(())
}
