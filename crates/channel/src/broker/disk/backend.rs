//! The file as redb gets it: checked before it is opened, and read-only once damage has been met.

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, OnceLock},
};

use redb::{BackendError, StorageBackend, backends::FileBackend};

use super::{
    error::DiskError,
    pages::{Damage, Leaves, Pages},
};

/// Opens the file or its journal. Tests put a faulty disk in its place.
pub(super) type Opener = Box<dyn Fn(&Path) -> io::Result<Box<dyn StorageBackend>> + Send + Sync>;

pub(super) fn plain_file() -> Opener {
    Box::new(|path| Ok(Box::new(FileBackend::new(File::options().read(true).write(true).open(path)?))))
}

/// It takes no locks, as the directory has one.
#[derive(Debug)]
pub(super) struct Backend {
    pub file: Box<dyn StorageBackend>,
    /// The first damage that was met. redb commits even as it closes, and the next start would then refuse the file.
    pub damage: Arc<OnceLock<String>>,
}

impl Backend {
    /// Verifies every page but the leaves that hold events, which are nearly all of a large file. redb trusts what it reads,
    /// so a damaged record or list of free pages would make it drop or overwrite intact events.
    pub(super) fn check(&self, tables_of_events: &[&str]) -> Result<(), DiskError> {
        let read_at = |offset, bytes: &mut [u8]| self.file.read(offset, bytes).map_err(io_error);
        let pages = Pages { read_at: &read_at, len: self.file.len().map_err(io_error)? };
        let damaged = |part: &str| DiskError::Damaged(format!("{part} fails its checksum"));
        let commit = pages.commit()?.ok_or_else(|| damaged("the header"))?;
        // Only a compaction commits in one phase. After a crash in one, redb verifies all pages and undoes what is unfinished.
        if !commit.is_two_phase {
            return Ok(());
        }
        for list in [commit.user_tables, commit.system_tables] {
            for (name, tree) in pages.tables(list)?.ok_or_else(|| damaged("the list of tables"))? {
                let has_events = tables_of_events.contains(&name.as_str());
                let (leaves, tolerated) =
                    if has_events { (Leaves::Sample, Damage::Leaves) } else { (Leaves::All, Damage::None) };
                if pages.walk(tree, leaves, &mut |_| {})? > tolerated {
                    return Err(damaged(&format!("a page of the table {name}")));
                }
            }
        }
        Ok(())
    }

    fn writable(&self) -> Result<&dyn StorageBackend, BackendError> {
        match self.damage.get() {
            Some(cause) => Err(io::Error::new(io::ErrorKind::InvalidData, cause.as_str()).into()),
            None => Ok(&*self.file),
        }
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.writable()?.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.writable()?.write(offset, data)
    }

    fn close(&self) -> Result<(), BackendError> {
        self.file.close()
    }
}

pub(super) fn io_error(error: BackendError) -> io::Error {
    match error {
        BackendError::Io(error) => error,
        other => io::Error::other(other),
    }
}
