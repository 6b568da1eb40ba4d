//! The limits that users and servers set, and what a broker refuses.

use futures::TryStreamExt;
use http::StatusCode;
use serde_json::json;
use testkit::{Context, Controller, Nats, NatsSetup, Port, Result, Sink, ensure, eventually};

use crate::world::{World, address, arrival, expect_status, on_each_broker, subscriber};

#[tokio::test]
async fn a_full_channel_that_replies_to_itself_empties() -> Result {
    let scenario = async |world: &World, controller: &Controller| {
        let sink = Sink::start().await?;
        sink.respond(async |event| {
            let status = if event.header("ce-type") == Some("reply") { StatusCode::ACCEPTED } else { StatusCode::OK };
            let reply = [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "/tests"), ("ce-type", "reply")];
            (status, reply, vec![0; 20_000])
        });
        let url = address(&world.channel("orders", json!({ "maxSize": "210k" })).await?)?;
        let entry = json!({ "uid": "a", "subscriberUri": sink.url(), "replyUri": url });
        let spec = json!({ "subscribers": [entry], "subscriberOptions": [{ "paused": true }] });
        world.channels.patch("orders", json!({ "spec": spec })).await?;
        world.expect_subscriber("orders", "a", "True", "").await?;
        let accepted = world.fill(&url, 20_000).await?;

        world.channels.patch("orders", json!({ "spec": { "subscriberOptions": null } })).await?;

        sink.expect(2 * accepted.len()).await?;
        controller.expect_metric("channel_storage_used_bytes", 0).await
    };
    on_each_broker(&["disk", "memory", "nats"], "", scenario).await.map(drop)
}

#[tokio::test]
async fn limits_and_refusals_on_jetstream_are_kept_and_shown() -> Result {
    let (world, mut nats) = (World::start().await?, Nats::start().await?);
    let controller = world.launcher_on(&nats).set("nats.inboxPrefix=answers").start().await?;
    max_size_lowers_a_channels_limit(&world, &controller).await?;
    a_lost_stream_that_is_not_ours_to_make_costs_few_writes(&world, &controller, &nats).await?;
    a_pull_that_keeps_being_refused_shows_in_the_status(&world, &mut nats).await
}

async fn max_size_lowers_a_channels_limit(world: &World, controller: &Controller) -> Result {
    for size in [json!("1.5Gi"), json!("64mb"), json!(0)] {
        let refused = world.channels.create(json!({ "metadata": { "name": "x" }, "spec": { "maxSize": size } })).await;
        let error = refused.err().with_context(|| format!("{size} was taken"))?;
        assert!(format!("{error:#}").contains("such as 65536"), "{error:#}");
    }
    let closed = Port::reserve()?;
    let dead = json!({ "uid": "dead", "subscriberUri": closed.url() });
    let url = address(&world.channel("small", json!({ "maxSize": "100k", "subscribers": [dead] })).await?)?;
    let limit = r#"channel_storage_limit_bytes{channel="small"}"#;
    controller.expect_metric(limit, 100_000).await?;

    assert_eq!(world.fill(&url, 9_000).await?.len(), 10);
    expect_status(world.event(&url, "large").body(vec![0; 100_000]), StatusCode::PAYLOAD_TOO_LARGE).await?;

    world.channels.patch("small", json!({ "spec": { "maxSize": 5_000_000_000_u64 } })).await?;
    controller.expect_metric(limit, 256 << 20).await?;
    world.send_until_accepted(&url, "large", 100_000).await?;
    world.channels.delete("small").await?;
    world.channels.expect_gone("small").await
}

async fn a_lost_stream_that_is_not_ours_to_make_costs_few_writes(
    world: &World,
    controller: &Controller,
    nats: &Nats,
) -> Result {
    let topic = |name, policy| json!({ "metadata": { "name": name }, "spec": { "topic": "lent", "propagationPolicy": policy } });
    world.topics.create(topic("owner", "CreateNoDelete")).await?;
    world.topics.expect_condition("owner", "Ready", "True").await?;
    world.topics.delete("owner").await?;
    world.topics.expect_gone("owner").await?;
    world.topics.create(topic("user", "NoCreateNoDelete")).await?;
    world.topics.expect_condition("user", "Ready", "True").await?;
    let url = address(&world.topics.get("user").await?)?;
    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let mut streams = jetstream.streams();
    while let Some(stream) = streams.try_next().await? {
        jetstream.delete_stream(&stream.config.name).await?;
    }
    controller.settle().await?;
    let (writes, warnings) = (controller.writes()?.len(), controller.log().matches("cannot store").count());

    for id in 0..100 {
        expect_status(world.event(&url, &id.to_string()), StatusCode::SERVICE_UNAVAILABLE).await?;
    }

    world.topics.expect_condition("user", "Ready", "False").await?;
    controller.settle().await?;
    let (writes, warnings) =
        (controller.writes()?.len() - writes, controller.log().matches("cannot store").count() - warnings);
    ensure!(writes <= 8 && (1..=3).contains(&warnings), "{writes} writes and {warnings} warnings");
    eprintln!("a lost stream and 100 events cost {writes} writes and {warnings} warnings");
    Ok(())
}

async fn a_pull_that_keeps_being_refused_shows_in_the_status(world: &World, nats: &mut Nats) -> Result {
    let sink = Sink::start().await?;
    let url = address(&world.channel("orders", json!({ "subscribers": [subscriber("a", &sink)] })).await?)?;
    let permissions = r#"{ publish: { deny: "$JS.API.CONSUMER.MSG.NEXT.>" }, subscribe: "answers.>" }"#;
    let configuration =
        format!("authorization {{ users: [{{ user: a, password: a, permissions: {permissions} }}] }}\nno_auth_user: a");
    nats.configure(&NatsSetup { configuration, ..NatsSetup::default() })?;
    nats.restart().await?;

    world.expect_subscriber("orders", "a", "False", "CONSUMER.MSG.NEXT").await?;
    eventually(async || world.send(&url, "waiting").await).await?;

    nats.configure(&NatsSetup::default())?;
    nats.restart().await?;
    arrival(&sink, "/a", "waiting").await?;
    world.expect_subscriber("orders", "a", "True", "").await.map(drop)
}
