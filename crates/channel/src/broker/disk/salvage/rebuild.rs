//! Writes what remains of a damaged file into a new one.
//!
//! A lost event gets an empty entry, so that its subscribers count it as dropped. Where it is unknown whether a
//! subscription has acknowledged an event, it gets the event again.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io, mem,
    ops::Range,
    time::SystemTime,
};

use serde::Serialize;

use super::{
    Backlog, Report,
    remains::{Found, Place, Remains},
};
use crate::{
    broker::disk::{
        error::DiskError,
        format::{CHUNK_BYTES, Entry, Key, ProgressRecord, SubscriptionRecord, Table, TopicRecord},
        inbox::BATCH_BYTES,
        pages::Pages,
        store::Store,
    },
    model::storage::broker::TopicName,
};

pub(super) fn write(pages: &Pages<'_>, remains: &Remains, store: &Store) -> Result<Report, DiskError> {
    // Of the records that have one name, the one with the highest number was made last.
    let live = remains.topics.iter().filter(|(_, found)| !found.record.deleted);
    let topics: BTreeMap<_, _> =
        live.map(|it @ (_, Found { record, .. })| ((&record.namespace, &record.id), it)).collect();
    let mut subscriptions = HashMap::<u64, BTreeMap<&str, _>>::new();
    for it @ (_, Found { record, .. }) in &remains.subscriptions {
        subscriptions.entry(record.topic).or_default().insert(&record.id, it);
    }

    let (mut output, mut backlogs) = (Output { store, rows: Vec::new(), bytes: 0 }, Vec::new());
    for (&number, found) in topics.into_values() {
        let mut topic = Topic::new(number, found, remains);
        for (&number, found) in subscriptions.remove(&number).unwrap_or_default().into_values() {
            topic.add_subscription(number, found);
        }
        topic.copy_events(pages, &mut output)?;
        backlogs.extend(topic.finish(&mut output)?);
    }
    output.commit()?;
    let last_number = remains.topics.keys().chain(remains.subscriptions.keys()).max();
    store.write(|transaction| {
        transaction.set_next_number(last_number.map_or(0, |last| last + 1));
        Ok(())
    })?;

    let nameless = remains.chunks.iter().filter(|((topic, _), _)| !remains.topics.contains_key(topic));
    let without_topic = nameless.map(|(_, place)| place.events).sum();
    Ok(Report { backlogs, without_topic, may_lack_records: remains.may_lack_records, ..Report::default() })
}

struct Topic<'a> {
    number: u64,
    record: TopicRecord,
    remains: &'a Remains,
    /// Every event from this sequence on is intact.
    intact_from: u64,
    subscriptions: Vec<Subscription>,
    /// The entries of the chunk that is being filled, and the last one's sequence.
    chunk: (Vec<u8>, u64),
}

struct Subscription {
    number: u64,
    record: SubscriptionRecord,
    pending: BTreeMap<u64, Option<ProgressRecord>>,
    /// It is unknown which events before this sequence it has acknowledged.
    unknown_before: u64,
    lost: u64,
    maybe_repeated: u64,
}

impl<'a> Topic<'a> {
    fn new(number: u64, found: &Found<TopicRecord>, remains: &'a Remains) -> Self {
        let mut record = TopicRecord { bytes: 0, ..found.record.clone() };
        if !found.is_current {
            let last_chunk = chunks(remains, number, u64::MAX).next_back().map(|(last, _)| last + 1);
            let readers = remains.subscriptions.values().filter(|it| it.record.topic == number);
            record.end = readers.map(|it| it.record.next).chain(last_chunk).fold(record.end, u64::max);
        }
        let mut intact_from = record.end;
        for (last, place) in chunks(remains, number, record.end).rev() {
            if last + 1 != intact_from || place.first + place.events != intact_from {
                break;
            }
            intact_from = place.first;
        }
        if let Some(window) = record.window.as_mut().filter(|_| !found.is_current) {
            window.from = intact_from;
        }
        Self { number, record, remains, intact_from, subscriptions: Vec::new(), chunk: Default::default() }
    }

    fn add_subscription(&mut self, number: u64, found: &Found<SubscriptionRecord>) {
        let (next, is_known) = match found {
            Found { record, is_current: true } => (record.next, self.remains.is_pending_whole),
            Found { is_current: false, .. } => (self.intact_from, false),
        };
        let pending = self.remains.pending.range((number, 0)..(number, next));
        self.subscriptions.push(Subscription {
            number,
            record: SubscriptionRecord { next, ..found.record.clone() },
            pending: pending.map(|(&(_, sequence), &progress)| (sequence, progress)).collect(),
            unknown_before: if is_known { 0 } else { next },
            lost: 0,
            maybe_repeated: if found.is_current { 0 } else { self.record.end - next },
        });
    }

