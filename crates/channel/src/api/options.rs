//! Settings for one subscriber that Knative's API has no place for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The annotation in which a Knative Subscription carries its [`SubscriberOptions`], as YAML or JSON.
pub(crate) const OPTIONS_ANNOTATION: &str = "quintet.internal/options";

/// How a subscriber is served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SubscriberOptions {
    /// What happens when this subscriber is down and the channel fills up. With Block, the default, producers are
    /// refused. With Shed, its oldest events are dead-lettered or dropped, so that the other subscribers go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_full: Option<WhenFull>,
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
        Self { when_full: self.when_full.or(fallback.when_full) }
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
    fn a_mistake_in_the_annotation_is_named() {
        for (text, cause) in [("whenfull: Shed", "whenfull"), ("whenFull: shed", "shed"), ("{whenFull: Shed", "line 1")]
        {
            let error = SubscriberOptions::parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
