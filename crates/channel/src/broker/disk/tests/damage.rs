//! Files that cannot be used give a clear error, and are not wiped.

use std::{fs, path::Path};

use redb::{Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition};
use tempfile::{TempDir, tempdir};

use super::{UNLIMITED, open, publish_together, start, used};
use crate::{
    broker::{
        disk::{
            backend::plain_file,
            error::DiskError,
            format::{CLOSED_VERSION, FORMAT, Key, VERSION},
            journal::JOURNAL_NAME,
            pages::PAGE_BYTES,
            salvage::salvage,
            store::FILE_NAME,
            transaction::META,
        },
        suite::{next, take, until},
    },
    model::{
        event::{InvalidEvent, sample},
        storage::broker::{BrokerError, BrokerSubscription},
    },
};

const MARK: &[u8] = b"the data of the second event";

/// A closed directory in which three events wait, each in a page of its own.
async fn with_events() -> (TempDir, BrokerSubscription) {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let subscription = fixture.subscribed("orders").await;
    for (id, data) in [("1", &b""[..]), ("2", MARK), ("3", b"")] {
        fixture.broker.publish(&subscription.topic, &sample(id, &[data, &[0; 3000]].concat())).await.unwrap();
    }
    fixture.broker.close().await;
    (directory, subscription)
}

fn refusal(directory: &Path) -> DiskError {
    start(directory, UNLIMITED, plain_file()).err().expect("the broker started")
}

/// Changes the first byte of `text`, wherever the file has it.
fn spoil(content: &mut [u8], text: &[u8]) {
    for place in 0..content.len() {
        if content[place..].starts_with(text) {
            content[place] ^= 1;
        }
    }
}

#[tokio::test]
async fn a_damaged_file_stops_the_start_and_keeps_its_content() {
    type Damage = fn(&mut Vec<u8>);
    let (directory, subscription) = with_events().await;
    let file = directory.path().join(FILE_NAME);
    let intact = fs::read(&file).unwrap();
    let cases: [(&str, Damage); 6] = [
        ("emptied", Vec::clear),
        ("cut off", |content| content.truncate(content.len() / 2)),
        ("another kind of file", |content| *content = b"notes\n".repeat(1000)),
        ("header overwritten", |content| content[16..512].fill(0xaa)),
        ("pages overwritten", |content| content[4096..].fill(0xaa)),
        ("a bit in a record", |content| spoil(content, b"orders-reader")),
    ];
    for (name, damage) in cases {
        let mut damaged = intact.clone();
        damage(&mut damaged);
        fs::write(&file, &damaged).unwrap();

        let error = refusal(directory.path());

        assert!(matches!(error, DiskError::Damaged(_)), "{name}: {error}");
        assert!(fs::read(&file).unwrap() == damaged, "{name}: the file was changed");
    }
    fs::write(&file, intact).unwrap();
    assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_damaged_event_is_reported_and_set_aside_and_the_others_arrive() {
    let (directory, subscription) = with_events().await;
    let file = directory.path().join(FILE_NAME);
    let mut content = fs::read(&file).unwrap();
    spoil(&mut content, MARK);
    fs::write(&file, content).unwrap();

    let fixture = open(directory.path());
    let mut receiver = fixture.receive(&subscription).await;
    assert_eq!(take(&mut receiver, 1).await, ["1"]);
    let damaged = next(&mut receiver).await;
    assert_eq!(damaged.event, Err(InvalidEvent::Damaged));
    damaged.receipt.ack();
    assert_eq!(take(&mut receiver, 1).await, ["3"]);

    until("the topic empties", async || used(&fixture, &subscription).await == 0).await;
    fixture.broker.close().await;
    let database = Database::open(file).unwrap();
    let set_aside = database.begin_read().unwrap().open_table(TableDefinition::<Key, &[u8]>::new("damaged")).unwrap();
    assert_eq!(set_aside.len().unwrap(), 1);
}

#[tokio::test]
async fn a_newer_format_stops_the_start_and_keeps_its_events() {
    let (directory, subscription) = with_events().await;
    let set_format = |version: u64| {
        let database = Database::open(directory.path().join(FILE_NAME)).unwrap();
        let transaction = database.begin_write().unwrap();
        transaction.open_table(META).unwrap().insert(FORMAT, version).unwrap();
        transaction.commit().unwrap();
    };
    set_format(VERSION + 1);

    let message = refusal(directory.path()).to_string();

    assert!(message.contains(&format!("has format {}", VERSION + 1)), "{message}");
    assert!(matches!(salvage(directory.path()), Err(DiskError::NewerFormat(_))));
    set_format(CLOSED_VERSION);
    assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_crash_while_the_file_was_being_made_leaves_no_damage() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join(FILE_NAME).with_extension("new"), [0xaa; 5000]).unwrap();
    open(directory.path()).subscribed("orders").await;
}

