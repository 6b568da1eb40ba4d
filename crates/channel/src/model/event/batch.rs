//! The JSON batch format: an array of structured events.

use http::HeaderMap;
use serde_json::value::RawValue;

use super::{CONTENT_TYPE, Event, InvalidEvent, STRUCTURED_JSON, Values, check_encoding, is_context, media_type};

const MEDIA_TYPE: &str = "application/cloudevents-batch+json";
const MAX_EVENTS: usize = 1_000;

/// Why none of a batch is taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidBatch {
    #[error("the body is no JSON array: {0}")]
    Json(String),
    #[error("the batch has over {MAX_EVENTS} events")]
    TooLong,
    #[error("event {index} of the batch{}: {cause}", id.as_ref().map(|id| format!(", with the id {id:?}")).unwrap_or_default())]
    Event { index: usize, id: Option<String>, cause: InvalidEvent },
}

/// A batch whose events are yet to be checked.
pub(crate) struct Batch<'a> {
    /// What each event gets: the content type, and the request's trace context.
    headers: Vec<(&'a str, &'a [u8])>,
    items: Vec<&'a RawValue>,
}

impl<'a> Batch<'a> {
    /// Whether a request with these headers carries a batch that can be read. An encoded one is refused as an
    /// encoded event is.
    pub(crate) fn is_announced(headers: &HeaderMap) -> bool {
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        content_type.is_some_and(|text| media_type(text).eq_ignore_ascii_case(MEDIA_TYPE))
            && check_encoding(headers).is_ok()
    }

    pub(crate) fn from_http(headers: &'a HeaderMap, body: &'a [u8]) -> Result<Self, InvalidBatch> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let items: Vec<_> = serde_json::from_slice(body).map_err(|error| InvalidBatch::Json(error.to_string()))?;
        if items.len() > MAX_EVENTS {
            return Err(InvalidBatch::TooLong);
        }
        let context = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let context = context.filter(|(name, _)| is_context(name));
        Ok(Self { headers: context.chain([(CONTENT_TYPE, STRUCTURED_JSON.as_bytes())]).collect(), items })
    }

    /// The bytes that [`Self::events`] will take. Each event has its own copy of the headers.
    pub(crate) fn size(&self) -> usize {
        let head: usize = self.headers.iter().map(|(name, value)| name.len() + value.len() + 2).sum();
        self.items.iter().map(|item| size_of::<Event>() + head + item.get().len()).sum()
    }

    /// All the events, each checked as a single one is; or the first that is invalid.
    pub(crate) fn events(&self) -> Result<Vec<Event>, InvalidBatch> {
        let events = self.items.iter().enumerate().map(|(index, item)| {
            let event = Event::read(self.headers.iter().copied(), item.get().as_bytes(), Values::Checked);
            event.map_err(|cause| InvalidBatch::Event { index, id: id_of(item), cause })
        });
        events.collect()
    }
}

/// The start of an invalid event's id, if that much can be read.
fn id_of(item: &RawValue) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Identified {
        id: String,
    }

    let Identified { id } = serde_json::from_str(item.get()).ok()?;
    Some(id.chars().take(128).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"{"specversion":"1.0", "id":"a", "source":"/shop", "type":"t", "data":1.10}"#;

    fn events(items: &[&str]) -> Result<Vec<Event>, InvalidBatch> {
        let headers = [("traceparent", "t"), ("ce-id", "other"), ("authorization", "secret")];
        let headers = headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let body = format!("\u{feff}[ {} ]\r\n", items.join(" ,\r\n"));
        Batch::from_http(&headers.collect(), body.as_bytes())?.events()
    }

    #[test]
    fn each_event_keeps_its_bytes_and_gets_the_trace_context_alone() {
        let [first, second] = &events(&[GOOD, GOOD]).unwrap()[..] else { panic!() };
        assert_eq!((first.body(), first), (&GOOD.into(), second));
        assert_eq!(first.headers().collect::<Vec<_>>(), [("traceparent", "t"), (CONTENT_TYPE, STRUCTURED_JSON)]);
        assert_eq!(events(&[]), Ok(Vec::new()));
    }

    #[test]
    fn an_invalid_event_refuses_the_batch_and_is_named() {
        let late = GOOD.replace(r#""a""#, r#""b", "time":"late""#);
        for (bad, message) in [
            (late.as_str(), r#"event 1 of the batch, with the id "b": the attribute time must be"#),
            ("{}", "event 1 of the batch: the attribute specversion is required"),
            ("[]", "event 1 of the batch: the body is no CloudEvent in JSON"),
            ("{", "the body is no JSON array"),
        ] {
            let error = events(&[GOOD, bad, GOOD]).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
        assert!(events(&[GOOD; MAX_EVENTS]).is_ok());
        assert_eq!(events(&[GOOD; MAX_EVENTS + 1]), Err(InvalidBatch::TooLong));
    }
}
