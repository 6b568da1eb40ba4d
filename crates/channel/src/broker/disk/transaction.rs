//! The rows as of the last commit, and the changes that the next one makes to them.

use std::io;

use bytes::Bytes;
use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, TableError};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    changes::Changes,
    error::DiskError,
    format::{self, Key, META_NAME, NEXT_NUMBER, Table},
};

pub(super) const META: TableDefinition<&str, u64> = TableDefinition::new(META_NAME);

impl Table {
    pub(super) fn definition(self) -> TableDefinition<'static, Key, &'static [u8]> {
        TableDefinition::new(self.name())
    }
}

/// A chunk as it was read.
pub(super) struct StoredChunk {
    pub key: Key,
    /// If its checksum is wrong, the sequence that it begins with.
    pub damaged_from: Option<u64>,
    value: Bytes,
}

impl StoredChunk {
    /// Its entries, unless it is damaged.
    pub(super) fn content(&self) -> Option<&[u8]> {
        self.value.split_last_chunk::<4>().filter(|_| self.damaged_from.is_none()).map(|(content, _)| content)
    }

    /// The size of its entries.
    pub(super) fn bytes(&self) -> u64 {
        self.value.len().saturating_sub(size_of::<u32>()) as u64
    }
}

pub(super) struct Transaction<'a> {
    file: ReadTransaction,
    events: ReadOnlyTable<Key, &'static [u8]>,
    journaled: &'a Changes,
    pub commit: Commit,
}

/// What a transaction has to write.
#[derive(Default)]
pub(super) struct Commit {
    pub changes: Changes,
    pub next_number: Option<u64>,
    /// Whether it goes to the file, with all that the journal has, even if it changes nothing.
    pub is_checkpoint: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(file: ReadTransaction, journaled: &'a Changes) -> Result<Self, DiskError> {
        Ok(Self { events: file.open_table(Table::Events.definition())?, file, journaled, commit: Commit::default() })
    }

    /// A number that no topic or subscription has had.
    pub(super) fn new_number(&mut self) -> Result<u64, DiskError> {
        let stored = self.file.open_table(META)?.get(NEXT_NUMBER)?.map(|number| number.value());
        let number = self.commit.next_number.or(stored).unwrap_or_default();
        self.set_next_number(number + 1);
        Ok(number)
    }

    pub(super) fn set_next_number(&mut self, number: u64) {
        (self.commit.next_number, self.commit.is_checkpoint) = (Some(number), true);
    }

    /// The committed records of a table, from the first of these keys to the last.
    pub(super) fn records<T: DeserializeOwned>(
        &self,
        table: Table,
        (first, last): (Key, Key),
    ) -> Result<Vec<(Key, T)>, DiskError> {
        let parse = |key, value: &[u8]| {
            let record = format::verified(key, value).and_then(|content| serde_json::from_slice(content).ok());
            let damaged = || DiskError::Damaged(format!("a record in the table {table:?} cannot be read"));
            record.map(|record| (key, record)).ok_or_else(damaged)
        };
        let journaled = self.journaled.range(table, first, last).map(|(key, value)| parse(key, value));
        let mut records = journaled.collect::<Result<Vec<_>, _>>()?;
        match self.file.open_table(table.definition()) {
            Err(TableError::TableDoesNotExist(_)) if matches!(table, Table::Names | Table::Fingerprints) => {}
            rows => {
                for row in rows?.range(first..=last)? {
                    let (key, value) = row?;
                    if !self.journaled.has((table, key.value())) {
                        records.push(parse(key.value(), value.value())?);
                    }
                }
            }
        }
        records.sort_by_key(|&(key, _)| key);
        Ok(records)
    }

    pub(super) fn put_record(&mut self, table: Table, key: Key, record: &impl Serialize) -> Result<(), DiskError> {
        self.put(table, key, serde_json::to_vec(record).map_err(io::Error::other)?);
        Ok(())
    }

    pub(super) fn put(&mut self, table: Table, key: Key, mut content: Vec<u8>) {
        let checksum = format::checksum(key, &content);
        content.reserve_exact(checksum.len());
        content.extend(checksum);
        self.commit.changes.put((table, key), content.into());
    }

    pub(super) fn remove(&mut self, table: Table, key: Key) {
        self.commit.changes.remove((table, key));
    }

    /// A topic's first chunk that ends at or after the sequence.
    pub(super) fn chunk(&self, from: Key) -> Result<Option<StoredChunk>, DiskError> {
        let (own, last) = (&self.commit.changes, (from.0, u64::MAX));
        let journaled =
            self.journaled.range(Table::Events, from, last).find(|&(key, _)| !own.has((Table::Events, key)));
        let in_memory = own.range(Table::Events, from, last).take(1).chain(journaled).min_by_key(|&(key, _)| key);
        for row in self.events.range(from..=in_memory.map_or(last, |(key, _)| key))? {
            let (key, value) = row?;
            let (key, value) = (key.value(), value.value());
            if !own.has((Table::Events, key)) && !self.journaled.has((Table::Events, key)) {
                let damaged_from = match format::verified(key, value) {
                    Some(_) => None,
                    None => Some(format::first_of_damaged(key, value).ok_or_else(misplaced)?),
                };
                return Ok(Some(StoredChunk { key, damaged_from, value: Bytes::copy_from_slice(value) }));
            }
        }
        Ok(in_memory.map(|(key, value)| StoredChunk { key, damaged_from: None, value: value.clone() }))
    }

    /// Moves a chunk to [`Table::Damaged`], byte for byte.
    pub(super) fn set_aside(&mut self, chunk: &StoredChunk) -> Result<(), DiskError> {
        self.events.get(chunk.key)?.ok_or_else(misplaced)?;
        self.commit.changes.put((Table::Damaged, chunk.key), chunk.value.clone());
        self.remove(Table::Events, chunk.key);
        Ok(())
    }
}

/// The error for a chunk whose key is damaged. Unlike damaged content, that can hide the chunks around it.
fn misplaced() -> DiskError {
    DiskError::Damaged("a page of events has a wrong key".to_owned())
}
