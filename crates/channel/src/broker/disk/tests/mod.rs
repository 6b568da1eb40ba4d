//! The broker suite on disk, and what only this broker does.

mod damage;
mod fuzz;
mod pages;
mod power_loss;
mod restart;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::join_all;
use serde_json::json;
use tempfile::tempdir;

use super::{
    DiskBroker, DrainingBroker, Sizes,
    backend::{Opener, plain_file},
    check_total,
    error::DiskError,
    store,
    volume::{self, Volume},
};
use crate::{
    api,
    broker::{
        Message, Sieve,
        limits::Limits,
        memory::MemoryBroker,
        suite::{self, Fixture, next, take, until},
    },
    model::{
        event::{filter::Filters, sample},
        storage::broker::{BrokerError, BrokerSubscription, BrokerTopic},
    },
};

const UNLIMITED: Limits = Limits { topic: u64::MAX / 2, total: u64::MAX / 2 };

fn start(directory: &Path, limits: Limits, opener: Opener) -> Result<DiskBroker, DiskError> {
    DiskBroker::start(Volume::lock(directory)?, Sizes { topic: limits.topic, total: Some(limits.total) }, opener)
}

fn open(directory: &Path) -> Fixture {
    Fixture::new(start(directory, UNLIMITED, plain_file()).unwrap(), ())
}

fn limited(total: u64) -> Fixture {
    let (directory, limits) = (tempdir().unwrap(), Limits { topic: suite::TOPIC_LIMIT, total });
    Fixture::new(start(directory.path(), limits, plain_file()).unwrap(), directory)
}

suite::every_broker!(limited(UNLIMITED.total));
suite::bounded_broker!(limited(UNLIMITED.total));
suite::broker_with_a_total!(limited(suite::TOTAL_LIMIT));
suite::replaying_broker!(limited(UNLIMITED.total));

/// Publishes events with these numbers as their ids, all at once, so that they share chunks.
async fn publish_together(fixture: &Fixture, topic: &BrokerTopic, numbers: std::ops::Range<usize>, bytes: usize) {
    let events: Vec<_> = numbers.map(|number| sample(&number.to_string(), &vec![b'x'; bytes])).collect();
    for result in join_all(events.iter().map(|event| fixture.broker.publish(topic, event))).await {
        result.unwrap();
    }
}

fn number(message: &Message) -> usize {
    message.event.as_ref().unwrap().attribute("id").unwrap().parse().unwrap()
}

async fn used(fixture: &Fixture, subscription: &BrokerSubscription) -> u64 {
    fixture.broker.usage(&subscription.topic).await.unwrap().used
}

#[tokio::test]
async fn returned_events_come_first_and_in_order() {
    let fixture = limited(UNLIMITED.total);
    let subscription = fixture.subscribed("orders").await;
    fixture.publish(&subscription.topic, &["0", "1", "2", "3"]).await;
    let mut receiver = fixture.receive(&subscription).await;
    let [first, second, third] = [next(&mut receiver).await, next(&mut receiver).await, next(&mut receiver).await];

    drop((second, first, third));

    for expected in ["0", "1", "2", "3"] {
        assert_eq!(take(&mut receiver, 1).await, [expected]);
    }
}

#[tokio::test]
async fn an_event_is_stored_once_and_a_failing_one_does_not_keep_its_neighbours() {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let failing = fixture.subscribed("orders").await;
    let healthy = fixture.subscribe(&failing.topic, "healthy").await;
    publish_together(&fixture, &failing.topic, 0..100, 1000).await;
    assert!((100_000..120_000).contains(&used(&fixture, &failing).await));

    take(&mut fixture.receive(&healthy).await, 100).await;
    let (mut receiver, mut held) = (fixture.receive(&failing).await, Vec::new());
    for _ in 0..100 {
        match next(&mut receiver).await {
            message if number(&message) % 20 == 10 => held.push(message),
            message => message.receipt.ack(),
        }
    }

    until("only the failing events are left", async || used(&fixture, &failing).await < 12_000).await;
    fixture.broker.close().await;
    assert_eq!(take(&mut open(directory.path()).receive(&failing).await, 5).await, ["10", "30", "50", "70", "90"]);
}

#[tokio::test]
async fn events_that_a_sieve_rules_out_are_acknowledged_and_earlier_ones_stay() {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let subscription = fixture.subscribed("orders").await;
    let filters = Filters::of(&api::fixture::<Vec<_>>(&json!([{ "exact": { "subject": "wanted" } }]))).unwrap();
    let sieve: Arc<Sieve> = Arc::new(move |events| events.iter().take_while(|event| filters.rule_out(event)).count());
    fixture.broker.offer_sieve(&subscription, Arc::downgrade(&sieve));
    let wanted = sample("wanted", b"").with_header("ce-subject", Some("wanted"));
    fixture.broker.publish(&subscription.topic, &wanted).await.unwrap();
    let _never_acknowledged = next(&mut fixture.receive(&subscription).await).await;

    publish_together(&fixture, &subscription.topic, 0..100, 1000).await;

    assert_eq!(fixture.broker.backlog(&subscription).await, Some(1));
    until("only the wanted event is left", async || used(&fixture, &subscription).await < 1000).await;
    drop(sieve);
    fixture.publish(&subscription.topic, &["later"]).await;
    fixture.broker.close().await;
    assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 2).await, ["later", "wanted"]);
}

