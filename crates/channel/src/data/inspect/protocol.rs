//! What goes over the socket: one [`Request`] up to the end of the stream, and then a line for each [`Answer`], as JSON.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{ActionsDone, Filter};

/// The namespace and name of a Channel or a Kyma Subscription.
pub(super) type Name = (String, String);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Asks for the worst subscriber of every Channel.
    Channels,
    Subscribers(Name),
    Events(Name, Query),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Query {
    pub filters: Vec<Filter>,
    pub subscriber: Option<String>,
    /// Without any, all states are wanted.
    pub states: Vec<EventState>,
    pub since: Option<Timestamp>,
    pub wants_whole_events: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Subscribers(Vec<SubscriberReport>),
    Event(Box<FoundEvent>),
    /// How many events have been searched so far.
    Progress(u64),
    /// Something that the search could not cover.
    Unsearched(String),
    Failed(String),
    /// The last answer, unless the request has failed.
    End,
}

/// What `inspect -o json` prints for a subscriber. A figure is `None` if the broker does not tell it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SubscriberReport {
    pub channel: String,
    pub name: String,
    pub state: SubscriberState,
    pub backlog: Option<u64>,
    /// When the oldest event of the backlog was stored.
    pub oldest: Option<Timestamp>,
    pub parked: Option<u64>,
    /// How many events this replica has dropped since it started.
    pub dropped: u64,
    /// Why it is not ready, or else its last failed request.
    pub last_failure: Option<String>,
    pub last_failure_time: Option<Timestamp>,
    #[serde(flatten)]
    pub done: ActionsDone,
}

/// The states, from the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum SubscriberState {
    Delivering,
    /// The state of a Channel that discards its events.
    NoSubscriber,
    /// Events flow, but some are parked or were dropped lately.
    Incomplete,
    Paused,
    Failing,
    #[default]
    NotReady,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct FoundEvent {
    pub stored: Timestamp,
    pub id: String,
    pub source: String,
    pub type_: String,
    pub subject: String,
    pub deliveries: Vec<Delivery>,
    /// It is there if whole events are wanted, unless the event has been found before in another place.
    pub whole: Option<WholeEvent>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WholeEvent {
    /// The event in CloudEvents' JSON format.
    pub json: String,
    pub data: String,
}

/// How far one event has come for one subscriber.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Delivery {
    pub subscriber: String,
    pub state: EventState,
    /// How many requests have failed, and when the next is due.
    pub attempts: u32,
    pub due: Option<Timestamp>,
    pub parked_at: Option<Timestamp>,
    pub cause: String,
    /// The start of the subscriber's last answer.
    pub answer: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub(super) enum EventState {
    /// It is still to be delivered.
    #[default]
    Waiting,
    /// It was given up, and stays until it is redriven or discarded.
    Parked,
    /// The subscriber's filters leave it out.
    Filtered,
    /// It was delivered, dead-lettered or dropped.
    Finished,
    /// It is waiting or finished. JetStream does not tell which, for an event that this replica does not hold.
    Uncertain,
}

impl Query {
    pub(super) fn wants(&self, state: EventState) -> bool {
        let may_be = |wanted| state == EventState::Uncertain && matches!(wanted, EventState::Waiting);
        self.states.is_empty() || self.states.iter().any(|&wanted| wanted == state || may_be(wanted))
    }
}
