//! Servers, accounts and administrators that set limits and settings of their own.

use std::{cmp::Reverse, time::Duration};

use serde_json::json;
use testkit::{Nats, NatsSetup, Result, Tool, ensure, eventually};
use tokio::time::timeout;

use super::{Admin, connected, numbered, setup};
use crate::{
    broker::{
        nats::api::stream_name,
        suite::{next, take},
    },
    model::{
        event::sample,
        storage::broker::{BrokerError, BrokerTopic},
    },
};

const LIMITS: &str = "limits { max_ack_pending: 1000, max_request_batch: 5 }";
const VERSIONS: [Tool; 2] = [Tool::NatsServer, Tool::NatsServerCurrent];

#[tokio::test]
async fn a_backlog_is_read_without_an_error_or_a_pause() -> Result {
    let nats = Nats::start_as(&setup(Tool::NatsServerCurrent)).await?;
    let fixture = connected(&nats, &[]).await;
    let subscription = fixture.subscribed("orders").await;
    let ids = numbered(&fixture, &subscription.topic, 5000).await;

    assert_eq!(take(&mut fixture.receive(&subscription).await, ids.len()).await, ids);
    Ok(())
}

#[tokio::test]
async fn consumers_fit_the_servers_limits_and_outlive_limits_that_come_later() -> Result {
    for tool in VERSIONS {
        let mut nats = Nats::start_as(&NatsSetup { servers: 1, ..setup(tool) }).await?;
        let mut fixture = connected(&nats, &[]).await;
        let earlier = fixture.subscribed("earlier").await;
        // The last release gave every consumer this value.
        Admin::of(&nats).await?.edit_consumer(&earlier, json!({ "max_ack_pending": 100_000 })).await?;
        fixture.broker.ensure_subscription(&earlier, fixture.settings).await?;
        let ids = numbered(&fixture, &earlier.topic, 300).await;

        nats.configure(&NatsSetup { jetstream: LIMITS.to_owned(), ..setup(tool) })?;
        nats.restart().await?;
        super::reachable(&*fixture.broker).await?;
        let later = fixture.subscribed("later").await;
        numbered(&fixture, &later.topic, 300).await;
        fixture.settings.ack_deadline *= 2;

        for subscription in [earlier, later] {
            assert!(!fixture.broker.ensure_subscription(&subscription, fixture.settings).await?.created);
            assert_eq!(take(&mut fixture.receive(&subscription).await, ids.len()).await, ids);
            assert_eq!(Admin::of(&nats).await?.consumer(&subscription).await?["max_ack_pending"], 1000);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_reader_follows_limits_that_change_under_it() -> Result {
    let nats = Nats::start_as(&setup(Tool::NatsServerCurrent)).await?;
    let (fixture, admin) = (connected(&nats, &[]).await, Admin::of(&nats).await?);
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;

    let limits = json!({ "max_batch": 2, "max_bytes": 4096, "max_expires": 500_000_000 });
    admin.edit_consumer(&subscription, limits).await?;

    let mut ids = numbered(&fixture, &subscription.topic, 100).await;
    fixture.broker.publish(&subscription.topic, &sample("large", &vec![0; 900_000])).await?;
    ids.push("large".to_owned());
    assert_eq!(take(&mut receiver, ids.len()).await, ids);
    assert!(timeout(Duration::from_secs(1), receiver.next()).await.is_err(), "an idle reader must not fail");
    Ok(())
}

#[tokio::test]
async fn empty_streams_reserve_nothing_and_any_can_grow_to_its_limit() -> Result {
    for tool in VERSIONS {
        let nats = Nats::start_as(&NatsSetup { store: "3MB", servers: 1, ..setup(tool) }).await?;
        let (fixture, admin) =
            (connected(&nats, &["--nats-stream-max-size=1Mi".to_owned()]).await, Admin::of(&nats).await?);
        let subscription = fixture.subscribed("orders").await;
        // The last release reserved each stream's size.
        admin.edit_stream(&subscription.topic, json!({ "max_bytes": 1 << 20 })).await?;
        fixture.broker.ensure_topic(&subscription.topic, true).await?;
        assert_eq!(admin.stream(&subscription.topic).await?["max_bytes"], -1);

        // Their limits add up to a hundred times the store, and their list takes two pages.
        for number in 0..300 {
            fixture
                .broker
                .ensure_topic(&BrokerTopic { id: number.to_string(), ..subscription.topic.clone() }, true)
                .await?;
        }

        assert_eq!(fixture.fill(&subscription.topic).await.len(), 52);
        assert_eq!(fixture.broker.list_topics().await?.len(), 301);
    }
    Ok(())
}

#[tokio::test]
async fn a_lower_size_limit_deletes_nothing_also_where_the_account_demands_a_reservation() -> Result {
    let demanding = "accounts { A { jetstream { max_bytes_required: true }, users: [{ user: a, password: a }] } }\n\
                     no_auth_user: a";
    for configuration in ["", demanding] {
        let nats = Nats::start_as(&NatsSetup {
            configuration: configuration.to_owned(),
            servers: 1,
            ..setup(Tool::NatsServerCurrent)
        })
        .await?;
        let before = connected(&nats, &["--nats-stream-max-size=1Mi".to_owned()]).await;
        let subscription = before.subscribed("orders").await;
        let accepted = before.fill(&subscription.topic).await;

        let after = connected(&nats, &["--nats-stream-max-size=100Ki".to_owned()]).await;
        after.broker.ensure_topic(&subscription.topic, true).await?;

        assert_eq!(after.broker.publish(&subscription.topic, &sample("more", b"")).await, Err(BrokerError::Full));
        assert_eq!(take(&mut after.receive(&subscription).await, accepted.len()).await, accepted);
    }
    Ok(())
}

#[tokio::test]
async fn settings_that_are_not_ours_stay_when_ours_change() -> Result {
    let nats = Nats::start_as(&setup(Tool::NatsServerCurrent)).await?;
    let (subscription, admin) = (connected(&nats, &[]).await.subscribed("orders").await, Admin::of(&nats).await?);
    admin.edit_stream(&subscription.topic, json!({ "compression": "s2", "metadata": { "team": "a" } })).await?;
    admin.edit_consumer(&subscription, json!({ "max_ack_pending": 50, "metadata": { "team": "b" } })).await?;

    let mut fixture = connected(&nats, &["--nats-stream-max-age=1m".to_owned()]).await;
    fixture.settings.ack_deadline = Duration::from_secs(45);
    fixture.broker.ensure_topic(&subscription.topic, true).await?;
    fixture.broker.ensure_subscription(&subscription, fixture.settings).await?;

    let (stream, consumer) = (admin.stream(&subscription.topic).await?, admin.consumer(&subscription).await?);
    assert_eq!(stream["name"], stream_name(&subscription.topic));
    assert_eq!(
        json!([stream["max_age"], stream["compression"], stream["metadata"]["team"]]),
        json!([60_000_000_000_u64, "s2", "a"])
    );
    assert_eq!(
        json!([consumer["ack_wait"], consumer["max_ack_pending"], consumer["metadata"]["team"]]),
        json!([45_000_000_000_u64, 50, "b"])
    );
    Ok(())
}

#[tokio::test]
async fn an_event_arrives_though_max_payload_was_lowered_below_it() -> Result {
    for tool in VERSIONS {
        let with = |limit| NatsSetup { configuration: format!("max_payload: {limit}"), servers: 1, ..setup(tool) };
        let mut nats = Nats::start_as(&with("4MB")).await?;
        let mut fixture = connected(&nats, &[]).await;
        let subscriptions = [fixture.subscribed("unordered").await, fixture.subscribed("ordered").await];
        let sizes = [3_000_000, 100_000, 1];
        for subscription in &subscriptions {
            for size in sizes {
                fixture.broker.publish(&subscription.topic, &sample("1", &vec![0; size])).await?;
            }
        }

        nats.configure(&with("64KB"))?;
        nats.restart().await?;
        let too_large = async || {
            let answer = fixture.broker.publish(&subscriptions[0].topic, &sample("1", &vec![0; 100_000])).await;
            ensure!(answer == Err(BrokerError::TooLarge), "{answer:?}");
            Ok(())
        };
        super::reachable(&*fixture.broker).await?;
        eventually(too_large).await?;

        for (subscription, ordered) in subscriptions.iter().zip([false, true]) {
            fixture.settings.ordered = ordered;
            let (mut receiver, mut read_again) = (fixture.receive(subscription).await, Vec::new());
            for _ in sizes {
                let mut message = next(&mut receiver).await;
                read_again.extend(message.receipt.reread().await?.map(|event| event.body().len()));
                message.receipt.ack();
            }
            read_again.sort_by_key(|&size| Reverse(size));
            assert_eq!(read_again, sizes);
        }
    }
    Ok(())
}
