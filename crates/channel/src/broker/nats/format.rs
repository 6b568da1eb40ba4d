//! Events as NATS messages, after CloudEvents' binding for NATS.

use async_nats::{HeaderMap, header::NATS_MESSAGE_ID};
use data_encoding::BASE64_NOPAD;

use crate::model::{
    event::{Event, Format, InvalidEvent},
    storage::broker::Admission,
};

/// The size of the header by which JetStream leaves out repeats.
const MESSAGE_ID_BYTES: usize = 40;

/// The headers of an event's message. Its payload is the event's body.
pub(super) fn headers(event: &Event, admission: Admission) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Admission::Unique(fingerprint, _) = admission {
        headers.insert(NATS_MESSAGE_ID, BASE64_NOPAD.encode(&fingerprint.0));
    }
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
pub(super) fn stored_size(subject: &str, event: &Event, admission: Admission) -> u64 {
    let message_id = if matches!(admission, Admission::Unique(..)) { MESSAGE_ID_BYTES } else { 0 };
    (event.size() + message_id + subject.len() + 64 + 2 * event.headers().count()) as u64
}

pub(super) fn event(headers: Option<&HeaderMap>, payload: &[u8]) -> Result<Event, InvalidEvent> {
    let named: Vec<_> = (headers.into_iter().flat_map(HeaderMap::iter))
        .map(|(name, values)| (AsRef::<str>::as_ref(name).to_ascii_lowercase(), values))
        .collect();
    let pairs = named.iter().flat_map(|(name, values)| values.iter().map(|value| (name.as_str(), value.as_ref())));
    Event::new(pairs, payload)
}
