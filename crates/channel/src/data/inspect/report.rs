//! What `channel inspect` tells. With `-o json` these are its output.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Report {
    Subscribers(Vec<SubscriberReport>),
    Parked(Vec<ParkedEvent>),
}

/// A figure is `None` if the broker does not tell it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SubscriberReport {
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
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) enum SubscriberState {
    Delivering,
    /// Events flow, but some are parked or were dropped lately.
    Incomplete,
    Failing,
    Paused,
    #[default]
    NotReady,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ParkedEvent {
    pub parked_at: Timestamp,
    pub id: String,
    pub source: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub cause: String,
}
