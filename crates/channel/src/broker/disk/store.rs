//! The file and its journal. Only this module, `transaction`, `backend` and `pages` know that the file is redb's.
//!
//! Most commits go to the journal, and stay in memory too. A checkpoint moves what is left of them to the file, so an
//! event that is delivered at once never gets there.
//!
//! The file is a B-tree, because one with many events in a value took less CPU, memory and space than an LSM tree.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, RwLock};
use redb::{Builder, CompactionMode, Database, ReadableDatabase, ReadableTable, WriteTransaction};
use serde::de::DeserializeOwned;

use super::{
    backend::{Backend, Opener},
    changes::Changes,
    error::DiskError,
    format::{ALL_KEYS, CLOSED_VERSION, EPOCH, FORMAT, Key, NEXT_NUMBER, Table, VERSION},
    journal::{Journal, Recovered, new_epoch},
    transaction::{Commit, META, StoredChunk, Transaction},
};

pub(super) const FILE_NAME: &str = "events.redb";
const CACHE_BYTES: usize = 8 << 20;
/// The most that waits for a checkpoint. It must fit into the volume's reserve, with pages that are half empty.
const MAX_JOURNALED_BYTES: usize = 6 << 20;

pub(super) struct Store {
    path: PathBuf,
    /// Without a journal, every commit is a checkpoint.
    journal_path: Option<PathBuf>,
    opener: Opener,
    /// `None` between a failure and the next successful [`Self::reopen`], and after [`Self::close`].
    database: RwLock<Option<Database>>,
    journal: Mutex<Option<Journal>>,
    /// What the journal adds to the file. A reader keeps the version that it began with.
    journaled: Mutex<Arc<Changes>>,
    /// The first damage that was met. Nothing is written from then on, as a write could spread it.
    damage: Arc<OnceLock<String>>,
}

impl Store {
    /// A store that is closed until [`Self::open`].
    pub(super) fn new(path: PathBuf, journal_path: Option<PathBuf>, opener: Opener) -> Self {
        let (database, journal, journaled, damage) = Default::default();
        Self { path, journal_path, opener, database, journal, journaled, damage }
    }

