//! The commits since the file was last written. Each takes one write and one sync, where the file takes a dozen and two.
//!
//! A record begins at a block, so that a write which the power cuts short cannot harm an earlier one. It has the epoch
//! that the file names, the length and the checksum of its rows, and the rows. Each epoch begins at the first block.

use std::hash::{BuildHasher, RandomState};

use bytes::{Buf, BufMut, Bytes};
use redb::StorageBackend;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    backend::io_error,
    changes::{Changes, RowKey},
    error::DiskError,
    format::Table,
};

pub(super) const JOURNAL_NAME: &str = "events.journal";
pub(super) const JOURNAL_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 4096;
const HEADER_BYTES: usize = 24;
/// A row's table, key and length. A row that is removed has the length 0, as every value has a checksum.
const ROW_HEADER_BYTES: usize = 25;

pub(super) struct Journal {
    file: Box<dyn StorageBackend>,
    len: u64,
    /// The epoch, and where its next record goes. `None` until this process has begun one, as the last record of
    /// another may not be synced.
    next: Option<(u64, usize)>,
}

/// What the records of an epoch hold.
#[derive(Default)]
pub(super) struct Recovered {
    pub changes: Changes,
    /// Whether a record before the last is damaged. The last may merely be unfinished, and was then never answered.
    pub has_gap: bool,
}

/// An epoch that no producer can guess, so that an event's data is never taken for a record.
pub(super) fn new_epoch() -> u64 {
    RandomState::new().hash_one(())
}

impl Journal {
    pub(super) fn new(file: Box<dyn StorageBackend>) -> Result<Self, DiskError> {
        Ok(Self { len: file.len().map_err(io_error)?, file, next: None })
    }

    pub(super) fn recover(&self, epoch: u64) -> Result<Recovered, DiskError> {
        let mut content = vec![0; usize::try_from(self.len).unwrap_or(JOURNAL_BYTES).min(JOURNAL_BYTES)];
        self.file.read(0, &mut content).map_err(io_error)?;
        Ok(Recovered::read(&content, epoch))
    }

    pub(super) fn has_begun(&self) -> bool {
        self.next.is_some()
    }

    /// Ends the records, which the file now has, and goes on in the epoch that it names.
    pub(super) fn restart(&mut self, epoch: Option<u64>) -> Result<(), DiskError> {
        // A salvage may be unable to read the file's epoch, and then goes by that of the first block.
        if self.next.take().map_or(self.len > 0, |(_, offset)| offset > 0) {
            self.write(0, &[0; BLOCK_BYTES])?;
        }
        self.next = epoch.map(|epoch| (epoch, 0));
        Ok(())
    }

    /// Adds a record and syncs it, if there is room for it.
    pub(super) fn try_append(&mut self, changes: &Changes) -> Result<bool, DiskError> {
        let rows = changes.rows.iter().map(|(key, value)| (key, &value[..]));
        let rows = rows.chain(changes.removed.iter().map(|key| (key, &[][..])));
        let bytes: usize = rows.clone().map(|(_, value)| ROW_HEADER_BYTES + value.len()).sum();
        let size = (HEADER_BYTES + bytes).next_multiple_of(BLOCK_BYTES);
        let Some((epoch, offset)) = self.next.take_if(|(_, offset)| *offset + size <= JOURNAL_BYTES) else {
            return Ok(false);
        };
        let mut record = Vec::with_capacity(size);
        record.put_bytes(0, HEADER_BYTES);
        for (&(table, (number, sequence)), value) in rows {
            record.put_u8(table as u8);
            record.put_slice([number, sequence, value.len() as u64].map(u64::to_le_bytes).as_flattened());
            record.put_slice(value);
        }
        let header = [epoch, bytes as u64, xxh3_64_with_seed(&record[HEADER_BYTES..], epoch)];
        record[..HEADER_BYTES].copy_from_slice(header.map(u64::to_le_bytes).as_flattened());
        record.resize(size, 0);
        self.write(offset, &record)?;
        self.next = Some((epoch, offset + size));
        Ok(true)
    }

    /// The journal never shrinks, as a sync is much cheaper where no space has to be found.
    fn write(&mut self, offset: usize, blocks: &[u8]) -> Result<(), DiskError> {
        let end = (offset + blocks.len()) as u64;
        if end > self.len {
            self.file.set_len(end).map_err(io_error)?;
            self.len = end;
        }
        Ok(self.file.write(offset as u64, blocks).and_then(|()| self.file.sync_data()).map_err(io_error)?)
    }
}

impl Recovered {
    /// Reads the intact records of `epoch` in a journal's content.
    pub(super) fn read(content: &[u8], epoch: u64) -> Self {
        let (mut recovered, mut offset, mut expected) = (Self::default(), 0, 0);
        while let Some(rest) = content.get(offset..) {
            let Some((changes, bytes)) = read_record(rest, epoch) else {
                offset += BLOCK_BYTES;
                continue;
            };
            recovered.changes.merge(changes);
            recovered.has_gap |= offset != expected;
            offset += bytes.next_multiple_of(BLOCK_BYTES);
            expected = offset;
        }
        recovered
    }
}

/// The changes and the size of the record at the start of `content`.
fn read_record(mut content: &[u8], epoch: u64) -> Option<(Changes, usize)> {
    content.try_get_u64_le().ok().filter(|&found| found == epoch)?;
    let (bytes, checksum) = (read_length(&mut content)?, content.try_get_u64_le().ok()?);
    let mut rows = content.get(..bytes).filter(|rows| xxh3_64_with_seed(rows, epoch) == checksum)?;
    let mut changes = Changes::default();
    while let Ok(table) = rows.try_get_u8() {
        let key: RowKey =
            (*Table::ALL.get(usize::from(table))?, (rows.try_get_u64_le().ok()?, rows.try_get_u64_le().ok()?));
        match read_length(&mut rows)? {
            0 => changes.remove(key),
            length => changes.put(key, Bytes::copy_from_slice(rows.split_off(..length)?)),
        }
    }
    Some((changes, HEADER_BYTES + bytes))
}

fn read_length(content: &mut &[u8]) -> Option<usize> {
    content.try_get_u64_le().ok()?.try_into().ok()
}
