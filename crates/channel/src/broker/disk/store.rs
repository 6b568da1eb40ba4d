//! The tables of the file, and transactions on them. Only this module, `backend` and `pages` know that the store is redb.

use std::{
    fs::{self, File},
    io,
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::RwLock;
use redb::{Builder, CompactionMode, Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    backend::{Backend, Opener},
    error::DiskError,
    format::{self, Key, VERSION},
};

pub(super) const FILE_NAME: &str = "events.redb";
const CACHE_BYTES: usize = 8 << 20;

pub(super) const META_NAME: &str = "meta";
pub(super) const META: TableDefinition<&str, u64> = TableDefinition::new(META_NAME);
pub(super) const FORMAT: &str = "format";
const NEXT_NUMBER: &str = "next-number";

#[derive(Clone, Copy, Debug)]
pub(super) enum Table {
    /// A `TopicRecord` for each topic.
    Topics,
    /// A `SubscriptionRecord` for each subscription.
    Subscriptions,
    /// An optional `ProgressRecord` for each event that a subscription has passed and not acknowledged.
    Pending,
    /// Chunks, by topic and last sequence.
    Events,
    /// The chunks whose checksum was wrong. They are set aside, never deleted.
    Damaged,
    /// An early copy of each topic's and subscription's record, so that one damaged page cannot take away a name.
    /// A file may lack it, or come from a release that does not keep it, so each start brings it up to date.
    Names,
    /// A `FingerprintsRecord` for each topic and time. A file may lack it.
    Fingerprints,
}

impl Table {
    const ALL: [Self; 7] = [
        Self::Topics,
        Self::Subscriptions,
        Self::Pending,
        Self::Events,
        Self::Damaged,
        Self::Names,
        Self::Fingerprints,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Topics => "topics",
            Self::Subscriptions => "subscriptions",
            Self::Pending => "pending",
            Self::Events => "events",
            Self::Damaged => "damaged",
            Self::Names => "names",
            Self::Fingerprints => "fingerprints",
        }
    }

    fn definition(self) -> TableDefinition<'static, Key, &'static [u8]> {
        TableDefinition::new(self.name())
    }
}

pub(super) struct Store {
    path: PathBuf,
    opener: Opener,
    /// `None` between a failure and the next successful [`Self::reopen`], and after [`Self::close`].
    database: RwLock<Option<Database>>,
    /// The first damage that was met. Nothing is written from then on, as a write could spread it.
    damage: Arc<OnceLock<String>>,
}

/// A chunk as it was read.
pub(super) struct StoredChunk {
    pub key: Key,
    /// If its checksum is wrong, the sequence that it begins with.
    pub damaged_from: Option<u64>,
    value: Vec<u8>,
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

impl Store {
    /// A store that is closed until [`Self::open`].
    pub(super) fn new(path: PathBuf, opener: Opener) -> Self {
        Self { path, opener, database: RwLock::default(), damage: Arc::default() }
    }

    /// Opens the file for the first time, and makes it if there is none.
    pub(super) fn open(&self) -> Result<(), DiskError> {
        if !self.path.try_exists()? {
            create(&self.path)?;
        }
        self.reopen()
    }

    /// Starts again from what the file holds. After a failed write or sync, nothing in memory can be trusted.
    pub(super) fn reopen(&self) -> Result<(), DiskError> {
        self.check_undamaged()?;
        let mut slot = self.database.write();
        self.catching(|| {
            *slot = None;
            let backend = Backend { file: (self.opener)(&self.path)?, damage: Arc::clone(&self.damage) };
            backend.check(&[Table::Events, Table::Damaged].map(Table::name))?;
            let database = Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(backend)?;
            match database.begin_read()?.open_table(META)?.get(FORMAT)?.map(|format| format.value()) {
                Some(VERSION) => {}
                Some(newer) if newer > VERSION => return Err(DiskError::NewerFormat(newer)),
                _ => return Err(DiskError::Damaged("it has no format version".to_owned())),
            }
            *slot = Some(database);
            Ok(())
        })
    }

    pub(super) fn close(&self) -> Result<(), DiskError> {
        self.catching(|| Ok(self.database.write().take().map_or(Ok(()), Database::close)?))
    }

    /// Stops all writing, and returns the error that says why.
    pub(super) fn note_damage(&self, cause: &str) -> DiskError {
        DiskError::Damaged(self.damage.get_or_init(|| cause.to_owned()).clone())
    }

