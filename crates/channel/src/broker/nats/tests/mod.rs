//! The broker suite against a real server, and what only JetStream does.

mod access;
mod cluster;
mod limits;

use std::{fs, time::Duration};

use async_nats::jetstream;
use clap::Parser;
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use serde::Serialize;
use serde_json::{Value, json};
use testkit::{Context, Nats, NatsSetup, Result, Tool, ensure, eventually, workspace_root};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{
    NatsArgs, NatsBroker,
    api::{stream_name, subject},
};
use crate::{
    broker::{
        Broker,
        suite::{self, Fixture, next, take},
    },
    model::{
        event::{InvalidEvent, sample},
        storage::broker::{BrokerError, BrokerSubscription, BrokerTopic},
    },
};

#[derive(Parser)]
#[command(args_override_self = true)]
struct Flags {
    #[arg(long)]
    broker: Option<String>,
    #[command(flatten)]
    nats: NatsArgs,
}

/// A client of `nats`, which may not have connected yet.
async fn client(nats: &Nats, flags: &[String]) -> Fixture {
    let own =
        ["test".to_owned(), format!("--nats-url={}", nats.url()), format!("--nats-stream-replicas={}", nats.size())];
    let (broker, task) = NatsBroker::new(&Flags::parse_from(own.iter().chain(flags)).nats).await.unwrap();
    Fixture::new(broker, AbortOnDropHandle::new(tokio::spawn(task)))
}

async fn reachable(broker: &dyn Broker) -> Result {
    let topic = BrokerTopic { namespace: "probe".to_owned(), id: "probe".to_owned(), ..BrokerTopic::default() };
    eventually(async || {
        let answer = broker.ensure_topic(&topic, false).await;
        ensure!(answer == Err(BrokerError::TopicMissing), "{answer:?}");
        Ok(())
    })
    .await
}

async fn connected(nats: &Nats, flags: &[String]) -> Fixture {
    let fixture = client(nats, flags).await;
    reachable(&*fixture.broker).await.unwrap();
    if nats.size() > 1 {
        // A new cluster has a leader before that knows of all its peers.
        let probe = fixture.topic("probe");
        eventually(async || Ok(fixture.broker.ensure_topic(&probe, true).await?)).await.unwrap();
        fixture.broker.delete_topic(&probe).await.unwrap();
    }
    fixture
}

fn setup(tool: Tool) -> NatsSetup {
    NatsSetup { tool, ..NatsSetup::default() }
}

/// The configuration that gives every client exactly the permissions that the docs list.
fn permissions() -> Result<String> {
    let docs = fs::read_to_string(workspace_root().join("docs/channel-nats.md"))?;
    let listed = docs.split("```text\n").nth(1).and_then(|rest| rest.split("```").next()).context("no permissions")?;
    Ok(format!("authorization {{ users: [{{\nuser: a\npassword: a\n{listed}}}] }}\nno_auth_user: a"))
}

async fn suite_fixture(setup: NatsSetup, flags: &[&str]) -> Fixture {
    let nats = Nats::start_as(&setup).await.unwrap();
    let size = format!("--nats-stream-max-size={}", suite::TOPIC_LIMIT);
    let flags: Vec<_> = flags.iter().map(|&flag| flag.to_owned()).chain([size]).collect();
    connected(&nats, &flags).await.keeping(nats)
}

async fn fixture() -> Fixture {
    suite_fixture(NatsSetup { configuration: permissions().unwrap(), ..NatsSetup::default() }, &[]).await
}

suite::every_broker!(fixture().await);
suite::bounded_broker!(fixture().await);
suite::replaying_broker!(fixture().await);

mod on_a_current_server {
    use super::*;

    async fn fixture() -> Fixture {
        let configuration = permissions().unwrap().replace("_INBOX", "answers.quintet");
        let setup = NatsSetup { configuration, jetstream: "domain: hub".to_owned(), ..setup(Tool::NatsServerCurrent) };
        suite_fixture(setup, &["--nats-domain=hub", "--nats-inbox-prefix=answers.quintet"]).await
    }

    suite::every_broker!(fixture().await);
    suite::bounded_broker!(fixture().await);
    suite::replaying_broker!(fixture().await);

