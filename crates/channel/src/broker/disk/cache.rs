//! Reads events. The latest chunks stay in memory, so a subscriber that keeps up never waits for the disk.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{
    error::DiskError,
    format::{Entry, Key},
    store::Store,
};
use crate::model::{
    event::{Event, InvalidEvent},
    storage::broker::BrokerError,
};

/// The size of the cache, which all subscriptions share.
const CACHE_BYTES: usize = 8 << 20;
/// What a cached event costs beyond its entry.
const EVENT_OVERHEAD: usize = 256;
const CONCURRENT_READS: usize = 2;

#[derive(Clone)]
pub(super) struct CachedEvent {
    pub sequence: u64,
    pub published: SystemTime,
    pub event: Result<Event, InvalidEvent>,
}

pub(super) struct Chunk {
    pub key: Key,
    /// The size of its entries.
    pub bytes: usize,
    pub events: Vec<CachedEvent>,
}

impl Chunk {
    fn get(&self, sequence: u64) -> Option<CachedEvent> {
        let position = self.events.binary_search_by_key(&sequence, |event| event.sequence).ok()?;
        self.events.get(position).cloned()
    }

    fn cost(&self) -> usize {
        self.bytes + self.events.len() * EVENT_OVERHEAD
    }
}

pub(super) struct ChunkCache {
    pub store: Arc<Store>,
    cached: Mutex<Cached>,
    reads: Semaphore,
}

#[derive(Default)]
struct Cached {
    chunks: BTreeMap<Key, Arc<Chunk>>,
    oldest_first: VecDeque<Key>,
    bytes: usize,
}

impl ChunkCache {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { store, cached: Mutex::default(), reads: Semaphore::new(CONCURRENT_READS) }
    }

    pub(super) fn insert(&self, chunk: Arc<Chunk>) {
        let cached = &mut *self.cached.lock();
        if cached.chunks.contains_key(&chunk.key) || chunk.cost() > CACHE_BYTES {
            return;
        }
        cached.bytes += chunk.cost();
        cached.oldest_first.push_back(chunk.key);
        cached.chunks.insert(chunk.key, chunk);
        while cached.bytes > CACHE_BYTES
            && let Some(oldest) = cached.oldest_first.pop_front().and_then(|key| cached.chunks.remove(&key))
        {
            cached.bytes -= oldest.cost();
        }
    }

    /// A topic's event. `None` if the file does not have it.
    pub(super) async fn event(&self, key: Key) -> Result<Option<CachedEvent>, BrokerError> {
        if let Some(event) = self.cached_event(key) {
            return Ok(Some(event));
        }
        let _permit = self.reads.acquire().await;
        // Another subscription may have read the chunk meanwhile.
        if let Some(event) = self.cached_event(key) {
            return Ok(Some(event));
        }
        let store = Arc::clone(&self.store);
        let read = spawn_blocking(move || read(&store, key)).await.unwrap_or(Err(DiskError::Closed));
        let Some(chunk) = read.map_err(|error| BrokerError::from(&error))? else { return Ok(None) };
        let event = chunk.get(key.1);
        self.insert(Arc::new(chunk));
        Ok(event)
    }

    /// Reports that the file lacks an event that a subscription has not acknowledged.
    pub(super) fn note_missing(&self) -> BrokerError {
        (&self.store.note_damage("an event is not where it belongs")).into()
    }

    fn cached_event(&self, (topic, sequence): Key) -> Option<CachedEvent> {
        self.cached.lock().chunks.range((topic, sequence)..=(topic, u64::MAX)).next()?.1.get(sequence)
    }
}

fn read(store: &Store, from: Key) -> Result<Option<Chunk>, DiskError> {
    let Some(stored) = store.chunk(from)? else { return Ok(None) };
    let Some(content) = stored.content() else {
        let damaged = CachedEvent { sequence: from.1, published: SystemTime::now(), event: Err(InvalidEvent::Damaged) };
        // Only the event that was asked for is cached as damaged, so that a wrong key cannot hide the next chunk's.
        let chunk = Chunk { key: from, bytes: 0, events: vec![damaged] };
        return Ok(stored.damaged_from.is_some_and(|first| first <= from.1).then_some(chunk));
    };
    let decode =
        |entry: Entry<'_>| CachedEvent { sequence: entry.sequence, published: entry.published, event: entry.event() };
    Ok(Some(Chunk { key: stored.key, bytes: content.len(), events: Entry::read_all(content).map(decode).collect() }))
}
