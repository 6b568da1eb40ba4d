//! The directory: its lock, the size of its volume, and the space that is held back for when that fills.
//!
//! Deleting events is a write too. So a reserve file holds some space, and is deleted when a write finds none.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    fs::{FallocateFlags, fallocate, statvfs},
    io::Errno,
};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::error::DiskError;

pub(super) const RESERVE_BYTES: u64 = 16 << 20;
/// What a volume needs beside the pages of events: the reserve, the journal, and room for a commit.
const OVERHEAD_BYTES: u64 = 64 << 20;
/// How long to wait for the lock. The successor of a deleted pod starts while that one is still stopping.
const LOCK_WAIT: Duration = Duration::from_secs(15);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// How many bytes of events a volume of this size surely holds.
pub(super) fn default_total(volume_bytes: u64) -> u64 {
    surely_held(for_pages(volume_bytes))
}

/// The largest total that a volume of this size can hold, as pages may be only half filled.
pub(super) fn largest_total(volume_bytes: u64) -> u64 {
    for_pages(volume_bytes) / 2
}

/// How many bytes of events surely fit into pages of this size, beside the records of their subscriptions.
pub(super) fn surely_held(page_bytes: u64) -> u64 {
    page_bytes / 5 * 2
}

fn for_pages(volume_bytes: u64) -> u64 {
    volume_bytes - OVERHEAD_BYTES.min(volume_bytes / 2)
}

pub(super) struct Volume {
    pub directory: PathBuf,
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

    pub(super) async fn wait_for_lock(directory: &Path) -> Result<Self, DiskError> {
        let (mut result, deadline) = (Self::lock(directory), Instant::now() + LOCK_WAIT);
        if matches!(result, Err(DiskError::Locked)) {
            info!(path = %directory.display(), "waiting for another process to release the directory");
        }
        while matches!(result, Err(DiskError::Locked)) && Instant::now() < deadline {
            sleep(LOCK_POLL).await;
            result = Self::lock(directory);
        }
        result
    }

    /// The size of the file system, without the blocks that only root may use.
    pub(super) fn size(&self) -> io::Result<u64> {
        let volume = statvfs(&self.directory)?;
        Ok((volume.f_blocks.saturating_sub(volume.f_bfree) + volume.f_bavail).saturating_mul(volume.f_frsize))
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

    /// Gives up the reserve, as the volume has filled. The file takes `file_bytes`, and has `stored` bytes of events.
    pub(super) fn note_full(&mut self, stored: u64, file_bytes: u64) {
        if self.ceiling.replace((stored / 4 * 3).max(surely_held(file_bytes))).is_none() {
            warn!(path = %self.directory.display(), "the volume is full; taking only events that the file has room for");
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
