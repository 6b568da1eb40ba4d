//! Why the disk broker's file cannot be used.

use std::io::{self, ErrorKind};

use super::format::VERSION;
use crate::model::storage::broker::BrokerError;

#[derive(Debug, thiserror::Error)]
pub(super) enum DiskError {
    #[error("another process is using it; the disk broker allows one replica")]
    Locked,
    #[error("its file has format {0}, and this release reads format {VERSION}; run the newer release that wrote it")]
    NewerFormat(u64),
    #[error(
        "its file is damaged ({0}); `channel salvage` saves all that can be read, as docs/channel-disk.md describes"
    )]
    Damaged(String),
    #[error("the volume is full")]
    VolumeFull,
    #[error("its file is closed after a failure")]
    Closed,
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for DiskError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::VolumeFull,
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Self::Damaged(error.to_string()),
            _ => Self::Io(error),
        }
    }
}

impl From<&DiskError> for BrokerError {
    fn from(error: &DiskError) -> Self {
        Self::Unavailable(format!("cannot use the disk: {error}"))
    }
}
