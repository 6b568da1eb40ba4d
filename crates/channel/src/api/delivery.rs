//! Where events go, and how hard the dispatcher tries.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Check, NotReady, Unknown};

/// Where to send events: a URI, an object that has an address, or a URI relative to that address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Destination {
    /// A Service, or any object with `status.address`.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Box<Reference>>,
    /// An http or https URL; with `ref`, a relative one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    /// Certificate authorities to trust besides the system's, in PEM.
    #[serde(rename = "CACerts", skip_serializing_if = "Option::is_none")]
    pub ca_certs: Option<String>,
    /// The audience of the token to send. It needs authentication to be on, and a Subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

impl Destination {
    /// Whether it names nothing. Go clients write `{}` for a destination that is not set.
    pub(crate) fn is_empty(&self) -> bool {
        self.reference.is_none() && self.uri.as_deref().is_none_or(str::is_empty)
    }
}

impl From<Address> for Destination {
    fn from(address: Address) -> Self {
        Self { reference: None, uri: Some(address.url), ca_certs: address.ca_certs, audience: address.audience }
    }
}

/// Names an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reference {
    /// The object's API group and version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// The object's API group, in place of `apiVersion`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The object's kind.
    pub kind: String,
    /// The object's name.
    pub name: String,
    /// The object's namespace, if it is not that of the object that refers to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Which of the object's `status.addresses` to use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

impl Reference {
    /// The API group, which is empty for the core group, and the version if one is named.
    pub(crate) fn group_and_version(&self) -> (&str, Option<&str>) {
        match self.api_version.as_deref().filter(|api_version| !api_version.is_empty()) {
            Some(api_version) => match api_version.split_once('/') {
                Some((group, version)) => (group, Some(version)),
                None => ("", Some(api_version)),
            },
            None => (self.group.as_deref().unwrap_or_default(), None),
        }
    }
}

/// Where an object takes events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Address {
    /// Tells an object's addresses apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The URL to post events to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// The certificate authorities behind an https URL, in PEM.
    #[serde(rename = "CACerts", skip_serializing_if = "Option::is_none")]
    pub ca_certs: Option<String>,
    /// The OIDC audience that senders need a token for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

impl Address {
    /// Joins the three fields in which Knative's APIs spell out an address.
    pub(crate) fn from_fields(url: Option<&str>, ca_certs: Option<&str>, audience: Option<&str>) -> Option<Self> {
        let given = |field: Option<&str>| field.filter(|text| !text.is_empty()).map(str::to_owned);
        Some(Self { name: None, url: given(url)?, ca_certs: given(ca_certs), audience: given(audience) })
    }

    /// Splits an address into its URL, certificate authorities and audience.
    pub(crate) fn into_fields(address: Option<Self>) -> (Option<String>, Option<String>, Option<String>) {
        address.map(|address| (Some(address.url), address.ca_certs, address.audience)).unwrap_or_default()
    }
}

/// What to do when a delivery fails. Durations are ISO 8601, such as PT0.5S or PT2M.
// Specs intern it, as it is large, and many subscribers have the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delivery {
    /// Receives the events that cannot be delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_sink: Option<Destination>,
    /// How often to retry. Without it: until retention ends, or not at all if there is a dead-letter sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub retry: Option<i32>,
    /// How the wait between retries grows: exponential, which is the default, or linear.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["exponential", "linear"]))]
    pub backoff_policy: Option<String>,
    /// The wait before the first retry. The default is one second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff_delay: Option<String>,
    /// How long one request may take. The default is ten minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// The longest Retry-After to obey on 429 and 503. The default is PT5M, and PT0S ignores the header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_max: Option<String>,
    /// How events are sent: binary, which is the default, or json.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["binary", "json"]))]
    pub format: Option<String>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Delivery {
    /// The dead-letter sink that `delivery` names, if any.
    pub(crate) fn sink_of(delivery: Option<&Self>) -> Option<&Destination> {
        delivery?.dead_letter_sink.as_ref().filter(|sink| !sink.is_empty())
    }

    /// Checks for fields that have no effect. The schema must keep those, so `kubectl` cannot refuse a misspelt one.
    pub(crate) fn check_fields(delivery: Option<&Self>) -> Check {
        match delivery.and_then(|delivery| delivery.unknown.keys().next()) {
            Some(field) => Err(unknown_field(&format!("delivery.{field}"))),
            None => Ok(()),
        }
    }

    /// A subscriber's own settings, else its channel's, with `dead_letter_sink` as the one to use.
    pub(crate) fn effective(
        own: Option<&Self>,
        channels: Option<&Self>,
        dead_letter_sink: Option<Destination>,
    ) -> Option<Self> {
        own.or(channels).map(|delivery| Self { dead_letter_sink, ..delivery.clone() })
    }
}

pub(super) fn unknown_field(path: &str) -> NotReady {
    NotReady::blocked("UnknownField", format!("{path:.100} is not a known field, and has no effect"))
}
