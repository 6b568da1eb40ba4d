//! What a topic holds, for those who search it and take nothing.

use std::{
    collections::{BTreeMap, HashMap},
    time::SystemTime,
};

use futures::stream::BoxStream;

use crate::model::{
    delivery::retry::Progress,
    event::{Event, InvalidEvent},
    storage::broker::BrokerError,
};

/// A topic's events, and how far its subscriptions had come when the search began.
pub(crate) struct Contents {
    /// The cursors, by the id of their subscription.
    pub cursors: HashMap<String, Cursor>,
    /// The events, oldest first. Those that every subscription has acknowledged may be among them.
    pub events: BoxStream<'static, Result<StoredEvent, BrokerError>>,
}

pub(crate) struct StoredEvent {
    /// Its place in its topic, as [`Receipt::position`](super::Receipt::position) gives it.
    pub position: u64,
    pub published: SystemTime,
    pub event: Result<Event, InvalidEvent>,
}

/// Which events a subscription has not acknowledged.
#[derive(Default)]
pub(crate) struct Cursor {
    /// Every event from this position on waits.
    pub unread_from: u64,
    /// The earlier events that wait, with what was saved for them.
    pub pending: BTreeMap<u64, Option<Progress>>,
    /// The position from which `pending` may lack some, as the broker does not tell what another process holds.
    pub uncertain_from: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Waiting(Option<Progress>),
    Uncertain,
    Acknowledged,
}

impl Cursor {
    pub(crate) fn standing(&self, position: u64) -> Standing {
        match self.pending.get(&position) {
            Some(&progress) => Standing::Waiting(progress),
            None if position >= self.unread_from => Standing::Waiting(None),
            None if self.uncertain_from.is_some_and(|from| position >= from) => Standing::Uncertain,
            None => Standing::Acknowledged,
        }
    }
}
