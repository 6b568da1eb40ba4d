//! How a replica's dispatcher tells the leader that it has parked or dropped a subscriber's events.

use jiff::Timestamp;
use reconcile_core::Meta;
use serde::{Deserialize, Serialize};

/// The annotation of a PullSubscription that holds a [`GivenUp`] as JSON. Any replica sets it.
pub(crate) const ANNOTATION: &str = "quintet.internal/given-up";

/// When an event was last parked, and when one was last dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GivenUp {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parked_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_at: Option<Timestamp>,
}

impl GivenUp {
    pub(crate) fn of(pull: &Meta) -> Self {
        pull.annotation(ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The later of each time.
    pub(crate) fn merged(self, other: Self) -> Self {
        Self { parked_at: self.parked_at.max(other.parked_at), dropped_at: self.dropped_at.max(other.dropped_at) }
    }
}
