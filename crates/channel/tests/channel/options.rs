//! A subscriber's filters and limits, and mistakes in them.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Result, Sink};
use tokio::time::sleep;

use crate::world::{World, address, arrival, expect_status, ids, requests, subscriber, subscription};

const ANNOTATION: &str = "quintet.internal/options";

fn with_options(sink: &Sink, options: &Value) -> Value {
    json!({ "subscribers": [subscriber("a", sink)], "subscriberOptions": [options] })
}

#[tokio::test]
async fn filters_apply_to_one_subscriber_in_both_formats_and_misses_are_counted() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    let filters = json!([{ "prefix": { "type": "order." } }, { "not": { "exact": { "source": "/test" } } }]);
    let options = json!([{ "uid": "audit", "filters": filters }]);
    let spec =
        json!({ "subscribers": [subscriber("audit", &sink), subscriber("all", &sink)], "subscriberOptions": options });
    let channel = world.channel("orders", spec).await?;
    assert_eq!(channel["status"]["subscribers"][0]["options"], json!({ "filters": filters }));

    let url = address(&channel)?;
    world.send(&url, "other type").await?;
    for (id, source) in [("passes", "/shop"), ("from a test", "/test")] {
        let event = json!({ "specversion": "1.0", "id": id, "source": source, "type": "order.paid" });
        let request = world.http.post(&url).header("content-type", "application/cloudevents+json");
        expect_status(request.body(event.to_string()), StatusCode::ACCEPTED).await?;
    }

    controller.expect_metric("channel_events_filtered_total", 2).await?;
    controller.expect_metric("channel_events_delivered_total", 4).await?;
    controller.expect_metric("channel_backlog_events", 0).await?;
    assert_eq!(requests(&sink, "/audit", "passes").len(), 1);
    Ok(())
}

#[tokio::test]
async fn expressions_route_on_content_and_a_slip_parks_the_event_until_it_is_mended() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    let filters = |cel: &str| json!([{ "cesql": "type LIKE 'order.%' AND priority > 3" }, { "cel": cel }]);
    let spec = with_options(&sink, &json!({ "filters": filters("data.total > 1000") }));
    let url = address(&world.channel("orders", spec).await?)?;
    for (id, priority, data) in [
        ("large", 4, json!({ "total": 1000.5 })),
        ("small", 4, json!({ "total": 1000 })),
        ("unimportant", 3, json!({ "total": 2000 })),
        ("without", 4, json!("no total")),
        ("quoted", 4, json!({ "total": "98765" })),
    ] {
        let event = json!({ "specversion": "1.0", "id": id, "source": "/", "type": "order.paid", "priority": priority, "data": data });
        let request = world.http.post(&url).header("content-type", "application/cloudevents+json");
        expect_status(request.body(event.to_string()), StatusCode::ACCEPTED).await?;
    }
    arrival(&sink, "/a", "large").await?;
    controller.expect_metric("channel_events_filtered_total", 3).await?;
    let line = controller.expect_log("parked an event").await?;
    assert!(line.contains("filter: cel: > does not take string and int") && !line.contains("98765"), "{line}");

    world.channels.patch("orders", with_spec(&sink, &json!({ "filters": filters("data.total >") }))).await?;
    world.expect_subscriber("orders", "a", "False", "filters[1].cel: line 1, column 13").await?;
    let mended = json!({ "filters": filters("double(data.total) > 1000"), "redriveBefore": Timestamp::now() });
    world.channels.patch("orders", with_spec(&sink, &mended)).await?;
    arrival(&sink, "/a", "quoted").await?;
    assert_eq!(sink.received().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_small_subscriber_gets_no_more_than_its_concurrency_and_its_rate() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let _controller = world.launcher().start().await?;
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    sink.respond({
        let counts = Arc::clone(&counts);
        move |_| {
            let counts = Arc::clone(&counts);
            async move {
                let [at_once, most] = &*counts;
                most.fetch_max(at_once.fetch_add(1, Relaxed) + 1, Relaxed);
                sleep(Duration::from_millis(50)).await;
                at_once.fetch_sub(1, Relaxed);
                StatusCode::OK
            }
        }
    });
    let url = address(&world.channel("orders", with_options(&sink, &json!({ "maxConcurrency": 3 }))).await?)?;
    world.send_all(&url, &ids(40)).await?;
    sink.expect(40).await?;
    assert_eq!(counts[1].load(Relaxed), 3);

    world.channels.patch("orders", with_spec(&sink, &json!({ "maxRate": 10 }))).await?;
    world.all_ready("orders").await?;
    let started = Instant::now();
    world.send_all(&url, &ids(21)).await?;
    sink.expect(61).await?;
    assert!(started.elapsed() >= Duration::from_millis(1900), "{:?}", started.elapsed());
    Ok(())
}