    pub(super) fn check_undamaged(&self) -> Result<(), DiskError> {
        self.damage.get().map_or(Ok(()), |cause| Err(DiskError::Damaged(cause.clone())))
    }

    /// The bytes that the file takes on the volume. It is sparse, so its length says little.
    pub(super) fn disk_usage(&self) -> io::Result<u64> {
        Ok(fs::metadata(&self.path)?.blocks() * 512)
    }

    /// Gives the file's free pages back to the volume. Reads wait meanwhile.
    pub(super) fn compact(&self) -> Result<(), DiskError> {
        self.catching(|| {
            self.database.write().as_mut().ok_or(DiskError::Closed)?.compact(CompactionMode::Balanced)?;
            Ok(())
        })
    }

    /// All records of a table.
    pub(super) fn records<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<(Key, T)>, DiskError> {
        self.records_within(table, (0, 0)..=(u64::MAX, u64::MAX))
    }

    /// The records of one topic or subscription.
    pub(super) fn records_of<T: DeserializeOwned>(
        &self,
        table: Table,
        number: u64,
    ) -> Result<Vec<(Key, T)>, DiskError> {
        self.records_within(table, (number, 0)..=(number, u64::MAX))
    }

    fn records_within<T: DeserializeOwned>(
        &self,
        table: Table,
        keys: RangeInclusive<Key>,
    ) -> Result<Vec<(Key, T)>, DiskError> {
        self.with_database(|database| {
            let mut records = Vec::new();
            let rows = match database.begin_read()?.open_table(table.definition()) {
                Err(redb::TableError::TableDoesNotExist(_)) if matches!(table, Table::Fingerprints) => {
                    return Ok(records);
                }
                rows => rows?,
            };
            for row in rows.range(keys)? {
                let (key, value) = row?;
                let record =
                    format::verified(key.value(), value.value()).and_then(|it| serde_json::from_slice(it).ok());
                let damaged = || DiskError::Damaged(format!("a record in the table {table:?} cannot be read"));
                records.push((key.value(), record.ok_or_else(damaged)?));
            }
            Ok(records)
        })
    }

    /// A topic's first chunk that ends at or after the sequence.
    pub(super) fn chunk(&self, from: Key) -> Result<Option<StoredChunk>, DiskError> {
        self.with_database(|database| {
            first_chunk(&database.begin_read()?.open_table(Table::Events.definition())?, from)
        })
    }

    /// Runs `change` as one transaction, and returns once that is synced. If it changes nothing, nothing is written.
    pub(super) fn write<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        self.check_undamaged()?;
        self.with_database(|database| {
            let inner = begin_write(database)?;
            let mut transaction = Transaction { inner: &inner, tables: Default::default(), has_changes: false };
            let result = change(&mut transaction)?;
            let has_changes = transaction.has_changes;
            drop(transaction);
            if has_changes {
                inner.commit()?;
            } else {
                inner.abort()?;
            }
            Ok(result)
        })
    }

    fn with_database<T>(&self, call: impl FnOnce(&Database) -> Result<T, DiskError>) -> Result<T, DiskError> {
        self.catching(|| call(self.database.read().as_ref().ok_or(DiskError::Closed)?))
    }

    /// Notes the damage that a call meets. redb panics on some damaged pages.
    fn catching<T>(&self, call: impl FnOnce() -> Result<T, DiskError>) -> Result<T, DiskError> {
        match catch_unwind(AssertUnwindSafe(call)) {
            Ok(Err(DiskError::Damaged(cause))) => Err(self.note_damage(&cause)),
            Ok(result) => result,
            Err(_) => Err(self.note_damage("a page cannot be read")),
        }
    }
}

type OpenTable<'a> = redb::Table<'a, Key, &'static [u8]>;

pub(super) struct Transaction<'a> {
    inner: &'a WriteTransaction,
    tables: [Option<OpenTable<'a>>; Table::ALL.len()],
    has_changes: bool,
}

impl<'a> Transaction<'a> {
    /// A number that no topic or subscription has had.
    pub(super) fn new_number(&mut self) -> Result<u64, DiskError> {
        let number = self.inner.open_table(META)?.get(NEXT_NUMBER)?.map_or(0, |number| number.value());
        self.set_next_number(number + 1)?;
        Ok(number)
    }

    pub(super) fn set_next_number(&mut self, number: u64) -> Result<(), DiskError> {
        self.inner.open_table(META)?.insert(NEXT_NUMBER, number)?;
        self.has_changes = true;
        Ok(())
    }

