//! Makes a replay. Nothing is delivered until the status records it, so making it again sends no event twice.
//!
//! A whole replay moves the subscription back. One that `only` narrows cannot, as the waiting events could then no longer be
//! told from those that it leaves out. It parks a copy of each event that it selects, and the dispatcher sends those.

use std::{collections::HashSet, hash::RandomState, time::SystemTime};

use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use tokio::task::yield_now;

use super::status::{Replay, SETTINGS_FAILED};
use crate::{
    api::NotReady,
    broker::contents::{Contents, Standing, StoredEvent},
    model::{
        delivery::options::{Options, check_replay},
        storage::{
            broker::{BrokerError, BrokerSubscription, TopicName},
            parked::{self, Note},
            placement::BrokerObject,
        },
    },
    state::State,
};

/// How many copies are stored at once, unless their order counts.
const CONCURRENCY: usize = 32;

pub(super) async fn make(
    state: &State,
    subscription: &BrokerSubscription,
    from: Timestamp,
    options: &Options,
) -> Result<Replay, NotReady> {
    let topics = state.caches.topics_by_id.get(&TopicName::from(&subscription.topic));
    let window = topics.iter().filter_map(|topic| topic.on_broker()?.replay_window).max();
    check_replay(from, window, Timestamp::now()).map_err(|error| NotReady::blocked(SETTINGS_FAILED, error))?;
    let selected = if options.only.is_empty() {
        state.broker.seek(subscription, from.into()).await.map(|()| None)
    } else {
        copy_selected(state, subscription, from.into(), options).await.map(Some)
    };
    let selected = selected.map_err(|error| NotReady::failed(SETTINGS_FAILED, format!("cannot replay: {error}")))?;
    Ok(Replay { from, selected })
}

async fn copy_selected(
    state: &State,
    subscription: &BrokerSubscription,
    from: SystemTime,
    options: &Options,
) -> Result<u32, BrokerError> {
    let hasher = RandomState::new();
    let copied = earlier_copies(state, subscription, &hasher).await?;
    let (concurrency, mut storing) = (if options.order.is_some() { 1 } else { CONCURRENCY }, FuturesUnordered::new());
    let mut selected = 0_u32;
    for Contents { cursors, mut events } in state.broker.browse(&subscription.topic).await? {
        let Some(cursor) = cursors.get(&subscription.id) else { continue };
        while let Some(StoredEvent { position, published: stored, event }) = events.try_next().await? {
            let is_waiting = matches!(cursor.standing(position), Standing::Waiting(_));
            let Some(event) = event.ok().filter(|_| stored >= from && !is_waiting) else { continue };
            // Filters can be slow, and other tasks share this thread.
            yield_now().await;
            if [&options.only, &options.filters].iter().any(|filters| filters.evaluate(&event) != Ok(true)) {
                continue;
            }
            selected = selected.saturating_add(1);
            if !copied.contains(&parked::identity(&hasher, &event, stored)) {
                let note = Note { cause: parked::REPLAYED.to_owned(), answer: Vec::new(), stored };
                storing.push(async move { state.park(subscription, &event, &note).await });
            }
            if storing.len() == concurrency {
                storing.next().await.transpose()?;
            }
        }
    }
    storing.try_collect::<()>().await?;
    Ok(selected)
}

/// The copies that an earlier try has left.
async fn earlier_copies(
    state: &State,
    subscription: &BrokerSubscription,
    hasher: &RandomState,
) -> Result<HashSet<u64>, BrokerError> {
    let (subscription, mut copies) = (parked::subscription(subscription), HashSet::new());
    let parts = match state.broker.browse(&subscription.topic).await {
        Err(BrokerError::TopicMissing) => Vec::new(),
        parts => parts?,
    };
    for Contents { cursors, mut events } in parts {
        let Some(cursor) = cursors.get(&subscription.id) else { continue };
        while let Some(StoredEvent { position, published, event }) = events.try_next().await? {
            let Some(event) = event.ok().filter(|_| cursor.standing(position) != Standing::Acknowledged) else {
                continue;
            };
            let note = Note::of(&event, published);
            copies.extend((note.cause == parked::REPLAYED).then(|| parked::identity(hasher, &event, note.stored)));
        }
    }
    Ok(copies)
}
