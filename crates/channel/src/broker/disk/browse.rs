//! Reads a whole topic from the file. It passes the cache by, which deliveries need.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::{
    error::DiskError,
    format::{Entry, ProgressRecord, SubscriptionRecord, Table, TopicRecord},
    store::Store,
};
use crate::{
    broker::contents::{Contents, Cursor, StoredEvent},
    model::{event::InvalidEvent, storage::broker::BrokerError},
};

/// How much is read at once.
const BATCH_BYTES: u64 = 1 << 20;

/// The contents of the topic with this number, as of the last commit.
pub(super) async fn contents(store: Arc<Store>, topic: u64) -> Result<Contents, BrokerError> {
    let (cursors, end) = read(&store, move |store| cursors_and_end(store, topic)).await?;
    let batches = stream::try_unfold(0, move |from| {
        let store = Arc::clone(&store);
        async move {
            let events = read(&store, move |store| batch(store, topic, from, end)).await?;
            let next = events.last().map(|last| last.position + 1);
            Ok::<_, BrokerError>(next.map(|next| (stream::iter(events).map(Ok), next)))
        }
    });
    Ok(Contents { cursors, events: batches.try_flatten().boxed() })
}

async fn read<T: Send + 'static>(
    store: &Arc<Store>,
    call: impl FnOnce(&Store) -> Result<T, DiskError> + Send + 'static,
) -> Result<T, BrokerError> {
    let store = Arc::clone(store);
    spawn_blocking(move || call(&store)).await.unwrap_or(Err(DiskError::Closed)).map_err(|error| (&error).into())
}

/// The positions are read before the pending events, so that an event which is passed in between still shows as waiting.
fn cursors_and_end(store: &Store, topic: u64) -> Result<(HashMap<String, Cursor>, u64), DiskError> {
    let end = store.records_of::<TopicRecord>(Table::Topics, topic)?.first().map_or(0, |(_, record)| record.end);
    let mut cursors = HashMap::new();
    for ((number, _), record) in store.records::<SubscriptionRecord>(Table::Subscriptions)? {
        if record.topic == topic {
            let pending = store.records_of::<Option<ProgressRecord>>(Table::Pending, number)?.into_iter();
            let pending = pending.map(|((_, sequence), progress)| (sequence, progress.map(Into::into))).collect();
            cursors.insert(record.id, Cursor { unread_from: record.next, pending, uncertain_from: None });
        }
    }
    Ok((cursors, end))
}

/// The next events of those from the sequence `from` up to `end`.
fn batch(store: &Store, topic: u64, mut from: u64, end: u64) -> Result<Vec<StoredEvent>, DiskError> {
    let (mut events, mut bytes) = (Vec::new(), 0);
    while from < end
        && bytes < BATCH_BYTES
        && let Some(chunk) = store.chunk((topic, from))?
    {
        let intact = Entry::read_all(chunk.content().unwrap_or_default()).filter(|entry| entry.sequence >= from);
        events.extend(intact.map(|it| StoredEvent {
            position: it.sequence,
            published: it.published,
            event: it.event(),
        }));
        let damaged = chunk.damaged_from.into_iter().flat_map(|first| first..=chunk.key.1);
        events.extend(damaged.map(|position| StoredEvent {
            position,
            published: std::time::UNIX_EPOCH,
            event: Err(InvalidEvent::Damaged),
        }));
        (from, bytes) = (chunk.key.1 + 1, bytes + chunk.bytes());
    }
    Ok(events)
}
