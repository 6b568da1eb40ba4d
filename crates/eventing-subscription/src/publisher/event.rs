//! An event on its way to a channel, and what the request formats share.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::civil::DateTime;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::value::{RawValue, to_raw_value};

use super::reply::Problem;
use crate::topic::Topic;

pub(super) const ATTRIBUTE_PREFIX: &str = "ce-";
/// The extension attribute that holds a topic's version.
pub(super) const VERSION_ATTRIBUTE: &str = "eventtypeversion";

/// A valid event, as the request that the channel gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Event {
    pub(super) id: String,
    /// `None` if no `v1alpha1` Subscription could name its source, type or version.
    pub(super) topic: Option<Topic>,
    /// Its source and type as `v1alpha2` sees them. A legacy event's type ends in its version there.
    pub(super) unversioned: Topic,
    pub(super) format: Format,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

/// How an event was posted. A legacy one goes on in binary mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Binary,
    Structured,
    Legacy,
}

impl Event {
    /// The event with these attributes set. Its data keeps its bytes.
    pub(super) fn with(&self, attributes: &[(&'static str, String)]) -> Self {
        let mut event = self.clone();
        if self.format == Format::Structured {
            // The body was parsed before, and text and raw JSON always serialise.
            event.body = with_members(&self.body, attributes).map_or(event.body, Bytes::from);
        } else {
            for (name, value) in attributes.iter().filter_map(|(name, value)| attribute_header(name, value)) {
                event.headers.insert(name, value);
            }
        }
        event
    }
}

fn with_members(body: &[u8], attributes: &[(&'static str, String)]) -> serde_json::Result<Vec<u8>> {
    let values = attributes.iter().map(|(_, value)| to_raw_value(value)).collect::<Result<Vec<_>, _>>()?;
    let mut members: BTreeMap<String, &RawValue> = serde_json::from_slice(body)?;
    members.extend(attributes.iter().zip(&values).map(|((name, _), value)| ((*name).to_owned(), &**value)));
    serde_json::to_vec(&members)
}

/// An attribute in binary mode. Text that a header can carry stays as it is, because most SDKs decode nothing.
pub(super) fn attribute_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');
    let fits = value.trim() == value && value.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    let value = if fits { value.to_owned() } else { utf8_percent_encode(value, ESCAPED).to_string() };
    Some((format!("{ATTRIBUTE_PREFIX}{name}").try_into().ok()?, value.try_into().ok()?))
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

pub(super) fn check_time(field: &str, text: &str) -> Result<(), Problem> {
    if is_rfc_3339(text) {
        Ok(())
    } else {
        Err(Problem::invalid(field, "be an RFC 3339 time, such as 2026-01-31T09:30:00Z"))
    }
}

/// Checks for RFC 3339. jiff's own parser takes much of ISO 8601 besides, which subscribers' SDKs would refuse.
fn is_rfc_3339(text: &str) -> bool {
    let has_shape = |text: &str, shape: &str| text.replace(|c: char| c.is_ascii_digit(), "0") == shape;
    let Some((civil, rest)) = text.split_at_checked(19) else { return false };
    let offset = match rest.strip_prefix('.') {
        Some(fraction) if fraction.starts_with(|c: char| c.is_ascii_digit()) => {
            fraction.trim_start_matches(|c: char| c.is_ascii_digit())
        }
        _ => rest,
    };
    let is_offset = |clock: &str| has_shape(clock, "00:00") && clock.parse::<jiff::civil::Time>().is_ok();
    has_shape(civil, "0000-00-00T00:00:00")
        && civil.parse::<DateTime>().is_ok()
        && (offset == "Z" || offset.strip_prefix(['+', '-']).is_some_and(is_offset))
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit()
}

/// Strips a byte order mark. Some editors and shells start a file with one, and JSON does not allow it.
pub(super) fn without_bom(body: &Bytes) -> Bytes {
    body.strip_prefix("\u{feff}".as_bytes()).map_or_else(|| body.clone(), |rest| body.slice_ref(rest))
}

/// The members of a JSON object, left as they were written.
pub(super) struct Members<'a> {
    values: BTreeMap<String, &'a RawValue>,
    is_renamed: bool,
}

impl<'a> Members<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, Problem> {
        let members = serde_json::from_slice(body);
        let values = members.map_err(|error| Problem::bad_syntax(format!("the body is not a JSON object: {error}")))?;
        Ok(Self { values, is_renamed: false })
    }

    /// The members of a CloudEvent, with the attributes' names in lower case, as in binary mode. A name that would take
    /// the place of another member stays as it is.
    pub(super) fn of_event(body: &'a [u8]) -> Result<Self, Problem> {
        let mut members = Self::parse(body)?;
        let capitalised = members.values.keys().filter(|name| name.contains(char::is_uppercase));
        for name in capitalised.cloned().collect::<Vec<_>>() {
            let lower = name.to_ascii_lowercase();
            if lower != "data"
                && lower.chars().all(is_name_character)
                && !members.values.contains_key(&lower)
                && let Some(value) = members.values.remove(&name)
            {
                members.values.insert(lower, value);
                members.is_renamed = true;
            }
        }
        Ok(members)
    }

    /// The object as JSON, if it differs from the body that it was parsed from.
    pub(super) fn renamed(&self) -> Option<Bytes> {
        self.is_renamed.then(|| serde_json::to_vec(&self.values).ok())?.map(Bytes::from)
    }

    /// The JSON text of each member that is not null.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.values.keys().filter_map(|name| Some((name.as_str(), self.json(name)?)))
    }

    /// The JSON text of a member, unless it is absent or null.
    pub(super) fn json(&self, name: &str) -> Option<&'a str> {
        self.values.get(name).map(|value| value.get()).filter(|&json| json != "null")
    }

    /// The value of a string member, unless it is absent, null or empty.
    pub(super) fn text(&self, name: &str) -> Result<Option<String>, Problem> {
        let text = self.json(name).map(serde_json::from_str::<String>).transpose();
        Ok(text.map_err(|_| Problem::bad_syntax(format!("{name} must be a string")))?.filter(|text| !text.is_empty()))
    }
}