fn with_spec(sink: &Sink, options: &Value) -> Value {
    json!({ "spec": with_options(sink, options) })
}

#[tokio::test]
async fn client_errors_are_retried_on_request() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    let count = AtomicUsize::new(0);
    sink.respond(move |_| {
        ready(if count.fetch_add(1, Relaxed) == 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK })
    });
    let channel = world.channel("orders", with_options(&sink, &json!({ "retryClientErrors": true }))).await?;
    world.send(&address(&channel)?, "1").await?;
    controller.expect_metric("channel_events_delivered_total", 1).await
}

#[tokio::test]
async fn a_mistake_is_refused_or_named_on_the_subscriber_whose_events_wait() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().start().await?;
    let url = address(&world.channel("orders", with_options(&sink, &json!({}))).await?)?;
    let refused = [
        json!({ "maxRate": 0 }),
        json!({ "maxConcurrency": 5_000_000_000_u64 }),
        json!({ "replayFrom": "yesterday" }),
        json!({ "filters": [{ "exact": { "a": "b" }, "prefix": { "a": "b" } }] }),
    ];
    for options in refused {
        assert!(world.channels.patch("orders", with_spec(&sink, &options)).await.is_err(), "{options}");
    }

    let named = [
        (json!({ "filters": [{ "exakt": { "type": "test" } }] }), "filters[0].exakt"),
        (json!({ "filters": [{ "not": { "exact": { "type": "" } } }] }), "the value of type is empty"),
        (json!({ "replayFrom": "2026-12-01T08:00:00Z" }), "the memory broker does not replay"),
    ];
    for (options, cause) in &named {
        world.channels.patch("orders", with_spec(&sink, options)).await?;
        world.expect_subscriber("orders", "a", "False", cause).await?;
        world.send(&url, "1").await?;
    }
    controller.expect_metric("channel_backlog_events", 3).await?;
    assert!(sink.received().is_empty());

    world.channels.patch("orders", with_spec(&sink, &json!({}))).await?;
    sink.expect(3).await.map(drop)
}

#[tokio::test]
async fn a_mistake_in_the_annotation_holds_events_back_and_the_channels_item_wins() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let controller = world.launcher().set("bindSubscriptions=true").start().await?;
    let options = json!([{ "name": "billing", "maxRate": 5 }]);
    let url = address(&world.channel("orders", json!({ "subscriberOptions": options })).await?)?;
    let billing = world.subscriptions.create(subscription("billing", "orders", &sink)).await?;
    world.subscriptions.expect_condition("billing", "Ready", "True").await?;
    let annotate = async |text: &str| {
        world.subscriptions.patch("billing", json!({ "metadata": { "annotations": { ANNOTATION: text } } })).await
    };

    annotate("pasued: true").await?;
    world.expect_subscriber("orders", &crate::world::text(&billing["metadata"]["uid"])?, "False", "pasued").await?;
    world.send(&url, "1").await?;
    controller.expect_metric("channel_backlog_events", 1).await?;
    assert!(sink.received().is_empty());

    annotate("maxRate: 100\r\npark: true\r\n").await?;
    arrival(&sink, "/billing", "1").await?;
    world
        .channels
        .expect("orders", "/status/subscribers/0/options", json!({ "maxRate": 5, "park": true }))
        .await
        .map(drop)
}
