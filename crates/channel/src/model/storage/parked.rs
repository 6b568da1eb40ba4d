//! Where and how a subscriber's parked events are kept. All of it is pure.
//!
//! They are in a topic of their own, which is made with the first of them. It has one subscription, of the same id.

use std::time::{Duration, SystemTime};

use super::{
    broker::{BrokerSubscription, BrokerTopic, SubscriptionSettings},
    broker_id::SUBSCRIPTION_PREFIX,
};
use crate::model::event::{Event, order::Order};

const PREFIX: &str = "cre-park-";
/// The header in which a parked event carries its cause.
const CAUSE_HEADER: &str = "knative-quintet-parked";
/// The cause of an event that is parked only to keep the order.
pub(crate) const BEHIND: &str = "behind: an earlier event of its key is parked";
/// How far a broker's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// The subscription that holds the parked events of `subscription`.
pub(crate) fn subscription(subscription: &BrokerSubscription) -> BrokerSubscription {
    let broker_id = subscription.id.strip_prefix(SUBSCRIPTION_PREFIX).unwrap_or(&subscription.id);
    let (id, BrokerTopic { namespace, access, .. }) = (format!("{PREFIX}{broker_id}"), subscription.topic.clone());
    let (owner, order) = (broker_id.to_owned(), Some(Order::Total));
    // It counts as restored, so that only a topic with our labels is ever taken for it.
    let topic =
        BrokerTopic { namespace, id: id.clone(), owner, restored: true, access, order, ..BrokerTopic::default() };
    BrokerSubscription { topic, id }
}

/// The broker id of the subscriber whose parked events a topic holds, if it holds any's.
pub(crate) fn owner_of(topic_id: &str) -> Option<&str> {
    topic_id.strip_prefix(PREFIX)
}

/// The events are read in order, so that a redrive keeps the order of each key.
pub(crate) fn settings() -> SubscriptionSettings {
    SubscriptionSettings {
        ack_deadline: Duration::from_secs(5),
        retention: Duration::from_hours(31 * 24),
        ordered: true,
        ..SubscriptionSettings::default()
    }
}

pub(crate) fn with_cause(event: &Event, cause: &str) -> Event {
    let line: String = cause.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).take(512).collect();
    event.with_header(CAUSE_HEADER, Some(line.trim()))
}

pub(crate) fn cause(event: &Event) -> Option<&str> {
    event.headers().find(|&(name, _)| name == CAUSE_HEADER).map(|(_, cause)| cause)
}

pub(crate) fn is_behind(event: &Event) -> bool {
    cause(event) == Some(BEHIND)
}

/// Whether an event was parked before `time`. One that seems to be from the future was parked under a wrong clock, and
/// counts as older.
pub(crate) fn is_before(parked_at: SystemTime, time: SystemTime, now: SystemTime) -> bool {
    parked_at < time || parked_at > now + CLOCK_SKEW
}

/// The event as it was before it was parked.
pub(crate) fn original(event: &Event) -> Event {
    event.with_header(CAUSE_HEADER, None)
}
