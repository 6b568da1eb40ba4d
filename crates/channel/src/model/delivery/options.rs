//! A subscriber's options, checked and with the defaults applied. All of it is pure.

use std::{num::NonZeroU32, time::Duration};

use jiff::Timestamp;

use super::{done, flow::MAX_REQUESTS};
use crate::{
    api::{PullSubscriptionObject, PullSubscriptionSpec, SubscriberOptions, WhenFull},
    model::{
        event::{filter::Filters, order::Order},
        storage::broker::BrokerKind,
    },
};

/// The highest `maxConcurrency` that takes effect.
const HIGHEST_CONCURRENCY: usize = 1000;

#[derive(Debug, PartialEq)]
pub(crate) struct Options {
    pub when_full: WhenFull,
    pub filters: Filters,
    pub max_concurrency: usize,
    pub max_rate: Option<NonZeroU32>,
    pub order: Option<Order>,
    pub retry_client_errors: bool,
    pub paused: bool,
    pub park: bool,
    pub redrive_before: Option<Timestamp>,
    pub replay_from: Option<Timestamp>,
    pub discard_before: Option<Timestamp>,
    /// Which events those three are for.
    pub only: Filters,
}

impl Options {
    /// The error names an option that is wrong, or that `broker` cannot honour.
    pub(crate) fn of(
        spec: &PullSubscriptionSpec,
        broker: BrokerKind,
        defaults: &SubscriberOptions,
    ) -> Result<Self, String> {
        let written = spec.options_over(defaults);
        let order = match (written.ordered, &spec.ordering_key) {
            (Some(false), _) | (None, None) => None,
            (_, Some(attribute)) => Some(Order::ByAttribute(attribute.clone())),
            (Some(true), None) if broker.is_google() => {
                return Err("ordered needs an orderingKey on Pub/Sub, which keeps order only within a key".to_owned());
            }
            (Some(true), None) => Some(Order::Total),
        };
        if written.replay_from.is_some() && !broker.can_replay() {
            return Err(format!("replayFrom cannot be honoured, as the {} broker does not replay", broker.name()));
        }
        if written.discard_before.is_some() && written.only.is_none() {
            return Err("discardBefore needs only beside it; write only: [] to discard all events".to_owned());
        }
        let concurrency = |requests: NonZeroU32| (requests.get() as usize).min(HIGHEST_CONCURRENCY);
        Ok(Self {
            when_full: written.when_full.unwrap_or_default(),
            filters: Filters::of(written.filters.as_deref().unwrap_or_default())?,
            max_concurrency: written.max_concurrency.map_or(MAX_REQUESTS, concurrency),
            max_rate: written.max_rate,
            order,
            retry_client_errors: written.retry_client_errors.unwrap_or_default(),
            paused: written.paused.unwrap_or_default(),
            park: written.park.unwrap_or(true),
            redrive_before: time("redriveBefore", written.redrive_before.as_deref())?,
            replay_from: time("replayFrom", written.replay_from.as_deref())?,
            discard_before: time("discardBefore", written.discard_before.as_deref())?,
            only: Filters::of_only(written.only.as_deref().unwrap_or_default())?,
        })
    }

    /// The time to replay from, unless that has been done.
    pub(crate) fn pending_replay(&self, pull: &PullSubscriptionObject) -> Option<Timestamp> {
        self.replay_from.filter(|&from| done::replayed_from(pull).and_then(|done| done.parse().ok()) != Some(from))
    }
}

/// Reads `--default-options`.
pub(crate) fn parse_defaults(text: &str) -> Result<SubscriberOptions, String> {
    let defaults = SubscriberOptions::parse(text)?;
    if defaults.discard_before.is_some() {
        return Err("discardBefore must name its subscriber, so it cannot be a default".to_owned());
    }
    Options::of(&PullSubscriptionSpec::default(), BrokerKind::Disk, &defaults).map(|_| defaults)
}

/// Checks that a topic which keeps delivered events for `window` can be replayed from `from`.
pub(crate) fn check_replay(from: Timestamp, window: Option<Duration>, now: Timestamp) -> Result<(), String> {
    let window = window.ok_or("replayFrom needs a replayWindow on the channel")?;
    match Duration::try_from(now.duration_since(from)) {
        Ok(age) if age <= window => Ok(()),
        Ok(_) => Err(format!("replayFrom {from} is longer ago than the channel's replayWindow")),
        Err(_) => Err(format!("replayFrom {from} is in the future")),
    }
}

