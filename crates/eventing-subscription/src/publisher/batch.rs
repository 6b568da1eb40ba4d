//! `application/cloudevents-batch+json`: a JSON array of structured events.

use std::borrow::Cow;

use bytes::Bytes;
use data_encoding::BASE64_NOPAD;
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use serde_json::value::RawValue;

use super::{
    cloudevent,
    event::{Event, Members, context_headers, without_bom},
    reply::Problem,
};
use crate::topic::uri;

const MEDIA_TYPE: &str = "application/cloudevents-batch+json";
const MAX_EVENTS: usize = 1_000;
const EVENT_OVERHEAD: usize = 1024;
const HEADER_OVERHEAD: usize = 256;

pub(super) fn is_batch(request: &HeaderMap) -> bool {
    cloudevent::media_type(request) == MEDIA_TYPE
}

/// The events of a batch, unless one of them is invalid.
pub(super) fn parse(request: &HeaderMap, body: &Bytes) -> Result<Vec<Event>, Problem> {
    cloudevent::check_encoding(request)?;
    let body = without_bom(body);
    let items: Vec<&RawValue> = serde_json::from_slice(&body)
        .map_err(|error| Problem::bad_syntax(format!("the body is not a JSON array: {error}")))?;
    if items.len() > MAX_EVENTS {
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the batch has over {MAX_EVENTS} events")));
    }
    let mut headers = context_headers(request);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(cloudevent::STRUCTURED));

    let events = items.iter().enumerate().map(|(index, item)| {
        let item = body.slice_ref(item.get().as_bytes());
        let members = Members::of_event(&item).map_err(|problem| problem.in_batch(index, None))?;
        let event = cloudevent::structured(headers.clone(), &item, &members);
        let event = event.and_then(|event| check_values(&members).map(|()| event));
        event.map_err(|problem| problem.in_batch(index, members.text("id").ok().flatten().as_deref()))
    });
    events.collect()
}

/// Checks what a single event leaves to the channel. A batch may go to several, and one must not refuse an event
/// after another has stored its part.
fn check_values(members: &Members<'_>) -> Result<(), Problem> {
    for name in ["source", "schemaurl"] {
        if members.text(name)?.is_some_and(|text| !uri::is_reference(&text)) {
            return Err(Problem::invalid(name, "be a URI reference, such as /shop/orders"));
        }
    }
    // Some encoders wrap lines, and some leave out the padding.
    let encoded = members.text("data_base64")?.unwrap_or_default().replace(|c: char| c == '=' || c.is_whitespace(), "");
    BASE64_NOPAD.decode(encoded.as_bytes()).map(drop).map_err(|_| Problem::invalid("data_base64", "be base64"))
}

/// About how much memory `events` hold besides the body, until they are published.
pub(super) fn overhead(events: &[Event]) -> usize {
    events.iter().map(|event| EVENT_OVERHEAD + HEADER_OVERHEAD * event.headers.len() + event.body.len()).sum()
}

/// The request that takes `events`, which came in one batch, to a channel.
pub(super) fn join(events: &[Cow<'_, Event>]) -> (HeaderMap, Bytes) {
    let mut headers = events.first().map(|event| event.headers.clone()).unwrap_or_default();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    let bodies: Vec<&[u8]> = events.iter().map(|event| event.body.as_ref()).collect();
    (headers, [b"[", &bodies.join(&b',')[..], b"]"].concat().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"{"specversion":"1.0", "id":"a", "source":"/shop", "type":"t", "data":1.10}"#;

    fn batch(items: &[&str]) -> Result<Vec<Event>, Problem> {
        parse(&HeaderMap::new(), &format!("\u{feff}[ {} ]\r\n", items.join(" ,\r\n")).into())
    }

    #[test]
    fn events_keep_their_bytes_and_their_order() {
        let second = GOOD.replace(r#""a""#, r#""b""#);
        let events: Vec<_> = batch(&[GOOD, &second]).unwrap().into_iter().map(Cow::Owned).collect();
        assert_eq!(join(&events).1, format!("[{GOOD},{second}]"));
        assert_eq!(batch(&[]), Ok(Vec::new()));
        assert!(batch(&[&GOOD.replace(r#""data""#, r##""dataschema":"#", "methodName""##)]).is_ok());
    }

    #[test]
    fn an_invalid_event_refuses_the_batch_and_is_named() {
        let with = |more: &str| format!(r#"{{"specversion":"1.0","id":"b","source":"s","type":"t",{more}}}"#);
        for (bad, message) in [
            (with(r#""type":"""#), r#"event 1 of the batch, with the id "b": type is required"#),
            (with(r#""source":"100%""#), "source must be a URI reference"),
            (with(r#""data_base64":"?""#), "data_base64 must be base64"),
            ("7".to_owned(), "event 1 of the batch: the body is not a JSON object"),
        ] {
            let problem = batch(&[GOOD, &bad, GOOD]).unwrap_err();
            assert!(problem.status == 400 && problem.to_string().contains(message), "{problem}");
        }
        assert_eq!(parse(&HeaderMap::new(), &GOOD.into()).unwrap_err().type_, "bad_payload_syntax");
        assert_eq!(batch(&[GOOD; MAX_EVENTS + 1]).unwrap_err().status, 413);
    }
}
