//! Settings for one subscriber that Knative's API has no place for.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::Filter;

/// The annotation in which a Knative Subscription carries its [`SubscriberOptions`], as YAML or JSON.
pub(crate) const OPTIONS_ANNOTATION: &str = "quintet.internal/options";

/// How a subscriber is served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SubscriberOptions {
    /// What happens when this subscriber is down and the channel fills up. With Block, the default, producers are
    /// refused. With Shed, its oldest events are given up, so that the other subscribers go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_full: Option<WhenFull>,
    /// Only the events that pass all of these are sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filters: Option<Vec<Filter>>,
    /// The most requests that one replica makes at once. The default is 64, and more than 1000 count as 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub max_concurrency: Option<NonZeroU32>,
    /// The most requests that one replica makes in a second, retries included.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub max_rate: Option<NonZeroU32>,
    /// Whether each event waits for the one before it of the same ordering key, or of the whole channel if that has
    /// no key. The default is true where there is a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordered: Option<bool>,
    /// Whether every failure is retried, also an answer such as 400. Without `delivery.retry`, such answers get 10 retries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_client_errors: Option<bool>,
    /// The name of a Secret of the type quintet.internal/webhook, with headers and signing keys for the requests to
    /// the subscriber. It is in the namespace of the Subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_secret: Option<String>,
    /// Whether nothing is sent. Events wait, and their retention runs on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Whether an event that is given up is kept among this subscriber's parked events. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub park: Option<bool>,
    /// The events that were parked before this time are sent again, once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub redrive_before: Option<String>,
    /// The events since this time are sent again, once. It must be within the channel's replayWindow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub replay_from: Option<String>,
    /// The waiting and parked events from before this time are dropped, once. It needs `only`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub discard_before: Option<String>,
    /// Narrows the redrive, replay or discard beside it to the events that pass all of these. An empty list selects all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Vec<Filter>>,
}

/// The last replay, redrive and discard of a subscriber.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ActionsDone {
    /// The time from which events were last replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_from: Option<String>,
    /// How many events `only` selected for that replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_events: Option<u32>,
    /// The time up to which parked events were last sent again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redriven_before: Option<String>,
    /// How many events that redrive delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redriven_events: Option<u32>,
    /// How many events that redrive left parked, if the broker tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_parked: Option<u32>,
    /// The time up to which events were last discarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded_before: Option<String>,
    /// How many events that discard dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded_events: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum WhenFull {
    #[default]
    Block,
    Shed,
}

impl SubscriberOptions {
    /// Reads the text of [`OPTIONS_ANNOTATION`]. No schema checks it, so an unknown field is an error here.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Written {
            #[serde(flatten)]
            options: SubscriberOptions,
            #[serde(flatten)]
            unknown: super::Unknown,
            /// It is read apart, as one that was left blank must not pass for one that is absent.
            #[serde(default, deserialize_with = "present")]
            only: Option<Vec<Filter>>,
        }

        fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Filter>>, D::Error> {
            let blank = || D::Error::custom("only is blank; give it filters, or [] for all events");
            Option::deserialize(deserializer)?.ok_or_else(blank).map(Some)
        }

        let written: Option<Written> =
            serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
        let Some(Written { options, unknown, only }) = written else { return Ok(Self::default()) };
        match unknown.keys().next() {
            Some(field) => Err(format!("unknown field `{field:.64}`")),
            None => Ok(Self { only, ..options }),
        }
    }

    /// These options, with those of `fallback` for the fields that are not set.
    ///
    /// An action never parts from the `only` beside it. So one of `fallback` counts only if it selects what ours do.
    pub(crate) fn or(&self, fallback: &Self) -> Self {
        let only = [self, fallback].into_iter().find(|it| it.has_action()).and_then(|it| it.only.clone());
        let action = |own: &Option<String>, other: &Option<String>| {
            own.as_ref().or(other.as_ref().filter(|_| fallback.only == only)).cloned()
        };
        Self {
            when_full: self.when_full.or(fallback.when_full),
            filters: self.filters.as_ref().or(fallback.filters.as_ref()).cloned(),
            max_concurrency: self.max_concurrency.or(fallback.max_concurrency),
            max_rate: self.max_rate.or(fallback.max_rate),
            ordered: self.ordered.or(fallback.ordered),
            retry_client_errors: self.retry_client_errors.or(fallback.retry_client_errors),
            webhook_secret: self.webhook_secret.as_ref().or(fallback.webhook_secret.as_ref()).cloned(),
            paused: self.paused.or(fallback.paused),
            park: self.park.or(fallback.park),
            redrive_before: action(&self.redrive_before, &fallback.redrive_before),
            replay_from: action(&self.replay_from, &fallback.replay_from),
            discard_before: action(&self.discard_before, &fallback.discard_before),
            only,
        }
    }

    fn has_action(&self) -> bool {
        self.redrive_before.is_some() || self.replay_from.is_some() || self.discard_before.is_some()
    }
}

