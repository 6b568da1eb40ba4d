//! The JSON event format. Values are copied as text, so numbers and key order in the data survive.

use std::{borrow::Cow, collections::BTreeMap};

use data_encoding::BASE64;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    ATTRIBUTE_PREFIX, CONTENT_TYPE, Event, Format, InvalidEvent, STRUCTURED_JSON, attribute_header, check_name,
    check_required, decoded, header_text, is_context, is_structured, media_type, values,
};

const DATA: &str = "data";
const DATA_BASE64: &str = "data_base64";
const DATA_SCHEMA: &str = "dataschema";
pub(super) const DATA_CONTENT_TYPE: &str = "datacontenttype";
/// Version 0.3 has no `data_base64`, and sets this attribute to `base64` instead.
const DATA_CONTENT_ENCODING: &str = "datacontentencoding";

/// Servers commonly refuse more than 100 headers, or more than some tens of KiB of them.
const MAX_HEADERS: usize = 80;
const MAX_HEADER_BYTES: usize = 32 * 1024;

/// The members of a valid structured event.
pub(super) struct Envelope<'a> {
    members: BTreeMap<String, &'a RawValue>,
    /// The data, if it came in base64.
    decoded: Option<Vec<u8>>,
}

/// Checks an event that arrives, and gives the body to store. That differs only where SDKs would refuse the event: names
/// are put in lower case, and a `dataschema` that is no absolute URI becomes `originaldataschema`.
pub(super) fn accept(body: &[u8]) -> Result<Cow<'_, [u8]>, InvalidEvent> {
    let mut members = members(body)?;
    let capitalised: Vec<_> = members.keys().filter(|name| name.contains(char::is_uppercase)).cloned().collect();
    for name in &capitalised {
        let lower = name.to_ascii_lowercase();
        if check_name(&lower).is_err() || members.contains_key(&lower) {
            return Err(InvalidEvent::Name(name.clone()));
        }
        let value = members.remove(name);
        members.extend(value.map(|value| (lower, value)));
    }
    let mut envelope = Envelope::of(members)?;
    envelope.check_values()?;
    if envelope.attribute(DATA_SCHEMA).is_some_and(|schema| values::is_unusable_schema(&schema)) {
        let schema = envelope.members.remove(DATA_SCHEMA);
        envelope.members.extend(schema.map(|schema| ("originaldataschema".to_owned(), schema)));
    } else if capitalised.is_empty() {
        return Ok(body.into());
    }
    serde_json::to_vec(&envelope.members).map(Cow::Owned).map_err(|error| InvalidEvent::Json(error.to_string()))
}

fn members(body: &[u8]) -> Result<BTreeMap<String, &RawValue>, InvalidEvent> {
    serde_json::from_slice(body).map_err(|error| InvalidEvent::Json(error.to_string()))
}

impl<'a> Envelope<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, InvalidEvent> {
        Self::of(members(body)?)
    }

    fn of(members: BTreeMap<String, &'a RawValue>) -> Result<Self, InvalidEvent> {
        let mut envelope = Self { members, decoded: None };
        envelope.attribute_names().try_for_each(check_name)?;
        check_required(|name| envelope.attribute(name))?;
        envelope.decoded = envelope.decode_data()?;
        Ok(envelope)
    }

    fn check_values(&self) -> Result<(), InvalidEvent> {
        for name in self.attribute_names() {
            if self.members.get(name).is_some_and(|value| value.get().starts_with(['{', '['])) {
                return Err(InvalidEvent::Value { name: name.to_owned(), expected: "a string, a number or a boolean" });
            }
            values::check(name, &self.attribute(name).unwrap_or_default())?;
        }
        Ok(())
    }

    /// An attribute as text. Null means absent.
    pub(super) fn attribute(&self, name: &str) -> Option<Cow<'a, str>> {
        self.members.get(name).filter(|value| value.get() != "null").map(|value| text(value))
    }

    /// The type of the data. Data that is not in base64 is JSON unless the event says otherwise.
    pub(super) fn content_type(&self) -> Option<Cow<'a, str>> {
        let is_inline = self.decoded.is_none() && self.members.contains_key(DATA);
        self.attribute(DATA_CONTENT_TYPE).or(is_inline.then_some("application/json".into()))
    }

    pub(super) fn is_unquoted(&self, name: &str) -> bool {
        self.members.get(name).is_some_and(|value| !value.get().starts_with('"'))
    }

    /// The data, as it would be the body in binary format.
    pub(super) fn data(&self) -> Cow<'_, [u8]> {
        match (&self.decoded, self.members.get(DATA)) {
            (Some(decoded), _) => decoded.into(),
            (None, Some(data)) if self.content_type().as_deref().is_some_and(is_json) => data.get().as_bytes().into(),
            (None, _) => match self.attribute(DATA).unwrap_or_default() {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            },
        }
    }

    fn attribute_names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str).filter(|&name| name != DATA && name != DATA_BASE64)
    }

    fn has_older_base64(&self) -> bool {
        self.attribute("specversion").is_some_and(|version| version == "0.3")
            && self.attribute(DATA_CONTENT_ENCODING).is_some_and(|encoding| encoding.eq_ignore_ascii_case("base64"))
    }

    fn decode_data(&self) -> Result<Option<Vec<u8>>, InvalidEvent> {
        let encoded = match (self.attribute(DATA_BASE64), self.members.get(DATA).filter(|data| data.get() != "null")) {
            (Some(_), Some(_)) => return Err(InvalidEvent::Json("it has both data and data_base64".to_owned())),
            (Some(encoded), None) => encoded,
            (None, Some(data)) if self.has_older_base64() => text(data),
            (None, _) => return Ok(None),
        };
        // Some encoders wrap lines, and some leave out the padding.
        let bare: Vec<_> = encoded.bytes().filter(|&byte| byte != b'=' && !byte.is_ascii_whitespace()).collect();
        let decoded = data_encoding::BASE64_NOPAD.decode(&bare);
        decoded.map(Some).map_err(|error| InvalidEvent::Json(format!("its data is not base64: {error}")))
    }
}

