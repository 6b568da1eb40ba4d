//! The tables of the file, and transactions on them. No other module knows that the store is redb.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use parking_lot::RwLock;
use redb::{
    Builder, CompactionMode, Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition,
    WriteTransaction,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    error::DiskError,
    format::{self, Key, VERSION},
};

pub(super) const FILE_NAME: &str = "events.redb";
const CACHE_BYTES: usize = 8 << 20;
/// A file up to this size is checked whole at the start. A larger one would delay the start too long.
const CHECKED_BYTES: u64 = 64 << 20;

pub(super) const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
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
}

impl Table {
    const ALL: [Self; 5] = [Self::Topics, Self::Subscriptions, Self::Pending, Self::Events, Self::Damaged];

    fn definition(self) -> TableDefinition<'static, Key, &'static [u8]> {
        TableDefinition::new(match self {
            Self::Topics => "topics",
            Self::Subscriptions => "subscriptions",
            Self::Pending => "pending",
            Self::Events => "events",
            Self::Damaged => "damaged",
        })
    }
}

/// Opens the file. Tests put a faulty disk in between.
pub(super) type Opener = Box<dyn Fn(&Builder, &Path) -> Result<Database, DatabaseError> + Send + Sync>;

pub(super) fn plain_file() -> Opener {
    Box::new(|builder, path| builder.open(path))
}

pub(super) struct Store {
    path: PathBuf,
    opener: Opener,
    /// `None` between a failure and the next successful [`Self::reopen`], and after [`Self::close`].
    database: RwLock<Option<Database>>,
}

/// A chunk as it was read.
pub(super) struct StoredChunk {
    pub key: Key,
    value: Vec<u8>,
}

impl StoredChunk {
    /// Its entries, unless it is damaged.
    pub(super) fn content(&self) -> Option<&[u8]> {
        format::verified(self.key, &self.value)
    }

    /// The size of its entries.
    pub(super) fn bytes(&self) -> u64 {
        self.value.len().saturating_sub(size_of::<u32>()) as u64
    }
}

impl Store {
    /// A store that is closed until [`Self::open`].
    pub(super) fn new(directory: &Path, opener: Opener) -> Self {
        Self { path: directory.join(FILE_NAME), opener, database: RwLock::default() }
    }

    /// Opens the file for the first time, and makes it if there is none.
    pub(super) fn open(&self) -> Result<(), DiskError> {
        if !self.path.try_exists()? {
            create(&self.path)?;
        }
        self.open_with(self.disk_usage()? <= CHECKED_BYTES)
    }

    /// Starts again from what the file holds. After a failed write or sync, nothing in memory can be trusted.
    pub(super) fn reopen(&self) -> Result<(), DiskError> {
        self.open_with(false)
    }

    fn open_with(&self, check_all_pages: bool) -> Result<(), DiskError> {
        let mut slot = self.database.write();
        catching(|| {
            *slot = None;
            let mut builder = Builder::new();
            builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(check_all_pages);
            let database = (self.opener)(&builder, &self.path)?;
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
        catching(|| Ok(self.database.write().take().map_or(Ok(()), Database::close)?))
    }

    /// The bytes that the file takes on the volume. It is sparse, so its length says little.
    pub(super) fn disk_usage(&self) -> io::Result<u64> {
        Ok(fs::metadata(&self.path)?.blocks() * 512)
    }

    /// Gives the file's free pages back to the volume. Reads wait meanwhile.
    pub(super) fn compact(&self) -> Result<(), DiskError> {
        catching(|| {
            self.database.write().as_mut().ok_or(DiskError::Closed)?.compact(CompactionMode::Balanced)?;
            Ok(())
        })
    }

    /// All records of a table.
    pub(super) fn records<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<(Key, T)>, DiskError> {
        self.with_database(|database| {
            let mut records = Vec::new();
            for row in database.begin_read()?.open_table(table.definition())?.iter()? {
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
        catching(|| call(self.database.read().as_ref().ok_or(DiskError::Closed)?))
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
        let mut meta = self.inner.open_table(META)?;
        let number = meta.get(NEXT_NUMBER)?.map_or(0, |number| number.value());
        meta.insert(NEXT_NUMBER, number + 1)?;
        self.has_changes = true;
        Ok(number)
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
        self.remove(Table::Events, chunk.key)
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
    let row = events.range(from..=(from.0, u64::MAX))?.next().transpose()?;
    Ok(row.map(|(key, value)| StoredChunk { key: key.value(), value: value.value().to_vec() }))
}

fn begin_write(database: &Database) -> Result<WriteTransaction, DiskError> {
    let mut transaction = database.begin_write()?;
    // Quick repair costs a second sync. Without it, a start after a crash would read the whole file.
    transaction.set_quick_repair(true);
    Ok(transaction)
}

/// Makes the file under another name first, so that a crash cannot leave one that looks damaged.
fn create(path: &Path) -> Result<(), DiskError> {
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
    fs::rename(&unfinished, path)?;
    Ok(File::open(path.with_file_name("."))?.sync_all()?)
}

/// Turns a panic into an error, as redb may panic on a damaged page.
fn catching<T>(call: impl FnOnce() -> Result<T, DiskError>) -> Result<T, DiskError> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(DiskError::Damaged("a page cannot be read".to_owned())))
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
