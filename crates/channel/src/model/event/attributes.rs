//! An event's attributes as filters and ordering keys see them, which is the same in both formats.

use std::borrow::Cow;

use super::{ATTRIBUTE_PREFIX, CONTENT_TYPE, Event, Format, decoded, header_value, json};

/// Looks up attributes. A structured event is parsed once, however many are asked for.
pub(crate) struct Attributes<'a> {
    event: &'a Event,
    envelope: Option<json::Envelope<'a>>,
}

impl<'a> Attributes<'a> {
    pub(crate) fn of(event: &'a Event) -> Self {
        let envelope = (event.format == Format::Structured).then(|| json::Envelope::parse(&event.body).ok());
        Self { event, envelope: envelope.flatten() }
    }

    /// The value of an attribute, in the form that [`comparable`] gives.
    pub(crate) fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        let Some(envelope) = &self.envelope else {
            let is_wanted = |header: &str| match name {
                json::DATA_CONTENT_TYPE => header == CONTENT_TYPE,
                _ => header.strip_prefix(ATTRIBUTE_PREFIX) == Some(name),
            };
            return self.event.headers().find(|(header, _)| is_wanted(header)).map(|(_, value)| decoded(value));
        };
        let value = if name == json::DATA_CONTENT_TYPE { envelope.content_type() } else { envelope.attribute(name) };
        value.map(|value| comparable(&value).into())
    }
}

/// `value` as it reads after a trip through a header. Some senders percent-encode headers and some do not, so this is
/// the only form in which both formats agree.
pub(crate) fn comparable(value: &str) -> String {
    decoded(&header_value(value)).into_owned()
}
