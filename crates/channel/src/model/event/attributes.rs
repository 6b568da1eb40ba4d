//! An event's attributes as filters and ordering keys see them.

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
        self.text(name).map(|text| if self.is_structured() { comparable(&text).into() } else { text })
    }

    /// The value of an attribute as its sender meant it: a header is decoded, and a structured value is left as it is.
    pub(crate) fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        let Some(envelope) = &self.envelope else {
            let is_wanted = |header: &str| match name {
                json::DATA_CONTENT_TYPE => header == CONTENT_TYPE,
                _ => header.strip_prefix(ATTRIBUTE_PREFIX) == Some(name),
            };
            return self.event.headers().find(|(header, _)| is_wanted(header)).map(|(_, value)| decoded(value));
        };
        let value = if name == json::DATA_CONTENT_TYPE { envelope.content_type() } else { envelope.attribute(name) };
        value.map(|value| value.into_owned().into())
    }

    pub(crate) fn is_structured(&self) -> bool {
        self.envelope.is_some()
    }

    /// Whether a structured event gives the attribute as a number or a Boolean.
    pub(crate) fn is_unquoted(&self, name: &str) -> bool {
        self.envelope.as_ref().is_some_and(|envelope| envelope.is_unquoted(name))
    }

    /// The data, as it would be the body in binary format.
    pub(crate) fn data(&self) -> Cow<'_, [u8]> {
        self.envelope.as_ref().map_or(self.event.body.as_ref().into(), json::Envelope::data)
    }
}

/// `value` as it reads after a trip through a header. Some senders percent-encode headers and some do not, so this is
/// the only form in which both formats agree.
pub(crate) fn comparable(value: &str) -> String {
    decoded(&header_value(value)).into_owned()
}