    /// Opens the file for the first time, and makes it if there is none.
    pub(super) fn open(&self) -> Result<(), DiskError> {
        if !self.path.try_exists()? {
            create(&self.path)?;
        }
        if let Some(path) = &self.journal_path {
            File::options().create(true).append(true).open(path)?;
            sync_directory(path)?;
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
            let meta = database.begin_read()?.open_table(META)?;
            match meta.get(FORMAT)?.map(|format| format.value()) {
                Some(CLOSED_VERSION | VERSION) => {}
                Some(newer) if newer > VERSION => return Err(DiskError::NewerFormat(newer)),
                _ => return Err(DiskError::Damaged("it has no format version".to_owned())),
            }
            let journal = self.journal_path.as_ref().map(|path| Journal::new((self.opener)(path)?)).transpose()?;
            let Recovered { changes, has_gap } = match journal.as_ref().zip(meta.get(EPOCH)?) {
                Some((journal, epoch)) => journal.recover(epoch.value())?,
                None => Recovered::default(),
            };
            if has_gap {
                return Err(DiskError::Damaged("a record of the journal fails its checksum".to_owned()));
            }
            (*self.journal.lock(), *self.journaled.lock(), *slot) = (journal, Arc::new(changes), Some(database));
            Ok(())
        })
    }

    /// Leaves everything in the file.
    pub(super) fn close(&self) -> Result<(), DiskError> {
        let emptied = self.check_undamaged().and_then(|()| {
            self.with_database(|database| {
                let has_epoch = database.begin_read()?.open_table(META)?.get(EPOCH)?.is_some();
                let journal = &mut *self.journal.lock();
                if has_epoch { self.checkpoint(database, journal.as_mut(), Commit::default(), None) } else { Ok(()) }
            })
        });
        emptied.and(self.catching(|| Ok(self.database.write().take().map_or(Ok(()), Database::close)?)))
    }

    /// Whether the journal has commits that the file lacks.
    pub(super) fn has_journaled(&self) -> bool {
        !self.journaled.lock().is_empty()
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
        self.read(|rows| rows.records(table, ALL_KEYS))
    }

    /// The records of one topic or subscription.
    pub(super) fn records_of<T: DeserializeOwned>(
        &self,
        table: Table,
        number: u64,
    ) -> Result<Vec<(Key, T)>, DiskError> {
        self.read(|rows| rows.records(table, ((number, 0), (number, u64::MAX))))
    }

    /// A topic's first chunk that ends at or after the sequence.
    pub(super) fn chunk(&self, from: Key) -> Result<Option<StoredChunk>, DiskError> {
        self.read(|rows| rows.chunk(from))
    }

    /// The journal's rows are taken before the file's, so that a checkpoint in between hides none.
    fn read<T>(&self, call: impl FnOnce(Transaction<'_>) -> Result<T, DiskError>) -> Result<T, DiskError> {
        self.with_database(|database| {
            let journaled = Arc::clone(&self.journaled.lock());
            call(Transaction::new(database.begin_read()?, &journaled)?)
        })
    }

    /// Runs `change` as one transaction, and returns once that is synced. If it changes nothing, nothing is written.
    pub(super) fn write<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        self.check_undamaged()?;
        let (result, commit) = self.read(|mut transaction| Ok((change(&mut transaction)?, transaction.commit)))?;
        let journal = &mut *self.journal.lock();
        // What another process has left in the journal may not be synced, and an answer may rest on it.
        let is_inherited = !journal.as_ref().is_some_and(Journal::has_begun) && self.has_journaled();
        if commit.changes.is_empty() && !commit.is_checkpoint && !is_inherited {
            return Ok(result);
        }
        self.check_undamaged()?;
        let fits = self.journaled.lock().weight_with(&commit.changes) <= MAX_JOURNALED_BYTES;
        if let Some(journal) = journal.as_mut().filter(|_| fits && !commit.is_checkpoint)
            && journal.try_append(&commit.changes)?
        {
            Arc::make_mut(&mut self.journaled.lock()).merge(commit.changes);
        } else {
            let epoch = journal.is_some().then(new_epoch);
            self.with_database(|database| self.checkpoint(database, journal.as_mut(), commit, epoch))?;
        }
        Ok(result)
    }

    /// Writes what the journal has and `commit` to the file, which the journal then continues in `epoch`.
    fn checkpoint(
        &self,
        database: &Database,
        journal: Option<&mut Journal>,
        commit: Commit,
        epoch: Option<u64>,
    ) -> Result<(), DiskError> {
        let (transaction, mut changes) = (begin_write(database)?, Changes::clone(&self.journaled.lock()));
        changes.merge(commit.changes);
        for table in Table::ALL {
            let (mut rows, (first, last)) = (transaction.open_table(table.definition())?, ALL_KEYS);
            for (_, key) in changes.removed.range((table, first)..=(table, last)) {
                rows.remove(key)?;
            }
            for (key, value) in changes.range(table, first, last) {
                rows.insert(key, &value[..])?;
            }
        }
        let mut meta = transaction.open_table(META)?;
        meta.remove(EPOCH)?;
        let format = if epoch.is_some() { VERSION } else { CLOSED_VERSION };
        for (name, value) in [(FORMAT, Some(format)), (EPOCH, epoch), (NEXT_NUMBER, commit.next_number)] {
            value.map(|value| meta.insert(name, value).map(drop)).transpose()?;
        }
        drop(meta);
        transaction.commit()?;
        *self.journaled.lock() = Arc::default();
        journal.map_or(Ok(()), |journal| journal.restart(epoch))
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
    transaction.open_table(META)?.insert(FORMAT, CLOSED_VERSION)?;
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
    sync_directory(to)
}

fn sync_directory(of: &Path) -> io::Result<()> {
    File::open(of.with_file_name("."))?.sync_all()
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
