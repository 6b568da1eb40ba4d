//! How a replica's dispatcher tells the leader that a subscriber's events do not flow.

use reconcile_core::Meta;
use serde::{Deserialize, Serialize};

/// The annotation of a PullSubscription that holds a [`Failing`] as JSON. Any replica sets and removes it.
pub(crate) const ANNOTATION: &str = "quintet.internal/failing";

/// What keeps failing, with the cause as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Failing {
    /// Requests to the subscriber, its reply URL or its dead-letter sink.
    Requests(String),
    /// Connecting to a destination, whose name resolves to an address that is not allowed.
    Destination(String),
    /// Reading from the broker, which refuses.
    Pulls(String),
}

impl Failing {
    pub(crate) fn of(pull: &Meta) -> Option<Self> {
        serde_json::from_str(pull.annotation(ANNOTATION)?).ok()
    }
}
