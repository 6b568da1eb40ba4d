//! When a deleted object gives up on what it has in Google Cloud, and the trace that this leaves.

use std::time::Duration;

use jiff::Timestamp;
use reconcile_core::{
    Meta,
    runtime::{Counters, Metrics},
};
use tracing::warn;

use crate::model::storage::broker::BrokerError;

/// How long a deletion waits for an outage to end. It is longer than for a refusal, as an outage passes by itself.
const OUTAGE_TIMEOUT: Duration = Duration::from_hours(1);

/// Something that could not be deleted.
pub(crate) struct Leftover {
    /// `topic`, `subscription` or `grant`.
    pub kind: &'static str,
    pub resource: String,
}

impl Leftover {
    /// A topic or subscription. `None` if no project was ever recorded for it, and so it was never seen to exist.
    pub(crate) fn in_project(kind: &'static str, project: Option<&str>, id: &str) -> Option<Self> {
        Some(Self { kind, resource: format!("projects/{}/{kind}s/{id}", project?) })
    }
}

#[derive(Clone)]
pub(crate) struct Leftovers {
    timeout: Duration,
    abandoned: Counters,
}

impl Leftovers {
    pub(crate) fn register(registry: &Metrics, timeout: Duration) -> Self {
        let help = "What deleted objects had to leave in Google Cloud";
        Self { timeout, abandoned: registry.register("channel_google_resources_abandoned", help, Counters::default()) }
    }

    /// Whether a deleted `object` is to go although deleting its `leftover` has failed.
    pub(crate) fn gives_up(&self, object: &Meta, leftover: Option<&Leftover>, error: &BrokerError) -> bool {
        let deleted = object.deletion_timestamp.as_ref();
        let waited = deleted.and_then(|deleted| Timestamp::now().duration_since(deleted.0).try_into().ok());
        let over = waited.unwrap_or(Duration::ZERO) >= cleanup_deadline(self.timeout, leftover.is_some(), error);
        if let Some(leftover) = leftover.filter(|_| over) {
            self.abandon(object, leftover, error);
        }
        over
    }

    /// Reports a leftover in the log and a metric, since a namespace that is being deleted takes no Events.
    pub(crate) fn abandon(&self, object: &Meta, Leftover { kind, resource }: &Leftover, error: &BrokerError) {
        warn!(object = %object.key(), kind, resource, %error, "left behind in Google Cloud; delete it by hand");
        let namespace = object.namespace.clone().unwrap_or_default();
        let labels = vec![("namespace", namespace), ("kind", (*kind).to_owned()), ("resource", resource.clone())];
        self.abandoned.get_or_create(&labels).inc();
    }
}

fn cleanup_deadline(timeout: Duration, existed: bool, error: &BrokerError) -> Duration {
    match error {
        BrokerError::Refused(_) if existed => timeout,
        // Its credentials have never worked, and deleting it is how a user takes back a mistake.
        BrokerError::Refused(_) => Duration::ZERO,
        _ => timeout.max(OUTAGE_TIMEOUT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_waited_out_briefly_and_an_outage_for_long() {
        let (refusal, outage) = (BrokerError::Refused(String::new()), BrokerError::Unavailable(String::new()));
        let cases = [(true, &refusal, 120), (false, &refusal, 0), (true, &outage, 3600), (false, &outage, 3600)];
        for (existed, error, seconds) in cases {
            assert_eq!(cleanup_deadline(Duration::from_mins(2), existed, error).as_secs(), seconds);
        }
    }
}
