//! Finds the records and chunks of a damaged file. Each is taken only if its own checksum is right.

use std::{cmp::Reverse, collections::BTreeMap, io, time::SystemTime};

use bytes::Buf;
use serde::Deserialize;

use crate::broker::disk::{
    error::DiskError,
    format::{
        self, ALL_KEYS, EPOCH, Entry, FORMAT, Key, META_NAME, ProgressRecord, SubscriptionRecord, Table, TopicRecord,
        VERSION,
    },
    journal::Recovered,
    pages::{Damage, Leaves, Pages, Row, Tree, Widths},
};

/// Takes a row's key and content, and its offset unless it is from the journal.
type Visit<'a> = &'a mut dyn FnMut(Key, &[u8], Option<u64>);

#[derive(Default)]
pub(super) struct Remains {
    pub topics: BTreeMap<u64, Found<TopicRecord>>,
    pub subscriptions: BTreeMap<u64, Found<SubscriptionRecord>>,
    pub pending: BTreeMap<Key, Option<ProgressRecord>>,
    pub is_pending_whole: bool,
    pub chunks: BTreeMap<Key, Place>,
    /// Whether neither the tables of records nor their copies were whole.
    pub may_lack_records: bool,
}

pub(super) struct Found<T> {
    pub record: T,
    /// If not, it is an older version, of which only the names can be trusted.
    pub is_current: bool,
}

/// Where an intact chunk is, and what it holds.
pub(super) struct Place {
    source: Source,
    pub first: u64,
    pub events: u64,
    published: SystemTime,
}

enum Source {
    File { offset: u64, len: usize },
    Journal(Vec<u8>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Record {
    Topic(TopicRecord),
    Subscription(SubscriptionRecord),
}

impl Remains {
    pub(super) fn read(pages: &Pages<'_>, journal: &[u8]) -> Result<Self, DiskError> {
        let tables = match pages.commit()? {
            Some(commit) => pages.tables(commit.user_tables)?.unwrap_or_default(),
            None => BTreeMap::new(),
        };
        let Recovered { changes, has_gap } = match read_epoch(pages, tables.get(META_NAME), journal)? {
            Some(epoch) => Recovered::read(journal, epoch),
            None => Recovered::default(),
        };
        let walk = |table: Table, visit: Visit<'_>| {
            for (key, value) in changes.range(table, ALL_KEYS.0, ALL_KEYS.1) {
                format::verified(key, value).inspect(|content| visit(key, content, None));
            }
            let Some(&tree) = tables.get(table.name()) else { return Ok(Damage::Unknown) };
            let mut has_bad_rows = false;
            let damage = pages.walk(tree, Leaves::All, &mut |row| match verified(&row) {
                Some((key, _)) if changes.has((table, key)) => {}
                Some((key, content)) => visit(key, content, Some(row.offset)),
                None => has_bad_rows = true,
            })?;
            Ok::<_, DiskError>(damage.max(if has_bad_rows { Damage::Leaves } else { Damage::None }))
        };

        let mut remains = Self::default();
        let mut records = Damage::None;
        for table in [Table::Topics, Table::Subscriptions] {
            records = records.max(walk(table, &mut |key, content, _| remains.add_record(key, content, true))?);
        }
        if records != Damage::None {
            let copies = walk(Table::Names, &mut |key, content, _| remains.add_record(key, content, false))?;
            remains.may_lack_records = copies != Damage::None;
        }
        let pending = walk(Table::Pending, &mut |key, content, _| {
            remains.pending.insert(key, serde_json::from_slice(content).unwrap_or_default());
        })?;
        remains.is_pending_whole = pending == Damage::None && !has_gap;
        let events = walk(Table::Events, &mut |key, content, offset| {
            remains.chunks.extend(Place::of(content, offset).map(|place| (key, place)));
        })?;
        if events == Damage::Unknown || remains.may_lack_records {
            remains.scan(pages, events == Damage::Unknown)?;
        }
        Ok(remains)
    }

    /// Searches the whole file for what the trees no longer reach. It finds what was deleted too.
    fn scan(&mut self, pages: &Pages<'_>, wants_chunks: bool) -> Result<(), DiskError> {
        let mut chunks = Vec::new();
        pages.scan(Widths { key: Some(size_of::<Key>()), value: None }, &mut |row| {
            let Some((key, content)) = verified(&row) else { return false };
            match Place::of(content, Some(row.offset)) {
                Some(place) if wants_chunks => chunks.push((key, place)),
                None if self.may_lack_records => self.add_record(key, content, false),
                _ => {}
            }
            true
        })?;
        // The sequences of a commit that failed are used again, so the later chunk is the one that was accepted.
        chunks.sort_by_key(|(_, place)| Reverse(place.published));
        for (key @ (topic, last), place) in chunks {
            let mut later = self.chunks.range((topic, place.first)..=(topic, u64::MAX));
            if later.next().is_none_or(|(_, other)| other.first > last) {
                self.chunks.insert(key, place);
            }
        }
        Ok(())
    }

    fn add_record(&mut self, (number, _): Key, content: &[u8], is_current: bool) {
        match serde_json::from_slice(content) {
            Ok(Record::Topic(record)) => {
                let deleted = record.deleted;
                let found = self.topics.entry(number).or_insert(Found { record, is_current });
                found.record.deleted |= deleted && !found.is_current;
            }
            Ok(Record::Subscription(record)) => {
                self.subscriptions.entry(number).or_insert(Found { record, is_current });
            }
            // A scan finds the rows of other tables too.
            Err(_) => {}
        }
    }
}

impl Place {
    /// `None` if `content` is no chunk. One of the journal has no `offset`.
    fn of(content: &[u8], offset: Option<u64>) -> Option<Self> {
        let Entry { sequence: first, published, .. } = Entry::read_all(content).next()?;
        let source = match offset {
            Some(offset) => Source::File { offset, len: content.len() },
            None => Source::Journal(content.to_vec()),
        };
        Some(Self { source, first, events: Entry::read_all(content).count() as u64, published })
    }

    pub(super) fn read(&self, pages: &Pages<'_>) -> io::Result<Vec<u8>> {
        match &self.source {
            &Source::File { offset, len } => pages.read(offset, len),
            Source::Journal(content) => Ok(content.clone()),
        }
    }
}

fn verified<'a>(&Row { mut key, value, .. }: &Row<'a>) -> Option<(Key, &'a [u8])> {
    let key = (key.try_get_u64_le().ok()?, key.try_get_u64_le().ok()?);
    Some((key, format::verified(key, value)?))
}

/// Checks the format, and returns the epoch that continues the file. If that is damaged, the journal's start tells it.
fn read_epoch(pages: &Pages<'_>, meta: Option<&Tree>, mut journal: &[u8]) -> Result<Option<u64>, DiskError> {
    let mut numbers = BTreeMap::new();
    let mut note = |Row { key, mut value, .. }: Row<'_>| {
        numbers.extend(value.try_get_u64_le().map(|number| (key.to_vec(), number)));
    };
    if meta.map(|&meta| pages.walk(meta, Leaves::All, &mut note)).transpose()? != Some(Damage::None) {
        return Ok(journal.try_get_u64_le().ok());
    }
    match numbers.get(FORMAT.as_bytes()) {
        Some(&format) if format > VERSION => Err(DiskError::NewerFormat(format)),
        _ => Ok(numbers.get(EPOCH.as_bytes()).copied()),
    }
}
