//! Where and how a subscriber's parked events are kept. All of it is pure.
//!
//! They are in a topic of their own, which is made with the first of them. It has one subscription, of the same id.

use std::{
    hash::BuildHasher,
    time::{Duration, SystemTime},
};

use data_encoding::BASE64;
use jiff::Timestamp;

use super::{
    broker::{BrokerSubscription, BrokerTopic, SubscriptionSettings},
    broker_id::SUBSCRIPTION_PREFIX,
};
use crate::model::event::{Attributes, Event, order::Order};

const PREFIX: &str = "cre-park-";
/// The headers in which a parked event carries its [`Note`].
const CAUSE_HEADER: &str = "knative-quintet-parked";
const ANSWER_HEADER: &str = "knative-quintet-answer";
const STORED_HEADER: &str = "knative-quintet-stored";
/// In base64 this stays within what Pub/Sub allows an attribute.
const MAX_ANSWER_BYTES: usize = 256;
/// The cause of an event that is parked only to keep the order.
pub(crate) const BEHIND: &str = "behind: an earlier event of its key is parked";
/// The cause of a copy that a narrowed replay has made.
pub(crate) const REPLAYED: &str = "replayed: it was selected for a replay";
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

/// What a parked event says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Note {
    pub cause: String,
    /// The start of the body of the subscriber's last answer.
    pub answer: Vec<u8>,
    /// When the event was stored in its channel.
    pub stored: SystemTime,
}

impl Note {
    /// The note of a parked event. One that does not say when it was stored counts from `parked_at`.
    pub(crate) fn of(event: &Event, parked_at: SystemTime) -> Self {
        let header = |wanted| event.headers().find(|&(name, _)| name == wanted).map_or("", |(_, value)| value);
        Self {
            cause: header(CAUSE_HEADER).to_owned(),
            answer: BASE64.decode(header(ANSWER_HEADER).as_bytes()).unwrap_or_default(),
            stored: header(STORED_HEADER).parse::<Timestamp>().map_or(parked_at, Into::into),
        }
    }

    /// The event as it is parked.
    pub(crate) fn attach_to(&self, event: &Event) -> Event {
        let cause: String = self.cause.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).take(512).collect();
        let answer = BASE64.encode(&self.answer[..self.answer.len().min(MAX_ANSWER_BYTES)]);
        let stored = Timestamp::try_from(self.stored).unwrap_or_default().to_string();
        let answer = Some(answer.as_str()).filter(|answer| !answer.is_empty());
        event.with_headers(&[
            (CAUSE_HEADER, Some(cause.trim())),
            (ANSWER_HEADER, answer),
            (STORED_HEADER, Some(&stored)),
        ])
    }

    /// Whether the event has not failed itself, and so needs no redrive to be sent.
    pub(crate) fn is_due(&self) -> bool {
        [BEHIND, REPLAYED].contains(&self.cause.as_str())
    }
}

/// Whether an event was parked before `time`. One that seems to be from the future was parked under a wrong clock, and
/// counts as older.
pub(crate) fn is_before(parked_at: SystemTime, time: SystemTime, now: SystemTime) -> bool {
    parked_at < time || parked_at > now + CLOCK_SKEW
}

/// A hash that an event has in its channel and wherever it is parked.
pub(crate) fn identity(hasher: &impl BuildHasher, event: &Event, stored: SystemTime) -> u64 {
    let (attributes, micros) = (Attributes::of(event), Timestamp::try_from(stored).ok().map(Timestamp::as_microsecond));
    hasher.hash_one((attributes.get("source"), attributes.get("id"), micros))
}

/// The event as it was before it was parked.
pub(crate) fn original(event: &Event) -> Event {
    event.with_headers(&[CAUSE_HEADER, ANSWER_HEADER, STORED_HEADER].map(|name| (name, None)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::event::sample;

    #[test]
    fn a_note_comes_back_and_comes_off_and_an_older_parked_event_has_only_its_cause() {
        let (event, parked_at) = (sample("1", b"data"), SystemTime::now());
        let note =
            Note { cause: "rejected".to_owned(), answer: b"\x1b\xff\n".to_vec(), stored: SystemTime::UNIX_EPOCH };
        assert_eq!(Note::of(&note.attach_to(&event), parked_at), note);
        assert_eq!(original(&note.attach_to(&event)), event);
        let older = Note::of(&event.with_header(CAUSE_HEADER, Some("rejected")), parked_at);
        assert_eq!(older, Note { answer: Vec::new(), stored: parked_at, ..note });
    }
}
