//! Files that cannot be used give a clear error, and are not wiped.

use std::{fs, path::Path};

use redb::{Builder, Database, ReadableDatabase, ReadableTableMetadata, TableDefinition};
use tempfile::{TempDir, tempdir};

use super::{UNLIMITED, open, used};
use crate::{
    broker::{
        disk::{
            DiskBroker,
            error::DiskError,
            format::{Key, VERSION},
            store::{self, FILE_NAME, FORMAT, META, Opener},
        },
        suite::{Fixture, next, take, until},
    },
    model::{
        event::{InvalidEvent, sample},
        storage::broker::BrokerSubscription,
    },
};

const MARK: &[u8] = b"the data of the second event";

/// A closed directory in which three events wait, each in a chunk of its own.
async fn with_events() -> (TempDir, BrokerSubscription) {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let subscription = fixture.subscribed("orders").await;
    for (id, data) in [("1", &b""[..]), ("2", MARK), ("3", b"")] {
        fixture.broker.publish(&subscription.topic, &sample(id, data)).await.unwrap();
    }
    fixture.broker.close().await;
    (directory, subscription)
}

/// Opens a file as the broker does a large one.
fn unchecked() -> Opener {
    Box::new(|_, path| Builder::new().open(path))
}

fn refusal(directory: &Path, opener: Opener) -> DiskError {
    DiskBroker::start(directory, UNLIMITED, opener).err().expect("the broker started")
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
    /// The store's header, where it notes that it has opened the file.
    const HEADER: usize = 512;
    type Damage = fn(&mut Vec<u8>);
    let (directory, subscription) = with_events().await;
    let file = directory.path().join(FILE_NAME);
    let intact = fs::read(&file).unwrap();
    let cases: [(&str, Damage, Opener); 7] = [
        ("emptied", Vec::clear, store::plain_file()),
        ("cut off", |content| content.truncate(content.len() / 2), unchecked()),
        ("another kind of file", |content| *content = b"notes\n".repeat(1000), unchecked()),
        ("header overwritten", |content| content[16..HEADER].fill(0xaa), unchecked()),
        ("pages overwritten", |content| content[4096..].fill(0xaa), unchecked()),
        ("a bit in a record", |content| spoil(content, b"orders-reader"), unchecked()),
        ("a bit in an event", |content| spoil(content, MARK), store::plain_file()),
    ];
    for (name, damage, opener) in cases {
        let mut damaged = intact.clone();
        damage(&mut damaged);
        fs::write(&file, &damaged).unwrap();

        let error = refusal(directory.path(), opener);

        assert!(matches!(error, DiskError::Damaged(_)), "{name}: {error}");
        let marks = |content: &[u8]| content.windows(MARK.len() - 1).any(|window| window == &MARK[1..]);
        let left = fs::read(&file).unwrap();
        // Only a file that the store can open is written to at all.
        let is_kept =
            if name == "a bit in a record" { marks(&left) } else { left.get(HEADER..) == damaged.get(HEADER..) };
        assert!(is_kept, "{name}: the file was changed");
    }
    fs::write(&file, intact).unwrap();
    assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_damaged_event_in_a_large_file_is_reported_and_set_aside_and_the_others_arrive() {
    let (directory, subscription) = with_events().await;
    let file = directory.path().join(FILE_NAME);
    let mut content = fs::read(&file).unwrap();
    spoil(&mut content, MARK);
    fs::write(&file, content).unwrap();

    let fixture = Fixture::new(DiskBroker::start(directory.path(), UNLIMITED, unchecked()).unwrap(), ());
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

    let message = refusal(directory.path(), store::plain_file()).to_string();

    assert!(message.contains(&format!("has format {}", VERSION + 1)), "{message}");
    set_format(VERSION);
    assert_eq!(take(&mut open(directory.path()).receive(&subscription).await, 3).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_crash_while_the_file_was_being_made_leaves_no_damage() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join(FILE_NAME).with_extension("new"), [0xaa; 5000]).unwrap();
    open(directory.path()).subscribed("orders").await;
}
