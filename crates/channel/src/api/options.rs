//! Settings for one subscriber that Knative's API has no place for.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
        }

        let written: Option<Written> =
            serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
        let Some(Written { options, unknown }) = written else { return Ok(Self::default()) };
        match unknown.keys().next() {
            Some(field) => Err(format!("unknown field `{field:.64}`")),
            None => Ok(options),
        }
    }

    /// These options, with those of `fallback` for the fields that are not set.
    pub(crate) fn or(&self, fallback: &Self) -> Self {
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
            redrive_before: self.redrive_before.as_ref().or(fallback.redrive_before.as_ref()).cloned(),
            replay_from: self.replay_from.as_ref().or(fallback.replay_from.as_ref()).cloned(),
        }
    }
}

/// Options for the subscribers that match. An item with neither name nor uid is the default for all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    fn a_mistake_in_the_annotation_is_named() {
        for (text, cause) in [("whenfull: Shed", "whenfull"), ("whenFull: shed", "shed"), ("{whenFull: Shed", "line 1")]
        {
            let error = SubscriberOptions::parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
