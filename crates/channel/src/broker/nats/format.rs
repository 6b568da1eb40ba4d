//! Events as NATS messages, after CloudEvents' binding for NATS.

use async_nats::HeaderMap;

use crate::model::event::{Event, Format, InvalidEvent};

/// The headers of an event's message. Its payload is the event's body.
pub(super) fn headers(event: &Event) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in event.headers() {
        let name = match (name, event.format()) {
            ("content-type", Format::Binary) => "ce-datacontenttype",
            ("content-type", Format::Structured) => "Content-Type",
            (other, _) => other,
        };
        // Names come from HTTP and values hold no line end, so NATS takes them all.
        if let Ok(name) = name.parse::<async_nats::HeaderName>() {
            headers.append(name, value);
        }
    }
    headers
}

/// At least the bytes that an event takes in a stream, with the framing of its record and of each header.
pub(super) fn stored_size(subject: &str, event: &Event) -> u64 {
    (event.size() + subject.len() + 64 + 2 * event.headers().count()) as u64
}

pub(super) fn event(headers: Option<&HeaderMap>, payload: &[u8]) -> Result<Event, InvalidEvent> {
    let named: Vec<_> = (headers.into_iter().flat_map(HeaderMap::iter))
        .map(|(name, values)| (AsRef::<str>::as_ref(name).to_ascii_lowercase(), values))
        .collect();
    let pairs = named.iter().flat_map(|(name, values)| values.iter().map(|value| (name.as_str(), value.as_ref())));
    Event::new(pairs, payload)
}
