//! Damages the pages of a file in turn. Only the events on that page may be lost, and each is counted.
//!
//! The tests take a seeded sample. With `QUINTET_FAULTS=all` they take every page, which needs hours for the large file.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    ops::Range,
    path::Path,
};

use futures::future::join_all;
use tempfile::tempdir;

use super::{UNLIMITED, number, open, start};
use crate::{
    broker::{
        disk::{backend::plain_file, error::DiskError, pages::PAGE_BYTES, salvage::salvage, store::FILE_NAME},
        suite::{Fixture, next},
    },
    model::{
        event::{Event, InvalidEvent, sample},
        storage::broker::{BrokerError, BrokerSubscription},
    },
};

/// The store's largest page for these events. Such pages are aligned, after the header.
const BLOCK_BYTES: usize = 32 << 10;
const MARK: &[u8] = b"<event ";
const FILLER: u8 = b'~';

#[derive(Clone, Copy, Debug)]
enum Harm {
    Zero,
    /// Flips this bit of the page.
    Flip(usize),
}

/// An intact file, and what is in it.
struct Sample {
    content: Vec<u8>,
    events: Vec<Event>,
    /// The events that each subscription has not acknowledged.
    owed: Vec<(BrokerSubscription, BTreeSet<usize>)>,
    /// The events in each block.
    blocks: BTreeMap<usize, BTreeSet<usize>>,
}

/// What one subscription got.
#[derive(Clone, Default)]
struct Got {
    events: BTreeSet<usize>,
    damaged: usize,
}

impl Sample {
    /// Two topics with `bursts` of events of mixed sizes. One subscription has taken most of its first events.
    async fn new(bursts: usize, sizes: &[usize]) -> Self {
        let directory = tempdir().unwrap();
        let fixture = open(directory.path());
        let (behind, other) = (fixture.subscribed("orders").await, fixture.subscribed("other").await);
        let ahead = fixture.subscribe(&behind.topic, "ahead").await;
        let mut owed = vec![(behind, BTreeSet::new()), (other, BTreeSet::new()), (ahead, BTreeSet::new())];
        let mut events = Vec::new();
        for burst in 0..bursts {
            let (topic, numbers) = (owed[burst % 2].0.topic.clone(), events.len()..events.len() + 1 + burst % 5);
            events.extend(numbers.clone().map(|number| event(number, sizes[burst % sizes.len()])));
            let published = join_all(events[numbers.clone()].iter().map(|event| fixture.broker.publish(&topic, event)));
            assert!(published.await.iter().all(Result::is_ok));
            owed.iter_mut().filter(|(it, _)| it.topic == topic).for_each(|(_, owed)| owed.extend(numbers.clone()));
        }
        for (subscription, owed) in &mut owed[1..] {
            let (mut receiver, mut held) = (fixture.receive(subscription).await, Vec::new());
            for _ in 0..150 {
                match next(&mut receiver).await {
                    message if number(&message).is_multiple_of(3) && owed.remove(&number(&message)) => {
                        message.receipt.ack();
                    }
                    message => held.push(message),
                }
            }
        }
        fixture.broker.close().await;
        let content = fs::read(directory.path().join(FILE_NAME)).unwrap();
        Self { blocks: find_events(&content), content, events, owed }
    }

    fn page(page: usize) -> Range<usize> {
        page * PAGE_BYTES..(page + 1) * PAGE_BYTES
    }

    /// The pages that are not blank, shuffled, in two lists: the header, branches and records; and those of events.
    fn pages(&self, random: &mut fastrand::Rng) -> (Vec<usize>, Vec<usize>) {
        let bytes = |page: usize| &self.content[Self::page(page)];
        let mut pages: Vec<_> =
            (0..self.content.len() / PAGE_BYTES).filter(|&it| bytes(it) != [0; PAGE_BYTES]).collect();
        random.shuffle(&mut pages);
        pages.into_iter().partition(|&page| !bytes(page).chunks(16).any(|run| run == [FILLER; 16]))
    }

    /// Damages a page, gets all that the broker can give, and returns whether that took a salvage.
    async fn check(&self, page: usize, harm: Harm) -> bool {
        let (directory, case) = (tempdir().unwrap(), format!("{harm:?} in page {page}"));
        let (file, mut damaged) = (directory.path().join(FILE_NAME), self.content.clone());
        match harm {
            Harm::Zero => damaged[Self::page(page)].fill(0),
            Harm::Flip(bit) => damaged[Self::page(page)][bit / 8] ^= 1 << (bit % 8),
        }
        fs::write(&file, &damaged).unwrap();

        let (mut got, mut may_repeat) = (vec![Got::default(); self.owed.len()], false);
        let is_served = match self.serve(directory.path(), &mut got).await {
            Ok(is_served) => is_served,
            Err(error) => {
                assert!(matches!(error, DiskError::Damaged(_)), "{case}: {error}");
                assert!(fs::read(&file).unwrap() == damaged, "{case}: a start that failed changed the file");
                false
            }
        };
        if !is_served {
            let before = fs::read(&file).unwrap();
            let report = salvage(directory.path()).unwrap();
            assert!(fs::read(&report.kept).unwrap() == before, "{case}: the old file was not kept");
            may_repeat = report.backlogs.iter().any(|backlog| backlog.maybe_repeated > 0);
            let counted = |got: &[Got]| got.iter().map(|got| got.damaged as u64).sum::<u64>();
            let counted_before = counted(&got);
            assert!(
                matches!(self.serve(directory.path(), &mut got).await, Ok(true)),
                "{case}: it fails after {report}"
            );
            assert_eq!(report.backlogs.iter().map(|it| it.lost).sum::<u64>(), counted(&got) - counted_before, "{case}");
        }

        let block = page.checked_sub(1).and_then(|page| self.blocks.get(&(page * PAGE_BYTES / BLOCK_BYTES)));
        for ((_, owed), Got { events, damaged }) in self.owed.iter().zip(got) {
            let lost: BTreeSet<_> = owed.difference(&events).copied().collect();
            assert!(lost.is_subset(block.unwrap_or(&BTreeSet::new())), "{case}: lost {lost:?}, and it has {block:?}");
            // What a broker delivered just before it met the damage comes again after the salvage.
            assert!(damaged == lost.len() || (damaged > lost.len() && !is_served), "{case}: {damaged} for {lost:?}");
            assert!(may_repeat || events.is_subset(owed), "{case}: acknowledged events came again, unannounced");
        }
        !is_served
    }

