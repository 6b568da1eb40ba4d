//! A cluster of three servers.

use std::time::Duration;

use serde_json::json;
use testkit::{Context, Nats, NatsSetup, Result, Tool, ensure, eventually};
use tokio::time::{Instant, timeout};

use super::{Admin, connected, numbered, setup};
use crate::{
    broker::{
        nats::api::stream_name,
        suite::{Fixture, take},
    },
    model::{
        event::sample,
        storage::broker::{BrokerError, BrokerSubscription},
    },
};

/// A cluster that has a stream of one replica, and a client that wants three.
async fn outgrown(tool: Tool) -> Result<(Nats, Fixture, BrokerSubscription, Vec<String>)> {
    let nats = Nats::start_as(&NatsSetup { servers: 3, ..setup(tool) }).await?;
    let single = connected(&nats, &["--nats-stream-replicas=1".to_owned()]).await;
    let subscription = single.subscribed("orders").await;
    let ids = numbered(&single, &subscription.topic, 20).await;
    let fixture = connected(&nats, &[]).await;
    Ok((nats, fixture, subscription, ids))
}

async fn emptied(fixture: &Fixture, subscription: &BrokerSubscription) -> Result {
    eventually(async || {
        let usage = fixture.broker.usage(&subscription.topic).await.context("no answer")?;
        ensure!(usage.used == 0, "{usage:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn more_replicas_work_or_are_refused_with_the_reason() -> Result {
    let (nats, fixture, subscription, ids) = outgrown(Tool::NatsServer).await?;

    let answer = fixture.broker.ensure_topic(&subscription.topic, true).await;

    if Admin::of(&nats).await?.0.client().is_server_compatible(2, 10, 0) {
        answer?;
    } else {
        assert!(matches!(&answer, Err(BrokerError::Refused(why)) if why.contains("upgrade NATS")), "{answer:?}");
    }
    assert_eq!(take(&mut fixture.receive(&subscription).await, ids.len()).await, ids);
    emptied(&fixture, &subscription).await
}

#[tokio::test]
async fn a_stream_gains_replicas_and_its_reader_outlasts_a_killed_leader() -> Result {
    let (mut nats, fixture, subscription, ids) = outgrown(Tool::NatsServerCurrent).await?;
    let admin = Admin::of(&nats).await?;
    fixture.broker.ensure_topic(&subscription.topic, true).await?;
    let consumer = format!("{}.{}", stream_name(&subscription.topic), subscription.id);
    // The leader must not be the server that we are connected to, or the lost connection would tell the reader.
    let leader = eventually(async || {
        let cluster = &admin.call(&format!("CONSUMER.INFO.{consumer}"), json!({})).await?["cluster"];
        ensure!([0, 1].iter().all(|&peer| cluster["replicas"][peer]["current"] == true), "{cluster}");
        let leader: usize = cluster["leader"].as_str().context("no leader")?.trim_start_matches("nats-").parse()?;
        if leader == 0 {
            admin.call(&format!("CONSUMER.LEADER.STEPDOWN.{consumer}"), json!({})).await?;
        }
        ensure!(leader != 0, "the first server leads");
        Ok(leader)
    })
    .await?;
    let mut receiver = fixture.receive(&subscription).await;
    assert_eq!(take(&mut receiver, ids.len()).await, ids);
    emptied(&fixture, &subscription).await?;

    nats.kill_server(leader);

    let killed = Instant::now();
    // An event that was sent to the killed server gets no answer, so the producer does not wait long for one.
    eventually(async || {
        let event = sample("after", b"");
        let answer = timeout(Duration::from_secs(1), fixture.broker.publish(&subscription.topic, &event)).await?;
        assert!(matches!(answer, Ok(()) | Err(BrokerError::Unavailable(_))), "an election passed for {answer:?}");
        Ok(answer?)
    })
    .await?;
    let stored = killed.elapsed();
    assert_eq!(take(&mut receiver, 1).await, ["after"]);
    eprintln!("after the kill, an event was stored in {stored:?} and delivered in {:?}", killed.elapsed());
    Ok(())
}
