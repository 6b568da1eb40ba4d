//! A CloudEvent, kept as it arrived.
//!
//! The CloudEvents SDK normalises times and URLs and re-encodes JSON data, so it cannot pass an
//! event on unchanged. Here an event is the HTTP headers that matter and the body, in either mode,
//! and it is converted only for a receiver that wants the other mode.

mod attributes;
mod batch;
pub(crate) mod filter;
pub(crate) mod fingerprint;
pub(crate) mod hops;
mod json;
pub(crate) mod order;
#[cfg(test)]
mod tests;
mod values;

use std::{borrow::Cow, collections::BTreeMap};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header::CONTENT_ENCODING};
use percent_encoding::percent_decode_str;

pub(crate) use self::batch::{Batch, InvalidBatch};

pub(crate) use self::attributes::{Attributes, comparable};

const CONTENT_TYPE: &str = "content-type";
const ATTRIBUTE_PREFIX: &str = "ce-";
const REQUIRED: [&str; 4] = ["specversion", "id", "source", "type"];
const VERSIONS: [&str; 2] = ["1.0", "0.3"];
const STRUCTURED_PREFIX: &str = "application/cloudevents";
const STRUCTURED_JSON: &str = "application/cloudevents+json";

/// How an event is laid out in an HTTP message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// Attributes in headers, and the data as the body.
    Binary,
    /// Attributes and data in one JSON body.
    Structured,
}

/// Why a message is no CloudEvent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidEvent {
    #[error("this is no CloudEvent: it needs a ce-specversion header, or the content type {STRUCTURED_JSON}")]
    NotAnEvent,
    #[error("this event format is not supported here; use binary mode or {STRUCTURED_JSON}")]
    UnsupportedFormat,
    #[error("a Content-Encoding is not supported; send the body as it is")]
    Encoded,
    #[error("the attribute {name:.64} must be {expected}")]
    Value { name: String, expected: &'static str },
    #[error("the attribute {0} is required, and must be text that is not empty")]
    Missing(&'static str),
    #[error("specversion must be 1.0 or 0.3")]
    Version,
    #[error("{0:.64} is no valid attribute name: use lower-case letters and digits, and not \"data\"")]
    Name(String),
    #[error("the header {0:.64} must be given once, as UTF-8 text without control characters")]
    Header(String),
    #[error("the body is no CloudEvent in JSON: {0}")]
    Json(String),
    #[error("the stored event is damaged")]
    Damaged,
}

/// Whether attribute values are checked. They are on the way in only: what was once accepted must be delivered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Values {
    Checked,
    Unchecked,
}

/// A valid event. Clones share their bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    /// A line `name:value` for each header, with the name in lower case.
    head: Bytes,
    body: Bytes,
    format: Format,
}

