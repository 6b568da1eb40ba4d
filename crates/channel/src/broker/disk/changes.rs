//! Rows that have changed, and that the file does not have yet.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::format::{CHUNK_BYTES, Key, Table};

/// What a change costs in memory beyond its value.
const ROW_BYTES: usize = 64;

pub(super) type RowKey = (Table, Key);

#[derive(Clone, Default)]
pub(super) struct Changes {
    /// The new values, with their checksums.
    pub rows: BTreeMap<RowKey, Bytes>,
    pub removed: BTreeSet<RowKey>,
    /// What the changes that were merged into these cost to keep, and to write to the file.
    weight: usize,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.removed.is_empty()
    }

    pub(super) fn has(&self, key: RowKey) -> bool {
        self.rows.contains_key(&key) || self.removed.contains(&key)
    }

    pub(super) fn put(&mut self, key: RowKey, value: Bytes) {
        self.removed.remove(&key);
        self.rows.insert(key, value);
    }

    pub(super) fn remove(&mut self, key: RowKey) {
        self.rows.remove(&key);
        self.removed.insert(key);
    }

    /// The new rows of a table, from the first of these keys to the last.
    pub(super) fn range(&self, table: Table, first: Key, last: Key) -> impl Iterator<Item = (Key, &Bytes)> {
        self.rows.range((table, first)..=(table, last)).map(|(&(_, key), value)| (key, value))
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.weight = self.weight_with(&later);
        later.removed.into_iter().for_each(|key| self.remove(key));
        later.rows.into_iter().for_each(|(key, value)| self.put(key, value));
    }

    /// The weight after `later` is merged. A chunk that is to leave the file counts too, as its page must then be read.
    pub(super) fn weight_with(&self, later: &Self) -> usize {
        let new = later.rows.iter().map(|(key, value)| (key, value.len()));
        new.chain(later.removed.iter().map(|key| (key, 0))).fold(self.weight, |weight, (key, bytes)| {
            match self.rows.get(key) {
                Some(old) => (weight + bytes).saturating_sub(old.len()),
                None if bytes == 0 && key.0 == Table::Events => weight + CHUNK_BYTES,
                None => weight + bytes + ROW_BYTES,
            }
        })
    }
}