    fn copy_events(&mut self, pages: &Pages<'_>, output: &mut Output<'_>) -> Result<(), DiskError> {
        let mut from = 0;
        for (last, place) in chunks(self.remains, self.number, self.record.end) {
            let content = place.read(pages)?;
            let entries: BTreeMap<_, _> = Entry::read_all(&content).map(|entry| (entry.sequence, entry)).collect();
            for subscription in &mut self.subscriptions {
                let known = subscription.pending.len();
                for (&sequence, _) in entries.range(..subscription.unknown_before) {
                    subscription.pending.entry(sequence).or_default();
                }
                subscription.maybe_repeated += (subscription.pending.len() - known) as u64;
            }
            self.copy_run(from..last + 1, &entries, output)?;
            from = last + 1;
        }
        self.copy_run(from..self.record.end, &BTreeMap::new(), output)
    }

    /// Writes the events with these sequences that something needs. Those that `entries` lacks are lost.
    fn copy_run(
        &mut self,
        sequences: Range<u64>,
        entries: &BTreeMap<u64, Entry<'_>>,
        output: &mut Output<'_>,
    ) -> Result<(), DiskError> {
        let positions = self.subscriptions.iter().map(|it| it.record.next).chain(self.record.window.map(|it| it.from));
        let kept_from = positions.fold(sequences.end, u64::min).max(sequences.start);
        let pending = self.subscriptions.iter().flat_map(|it| it.pending.range(sequences.start..kept_from));
        let pending: BTreeSet<_> = pending.map(|(&sequence, _)| sequence).collect();
        // A seek expects the times to rise with the sequences.
        let published = entries.values().next().map_or_else(SystemTime::now, |entry| entry.published);
        for sequence in pending.into_iter().chain(kept_from..sequences.end) {
            if let Some(entry) = entries.get(&sequence) {
                self.append(sequence, entry.bytes, output)?;
                continue;
            }
            self.append(sequence, &Entry::lost(sequence, published), output)?;
            for subscription in &mut self.subscriptions {
                let is_owed = sequence >= subscription.record.next || subscription.pending.contains_key(&sequence);
                subscription.lost += u64::from(is_owed);
            }
        }
        self.end_chunk(output)
    }

    fn append(&mut self, sequence: u64, entry: &[u8], output: &mut Output<'_>) -> Result<(), DiskError> {
        if self.chunk.0.len() + entry.len() > CHUNK_BYTES {
            self.end_chunk(output)?;
        }
        self.chunk.0.extend_from_slice(entry);
        self.chunk.1 = sequence;
        Ok(())
    }

    fn end_chunk(&mut self, output: &mut Output<'_>) -> Result<(), DiskError> {
        let (content, last) = mem::take(&mut self.chunk);
        self.record.bytes += content.len() as u64;
        if content.is_empty() { Ok(()) } else { output.put(Table::Events, (self.number, last), content) }
    }

    /// Writes the records.
    fn finish(self, output: &mut Output<'_>) -> Result<Vec<Backlog>, DiskError> {
        output.put_record(Table::Topics, (self.number, 0), &self.record)?;
        let (topic, mut backlogs) = (TopicName { namespace: self.record.namespace, id: self.record.id }, Vec::new());
        for Subscription { number, record, pending, lost, maybe_repeated, .. } in self.subscriptions {
            output.put_record(Table::Subscriptions, (number, 0), &record)?;
            for (&sequence, progress) in &pending {
                output.put_record(Table::Pending, (number, sequence), progress)?;
            }
            let saved = (pending.len() as u64 + self.record.end.saturating_sub(record.next)).saturating_sub(lost);
            backlogs.push(Backlog { topic: topic.clone(), subscription: record.id, saved, lost, maybe_repeated });
        }
        Ok(backlogs)
    }
}

/// A topic's chunks before the sequence `end`, each with its last sequence.
fn chunks(remains: &Remains, topic: u64, end: u64) -> impl DoubleEndedIterator<Item = (u64, &Place)> {
    remains.chunks.range((topic, 0)..(topic, end)).map(|(&(_, last), place)| (last, place))
}

/// Gathers rows into transactions of a bounded size.
struct Output<'a> {
    store: &'a Store,
    rows: Vec<(Table, Key, Vec<u8>)>,
    bytes: usize,
}

impl Output<'_> {
    fn put_record(&mut self, table: Table, key: Key, record: &impl Serialize) -> Result<(), DiskError> {
        self.put(table, key, serde_json::to_vec(record).map_err(io::Error::other)?)
    }

    fn put(&mut self, table: Table, key: Key, content: Vec<u8>) -> Result<(), DiskError> {
        self.bytes += size_of::<Key>() + content.len();
        self.rows.push((table, key, content));
        if self.bytes < BATCH_BYTES { Ok(()) } else { self.commit() }
    }

    fn commit(&mut self) -> Result<(), DiskError> {
        self.bytes = 0;
        self.store.write(|transaction| {
            self.rows.drain(..).for_each(|(table, key, content)| transaction.put(table, key, content));
            Ok(())
        })
    }
}
