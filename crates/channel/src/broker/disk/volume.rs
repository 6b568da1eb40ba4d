//! The directory: its lock, and the space that is held back for when the volume fills.
//!
//! Deleting events is a write too. So a reserve file holds some space, and is deleted when a write finds none.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FallocateFlags, fallocate, statvfs},
    io::Errno,
};
use tracing::{info, warn};

use super::error::DiskError;

pub(super) const RESERVE_BYTES: u64 = 16 << 20;

pub(super) struct Volume {
    directory: PathBuf,
    /// Set while the reserve is given up: how many bytes of events fit into the pages that the file already has.
    ceiling: Option<u64>,
    _lock: File,
}

impl Volume {
    pub(super) fn lock(directory: &Path) -> Result<Self, DiskError> {
        fs::create_dir_all(directory)?;
        let lock = File::create(directory.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { directory: directory.to_owned(), ceiling: None, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(DiskError::Locked),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.ceiling.is_some()
    }

    /// How many bytes of events may be stored in all.
    pub(super) fn ceiling(&self) -> u64 {
        match self.ceiling {
            None => u64::MAX,
            Some(ceiling) if self.has_free(RESERVE_BYTES / 2) => ceiling,
            Some(_) => 0,
        }
    }

    /// Gives up the reserve, as the volume has filled with `stored` bytes of events on it.
    pub(super) fn note_full(&mut self, stored: u64) {
        if self.ceiling.replace(stored / 4 * 3).is_none() {
            warn!(path = %self.directory.display(), "the volume is full; refusing events until there is space");
        }
        // There is no reserve to delete if the volume was full before.
        let _ = fs::remove_file(self.reserve());
    }

    /// Makes sure of the reserve, and returns whether it is there. As much again must be free for events.
    pub(super) fn try_reserve(&mut self) -> bool {
        let is_reserved = (self.reserve().exists() || self.has_free(2 * RESERVE_BYTES)) && self.allocate().is_ok();
        if !is_reserved {
            let _ = fs::remove_file(self.reserve());
        } else if self.ceiling.take().is_some() {
            info!(path = %self.directory.display(), "the volume has space again");
        }
        is_reserved
    }

    fn allocate(&self) -> io::Result<()> {
        let file = File::options().create(true).write(true).truncate(false).open(self.reserve())?;
        match fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES) {
            // A file system that cannot hold space back works without a reserve.
            Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn has_free(&self, bytes: u64) -> bool {
        statvfs(&self.directory).is_ok_and(|volume| volume.f_bavail.saturating_mul(volume.f_frsize) >= bytes)
    }

    fn reserve(&self) -> PathBuf {
        self.directory.join("reserve")
    }
}
