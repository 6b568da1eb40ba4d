//! `channel events`, and `channel inspect` without a name.

use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Controller, Result, Sink, ensure, eventually};

use crate::{
    picky::Picky,
    world::{Switched, World, address, expect_status, inspect, on_each_broker, subscriber},
};

/// Waits until a search of `orders` finds these, each as `<id> <subscriber> <state>`, and returns the table.
async fn expect_found(controller: &Controller, flags: &[&str], expected: &[&str]) -> Result<String> {
    eventually(async || {
        let output = controller.ask("events", &[&["default/orders"], flags].concat()).await?;
        let rows = output.stdout.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
        let mut found: Vec<_> = rows.map(|cells| [cells[1], cells[5], cells[6]].join(" ")).collect();
        found.sort();
        ensure!(output.code == Some(0) && found == expected, "{flags:?}: {output:?}");
        Ok(output.stdout)
    })
    .await
}

#[tokio::test]
async fn a_search_shows_how_far_each_event_has_come_for_each_subscriber() -> Result {
    on_each_broker(&["disk", "nats"], "", async |world, controller| {
        let (billing, down, audit) = (Picky::rejecting(&["2"]).await?, Switched::start().await?, Sink::start().await?);
        let spec = json!({
            "replayWindow": "1h",
            "subscribers": [subscriber("billing", &billing.sink), subscriber("down", &down.sink), subscriber("audit", &audit)],
            "subscriberOptions": [{ "uid": "audit", "filters": [{ "exact": { "subject": "4711" } }] }],
        });
        let url = address(&world.channel("orders", spec).await?)?;
        let send = async |id: &str, order: u32| {
            let event = world.event(&url, id).header("ce-subject", order).header("content-type", "application/json");
            expect_status(event.body(json!({ "order": order }).to_string()), StatusCode::ACCEPTED).await
        };
        send("1", 4711).await?;
        let between = Timestamp::now().to_string();
        send("2", 4712).await?;

        let first = ["1 audit finished", "1 billing finished", "1 down waiting"];
        let second = ["2 audit filtered", "2 billing parked", "2 down waiting"];
        let cases: [(&[&str], &[&str]); 9] = [
            (&[], &[first, second].concat()),
            (&["--id", "1"], &first),
            (&["--subject", "4712", "--type", "test"], &second),
            (&["--type", "other"], &[]),
            (&["--since", &between], &second),
            (&["--since", "1h", "--subscriber", "billing"], &["1 billing finished", "2 billing parked"]),
            (&["--state", "Parked,filtered"], &["2 audit filtered", "2 billing parked"]),
            (&["--filter", "cel: data.order == 4711"], &first),
            (&["--filter", "cesql: subject > 4711"], &second),
        ];
        for (flags, expected) in cases {
            expect_found(controller, flags, expected).await?;
        }

        let parked = expect_found(controller, &["--state", "parked"], &["2 billing parked"]).await?;
        assert!(parked.contains(r"answered 403 Forbidden: no such \u{1b}[2Jorder"), "{parked}");
        eventually(async || {
            let waiting = expect_found(controller, &["--id", "1", "--state", "waiting"], &["1 down waiting"]).await?;
            ensure!(waiting.contains(" failed attempts, next in "), "{waiting}");
            Ok(())
        })
        .await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn the_json_of_a_search_can_be_posted_again_and_no_output_moves_the_terminal() -> Result {
    let world = World::start().await?;
    let (controller, sink) = (world.launcher().start().await?, Sink::start().await?);
    let spec = json!({ "subscribers": [subscriber("a", &sink)], "subscriberOptions": [{ "paused": true }] });
    let url = address(&world.channel("orders", spec).await?)?;
    let bodies: [(&str, &[u8]); 3] = [
        ("application/json", "{\"note\": \"\u{9b}2J\"}".as_bytes()),
        ("application/octet-stream", b"\xff\x00"),
        ("text/plain", b"\x1b[2J\r\n"),
    ];
    for (id, (content_type, body)) in bodies.into_iter().enumerate() {
        let event = world.event(&url, &id.to_string()).header("content-type", content_type).body(body);
        expect_status(event, StatusCode::ACCEPTED).await?;
    }

    let table = controller.ask("events", &["default/orders", "--data"]).await?;
    assert!(table.stdout.contains(r"\u{1b}[2J\r\n") && table.stderr == "events searched: 3\n", "{table:?}");
    let batch = controller.ask("events", &["default/orders", "-o", "json"]).await?.stdout;
    assert!(!format!("{}{batch}", table.stdout).contains(['\u{1b}', '\u{9b}', '\r']));

    let copy = address(&world.channel("copy", json!({ "subscribers": [subscriber("b", &sink)] })).await?)?;
    let request = world.http.post(copy).header("content-type", "application/cloudevents-batch+json").body(batch);
    expect_status(request, StatusCode::ACCEPTED).await?;
    let mut received = sink.expect(3).await?;
    received.sort_by_key(|request| request.header("ce-id").map(str::to_owned));
    assert_eq!(serde_json::from_slice::<Value>(&received[0].body)?, json!({ "note": "\u{9b}2J" }));
    assert_eq!([&received[1].body[..], &received[2].body[..]], [bodies[1].1, bodies[2].1]);
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_a_search_is_named() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().start().await?;
    world.channel("orders", json!({})).await?;

    let cases: [(&[&str], &str); 5] = [
        (&["orders"], "expected NAMESPACE/NAME"),
        (&["default/order"], "there is no Channel default/order"),
        (&["default/orders", "--subscriber", "biling"], "has no subscriber biling"),
        (&["default/orders", "--filter", "exakt: {id: a}"], "exakt"),
        (&["default/orders", "--since", "yesterday"], "expected a duration"),
    ];
    for (arguments, cause) in cases {
        let output = controller.ask("events", arguments).await?;
        assert!(output.code != Some(0) && output.stderr.contains(cause), "{output:?}");
    }
    Ok(())
}

#[tokio::test]
async fn inspect_without_a_name_lists_every_channel_worst_first() -> Result {
    let world = World::start().await?;
    let controller = world.launcher().start().await?;
    let (healthy, picky, down) = (Sink::start().await?, Picky::rejecting(&["1"]).await?, Switched::start().await?);
    for (name, sink) in [("a", &healthy), ("b", &down.sink), ("c", &picky.sink)] {
        let subscribers = [subscriber(&format!("{name}-healthy"), &healthy), subscriber(name, sink)];
        world.send(&address(&world.channel(name, json!({ "subscribers": subscribers })).await?)?, "1").await?;
    }

    eventually(async || {
        let table = inspect(&controller, &[]).await?.stdout;
        let rows = table.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
        let rows: Vec<_> = rows.map(|cells| [cells[0], cells[2]]).collect();
        let expected = [["default/b", "Failing"], ["default/c", "Incomplete"], ["default/a", "Delivering"]];
        ensure!(rows == expected, "{table}");
        Ok(())
    })
    .await
}