    #[tokio::test]
    async fn another_domain_is_not_reached() -> Result {
        let nats = Nats::start_as(&NatsSetup { jetstream: "domain: hub".to_owned(), ..setup(Tool::NatsServerCurrent) })
            .await?;
        let fixture = client(&nats, &["--nats-domain=edge".to_owned()]).await;
        eventually(async || {
            let answer = fixture.broker.ensure_topic(&fixture.topic("orders"), true).await;
            ensure!(format!("{answer:?}").contains("nothing serves $JS.edge.API"), "{answer:?}");
            Ok(())
        })
        .await
    }
}

/// Publishes `count` small events, and returns their ids in order.
async fn numbered(fixture: &Fixture, topic: &BrokerTopic, count: usize) -> Vec<String> {
    let ids: Vec<_> = (0..count).map(|number| format!("{number:04}")).collect();
    fixture.publish(topic, &ids.iter().map(String::as_str).collect::<Vec<_>>()).await;
    ids
}

/// An administrator, who reads and edits what we have made.
struct Admin(jetstream::Context);

impl Admin {
    async fn of(nats: &Nats) -> Result<Self> {
        Ok(Self(jetstream::new(async_nats::connect(nats.url()).await?)))
    }

    async fn call(&self, subject: &str, request: impl Serialize) -> Result<Value> {
        let answer: Value = self.0.request(subject.to_owned(), &request).await?;
        ensure!(answer["error"].is_null(), "{answer}");
        Ok(answer)
    }

    async fn stream(&self, topic: &BrokerTopic) -> Result<Value> {
        Ok(self.call(&format!("STREAM.INFO.{}", stream_name(topic)), json!({})).await?["config"].take())
    }

    async fn consumer(&self, BrokerSubscription { topic, id }: &BrokerSubscription) -> Result<Value> {
        Ok(self.call(&format!("CONSUMER.INFO.{}.{id}", stream_name(topic)), json!({})).await?["config"].take())
    }

    async fn edit_stream(&self, topic: &BrokerTopic, changes: Value) -> Result {
        let mut config = self.stream(topic).await?;
        json_patch::merge(&mut config, &changes);
        self.call(&format!("STREAM.UPDATE.{}", stream_name(topic)), config).await.map(drop)
    }

    async fn edit_consumer(&self, subscription: &BrokerSubscription, changes: Value) -> Result {
        let (mut config, stream) = (self.consumer(subscription).await?, stream_name(&subscription.topic));
        json_patch::merge(&mut config, &changes);
        let request = json!({ "stream_name": stream, "config": config });
        self.call(&format!("CONSUMER.CREATE.{stream}.{}", subscription.id), request).await.map(drop)
    }
}

#[tokio::test]
async fn what_was_stored_or_leased_survives_a_killed_server() -> Result {
    let mut nats = Nats::start().await?;
    let fixture = connected(&nats, &[]).await;
    let subscription = fixture.subscribed("orders").await;
    fixture.publish(&subscription.topic, &["1", "2"]).await;
    let mut receiver = fixture.receive(&subscription).await;
    let leased = next(&mut receiver).await;

    nats.kill();
    let refusal = fixture.broker.publish(&subscription.topic, &sample("2", b"")).await;
    assert!(matches!(refusal, Err(BrokerError::Unavailable(_))), "{refusal:?}");
    drop((leased, receiver));
    nats.restart().await?;
    reachable(&*fixture.broker).await?;

    let mut receiver = fixture.receive(&subscription).await;
    let mut missing = vec!["1", "2"];
    while !missing.is_empty() {
        let taken = take(&mut receiver, 1).await;
        missing.retain(|&id| id != taken[0]);
    }
    Ok(())
}

#[tokio::test]
async fn messages_read_ahead_keep_their_leases_and_large_ones_come_in_several_batches() -> Result {
    let fixture = {
        let nats = Nats::start().await?;
        connected(&nats, &[]).await.keeping(nats)
    };
    let subscription = fixture.subscribed("orders").await;
    let ids: Vec<_> = (0..9).map(|number| number.to_string()).collect();
    for id in &ids {
        fixture.broker.publish(&subscription.topic, &sample(id, &vec![0; 400_000])).await?;
    }
    let mut receiver = fixture.receive(&subscription).await;

    tokio::time::sleep(fixture.settings.ack_deadline * 3 / 2).await;

    assert_eq!(take(&mut receiver, ids.len()).await, ids);
    Ok(())
}