    /// Starts a broker, and takes every backlog. Returns whether it still works then.
    async fn serve(&self, directory: &Path, got: &mut [Got]) -> Result<bool, DiskError> {
        let fixture = Fixture::new(start(directory, UNLIMITED, plain_file())?, ());
        let outcome = async {
            for ((subscription, _), got) in self.owed.iter().zip(got) {
                let mut receiver = fixture.receive(subscription).await;
                for _ in 0..fixture.broker.backlog(subscription).await.unwrap() {
                    let message = receiver.next().await?;
                    if message.event == Err(InvalidEvent::Damaged) {
                        got.damaged += 1;
                    } else {
                        assert!(message.event.as_ref() == Ok(&self.events[number(&message)]), "an event has changed");
                        got.events.insert(number(&message));
                    }
                    message.receipt.ack();
                }
            }
            fixture.broker.publish(&self.owed[0].0.topic, &self.events[0]).await
        };
        let outcome: Result<(), BrokerError> = outcome.await;
        fixture.broker.close().await;
        assert!(outcome.as_ref().err().is_none_or(|it| it.to_string().contains("channel salvage")), "{outcome:?}");
        Ok(outcome.is_ok())
    }

    /// Checks this many of each kind of page, each zeroed, with a flip among its first bytes, and with one anywhere.
    async fn check_pages(&self, count: usize) {
        let count = if env::var("QUINTET_FAULTS").is_ok_and(|faults| faults == "all") { usize::MAX } else { count };
        let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0, 0]);
        let (structure, of_events) = self.pages(&mut random);
        eprintln!(
            "{} bytes, with {} pages of events and {} others",
            self.content.len(),
            of_events.len(),
            structure.len()
        );
        let pages = structure.into_iter().take(count).chain(of_events.into_iter().take(count));
        for (done, page) in (1_usize..).zip([0].into_iter().chain(pages)) {
            for harm in [Harm::Zero, Harm::Flip(random.usize(..32 * 8)), Harm::Flip(random.usize(..PAGE_BYTES * 8))] {
                outcomes[usize::from(self.check(page, harm).await)] += 1;
            }
            eprintln!("{done} pages: {} cases served, {} salvaged", outcomes[0], outcomes[1]);
        }
        assert!(outcomes.iter().all(|&cases| cases > 0), "{outcomes:?}");
    }
}

fn event(number: usize, bytes: usize) -> Event {
    sample(&number.to_string(), &[MARK, format!("{number}>").as_bytes(), &vec![FILLER; bytes]].concat())
}

/// The events in each block, found by their data alone.
fn find_events(content: &[u8]) -> BTreeMap<usize, BTreeSet<usize>> {
    let mut blocks = BTreeMap::<_, BTreeSet<_>>::new();
    for (block, bytes) in content[PAGE_BYTES..].chunks(BLOCK_BYTES).enumerate() {
        let text = String::from_utf8_lossy(bytes);
        let marked = text.split(str::from_utf8(MARK).unwrap()).skip(1);
        blocks.entry(block).or_default().extend(marked.filter_map(|it| it.split_once('>')?.0.parse::<usize>().ok()));
    }
    blocks
}

/// A file of a few MiB, whose tree of events has three levels.
async fn small() -> Sample {
    Sample::new(300, &[300, 700, 700, 100, 700, 500, 6000]).await
}

#[tokio::test]
async fn a_damaged_page_costs_only_its_own_events() {
    small().await.check_pages(25).await;
}

#[tokio::test]
async fn a_damaged_page_costs_only_its_own_events_in_a_file_of_over_64_mib() {
    let sample = Sample::new(750, &[31_000]).await;
    assert!(sample.events.iter().map(Event::size).sum::<usize>() > 66 << 20);
    sample.check_pages(2).await;
}

#[tokio::test]
async fn no_bit_in_the_head_of_the_file_or_of_a_leaf_costs_other_events() {
    let (sample, mut random) = (small().await, fastrand::Rng::with_seed(1));
    let is_leaf = |&page: &usize| sample.content[Sample::page(page)].starts_with(&[1, 0]);
    let leaves: Vec<_> = sample.pages(&mut random).1.into_iter().filter(is_leaf).collect();
    let step = if env::var("QUINTET_FAULTS").is_ok_and(|faults| faults == "all") { 1 } else { 13 };
    for bit in (0..48 * 8).step_by(step) {
        sample.check(0, Harm::Flip(bit)).await;
        sample.check(*random.choice(&leaves).unwrap(), Harm::Flip(bit)).await;
    }
}
