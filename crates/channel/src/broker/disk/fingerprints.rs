//! The fingerprints of stored events. They are committed with their events, and outlast them until their window ends.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, SystemTime},
};

use data_encoding::BASE64;

use super::{
    error::DiskError,
    format::{FingerprintsRecord, Key, Table, from_micros, to_micros},
    store::Store,
    transaction::Transaction,
};
use crate::{broker::deduplication::Deduplicator, model::event::fingerprint::Fingerprint};

#[derive(Default)]
pub(super) struct Fingerprints {
    known: Deduplicator,
    /// The window and the fingerprints that each topic has got in this transaction.
    added: BTreeMap<u64, (Duration, Vec<u8>)>,
    /// The rows that are forgotten, and still in the file.
    forgotten: Vec<Key>,
}

impl Fingerprints {
    pub(super) fn load(store: &Store) -> Result<Self, DiskError> {
        let mut known = Deduplicator::default();
        for ((topic, time), record) in store.records::<FingerprintsRecord>(Table::Fingerprints)? {
            for &bytes in BASE64.decode(record.fingerprints.as_bytes()).unwrap_or_default().as_chunks().0 {
                known.insert(topic, Fingerprint(bytes), record.window, from_micros(time));
            }
        }
        Ok(Self { known, ..Self::default() })
    }

    pub(super) fn is_repeat(
        &mut self,
        topic: u64,
        fingerprint: Fingerprint,
        window: Duration,
        now: SystemTime,
    ) -> bool {
        self.known.is_repeat(topic, fingerprint, window, now, &mut noting(&mut self.forgotten))
    }

    /// Adds a fingerprint, which [`Self::save`] then writes. `now` must be the same throughout a transaction.
    pub(super) fn insert(&mut self, topic: u64, fingerprint: Fingerprint, window: Duration, now: SystemTime) {
        self.known.insert(topic, fingerprint, window, now);
        self.added.entry(topic).or_insert((window, Vec::new())).1.extend(fingerprint.0);
    }

    pub(super) fn expire(&mut self, now: SystemTime) {
        self.known.expire(now, &mut noting(&mut self.forgotten));
    }

    pub(super) fn needs_save(&self) -> bool {
        !self.forgotten.is_empty()
    }

    pub(super) fn save(&mut self, transaction: &mut Transaction<'_>, now: SystemTime) -> Result<(), DiskError> {
        for (topic, (window, fingerprints)) in mem::take(&mut self.added) {
            let record = FingerprintsRecord { window, fingerprints: BASE64.encode(&fingerprints) };
            transaction.put_record(Table::Fingerprints, (topic, to_micros(now)), &record)?;
        }
        self.known.trim(now, &mut noting(&mut self.forgotten));
        for key in mem::take(&mut self.forgotten) {
            transaction.remove(Table::Fingerprints, key);
        }
        Ok(())
    }
}

fn noting(forgotten: &mut Vec<Key>) -> impl FnMut(u64, SystemTime) {
    |topic, time| forgotten.push((topic, to_micros(time)))
}
