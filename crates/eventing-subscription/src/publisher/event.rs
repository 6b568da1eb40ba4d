//! An event on its way to a channel, and what the three request formats share.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::value::RawValue;

use super::reply::Problem;
use crate::topic::Topic;

pub(super) const ATTRIBUTE_PREFIX: &str = "ce-";
/// The extension attribute that holds a topic's version.
pub(super) const VERSION_ATTRIBUTE: &str = "eventtypeversion";

/// A valid event, as the request that the channel gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Event {
    pub(super) id: String,
    /// `None` if no Subscription could name its source, type or version.
    pub(super) topic: Option<Topic>,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

/// The headers that travel with an event without being part of it. Credentials are not among them.
pub(super) fn context_headers(request: &HeaderMap) -> HeaderMap {
    let travels = |name: &str| {
        matches!(name, "traceparent" | "tracestate" | "baggage" | "x-request-id")
            || name.starts_with("x-b3-")
            || name.starts_with("knative-")
    };
    request
        .iter()
        .filter(|(name, _)| travels(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit()
}

/// Strips a byte order mark. Some editors and shells start a file with one, and JSON does not allow it.
pub(super) fn without_bom(body: &Bytes) -> Bytes {
    body.strip_prefix("\u{feff}".as_bytes()).map_or_else(|| body.clone(), |rest| body.slice_ref(rest))
}

/// The members of a JSON object, left as they were written.
pub(super) struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Members<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, Problem> {
        let members = serde_json::from_slice(body);
        members.map(Self).map_err(|error| Problem::bad_syntax(format!("the body is not a JSON object: {error}")))
    }

    /// The JSON text of each member that is not null.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.keys().filter_map(|name| Some((name.as_str(), self.json(name)?)))
    }

    /// The JSON text of a member, unless it is absent or null.
    pub(super) fn json(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get()).filter(|&json| json != "null")
    }

    /// The value of a string member, unless it is absent, null or empty.
    pub(super) fn text(&self, name: &str) -> Result<Option<String>, Problem> {
        let text = self.json(name).map(serde_json::from_str::<String>).transpose();
        Ok(text.map_err(|_| Problem::bad_syntax(format!("{name} must be a string")))?.filter(|text| !text.is_empty()))
    }
}