impl Event {
    /// Checks a stored message and keeps the headers that belong to the event. Names must be in lower case.
    ///
    /// Everything is copied into one allocation: slices of a connection's read buffer would keep
    /// many times the event's size alive for as long as it waits.
    pub(crate) fn new<'a>(
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        body: &[u8],
    ) -> Result<Self, InvalidEvent> {
        Self::read(headers, body, Values::Unchecked)
    }

    fn read<'a>(
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        body: &[u8],
        values: Values,
    ) -> Result<Self, InvalidEvent> {
        let mut kept = Vec::with_capacity(12);
        for (name, value) in headers {
            if name == CONTENT_TYPE || name.starts_with(ATTRIBUTE_PREFIX) {
                let text = header_text(value).filter(|_| find(&kept, name).is_none());
                kept.push((name, text.ok_or_else(|| InvalidEvent::Header(name.to_owned()))?));
            } else if is_context(name) {
                kept.extend(header_text(value).map(|text| (name, text)));
            }
        }
        // Brokers carry the content type as an attribute; HTTP must not.
        if let Some(position) = kept.iter().position(|&(name, _)| name == "ce-datacontenttype") {
            let (_, content_type) = kept.remove(position);
            if find(&kept, CONTENT_TYPE).is_none() {
                kept.push((CONTENT_TYPE, content_type));
            }
        }
        match find(&kept, CONTENT_TYPE).map(media_type).filter(|media_type| is_structured(media_type)) {
            None => {
                if values == Values::Checked && find(&kept, "ce-dataschema").is_some_and(is_unusable_schema) {
                    kept.retain(|&(name, _)| name != "ce-originaldataschema");
                    for (name, _) in kept.iter_mut().filter(|(name, _)| *name == "ce-dataschema") {
                        *name = "ce-originaldataschema";
                    }
                }
                check_binary(&kept, values).map(|()| Self::assemble(&kept, body, Format::Binary))
            }
            Some(media_type) if media_type.eq_ignore_ascii_case(STRUCTURED_JSON) => {
                let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
                let body = match values {
                    Values::Checked => json::accept(body)?,
                    Values::Unchecked => json::Envelope::parse(body).map(|_| body.into())?,
                };
                kept.retain(|(name, _)| !name.starts_with(ATTRIBUTE_PREFIX));
                Ok(Self::assemble(&kept, &body, Format::Structured))
            }
            Some(_) => Err(InvalidEvent::UnsupportedFormat),
        }
    }

    /// The event in an HTTP request or response.
    pub(crate) fn from_http(headers: &HeaderMap, body: &[u8]) -> Result<Self, InvalidEvent> {
        check_encoding(headers)?;
        Self::read(headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())), body, Values::Checked)
    }

    /// Whether an HTTP message with these headers means to carry an event.
    pub(crate) fn is_announced(headers: &HeaderMap) -> bool {
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        headers.contains_key("ce-specversion") || content_type.is_some_and(is_structured)
    }

    fn assemble(headers: &[(impl AsRef<str>, impl AsRef<str>)], body: &[u8], format: Format) -> Self {
        let head_len = headers.iter().map(|(name, value)| name.as_ref().len() + value.as_ref().len() + 2).sum();
        let mut bytes = Vec::with_capacity(head_len + body.len());
        for (name, value) in headers {
            for part in [name.as_ref(), ":", value.as_ref(), "\n"] {
                bytes.extend(part.as_bytes());
            }
        }
        bytes.extend(body);
        let mut head = Bytes::from(bytes);
        let body = head.split_off(head_len);
        Self { head, body, format }
    }

    pub(crate) fn format(&self) -> Format {
        self.format
    }

    /// The attributes (in binary format), the content type and the trace context, as header text.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        str::from_utf8(&self.head).unwrap_or_default().split_terminator('\n').filter_map(|line| line.split_once(':'))
    }

    pub(crate) fn body(&self) -> &Bytes {
        &self.body
    }

    /// The bytes that it occupies.
    pub(crate) fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }

    /// The value of an attribute, for logs.
    pub(crate) fn attribute(&self, name: &str) -> Option<String> {
        match self.format {
            Format::Binary => {
                let mut headers = self.headers();
                headers.find(|(header, _)| header.strip_prefix(ATTRIBUTE_PREFIX) == Some(name)).map(|(_, v)| v.into())
            }
            Format::Structured => json::Envelope::parse(&self.body).ok()?.attribute(name).map(Cow::into_owned),
        }
    }

    /// Adds the event's headers to those of a request, without copying their text.
    pub(crate) fn write_headers(&self, map: &mut HeaderMap) {
        for (name, value) in self.headers() {
            let value = HeaderValue::from_maybe_shared(self.head.slice_ref(value.as_bytes()));
            // Both were checked when the event was made.
            if let (Some(name), Ok(value)) = (header_name(name), value) {
                map.append(name, value);
            }
        }
    }

    /// The event in `format`. One whose attributes do not fit into headers stays structured.
    pub(crate) fn in_format(&self, format: Format) -> Cow<'_, Self> {
        match (self.format, format) {
            (Format::Structured, Format::Binary) => json::to_binary(self).map_or(Cow::Borrowed(self), Cow::Owned),
            (Format::Binary, Format::Structured) => Cow::Owned(json::to_structured(self)),
            _ => Cow::Borrowed(self),
        }
    }

    /// The event with these extension attributes set. Their names must pass [`check_extension_name`].
    pub(crate) fn with_extensions(&self, extensions: &BTreeMap<String, String>) -> Cow<'_, Self> {
        if extensions.is_empty() {
            return Cow::Borrowed(self);
        }
        if self.format == Format::Structured {
            return json::with_extensions(self, extensions).map_or(Cow::Borrowed(self), Cow::Owned);
        }
        let replaced =
            |name: &str| name.strip_prefix(ATTRIBUTE_PREFIX).is_some_and(|name| extensions.contains_key(name));
        let kept = self.headers().filter(|(name, _)| !replaced(name)).map(|(name, value)| (name.into(), value.into()));
        let headers: Vec<_> =
            kept.chain(extensions.iter().map(|(name, value)| attribute_header(name, value))).collect();
        Cow::Owned(Self::assemble(&headers, &self.body, Format::Binary))
    }

    /// The event with one of the headers that travel beside it replaced or removed. `value` must be fit for a header.
    pub(crate) fn with_header(&self, name: &str, value: Option<&str>) -> Self {
        self.with_headers(&[(name, value)])
    }

    /// As [`Self::with_header`], for several.
    pub(crate) fn with_headers(&self, changes: &[(&str, Option<&str>)]) -> Self {
        let others = self.headers().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let set = changes.iter().filter_map(|&(name, value)| Some((name, value?)));
        Self::assemble(&others.chain(set).collect::<Vec<_>>(), &self.body, self.format)
    }

    /// A reply that continues the trace of `cause`, unless it carries a trace of its own.
    pub(crate) fn continuing(self, cause: &Self) -> Self {
        if self.headers().any(|(name, _)| name == "traceparent") {
            return self;
        }
        let inherited = cause.headers().filter(|(name, _)| is_trace_context(name));
        let headers: Vec<_> = self.headers().filter(|(name, _)| !is_trace_context(name)).chain(inherited).collect();
        Self::assemble(&headers, &self.body, self.format)
    }
}

