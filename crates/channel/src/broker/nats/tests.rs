//! The broker suite against a real server, and what only JetStream does.

use std::{fs, time::Duration};

use clap::Parser;
use futures::future::join_all;
use testkit::{Authority, Nats, Result, ensure, eventually};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{NatsArgs, NatsBroker, stream_name, subject};
use crate::{
    broker::{
        Broker,
        suite::{self, Fixture, next, take},
    },
    model::{
        broker::{BrokerError, Topic},
        event::{InvalidEvent, sample},
    },
};

#[derive(Parser)]
struct Flags {
    #[arg(long)]
    broker: Option<String>,
    #[command(flatten)]
    nats: NatsArgs,
}

/// A client of `nats`, which may not have connected yet.
async fn client(nats: &Nats, flags: &[String]) -> Fixture {
    let own = ["test".to_owned(), format!("--nats-url={}", nats.url())];
    let (broker, task) = NatsBroker::new(&Flags::parse_from(own.iter().chain(flags)).nats).await.unwrap();
    Fixture::new(broker, AbortOnDropHandle::new(tokio::spawn(task)))
}

async fn reachable(broker: &dyn Broker) -> Result {
    let topic = Topic { namespace: "probe".to_owned(), id: "probe".to_owned(), ..Topic::default() };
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
    fixture
}

async fn fixture() -> Fixture {
    let nats = Nats::start().await.unwrap();
    connected(&nats, &[format!("--nats-stream-max-size={}", suite::TOPIC_LIMIT)]).await.keeping(nats)
}

suite::every_broker!(fixture().await);
suite::bounded_broker!(fixture().await);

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
    let first_message = async |receiver| timeout(Duration::from_secs(2), next(receiver)).await.ok();
    let held: Vec<_> = join_all(stuck.iter_mut().map(first_message)).await.into_iter().flatten().collect();
    assert!((1..=32).contains(&held.len()), "{} messages of 1 MB were read", held.len());

    let ids: Vec<_> = (0..1000).map(|number| format!("{number:03}")).collect();
    fixture.publish(&healthy.topic, &ids.iter().map(String::as_str).collect::<Vec<_>>()).await;
    assert_eq!(take(&mut fixture.receive(&healthy).await, ids.len()).await, ids);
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

    let peer = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let stream = peer.get_stream(stream_name(&subscription.topic)).await?;
    let config = &stream.cached_info().config;
    assert_eq!((config.max_age, config.max_bytes), (Duration::from_mins(1), 2 << 20));
    assert_eq!(stream.consumer_info(&subscription.id).await?.config.ack_wait, Duration::from_secs(45));

    peer.publish(subject(&subscription.topic), "plain text".into()).await?.await?;
    assert_eq!(next(&mut fixture.receive(&subscription).await).await.event, Err(InvalidEvent::NotAnEvent));
    Ok(())
}

#[tokio::test]
async fn tls_with_a_client_certificate_and_each_kind_of_shared_secret_work() -> Result {
    let (authority, directory) = (Authority::generate()?, tempfile::tempdir()?);
    let file = |name: &str, text: &str| {
        let path = directory.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let (ca, certificate, key) =
        (file("ca", &authority.ca), file("crt", &authority.certificate), file("key", &authority.key));
    let tls = format!("tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true }}");
    let tls_flags = [
        format!("--nats-ca-file={ca}"),
        format!("--nats-certificate-file={certificate}"),
        format!("--nats-key-file={key}"),
    ];
    let secret = file("secret", "\u{feff}hunter2\r\n");
    let methods = [
        ("token: hunter2", vec![format!("--nats-token-file={secret}")]),
        (
            "user: me, password: hunter2",
            vec![format!("--nats-username-file={}", file("user", "me\n")), format!("--nats-password-file={secret}")],
        ),
    ];
    for (authorization, flags) in methods {
        let nats = Nats::start_with(&format!("{tls}\nauthorization {{ {authorization} }}")).await?;

        let subscription = connected(&nats, &[&tls_flags[..], &flags].concat()).await.subscribed("orders").await;

        for lacking in [&tls_flags[..], &flags] {
            let refusal = client(&nats, lacking).await.broker.ensure_topic(&subscription.topic, false).await;
            assert!(matches!(refusal, Err(BrokerError::Unavailable(_))), "{refusal:?}");
        }
    }
    Ok(())
}
