//! What the file holds. Later releases must read all of it, so a change needs a new [`VERSION`].
//!
//! Every value ends with a checksum of its key and itself. The pages that hold events are not verified at the start,
//! as that takes too long for a large file.

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::model::{
    delivery::retry::{Progress, Retries},
    event::{Event, InvalidEvent},
};

/// The format of a file that has a journal. Releases that would overlook the journal's events refuse it.
pub(super) const VERSION: u64 = 2;
/// The format of a file that was closed, and so holds everything.
pub(super) const CLOSED_VERSION: u64 = 1;

/// The table of single numbers, and its keys.
pub(super) const META_NAME: &str = "meta";
pub(super) const FORMAT: &str = "format";
pub(super) const NEXT_NUMBER: &str = "next-number";
/// The epoch of the journal's records that continue the file. A closed file has none.
pub(super) const EPOCH: &str = "epoch";

/// The most that a chunk of several events holds. With its key and checksum, it fills a page of 32 KiB.
pub(super) const CHUNK_BYTES: usize = 32 * 1024 - 64;
/// An entry's sequence, time and two lengths.
const ENTRY_HEADER_BYTES: usize = 24;
/// The most sequences that a chunk spans, apart from one that a salvage has filled with scattered lost events.
const CHUNK_SEQUENCES: u64 = (CHUNK_BYTES / ENTRY_HEADER_BYTES) as u64;

/// The number of a topic or subscription, and a sequence where the table needs one.
pub(super) type Key = (u64, u64);
pub(super) const ALL_KEYS: (Key, Key) = ((0, 0), (u64::MAX, u64::MAX));

/// The journal names a table by its position here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    pub(super) const ALL: [Self; 7] = [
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
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TopicRecord {
    pub namespace: String,
    pub id: String,
    /// The sequence of the next event.
    pub end: u64,
    /// The size of its chunks.
    pub bytes: u64,
    /// A deleted topic keeps its record until its chunks are gone.
    pub deleted: bool,
    pub window: Option<WindowRecord>,
}

/// What a topic keeps for a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct WindowRecord {
    pub length: Duration,
    /// Every event from this sequence on is stored, acknowledged or not.
    pub from: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SubscriptionRecord {
    pub topic: u64,
    pub id: String,
    /// No event from this sequence on is acknowledged. Those before it are, unless they are pending.
    pub next: u64,
}

/// The fingerprints that one commit stored for a topic. Its key has the time of that commit.
#[derive(Serialize, Deserialize)]
pub(super) struct FingerprintsRecord {
    pub window: Duration,
    /// In base64, so that a salvage cannot take them for a chunk.
    pub fingerprints: String,
}

/// The retries of a pending event.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct ProgressRecord {
    used: u32,
    waits: u32,
    due: u64,
}

impl From<Progress> for ProgressRecord {
    fn from(Progress { retries: Retries { used, waits }, due }: Progress) -> Self {
        Self { used, waits, due: to_micros(due) }
    }
}

impl From<ProgressRecord> for Progress {
    fn from(ProgressRecord { used, waits, due }: ProgressRecord) -> Self {
        Self { retries: Retries { used, waits }, due: from_micros(due) }
    }
}

/// An event in a chunk. A chunk is a run of one topic's events from one commit, stored under its last sequence:
/// a value for each event would cost the store four times the CPU.
pub(super) struct Entry<'a> {
    pub sequence: u64,
    pub published: SystemTime,
    /// The entry as it is stored.
    pub bytes: &'a [u8],
    head: &'a [u8],
    body: &'a [u8],
}

impl<'a> Entry<'a> {
    /// The bytes that an event takes in a chunk.
    pub(super) fn size_of(event: &Event) -> usize {
        ENTRY_HEADER_BYTES + event.size()
    }

    pub(super) fn write(chunk: &mut Vec<u8>, sequence: u64, published: SystemTime, event: &Event) {
        // The ingress takes no event that comes near 4 GiB.
        let length = |bytes: usize| u32::try_from(bytes).unwrap_or(u32::MAX);
        chunk.put_u64_le(sequence);
        chunk.put_u64_le(to_micros(published));
        chunk.put_u32_le(length(event.size() - event.body().len()));
        chunk.put_u32_le(length(event.body().len()));
        for part in event.headers().flat_map(|(name, value)| [name, ":", value, "\n"]) {
            chunk.extend_from_slice(part.as_bytes());
        }
        chunk.extend_from_slice(event.body());
    }

    /// The entry of an event that was lost to damage. It has a sequence and a time, and nothing else.
    pub(super) fn lost(sequence: u64, published: SystemTime) -> Vec<u8> {
        [sequence, to_micros(published), 0].map(u64::to_le_bytes).concat()
    }

    pub(super) fn read_all(mut chunk: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let mut rest = chunk;
            let (sequence, published) = (rest.try_get_u64_le().ok()?, from_micros(rest.try_get_u64_le().ok()?));
            let (head_len, body_len) = (rest.try_get_u32_le().ok()?, rest.try_get_u32_le().ok()?);
            let (head, rest) = rest.split_at_checked(head_len as usize)?;
            let (body, rest) = rest.split_at_checked(body_len as usize)?;
            let bytes = chunk.split_off(..chunk.len() - rest.len())?;
            Some(Self { sequence, published, bytes, head, body })
        })
    }

    pub(super) fn event(&self) -> Result<Event, InvalidEvent> {
        let head = str::from_utf8(self.head).ok().filter(|head| !head.is_empty());
        let lines = head.ok_or(InvalidEvent::Damaged)?.split_terminator('\n');
        let headers = lines.filter_map(|line| line.split_once(':')).map(|(name, value)| (name, value.as_bytes()));
        Event::new(headers, self.body)
    }
}

pub(super) fn checksum(key: Key, content: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    for part in [&key.0.to_le_bytes(), &key.1.to_le_bytes(), content] {
        hasher.update(part);
    }
    hasher.finalize().to_le_bytes()
}

/// A value without its checksum, if that is right.
pub(super) fn verified(key: Key, value: &[u8]) -> Option<&[u8]> {
    let (content, stored) = value.split_last_chunk()?;
    (checksum(key, content) == *stored).then_some(content)
}

/// The first sequence of a chunk whose checksum is wrong, unless that and its key contradict each other.
pub(super) fn first_of_damaged(key: Key, mut value: &[u8]) -> Option<u64> {
    let first = value.try_get_u64_le().ok()?;
    (key.1.checked_sub(first)? < CHUNK_SEQUENCES).then_some(first)
}

pub(super) fn to_micros(time: SystemTime) -> u64 {
    u64::try_from(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros()).unwrap_or(u64::MAX)
}

pub(super) fn from_micros(micros: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
}