/// Options for the subscribers that match. An item with neither name nor uid is the default for all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.discardBefore) || has(self.name) || has(self.uid)",
    "message": "discardBefore needs an item with a subscriber's name or uid",
}, {
    "rule": "!has(self.discardBefore) || has(self.only)",
    "message": "discardBefore needs only beside it; write only: [] to discard all events",
}]))]
pub(crate) struct SubscriberOptionsItem {
    /// The name of the subscriber, which is that of its Subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The UID of the subscriber.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(flatten)]
    pub options: SubscriberOptions,
}

impl SubscriberOptionsItem {
    pub(crate) fn is_default(&self) -> bool {
        self.name.is_none() && self.uid.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotation_is_yaml_or_json_as_people_save_it() {
        for text in
            ["whenFull: Shed", r#"{"whenFull":"Shed"}"#, "\u{feff}whenFull:   Shed \r\n", "# why\nwhenFull: 'Shed'\n"]
        {
            assert_eq!(SubscriberOptions::parse(text).unwrap().when_full, Some(WhenFull::Shed), "{text:?}");
        }
        for text in ["", "{}", "whenFull:"] {
            assert_eq!(SubscriberOptions::parse(text), Ok(SubscriberOptions::default()), "{text:?}");
        }
    }

    #[test]
    fn the_annotation_takes_unquoted_numbers_and_times() {
        let options = SubscriberOptions::parse("maxRate: 200\npaused: true\nreplayFrom: 2026-12-01T08:00:00Z").unwrap();
        assert_eq!(
            serde_json::json!(options),
            serde_json::json!({ "maxRate": 200, "paused": true, "replayFrom": "2026-12-01T08:00:00Z" })
        );
    }

    #[test]
    fn an_action_goes_by_the_only_beside_it_and_by_no_other() {
        let cases = [
            ("{only: [A]}", "{redriveBefore: t}", "{redriveBefore: t}"),
            ("{discardBefore: t}", "{only: []}", "{discardBefore: t}"),
            ("{only: []}", "{discardBefore: t, only: [A]}", "{discardBefore: t, only: [A]}"),
            ("{redriveBefore: t}", "{discardBefore: t, only: [A]}", "{redriveBefore: t}"),
            ("{redriveBefore: t, only: []}", "{discardBefore: t, only: [A]}", "{redriveBefore: t, only: []}"),
            ("{redriveBefore: t}", "{replayFrom: t}", "{redriveBefore: t, replayFrom: t}"),
        ];
        let parse = |text: &str| SubscriberOptions::parse(&text.replace('A', "{exact: {id: a}}")).unwrap();
        for (first, fallback, expected) in cases {
            assert_eq!(parse(first).or(&parse(fallback)), parse(expected), "{first} over {fallback}");
        }
    }

    #[test]
    fn a_mistake_in_the_annotation_is_named() {
        for (text, cause) in [
            ("whenfull: Shed", "whenfull"),
            ("whenFull: shed", "shed"),
            ("{whenFull: Shed", "line 1"),
            ("only:", "only is blank"),
        ] {
            let error = SubscriberOptions::parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