/// A string without its quotes and escapes; any other value as it was written.
fn text(value: &RawValue) -> Cow<'_, str> {
    let raw = value.get();
    let unescaped = || serde_json::from_str(raw).map_or(Cow::Borrowed(raw), Cow::Owned);
    match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
        Some(_) => unescaped(),
        None => Cow::Borrowed(raw),
    }
}

/// `None` if headers cannot say what the event says.
pub(super) fn to_binary(event: &Event) -> Option<Event> {
    let envelope = Envelope::parse(&event.body).ok()?;
    let content_type = envelope.content_type();
    // As a header, such a content type would make the data pass for the event.
    if content_type.as_deref().is_some_and(|text| is_structured(text.trim()) || header_text(text.as_bytes()).is_none())
    {
        return None;
    }

    let spent = |name| name == DATA_CONTENT_TYPE || (name == DATA_CONTENT_ENCODING && envelope.has_older_base64());
    let mut headers: Vec<_> = context(event).collect();
    headers.extend(content_type.map(|value| (CONTENT_TYPE.into(), value)));
    for name in envelope.attribute_names().filter(|&name| !spent(name)) {
        if let Some(value) = envelope.attribute(name) {
            let (name, value) = attribute_header(name, &value);
            headers.push((name, value.into_owned().into()));
        }
    }
    let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    (headers.len() <= MAX_HEADERS && bytes <= MAX_HEADER_BYTES)
        .then(|| Event::assemble(&headers, &envelope.data(), Format::Binary))
}

pub(super) fn to_structured(event: &Event) -> Event {
    let mut members = BTreeMap::new();
    let mut content_type = None;
    for (name, value) in event.headers() {
        if name == CONTENT_TYPE {
            content_type = Some(value);
            members.insert(DATA_CONTENT_TYPE, Member::Text(value.into()));
        } else if let Some(attribute) = name.strip_prefix(ATTRIBUTE_PREFIX) {
            members.insert(attribute, Member::Text(decoded(value)));
        }
    }
    if !event.body.is_empty() {
        let plain = match content_type {
            Some(type_) if is_json(type_) => serde_json::from_slice(&event.body).ok().map(Member::Raw),
            Some(type_) if is_text(type_) => str::from_utf8(&event.body).ok().map(|text| Member::Text(text.into())),
            _ => None,
        };
        let encoded = || Member::Text(BASE64.encode(&event.body).into());
        match plain {
            Some(data) => members.insert(DATA, data),
            None if event.headers().any(|header| header == ("ce-specversion", "0.3")) => {
                members.insert(DATA_CONTENT_ENCODING, Member::Text("base64".into()));
                members.insert(DATA, encoded())
            }
            None => members.insert(DATA_BASE64, encoded()),
        };
    }
    structured(event, &members)
}

pub(super) fn with_extensions(event: &Event, extensions: &BTreeMap<String, String>) -> Option<Event> {
    let envelope = Envelope::parse(&event.body).ok()?;
    let present = envelope.members.iter().map(|(name, &value)| (name.as_str(), Member::Raw(value)));
    let added = extensions.iter().map(|(name, value)| (name.as_str(), Member::Text(value.into())));
    Some(structured(event, &present.chain(added).collect()))
}

#[derive(Serialize)]
#[serde(untagged)]
enum Member<'a> {
    Text(Cow<'a, str>),
    Raw(&'a RawValue),
}

/// An event of these members, with the trace context of `original`.
fn structured(original: &Event, members: &BTreeMap<&str, Member>) -> Event {
    let headers: Vec<_> = context(original).chain([(CONTENT_TYPE.into(), STRUCTURED_JSON.into())]).collect();
    // A map with text for keys always serialises.
    Event::assemble(&headers, &serde_json::to_vec(members).unwrap_or_default(), Format::Structured)
}

fn context(event: &Event) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    event.headers().filter(|(name, _)| is_context(name)).map(|(name, value)| (name.into(), value.into()))
}

fn is_json(content_type: &str) -> bool {
    has_subtype(content_type, "json")
}

fn is_text(content_type: &str) -> bool {
    content_type.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("text/")) || has_subtype(content_type, "xml")
}

/// Whether the type is `*/subtype` or `*/*+subtype`.
fn has_subtype(content_type: &str, subtype: &str) -> bool {
    media_type(content_type).rsplit_once(['/', '+']).is_some_and(|(_, last)| last.eq_ignore_ascii_case(subtype))
}
