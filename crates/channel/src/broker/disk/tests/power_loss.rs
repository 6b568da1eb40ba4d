//! The broker on a disk that loses what was not synced, and on one whose syncs fail.

use std::{collections::BTreeSet, fs, io, path::Path, sync::Arc};

use futures::future::join_all;
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use tempfile::{TempDir, tempdir};

use super::{UNLIMITED, number, open, start};
use crate::{
    broker::{
        disk::{journal::JOURNAL_NAME, store::FILE_NAME},
        suite::{Fixture, next, take, until},
    },
    model::{
        event::{Event, sample},
        storage::broker::{BrokerError, BrokerSubscription},
    },
};

const SECTOR: usize = 512;

/// What the disk was told, and what the broker's callers knew meanwhile.
#[derive(Clone, Debug)]
enum Step {
    /// The first number of each of these three is the file's.
    Write(usize, usize, Vec<u8>),
    SetLength(usize, usize),
    Sync(usize),
    Accepted(usize),
    Acknowledging(usize),
}

/// The content of the file, and of its journal.
type Files = [Vec<u8>; 2];

/// Files in memory, which record every change, and the number of the one that is open.
#[derive(Clone, Debug)]
struct Disk(Arc<Mutex<DiskState>>, usize);

#[derive(Debug, Default)]
struct DiskState {
    content: Files,
    steps: Vec<Step>,
    /// How many syncs succeed before one fails.
    good_syncs: Option<usize>,
    is_read_only: bool,
}

impl Disk {
    fn with(content: Files) -> Self {
        Self(Arc::new(Mutex::new(DiskState { content, ..DiskState::default() })), 0)
    }

    fn record(&self, step: Step) {
        let mut state = self.0.lock();
        apply(&mut state.content, &step);
        state.steps.push(step);
    }