    /// Has the transaction written and synced even if it changes nothing.
    pub(super) fn force_commit(&mut self) {
        self.has_changes = true;
    }

    pub(super) fn keys(&mut self, table: Table) -> Result<Vec<Key>, DiskError> {
        self.table(table)?.iter()?.map(|row| Ok(row?.0.value())).collect()
    }

    pub(super) fn put_record(&mut self, table: Table, key: Key, record: &impl Serialize) -> Result<(), DiskError> {
        self.put(table, key, serde_json::to_vec(record).map_err(io::Error::other)?)
    }

    pub(super) fn put(&mut self, table: Table, key: Key, mut content: Vec<u8>) -> Result<(), DiskError> {
        content.extend(format::checksum(key, &content));
        self.changing(table)?.insert(key, content.as_slice())?;
        Ok(())
    }

    pub(super) fn remove(&mut self, table: Table, key: Key) -> Result<(), DiskError> {
        self.changing(table)?.remove(key)?;
        Ok(())
    }

    /// A topic's first chunk that ends at or after the sequence.
    pub(super) fn chunk(&mut self, from: Key) -> Result<Option<StoredChunk>, DiskError> {
        first_chunk(self.table(Table::Events)?, from)
    }

    /// Moves a chunk to [`Table::Damaged`], byte for byte.
    pub(super) fn set_aside(&mut self, chunk: &StoredChunk) -> Result<(), DiskError> {
        self.changing(Table::Damaged)?.insert(chunk.key, chunk.value.as_slice())?;
        let removed = self.changing(Table::Events)?.remove(chunk.key)?;
        removed.map(drop).ok_or_else(misplaced)
    }

    fn changing(&mut self, table: Table) -> Result<&mut OpenTable<'a>, DiskError> {
        self.has_changes = true;
        self.table(table)
    }

    fn table(&mut self, table: Table) -> Result<&mut OpenTable<'a>, DiskError> {
        Ok(match &mut self.tables[table as usize] {
            Some(open) => open,
            closed => closed.insert(self.inner.open_table(table.definition())?),
        })
    }
}

fn first_chunk(events: &impl ReadableTable<Key, &'static [u8]>, from: Key) -> Result<Option<StoredChunk>, DiskError> {
    let Some((key, value)) = events.range(from..=(from.0, u64::MAX))?.next().transpose()? else { return Ok(None) };
    let (key, value) = (key.value(), value.value());
    let damaged_from = match format::verified(key, value) {
        Some(_) => None,
        None => Some(format::first_of_damaged(key, value).ok_or_else(misplaced)?),
    };
    Ok(Some(StoredChunk { key, damaged_from, value: value.to_vec() }))
}

/// The error for a chunk whose key is damaged. Unlike damaged content, that can hide the chunks around it.
fn misplaced() -> DiskError {
    DiskError::Damaged("a page of events has a wrong key".to_owned())
}

fn begin_write(database: &Database) -> Result<WriteTransaction, DiskError> {
    let mut transaction = database.begin_write()?;
    // Quick repair costs a second sync. Without it, a start after a crash would read the whole file.
    transaction.set_quick_repair(true);
    Ok(transaction)
}

/// Makes the file under another name first, so that a crash cannot leave one that looks damaged.
pub(super) fn create(path: &Path) -> Result<(), DiskError> {
    let unfinished = path.with_extension("new");
    File::create(&unfinished)?;
    let database = Database::create(&unfinished)?;
    let transaction = begin_write(&database)?;
    transaction.open_table(META)?.insert(FORMAT, VERSION)?;
    for table in Table::ALL {
        transaction.open_table(table.definition())?;
    }
    transaction.commit()?;
    database.close()?;
    Ok(rename(&unfinished, path)?)
}

/// Renames a file within its directory, and syncs that.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    File::open(to.with_file_name("."))?.sync_all()
}

macro_rules! from_redb {
    ($($error:ident),+) => {$(
        impl From<redb::$error> for DiskError {
            fn from(error: redb::$error) -> Self {
                match redb::Error::from(error) {
                    redb::Error::Io(error) => error.into(),
                    redb::Error::DatabaseAlreadyOpen => Self::Locked,
                    redb::Error::PreviousIo | redb::Error::DatabaseClosed => Self::Closed,
                    redb::Error::Corrupted(cause) => Self::Damaged(cause),
                    other => Self::Damaged(other.to_string()),
                }
            }
        }
    )+};
}

from_redb!(CommitError, CompactionError, DatabaseError, StorageError, TableError, TransactionError);