#[tokio::test]
async fn deleting_a_topic_with_a_damaged_page_stops_all_writing_and_a_salvage_saves_the_other_topics() {
    let (directory, damaged) = with_events().await;
    let fixture = open(directory.path());
    let other = fixture.subscribed("other").await;
    publish_together(&fixture, &other.topic, 0..50, 3000).await;
    fixture.broker.close().await;
    let file = directory.path().join(FILE_NAME);
    let mut content = fs::read(&file).unwrap();
    for page in content.chunks_mut(PAGE_BYTES).filter(|page| page.windows(MARK.len()).any(|bytes| bytes == MARK)) {
        page[..16].fill(0);
    }
    fs::write(&file, content).unwrap();

    // The second round shows that the file still opens.
    for _ in 0..2 {
        let broker = open(directory.path()).broker;
        broker.delete_topic(&damaged.topic).await.unwrap_or_default();
        let names_the_remedy = |error: BrokerError| error.to_string().contains("channel salvage");
        until("it is not ready", async || broker.ensure_topic(&other.topic, true).await.is_err_and(names_the_remedy))
            .await;
        assert!(broker.publish(&other.topic, &sample("late", b"")).await.is_err_and(names_the_remedy));
        broker.close().await;
    }

    let report = salvage(directory.path()).unwrap().to_string();
    assert!(report.starts_with("tests/other other-reader: 50 events saved, 0 lost\nIn all, 50 "), "{report}");
    let fixture = open(directory.path());
    assert_eq!(fixture.broker.list_topics().await, Ok(vec![(&other.topic).into()]));
    take(&mut fixture.receive(&other).await, 50).await;
}

/// A directory as a crash leaves it, with the events 1 to 3 waiting in a record of the journal each.
async fn crashed() -> (TempDir, BrokerSubscription) {
    loop {
        let (running, copy) = (tempdir().unwrap(), tempdir().unwrap());
        let fixture = open(running.path());
        let subscription = fixture.subscribed("orders").await;
        for (id, data) in [("1", &b"first!"[..]), ("2", MARK), ("3", b"")] {
            fixture.broker.publish(&subscription.topic, &sample(id, data)).await.unwrap();
        }
        let read = |name| fs::read(running.path().join(name)).unwrap();
        let (journal, file) = (read(JOURNAL_NAME), read(FILE_NAME));
        // A checkpoint comes every second, and may have come in between.
        if !read(FILE_NAME).windows(6).any(|bytes| bytes == b"first!") {
            fs::write(copy.path().join(JOURNAL_NAME), journal).unwrap();
            fs::write(copy.path().join(FILE_NAME), file).unwrap();
            return (copy, subscription);
        }
    }
}

#[tokio::test]
async fn only_a_file_that_lacks_the_events_of_its_journal_has_the_newer_format() {
    let (directory, subscription) = crashed().await;
    let format = || {
        let database = Database::open(directory.path().join(FILE_NAME)).unwrap();
        database.begin_read().unwrap().open_table(META).unwrap().get(FORMAT).unwrap().unwrap().value()
    };
    assert_eq!(format(), 2);

    open(directory.path()).broker.close().await;

    assert_eq!(format(), 1);
    fs::remove_file(directory.path().join(JOURNAL_NAME)).unwrap();
    assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_salvage_saves_the_journals_events_when_one_of_its_records_or_the_files_header_is_damaged() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(&str, Damage, &str); 2] = [
        (JOURNAL_NAME, |content| spoil(content, MARK), "2 events saved, 1 lost"),
        (FILE_NAME, |content| content[..PAGE_BYTES].fill(0), "3 events saved, 0 lost"),
    ];
    for (name, damage, outcome) in cases {
        let (directory, subscription) = crashed().await;
        let mut content = fs::read(directory.path().join(name)).unwrap();
        damage(&mut content);
        fs::write(directory.path().join(name), content).unwrap();
        assert!(matches!(refusal(directory.path()), DiskError::Damaged(_)), "{name}");

        let report = salvage(directory.path()).unwrap().to_string();

        assert!(report.contains(outcome), "{name}: {report}");
        assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 1).await, ["1"]);
    }
}