    /// A broker on this disk.
    fn open(&self, directory: &TempDir) -> Fixture {
        let disk = self.clone();
        let opener = Box::new(move |path: &Path| {
            Ok(Box::new(Self(Arc::clone(&disk.0), path.ends_with(JOURNAL_NAME).into())) as _)
        });
        Fixture::new(start(directory.path(), UNLIMITED, opener).unwrap(), ())
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().content[self.1].len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (state, offset) = (self.0.lock(), usize::try_from(offset).unwrap());
        let stored = state.content[self.1].get(offset..offset + out.len());
        out.copy_from_slice(stored.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.record(Step::SetLength(self.1, length.try_into().unwrap()));
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        if self.0.lock().is_read_only {
            return Err(io::Error::from(io::ErrorKind::ReadOnlyFilesystem).into());
        }
        self.record(Step::Write(self.1, offset.try_into().unwrap(), data.to_vec()));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        let left = state.good_syncs;
        state.good_syncs = left.and_then(|left| left.checked_sub(1));
        if left == Some(0) {
            return Err(io::Error::other("the disk failed").into());
        }
        state.steps.push(Step::Sync(self.1));
        Ok(())
    }
}

fn apply(files: &mut Files, step: &Step) {
    match *step {
        Step::SetLength(file, length) => {
            let content = &mut files[file];
            content.truncate(length);
            content.append(&mut vec![0; length - content.len()]);
        }
        Step::Write(file, offset, ref data) => {
            // A write past the end is lost with the growth that it needed.
            if let Some(place) = files[file].get_mut(offset..offset + data.len()) {
                place.copy_from_slice(data);
            }
        }
        Step::Sync(_) | Step::Accepted(_) | Step::Acknowledging(_) => {}
    }
}

/// The files after the power has failed at the end of `steps`. Of what was not synced, the sectors that `survives` picks
/// are there.
fn after_power_loss(initial: &Files, steps: &[Step], mut survives: impl FnMut() -> bool) -> Files {
    let last_sync = |file| steps.iter().rposition(|step| matches!(*step, Step::Sync(synced) if synced == file));
    let (synced, mut content) = ([0, 1].map(last_sync), initial.clone());
    for (position, step) in steps.iter().enumerate() {
        match *step {
            Step::Write(file, offset, ref data) if Some(position) > synced[file] => {
                for (offset, sector) in (offset..).step_by(SECTOR).zip(data.chunks(SECTOR)).filter(|_| survives()) {
                    apply(&mut content, &Step::Write(file, offset, sector.to_vec()));
                }
            }
            Step::SetLength(file, _) if Some(position) > synced[file] && !survives() => {}
            _ => apply(&mut content, step),
        }
    }
    content
}

fn event(number: usize) -> Event {
    sample(&number.to_string(), number.to_string().repeat([10, 700, 9000][number % 3]).as_bytes())
}

/// A directory with one subscription, and the content of its file.
async fn prepared() -> (TempDir, BrokerSubscription, Files) {
    let directory = tempdir().unwrap();
    let fixture = open(directory.path());
    let subscription = fixture.subscribed("orders").await;
    fixture.broker.close().await;
    let content = fs::read(directory.path().join(FILE_NAME)).unwrap();
    (directory, subscription, [content, Vec::new()])
}

/// Publishes in bursts and acknowledges out of order, so that the file grows, reuses pages and shrinks.
async fn work(fixture: &Fixture, disk: &Disk, subscription: &BrokerSubscription) {
    let (mut receiver, mut held, mut published) = (fixture.receive(subscription).await, Vec::new(), 0);
    for burst in [1, 6, 20, 2, 9, 1] {
        if burst == 2 {
            // A new topic takes a checkpoint, so the later records overwrite those of an earlier epoch.
            fixture.subscribed("other").await;
        }
        let publish = async |number| {
            fixture.broker.publish(&subscription.topic, &event(number)).await.unwrap();
            disk.record(Step::Accepted(number));
        };
        join_all((published..published + burst).map(publish)).await;
        published += burst;
        for _ in 0..burst {
            held.push(next(&mut receiver).await);
        }
        for message in held.extract_if(.., |message| !(number(message) + burst).is_multiple_of(4)) {
            disk.record(Step::Acknowledging(number(&message)));
            message.receipt.ack();
        }
    }
    fixture.broker.close().await;
}

/// The events that `steps` promise and that `content` lacks. All that it has must be unchanged.
async fn lost(
    directory: &TempDir,
    subscription: &BrokerSubscription,
    steps: &[Step],
    content: Files,
) -> BTreeSet<usize> {
    let mut owed = BTreeSet::new();
    for step in steps {
        match step {
            Step::Accepted(number) => drop(owed.insert(*number)),
            Step::Acknowledging(number) => drop(owed.remove(number)),
            _ => {}
        }
    }
    let fixture = Disk::with(content).open(directory);
    let mut receiver = fixture.receive(subscription).await;
    for _ in 0..fixture.broker.backlog(subscription).await.unwrap() {
        let message = next(&mut receiver).await;
        assert!(message.event == Ok(event(number(&message))), "event {} has changed", number(&message));
        owed.remove(&number(&message));
        message.receipt.ack();
    }
    fixture.broker.publish(&subscription.topic, &event(0)).await.unwrap();
    fixture.broker.close().await;
    owed
}

#[tokio::test]
async fn no_accepted_event_is_lost_or_changed_when_the_power_fails_at_any_write() {
    let (directory, subscription, initial) = prepared().await;
    let disk = Disk::with(initial.clone());
    work(&disk.open(&directory), &disk, &subscription).await;
    let (mut steps, mut random) = (disk.0.lock().steps.clone(), fastrand::Rng::with_seed(1));

    // What the callers knew just before the next change is the most that the file can owe them.
    let is_change = |step: &Step| matches!(step, Step::Write(..) | Step::SetLength(..) | Step::Sync(_));
    for end in (0..=steps.len()).filter(|&end| steps.get(end).is_none_or(is_change)) {
        for percent_surviving in [0, 50, 100] {
            let content = after_power_loss(&initial, &steps[..end], || random.u8(..100) < percent_surviving);
            let lost = lost(&directory, &subscription, &steps[..end], content).await;
            assert!(lost.is_empty(), "lost {lost:?} at step {end}, with {percent_surviving} % of the unsynced sectors");
        }
    }
    eprintln!("the power failed at each of {} changes", steps.iter().filter(|step| is_change(step)).count());

    steps.retain(|step| !matches!(step, Step::Sync(_)));
    let content = after_power_loss(&initial, &steps, || false);
    assert!(!lost(&directory, &subscription, &steps, content).await.is_empty(), "without syncs, the check must fail");
}

#[tokio::test]
async fn a_failed_sync_refuses_its_events_and_the_broker_recovers() {
    // A small event goes to the journal. A large one takes a checkpoint, which syncs the file twice and then the journal.
    for (bytes, good_syncs) in [(0, 0), (7 << 20, 0), (7 << 20, 1), (7 << 20, 2)] {
        let (directory, subscription, initial) = prepared().await;
        let disk = Disk::with(initial);
        let fixture = disk.open(&directory);
        fixture.publish(&subscription.topic, &["1", "2"]).await;
        let mut receiver = fixture.receive(&subscription).await;

        disk.0.lock().good_syncs = Some(good_syncs);
        let refusal = fixture.broker.publish(&subscription.topic, &sample("3", &vec![0; bytes])).await;
        assert_eq!(refusal, Err(BrokerError::Unavailable("cannot use the disk: the disk failed".to_owned())));

        assert_eq!(take(&mut receiver, 1).await, ["1"]);
        let is_accepted = async || fixture.broker.publish(&subscription.topic, &sample("4", b"")).await.is_ok();
        until("events are accepted again", is_accepted).await;
        fixture.broker.close().await;

        let fixture = disk.open(&directory);
        let count = fixture.broker.backlog(&subscription).await.unwrap().try_into().unwrap();
        let waiting = take(&mut fixture.receive(&subscription).await, count).await;
        assert!(waiting == ["2", "4"] || waiting == ["2", "3", "4"], "{waiting:?}");
    }
}

#[tokio::test]
async fn topics_are_not_ready_for_as_long_as_the_disk_cannot_be_written() {
    let (directory, BrokerSubscription { topic, .. }, initial) = prepared().await;
    let disk = Disk::with(initial);
    let broker = disk.open(&directory).broker;

    disk.0.lock().is_read_only = true;
    assert!(broker.publish(&topic, &event(0)).await.is_err());
    until("the topic is not ready", async || broker.ensure_topic(&topic, true).await.is_err()).await;

    disk.0.lock().is_read_only = false;
    until("the topic is ready", async || broker.ensure_topic(&topic, true).await.is_ok()).await;
    assert_eq!(broker.publish(&topic, &event(0)).await, Ok(()));
}
