//! How a PullSubscription records its last replay, redrive and discard, so that each happens once.
//!
//! The records are annotations, which any replica may write and a backup keeps. The leader copies them to the status.

use jiff::Timestamp;
use reconcile_core::Meta;
use serde_json::{Value, json};

use crate::api::{ActionsDone, PullSubscriptionObject};

/// It repeats `status.replayedFrom`, as the leader makes a replay itself.
pub(crate) const REPLAYED_FROM: &str = "quintet.internal/replayed-from";
pub(crate) const DISCARDED_BEFORE: &str = "quintet.internal/discarded-before";
const DISCARDED_EVENTS: &str = "quintet.internal/discarded-events";
const REDRIVEN_BEFORE: &str = "quintet.internal/redriven-before";
const REDRIVEN_EVENTS: &str = "quintet.internal/redriven-events";
const STILL_PARKED: &str = "quintet.internal/still-parked";

pub(crate) fn of(pull: &PullSubscriptionObject) -> ActionsDone {
    let (meta, status) = (&pull.meta, &pull.status.done);
    let time = |name| meta.annotation(name).map(str::to_owned);
    ActionsDone {
        replayed_from: replayed_from(pull).map(str::to_owned),
        replayed_events: status.replayed_events,
        redriven_before: time(REDRIVEN_BEFORE),
        redriven_events: count(meta, REDRIVEN_EVENTS),
        still_parked: count(meta, STILL_PARKED),
        discarded_before: time(DISCARDED_BEFORE),
        discarded_events: count(meta, DISCARDED_EVENTS),
    }
}

pub(crate) fn replayed_from(pull: &PullSubscriptionObject) -> Option<&str> {
    pull.status.done.replayed_from.as_deref().or(pull.meta.annotation(REPLAYED_FROM))
}

pub(crate) fn redriven_before(pull: &Meta) -> Option<Timestamp> {
    pull.annotation(REDRIVEN_BEFORE)?.parse().ok()
}

pub(crate) fn discarded_before(pull: &Meta) -> Option<Timestamp> {
    pull.annotation(DISCARDED_BEFORE)?.parse().ok()
}

/// The annotations that record a redrive.
pub(crate) fn redrive(before: Timestamp, sent: u32, left: Option<usize>) -> Value {
    json!({ REDRIVEN_BEFORE: before, REDRIVEN_EVENTS: sent.to_string(), STILL_PARKED: left.map(|left| left.to_string()) })
}

/// The annotations that record a discard. Each replica adds the events that it has dropped.
pub(crate) fn discard(pull: &Meta, before: Timestamp, dropped: u32) -> Value {
    let by_others = count(pull, DISCARDED_EVENTS).filter(|_| discarded_before(pull) == Some(before));
    json!({ DISCARDED_BEFORE: before, DISCARDED_EVENTS: dropped.saturating_add(by_others.unwrap_or(0)).to_string() })
}

fn count(pull: &Meta, annotation: &str) -> Option<u32> {
    pull.annotation(annotation)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixture;

    #[test]
    fn replicas_add_up_the_events_of_one_discard_and_the_next_begins_at_zero() {
        let (first, second) = (Timestamp::UNIX_EPOCH, Timestamp::MAX);
        let mut pull: PullSubscriptionObject = fixture(&json!({ "metadata": {} }));
        for (before, dropped, total) in [(first, 2, 2), (first, 3, 5), (second, 1, 1)] {
            pull = fixture(&json!({ "metadata": { "annotations": discard(&pull.meta, before, dropped) } }));
            assert_eq!((discarded_before(&pull.meta), of(&pull).discarded_events), (Some(before), Some(total)));
        }
    }
}