#[tokio::test]
async fn stuck_subscribers_hold_a_bounded_amount_and_stop_no_small_events() -> Result {
    let nats = Nats::start().await?;
    let fixture = connected(&nats, &[]).await;
    let (first, healthy) = (fixture.subscribed("large").await, fixture.subscribed("small").await);
    let mut stuck = Vec::new();
    for number in 0..100 {
        let subscription = fixture.subscribe(&first.topic, &format!("stuck-{number}")).await;
        stuck.push(fixture.receive(&subscription).await);
    }
    for id in ["1", "2"] {
        fixture.broker.publish(&first.topic, &sample(id, &vec![0; 1_000_000])).await?;
    }
    let mut arrivals: FuturesUnordered<_> = stuck.iter_mut().map(next).collect();
    let mut held = Vec::from_iter(arrivals.next().await);

    // The server answers one connection in order, so it has answered the stuck receivers by the time that these arrive.
    let small_events = async {
        let ids = numbered(&fixture, &healthy.topic, 1000).await;
        assert_eq!(take(&mut fixture.receive(&healthy).await, ids.len()).await, ids);
    };
    held.extend(arrivals.take_until(small_events).collect::<Vec<_>>().await);
    assert!(held.len() <= 32, "{} messages of 1 MB were read", held.len());
    Ok(())
}

#[tokio::test]
async fn many_subscribers_get_large_events_over_one_unbroken_connection() -> Result {
    let mut nats = Nats::start().await?;
    let fixture = connected(&nats, &[]).await;
    let (topic, mut receivers) = (fixture.topic("orders"), Vec::new());
    for number in 0..100 {
        receivers.push(fixture.receive(&fixture.subscribe(&topic, &format!("reader-{number}")).await).await);
    }
    let ids = ["1", "2", "3", "4", "5"];
    let publish = async {
        for id in ids {
            fixture.broker.publish(&topic, &sample(id, &vec![0; 900_000])).await.unwrap();
        }
    };
    let read = receivers.into_iter().map(async |mut receiver| take(&mut receiver, ids.len()).await);

    let ((), taken) = tokio::join!(publish, join_all(read));

    assert!(taken.iter().all(|taken| *taken == ids));
    assert!(!nats.process().output().contains("Slow Consumer"));
    Ok(())
}

#[tokio::test]
async fn a_large_message_that_was_given_back_returns_to_an_idle_reader() -> Result {
    let fixture = fixture().await;
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;
    fixture.broker.publish(&subscription.topic, &sample("large", &vec![0; 900_000])).await?;
    let large = next(&mut receiver).await;
    fixture.publish(&subscription.topic, &["small"]).await;
    assert_eq!(take(&mut receiver, 1).await, ["small"]);
    assert!(timeout(Duration::from_millis(500), receiver.next()).await.is_err());

    drop(large);

    assert_eq!(take(&mut receiver, 1).await, ["large"]);
    Ok(())
}

#[tokio::test]
async fn streams_and_consumers_follow_their_settings_and_foreign_messages_are_read() -> Result {
    let nats = Nats::start().await?;
    let subscription = connected(&nats, &[]).await.subscribed("orders").await;
    let flags = ["--nats-stream-max-age=1m", "--nats-stream-max-size=2Mi"].map(str::to_owned);
    let mut fixture = connected(&nats, &flags).await;
    fixture.settings.ack_deadline = Duration::from_secs(45);

    fixture.broker.ensure_topic(&subscription.topic, true).await?;
    fixture.broker.ensure_subscription(&subscription, fixture.settings).await?;

    let peer = Admin::of(&nats).await?.0;
    let stream = peer.get_stream(stream_name(&subscription.topic)).await?;
    let config = &stream.cached_info().config;
    assert_eq!(config.max_age, Duration::from_mins(1));
    assert_eq!(fixture.broker.usage(&subscription.topic).await.map(|usage| usage.limit), Some(2 << 20));
    assert_eq!(stream.consumer_info(&subscription.id).await?.config.ack_wait, Duration::from_secs(45));

    peer.publish(subject(&subscription.topic), "plain text".into()).await?.await?;
    assert_eq!(next(&mut fixture.receive(&subscription).await).await.event, Err(InvalidEvent::NotAnEvent));
    Ok(())
}