#[tokio::test]
async fn the_total_limit_holds_and_a_deleted_topic_gives_its_share_back() {
    let fixture = limited(800_000);
    let (first, second) = (fixture.subscribed("first").await.topic, fixture.subscribed("second").await.topic);
    assert_eq!(fixture.fill(&first).await.len(), 34);
    assert_eq!(fixture.fill(&second).await.len(), 3, "a small topic may use the reserve");

    fixture.broker.delete_topic(&first).await.unwrap();

    let event = sample("1", &vec![0; 600_000]);
    until("there is space", async || fixture.broker.publish(&second, &event).await != Err(BrokerError::Full)).await;
    assert_eq!(fixture.broker.list_topics().await, Ok(vec![(&second).into()]));
}

#[tokio::test]
async fn steady_traffic_does_not_grow_the_file() {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let subscription = fixture.subscribed("orders").await;
    let mut receiver = fixture.receive(&subscription).await;
    publish_together(&fixture, &subscription.topic, 0..1, 1000).await;
    let _never_acknowledged = next(&mut receiver).await;

    // 40 MB pass through, of which about 200 KB are stored at a time.
    let mut largest = 0;
    for round in 0..400 {
        publish_together(&fixture, &subscription.topic, 0..20, 3000 + round * 10).await;
        take(&mut receiver, 20).await;
        largest = largest.max(directory.path().join(store::FILE_NAME).metadata().unwrap().len());
    }
    assert!(largest < 3 << 20, "the file grew to {largest} bytes");
}

#[tokio::test]
async fn a_drain_hands_out_the_disks_events_first_also_when_one_is_returned() {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let subscription = fixture.subscribed("orders").await;
    fixture.publish(&subscription.topic, &["1", "2"]).await;
    fixture.broker.close().await;
    let disk = start(directory.path(), UNLIMITED, plain_file()).unwrap();
    let fixture = Fixture::new(DrainingBroker { disk, target: Arc::new(MemoryBroker::new(UNLIMITED)) }, ());
    fixture.subscribed("orders").await;
    fixture.publish(&subscription.topic, &["3", "4"]).await;
    assert_eq!(fixture.broker.backlog(&subscription).await, Some(4));

    let mut receiver = fixture.receive(&subscription).await;
    let first = next(&mut receiver).await;
    assert_eq!([take(&mut receiver, 1).await, take(&mut receiver, 1).await], [["2"], ["3"]]);
    drop(first);
    assert_eq!([take(&mut receiver, 1).await, take(&mut receiver, 1).await], [["1"], ["4"]]);
}

#[tokio::test]
async fn a_window_and_a_seek_outlast_a_restart_and_a_late_acknowledgement() {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let topic = BrokerTopic { replay_window: Some(Duration::from_hours(1)), ..fixture.topic("orders") };
    let subscription = fixture.subscribe(&topic, "reader").await;
    fixture.publish(&topic, &["0", "1"]).await;
    let between = SystemTime::now();
    fixture.publish(&topic, &["2", "3", "4"]).await;
    let mut receiver = fixture.receive(&subscription).await;
    let _failing = next(&mut receiver).await;
    take(&mut receiver, 2).await;
    let late = next(&mut receiver).await;
    take(&mut receiver, 1).await;

    fixture.broker.seek(&subscription, between).await.unwrap();
    late.receipt.ack();
    fixture.broker.close().await;

    let fixture = open(directory.path());
    assert_eq!(fixture.broker.backlog(&subscription).await, Some(4));
    assert_eq!(take(&mut fixture.receive(&subscription).await, 4).await, ["0", "2", "3", "4"]);
    fixture.broker.ensure_topic(&BrokerTopic { replay_window: None, ..topic }, true).await.unwrap();
    until("nothing is kept", async || used(&fixture, &subscription).await == 0).await;
}

#[tokio::test]
async fn one_topics_window_gives_way_to_the_events_of_another() {
    let fixture = limited(800_000);
    let unread = BrokerTopic { replay_window: Some(Duration::from_hours(1)), ..fixture.topic("unread") };
    fixture.broker.ensure_topic(&unread, true).await.unwrap();
    publish_together(&fixture, &unread, 0..25, 20_000).await;
    assert!(fixture.broker.usage(&unread).await.unwrap().used > 500_000);

    assert_eq!(fixture.fill(&fixture.subscribed("orders").await.topic).await.len(), 34);
}

#[test]
fn the_total_follows_from_the_volume_and_one_that_cannot_fit_is_refused() {
    let totals = [64, 160, 1024, 10_240].map(|mebibytes: u64| volume::default_total(mebibytes << 20) >> 20);
    assert_eq!(totals, [12, 38, 384, 4070]);

    // A claim of 10Gi gives a file system of about 9.3Gi.
    assert!(check_total(Some(4 << 30), 9500 << 20).is_ok());
    let refusal = check_total(Some(50 << 30), 9500 << 20).unwrap_err().to_string();
    assert!(refusal.contains("9500Mi holds at most 4718Mi"), "{refusal}");
    assert!(check_total(Some(4 << 30), 0).is_ok() && check_total(None, 0).is_err());
}