/// Checks that `name` can be set on any event without changing what the event is.
pub(crate) fn check_extension_name(name: &str) -> Result<(), String> {
    const DEFINED: [&str; 6] = ["datacontenttype", "datacontentencoding", "dataschema", "schemaurl", "subject", "time"];
    if REQUIRED.contains(&name) || DEFINED.contains(&name) {
        return Err(format!("{name} is no extension attribute"));
    }
    check_name(name).map_err(|error| error.to_string())
}

fn check_encoding(headers: &HeaderMap) -> Result<(), InvalidEvent> {
    let is_plain =
        |encoding: &HeaderValue| encoding.is_empty() || encoding.as_bytes().eq_ignore_ascii_case(b"identity");
    if headers.get_all(CONTENT_ENCODING).iter().all(is_plain) { Ok(()) } else { Err(InvalidEvent::Encoded) }
}

fn check_binary(headers: &[(&str, &str)], values: Values) -> Result<(), InvalidEvent> {
    let attributes = || headers.iter().filter_map(|&(name, value)| Some((name.strip_prefix(ATTRIBUTE_PREFIX)?, value)));
    if attributes().next().is_none() {
        return Err(InvalidEvent::NotAnEvent);
    }
    for (name, value) in attributes() {
        check_name(name)?;
        // Some senders percent-encode header values, and some do not.
        if values == Values::Checked && values::check(name, value).is_err() {
            values::check(name, &percent_decode_str(value).decode_utf8_lossy())?;
        }
    }
    check_required(|wanted| attributes().find(|&(name, _)| name == wanted).map(|(_, value)| value.into()))
}

fn is_unusable_schema(header: &str) -> bool {
    values::is_unusable_schema(header) && values::is_unusable_schema(&percent_decode_str(header).decode_utf8_lossy())
}

