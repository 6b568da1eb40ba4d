//! The steps of `docs/incidents.md` that find, redrive and discard one event on the bus.

use std::future::ready;

use http::StatusCode;
use jiff::Timestamp;
use serde_json::json;
use testkit::{Controller, Result, Sink, ensure, eventually};

use crate::{
    bus::{launcher, start},
    world::{ORDERS, Producer},
};

/// Waits until a command of `channel` prints `text`, and returns all that it has printed.
async fn expect_printed(channel: &Controller, command: &str, arguments: &[&str], text: &str) -> Result<String> {
    eventually(async || {
        let output = channel.ask(command, arguments).await?;
        ensure!(output.stdout.contains(text), "{output:?}");
        Ok(output.stdout)
    })
    .await
}

#[tokio::test]
async fn one_event_is_found_one_redriven_and_one_discarded_by_the_name_of_the_kyma_subscription() -> Result {
    let ((world, channel), billing) = (start().await?, Sink::start().await?);
    let controller = launcher(&world).start().await?;
    let (subscriptions, producer) = (world.subscriptions("shop"), Producer::of(&controller)?);
    world.cluster.namespace("shop").await?;
    world.activate("shop", "shop", "shop").await?;
    world.subscribe_with("shop", "billing", json!({ "endpoint": billing.url() })).await?;
    subscriptions.expect_condition("billing", "is-ready", "True").await?;
    billing.respond(|_| ready((StatusCode::BAD_REQUEST, "unknown currency")));
    for (id, order) in [("e1", "4711"), ("e2", "4712"), ("e3", "4713")] {
        let headers = [
            ("ce-specversion", "1.0"),
            ("ce-id", id),
            ("ce-source", "shop"),
            ("ce-type", ORDERS),
            ("ce-subject", order),
        ];
        assert_eq!(producer.post("/publish", &headers, order).await?.0, 202);
    }
    channel.expect_metric("channel_parked_events", 3).await?;
    billing.respond(|_| ready(StatusCode::OK));

    expect_printed(&channel, "inspect", &[], "shop/billing   Incomplete").await?;
    let found = expect_printed(&channel, "events", &["shop/billing", "--subject", "4711", "--data"], " e1 ").await?;
    let [_, row, data] = found.lines().collect::<Vec<_>>()[..] else { panic!("{found}") };
    assert!(row.contains("shop/billing   parked") && row.ends_with("400 Bad Request: unknown currency"), "{row}");
    assert_eq!(data.trim(), "4711");

    for (action, id, outcome) in
        [("redriveBefore", "e1", "sent 1, and left 2 parked"), ("discardBefore", "e2", "dropped 1")]
    {
        let now = Timestamp::now();
        let options = format!("{{{action}: {now}, only: [exact: {{id: {id}}}]}}");
        let annotations = json!({ "quintet.internal/options": options });
        subscriptions.patch("billing", json!({ "metadata": { "annotations": annotations } })).await?;
        let line = format!("shop/billing: {action} {now} {outcome}");
        expect_printed(&channel, "inspect", &["shop/billing"], &line).await?;
    }

    let left = expect_printed(&channel, "events", &["shop/billing"], " e3 ").await?;
    assert_eq!(left.lines().count(), 2, "{left}");
    let redriven = billing.received().split_off(3);
    assert_eq!(redriven.iter().map(|request| request.header("ce-id")).collect::<Vec<_>>(), [Some("e1")]);
    Ok(())
}