fn time(field: &str, text: Option<&str>) -> Result<Option<Timestamp>, String> {
    let invalid = |_| format!("{field} must be a time with its zone, such as 2026-12-01T08:00:00Z");
    text.map(|text| text.trim().parse().map_err(invalid)).transpose()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixture;

    fn options(broker: BrokerKind, key: Option<&str>, options: &Value) -> Result<Options, String> {
        let spec = fixture(&json!({ "topic": "t", "sink": {}, "orderingKey": key, "options": options }));
        Options::of(&spec, broker, &SubscriberOptions::default())
    }

    #[test]
    fn a_subscribers_options_win_over_the_defaults_unless_those_shed() {
        let cases = [
            ("{}", json!({}), (WhenFull::Block, true)),
            ("park: false", json!({ "whenFull": "Shed" }), (WhenFull::Shed, false)),
            ("{park: false, whenFull: Shed}", json!({ "whenFull": "Block", "park": true }), (WhenFull::Shed, true)),
        ];
        for (defaults, written, expected) in cases {
            let spec = fixture(&json!({ "topic": "t", "sink": {}, "options": written }));
            let options = Options::of(&spec, BrokerKind::Disk, &parse_defaults(defaults).unwrap()).unwrap();
            assert_eq!((options.when_full, options.park), expected, "{defaults}");
        }
        assert!(parse_defaults("prak: false").unwrap_err().contains("prak"));
        let discard = parse_defaults("{discardBefore: 2026-12-01T08:00:00Z, only: []}");
        assert!(discard.unwrap_err().contains("cannot be a default"));
    }

    #[test]
    fn a_key_orders_every_subscriber_that_does_not_say_otherwise() {
        let by_key = Some(Order::ByAttribute("k".to_owned()));
        let cases = [
            (None, None, None),
            (None, Some(true), Some(Order::Total)),
            (Some("k"), None, by_key.clone()),
            (Some("k"), Some(true), by_key),
            (Some("k"), Some(false), None),
        ];
        for (key, ordered, order) in cases {
            assert_eq!(options(BrokerKind::Nats, key, &json!({ "ordered": ordered })).unwrap().order, order);
        }
    }

    #[test]
    fn what_is_wrong_or_cannot_be_honoured_is_named() {
        let cases = [
            (BrokerKind::PubSub, json!({ "ordered": true }), "ordered needs an orderingKey"),
            (BrokerKind::Memory, json!({ "replayFrom": "2026-12-01T08:00:00Z" }), "replayFrom cannot be honoured"),
            (BrokerKind::Nats, json!({ "replayFrom": "2026-12-01 08:00" }), "replayFrom must be a time with its zone"),
            (BrokerKind::Nats, json!({ "redriveBefore": "now" }), "redriveBefore must be a time"),
            (BrokerKind::Nats, json!({ "filters": [{ "exakt": {} }] }), "filters[0].exakt"),
            (BrokerKind::Nats, json!({ "discardBefore": "2026-12-01T08:00:00Z" }), "discardBefore needs only"),
            (BrokerKind::Nats, json!({ "discardBefore": "now", "only": [] }), "discardBefore must be a time"),
            (
                BrokerKind::Nats,
                json!({ "redriveBefore": "2026-12-01T08:00:00Z", "only": [{ "exakt": {} }] }),
                "only[0].exakt",
            ),
            (
                BrokerKind::Nats,
                json!({ "redriveBefore": "2026-12-01T08:00:00Z", "only": [{ "exact": {} }] }),
                "only[0]: a filter is empty",
            ),
            (
                BrokerKind::Nats,
                json!({ "redriveBefore": "2026-12-01T08:00:00Z", "only": [{ "any": [{ "cesql": "" }] }] }),
                "only[0]: a filter is empty",
            ),
        ];
        for (broker, written, start) in cases {
            let error = options(broker, None, &written).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn a_replay_is_done_once_however_its_time_is_written_and_a_restore_remembers() {
        let options = options(BrokerKind::Nats, None, &json!({ "replayFrom": "2026-12-01T09:00:00+01:00" })).unwrap();
        let (done, earlier) = ("2026-12-01T08:00:00Z", "2026-11-01T08:00:00Z");
        let cases = [
            (json!({ "metadata": {} }), true),
            (json!({ "metadata": {}, "status": { "replayedFrom": done } }), false),
            (json!({ "metadata": {}, "status": { "replayedFrom": earlier } }), true),
            (json!({ "metadata": { "annotations": { done::REPLAYED_FROM: done } } }), false),
        ];
        for (pull, is_pending) in cases {
            assert_eq!(options.pending_replay(&fixture(&pull)).is_some(), is_pending, "{pull}");
        }
    }

    #[test]
    fn a_replay_starts_within_the_window() {
        let (hour, now) = (Duration::from_hours(1), Timestamp::UNIX_EPOCH);
        let cases =
            [(now - hour, Some(hour), true), (now - hour * 2, Some(hour), false), (now + hour, Some(hour), false)];
        for (from, window, is_valid) in cases.into_iter().chain([(now, None, false)]) {
            assert_eq!(check_replay(from, window, now).is_ok(), is_valid, "{from} {window:?}");
        }
    }
}