fn check_required<'a>(attribute: impl Fn(&str) -> Option<Cow<'a, str>>) -> Result<(), InvalidEvent> {
    for name in REQUIRED {
        let value = attribute(name).filter(|value| !value.is_empty()).ok_or(InvalidEvent::Missing(name))?;
        if name == "specversion" && !VERSIONS.contains(&&*value) {
            return Err(InvalidEvent::Version);
        }
    }
    Ok(())
}

pub(crate) fn check_name(name: &str) -> Result<(), InvalidEvent> {
    let legal = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    if legal && name != "data" { Ok(()) } else { Err(InvalidEvent::Name(name.to_owned())) }
}

fn find<'a>(headers: &[(&str, &'a str)], wanted: &str) -> Option<&'a str> {
    headers.iter().find(|&&(name, _)| name == wanted).map(|&(_, value)| value)
}

fn header_text(value: &[u8]) -> Option<&str> {
    str::from_utf8(value).ok().filter(|_| value.iter().all(|&byte| byte == b'\t' || !byte.is_ascii_control()))
}

fn attribute_header<'a>(name: &str, value: &'a str) -> (Cow<'static, str>, Cow<'a, str>) {
    (format!("{ATTRIBUTE_PREFIX}{name}").into(), header_value(value))
}

/// Text that a header can carry stays as it is, because the Go and Java SDKs decode nothing.
fn header_value(value: &str) -> Cow<'_, str> {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'%');
    let fits = value.trim() == value && value.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    if fits { value.into() } else { percent_encoding::utf8_percent_encode(value, ESCAPED).into() }
}

/// The value that a header stands for: without the quotes of a quoted string, and percent-decoded if that gives text.
fn decoded(header: &str) -> Cow<'_, str> {
    match unquoted(header) {
        Some(text) => percent_decode_str(&text).decode_utf8().map_or_else(|_| text.clone(), Cow::into_owned).into(),
        None => percent_decode_str(header).decode_utf8().unwrap_or(header.into()),
    }
}

/// The content of `header`, if all of it is one quoted string of RFC 9110.
fn unquoted(header: &str) -> Option<String> {
    let (mut characters, mut text) = (header.strip_prefix('"')?.chars(), String::new());
    loop {
        match characters.next()? {
            '"' => return characters.next().is_none().then_some(text),
            '\\' => text.push(characters.next()?),
            character => text.push(character),
        }
    }
}

fn media_type(content_type: &str) -> &str {
    content_type.split(';').next().unwrap_or_default().trim()
}

fn is_structured(content_type: &str) -> bool {
    content_type.get(..STRUCTURED_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(STRUCTURED_PREFIX))
}

fn is_trace_context(name: &str) -> bool {
    matches!(name, "traceparent" | "tracestate" | "baggage")
}

/// Whether a header travels with the event. Credentials above all must not.
fn is_context(name: &str) -> bool {
    is_trace_context(name)
        || matches!(name, "x-request-id" | "retry-after")
        || name.starts_with("knative-")
        || name.starts_with("x-b3-")
}

/// The names that nearly every event has need no allocation.
fn header_name(name: &str) -> Option<HeaderName> {
    Some(match name {
        "ce-specversion" => const { HeaderName::from_static("ce-specversion") },
        "ce-id" => const { HeaderName::from_static("ce-id") },
        "ce-source" => const { HeaderName::from_static("ce-source") },
        "ce-type" => const { HeaderName::from_static("ce-type") },
        "ce-time" => const { HeaderName::from_static("ce-time") },
        other => HeaderName::from_bytes(other.as_bytes()).ok()?,
    })
}

/// A small binary event with this id.
#[cfg(test)]
pub(crate) fn sample(id: &str, data: &[u8]) -> Event {
    let headers = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", "/tests"), ("ce-type", "sample")];
    Event::new(headers.map(|(name, value)| (name, value.as_bytes())), data).unwrap()
}
