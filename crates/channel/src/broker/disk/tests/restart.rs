//! A backlog outlasts a restart, and an upgrade from each released format.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tempfile::tempdir;

use super::{number, open, publish_together, used};
use crate::{
    broker::{
        disk::{
            format::{CLOSED_VERSION, VERSION},
            journal::JOURNAL_NAME,
            salvage::salvage,
            store::FILE_NAME,
        },
        suite::{next, until},
    },
    model::{
        delivery::retry::{Progress, Retries},
        event::sample,
        storage::broker::{BrokerSubscription, BrokerTopic, Published},
    },
};

fn progress() -> Progress {
    Progress { retries: Retries { used: 2, waits: 3 }, due: SystemTime::UNIX_EPOCH + Duration::from_secs(9) }
}

fn released_file(version: u64) -> PathBuf {
    testkit::workspace_root().join(format!("crates/channel/src/broker/disk/tests/format-{version}.redb"))
}

/// Puts the recorded files of a format into `directory`.
fn restore(version: u64, directory: &Path) {
    fs::copy(released_file(version), directory.join(FILE_NAME)).unwrap();
    if version > CLOSED_VERSION {
        fs::copy(released_file(version).with_extension("journal"), directory.join(JOURNAL_NAME)).unwrap();
    }
}

/// Leaves events that are acknowledged, handed out, retried and unread.
async fn leave_backlog(directory: &Path, before_closing: impl FnOnce()) {
    let fixture = open(directory);
    let subscription = fixture.subscribed("orders").await;
    publish_together(&fixture, &subscription.topic, 0..7, 10).await;
    let mut receiver = fixture.receive(&subscription).await;
    let mut held = Vec::new();
    for _ in 0..6 {
        let mut message = next(&mut receiver).await;
        match number(&message) {
            0 | 2 | 4 => message.receipt.ack(),
            3 => {
                message.receipt.save(progress());
                held.push(message);
            }
            _ => held.push(message),
        }
    }
    publish_together(&fixture, &subscription.topic, 7..8, 10).await;
    before_closing();
    fixture.broker.close().await;
}

async fn expect_backlog(directory: &Path) {
    let fixture = open(directory);
    let subscription = BrokerSubscription { topic: fixture.topic("orders"), id: "orders-reader".to_owned() };
    assert_eq!(fixture.broker.backlog(&subscription).await, Some(5));
    let mut receiver = fixture.receive(&subscription).await;
    for (id, saved) in [("1", None), ("3", Some(progress())), ("5", None), ("6", None), ("7", None)] {
        let message = next(&mut receiver).await;
        assert_eq!((message.event.unwrap(), message.receipt.saved()), (sample(id, &[b'x'; 10]), saved));
        message.receipt.ack();
    }
    until("the topic empties", async || used(&fixture, &subscription).await == 0).await;
}

#[tokio::test]
async fn a_restart_keeps_what_is_not_acknowledged_in_order_and_with_its_retries() {
    let directory = tempdir().unwrap();
    leave_backlog(directory.path(), || {}).await;
    expect_backlog(directory.path()).await;
}

#[tokio::test]
async fn a_fingerprint_outlasts_its_event_and_a_restart_and_leaves_the_file_with_its_window() {
    let (directory, event) = (tempdir().unwrap(), sample("1", b""));
    fs::copy(released_file(1), directory.path().join(FILE_NAME)).unwrap();
    let fixture = open(directory.path());
    let topic = BrokerTopic { deduplication_window: Some(Duration::from_hours(1)), ..fixture.topic("new") };
    let subscription = fixture.subscribe(&topic, "reader").await;
    let together = tokio::join!(fixture.publish_once(&topic, &event), fixture.publish_once(&topic, &event));
    assert_eq!(together, (Ok(Published::Stored), Ok(Published::Duplicate)));
    next(&mut fixture.receive(&subscription).await).await.receipt.ack();
    fixture.broker.close().await;

    let fixture = open(directory.path());
    assert_eq!(fixture.publish_once(&topic, &event).await, Ok(Published::Duplicate));
    let shortened = BrokerTopic { deduplication_window: Some(Duration::from_micros(1)), ..topic.clone() };
    assert_eq!(fixture.publish_once(&shortened, &sample("2", b"")).await, Ok(Published::Stored));
    fixture.broker.close().await;

    assert_eq!(open(directory.path()).publish_once(&topic, &event).await, Ok(Published::Stored));
}

#[tokio::test]
async fn the_file_of_every_released_format_opens_whole() {
    for version in 1..=VERSION {
        let directory = tempdir().unwrap();
        restore(version, directory.path());
        expect_backlog(directory.path()).await;
    }
}

#[tokio::test]
async fn a_salvage_keeps_the_backlog_and_the_retries_of_an_intact_file() {
    for version in 1..=VERSION {
        let directory = tempdir().unwrap();
        restore(version, directory.path());
        salvage(directory.path()).unwrap();
        expect_backlog(directory.path()).await;
    }
}

#[tokio::test]
#[ignore = "it writes to the checkout, once for each format"]
async fn record_disk_format() {
    let directory = tempdir().unwrap();
    let copy_as_a_crash_leaves_them = || {
        fs::copy(directory.path().join(FILE_NAME), released_file(VERSION)).unwrap();
        fs::copy(directory.path().join(JOURNAL_NAME), released_file(VERSION).with_extension("journal")).unwrap();
    };
    leave_backlog(directory.path(), copy_as_a_crash_leaves_them).await;
}
