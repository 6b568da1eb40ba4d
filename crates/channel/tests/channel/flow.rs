//! Subscribers that are overrun, come back, or hold up others.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use http::StatusCode;
use serde_json::{Value, json};
use testkit::{Context, Port, Result, Sink, ensure, eventually};
use tokio::{sync::Semaphore, time::sleep};

use crate::world::{Switched, address, arrival, door, ids, on_each_broker, requests, subscriber};

const BROKERS: [&str; 2] = ["disk", "nats"];

fn with_delivery(uid: &str, sink: &Sink, delivery: Value) -> Value {
    let mut entry = subscriber(uid, sink);
    entry["delivery"] = delivery;
    entry
}

#[tokio::test]
async fn a_small_subscriber_gets_all_of_a_burst() -> Result {
    on_each_broker(&BROKERS, "", async |world, controller| {
        let (sink, workers) = (Sink::start().await?, Arc::new(Semaphore::new(4)));
        sink.respond(move |_| {
            let worker = Arc::clone(&workers).try_acquire_owned();
            async move {
                let Ok(_worker) = worker else { return StatusCode::TOO_MANY_REQUESTS };
                sleep(Duration::from_millis(200)).await;
                StatusCode::OK
            }
        });
        let entry = with_delivery("small", &sink, json!({ "retry": 10, "backoffDelay": "PT0.05S" }));
        let url = address(&world.channel("burst", json!({ "subscribers": [entry] })).await?)?;

        world.send_all(&url, &ids(300)).await?;

        controller.expect_metric(r#"channel_events_delivered_total{channel="burst"}"#, 300).await?;
        // Without a limit on the requests at once, nearly every event would use up its 11 attempts.
        let requests = sink.received().len();
        ensure!(requests < 900, "300 events took {requests} requests");
        Ok(())
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_subscriber_that_returns_gets_its_backlog_before_it_is_due() -> Result {
    on_each_broker(&BROKERS, "", async |world, _| {
        let down = Switched::start().await?;
        let entry = with_delivery("late", &down.sink, json!({ "retry": 1, "backoffDelay": "PT1H" }));
        world
            .send_all(&address(&world.channel("outage", json!({ "subscribers": [entry] })).await?)?, &ids(100))
            .await?;
        // Every event has failed once, and a few probes have used up no retry.
        down.sink.expect(103).await?;

        down.set_up(true);

        down.expect_taken("/late", &ids(100)).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_loop_ends_with_its_event_parked() -> Result {
    on_each_broker(&BROKERS, "", async |world, controller| {
    let sink = Sink::start().await?;
    sink.respond(async |request| {
        let status = if request.uri.path() == "/rejecting" { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        (status, [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "/s"), ("ce-type", "t")])
    });
    let own = |name| door(controller, name);
    let cases = [
        (
            "replies",
            json!({ "uid": "replying", "subscriberUri": format!("{}/replying", sink.url()), "replyUri": own("replies")? }),
        ),
        ("letters", with_delivery("rejecting", &sink, json!({ "deadLetterSink": { "uri": own("letters")? } }))),
        ("direct", json!({ "uid": "direct", "subscriberUri": own("direct")? })),
    ];
    for (name, entry) in cases {
        world.send(&address(&world.channel(name, json!({ "subscribers": [entry] })).await?)?, "1").await?;
        controller
            .expect_metric(&format!(r#"channel_events_parked_total{{channel="{name}"}}"#), 1)
            .await?;
        controller.expect_metric(&format!(r#"channel_events_received_total{{channel="{name}"}}"#), 256).await?;
    }
    assert_eq!(requests(&sink, "/replying", "1").len(), 256);
    Ok(())
}).await.map(drop)
}

#[tokio::test]
async fn large_events_that_always_fail_let_good_ones_pass() -> Result {
    on_each_broker(&BROKERS, "", async |world, _| {
        let sink = Sink::start().await?;
        sink.respond(
            async |request| if request.body.len() > 100 { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK },
        );
        let entry = with_delivery("picky", &sink, json!({ "backoffDelay": "PT1M" }));
        let url = address(&world.channel("poisoned", json!({ "subscribers": [entry] })).await?)?;
        for id in ids(36) {
            world.send_until_accepted(&url, &format!("bad-{id}"), 1_000_000).await?;
        }

        world.send_all(&url, &ids(50)).await?;

        for id in ids(50) {
            arrival(&sink, "/picky", &id).await?;
        }
        // An edit has the waiting events read from the broker again.
        world.pulls.patch("cre-sub-picky", json!({ "spec": { "retentionDuration": "1h" } })).await?;
        let again =
            eventually(async || requests(&sink, "/picky", "bad-0").get(1).cloned().context("not tried again")).await?;
        ensure!(again.body == vec![0; 1_000_000], "the event came back changed");
        world.channels.delete("poisoned").await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn many_dead_subscribers_do_not_hold_up_a_healthy_one() -> Result {
    on_each_broker(&BROKERS, "", async |world, _| {
    let (sink, closed) = (Sink::start().await?, Port::reserve()?);
    let dead = |uid: &String| json!({ "uid": format!("dead-{uid}"), "subscriberUri": closed.url(), "delivery": { "backoffDelay": "PT1H" } });
    let subscribers: Vec<_> = ids(100).iter().map(dead).chain([subscriber("healthy", &sink)]).collect();
    let url = address(&world.channel("crowded", json!({ "subscribers": subscribers })).await?)?;

    for id in ids(2) {
        world.send_until_accepted(&url, &id, 1_000_000).await?;
    }

    try_join_all(ids(2).iter().map(|id| arrival(&sink, "/healthy", id))).await.map(drop)
}).await.map(drop)
}
