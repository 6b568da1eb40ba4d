//! Events as Pub/Sub messages. All of it is pure.
//!
//! A binary event has knative-gcp v0.14's layout: its data, and a `ce-` attribute for each of its own.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use bytes::Bytes;
use data_encoding::BASE64;
use google_cloud_pubsub::model::Message;
use sha2::{Digest, Sha256};

use super::{
    headers::{Headers, event},
    plain::{self, Origin},
};
use crate::model::{
    event::{Event, Format, InvalidEvent},
    storage::broker::BrokerError,
};

const MAX_ATTRIBUTES: usize = 100;
const MAX_KEY_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 1024;
/// Pub/Sub takes requests of 10 MB. The rest is for the topic's name and the framing.
const MAX_MESSAGE_BYTES: usize = 9_990_000;

const PREFIX: &str = "ce-";
const STRUCTURED: (&str, &str) = ("Content-Type", "application/cloudevents+json");
/// Marks a structured message that stands for a binary event whose attributes did not fit.
const WRAPPED: (&str, &str) = ("quintet-mode", "binary");
const DATA_BASE64: &str = "data_base64";

pub(super) fn encode(event: &Event) -> Result<Message, BrokerError> {
    let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    let (own, context): (Vec<_>, Vec<_>) = event
        .headers()
        .map(|(name, value)| (if name == "content-type" { "ce-datacontenttype" } else { name }, value))
        .partition(|(name, _)| name.starts_with(PREFIX));
    let context = joined(&context);
    let (mut attributes, data): (HashMap<_, _>, _) = match event.format() {
        Format::Structured => ([owned(STRUCTURED)].into(), event.body().clone()),
        Format::Binary if own.len() + context.len() <= MAX_ATTRIBUTES && own.iter().all(|&(k, v)| fits(k, v)) => {
            (own.into_iter().map(owned).collect(), event.body().clone())
        }
        Format::Binary => ([STRUCTURED, WRAPPED].map(owned).into(), wrap(&own, event.body())),
    };
    attributes.extend(context.into_iter().take(MAX_ATTRIBUTES - attributes.len()));
    let message = Message::new().set_attributes(attributes).set_data(data);
    if size(&message) > MAX_MESSAGE_BYTES { Err(BrokerError::TooLarge) } else { Ok(message) }
}

/// A key as Pub/Sub takes it. One that is too long is replaced by its hash.
pub(super) fn ordering_key(key: &str) -> String {
    if key.len() <= MAX_VALUE_BYTES { key.to_owned() } else { BASE64.encode(&Sha256::digest(key)) }
}

pub(super) fn size(message: &Message) -> usize {
    message.data.len() + message.attributes.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
}

fn fits(key: &str, value: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && value.len() <= MAX_VALUE_BYTES
}

/// One attribute for each header beside the event that fits into one, the trace's first.
fn joined(headers: &[(&str, &str)]) -> Vec<(String, String)> {
    let mut joined = BTreeMap::<_, Vec<_>>::new();
    for &(name, value) in headers {
        joined.entry((!name.starts_with("trace"), name)).or_default().push(value);
    }
    let joined = joined.into_iter().map(|((_, name), values)| (name.to_owned(), values.join(",")));
    joined.filter(|(name, value)| fits(name, value)).collect()
}

/// A structured event that anyone can read, and from which [`unwrap`] gets every byte back.
fn wrap(attributes: &[(&str, &str)], data: &[u8]) -> Bytes {
    let data = BASE64.encode(data);
    let members = attributes.iter().map(|&(name, value)| (name.trim_start_matches(PREFIX), value));
    // A map with text for keys always serialises.
    serde_json::to_vec(&members.chain([(DATA_BASE64, &*data)]).collect::<BTreeMap<_, _>>()).unwrap_or_default().into()
}

fn unwrap(body: &[u8]) -> Option<(BTreeMap<String, String>, Vec<u8>)> {
    let mut members: BTreeMap<String, String> = serde_json::from_slice(body).ok()?;
    let data = BASE64.decode(members.remove(DATA_BASE64)?.as_bytes()).ok()?;
    Some((members, data))
}

/// The event that a message carries, or else one that tells of the message.
pub(super) fn decode(message: &Message, origin: &Origin) -> Result<Event, InvalidEvent> {
    let mut headers: Headers = message.attributes.iter().map(|(key, value)| (lower(key), value.into())).collect();
    let wrapped = headers.get(WRAPPED.0).is_some_and(|mode| mode == WRAPPED.1);
    if let Some((members, data)) = wrapped.then(|| unwrap(&message.data)).flatten() {
        headers.remove("content-type");
        headers.extend(members.into_iter().map(|(name, value)| (format!("{PREFIX}{name}").into(), value.into())));
        return event(&headers, &data);
    }
    let structured = headers.get("content-type").is_some_and(|type_| lower(type_).starts_with(STRUCTURED.1));
    if structured || headers.contains_key("ce-specversion") {
        event(&headers, &message.data)
    } else {
        plain::event(message, origin)
    }
}

fn lower(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::{api::Mode, model::event::sample};

    const REQUIRED: [(&str, &str); 4] =
        [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "/s"), ("ce-type", "t")];

    fn binary(more: &[(&str, &str)], data: &[u8]) -> Event {
        Event::new(REQUIRED.iter().chain(more).map(|&(name, value)| (name, value.as_bytes())), data).unwrap()
    }

    fn read(message: &Message) -> Result<Event, InvalidEvent> {
        decode(message, &Origin { topic: "t".to_owned(), subscription: "s".to_owned(), mode: Mode::default() })
    }

    fn parts(event: &Event) -> (BTreeSet<(&str, &str)>, &[u8]) {
        (event.headers().collect(), event.body())
    }

    #[test]
    fn a_binary_event_is_laid_out_as_knative_gcp_did() {
        let more = [("content-type", "text/plain"), ("tracestate", "a=1"), ("tracestate", "b=2")];
        let message = encode(&binary(&more, b"hello")).unwrap();
        let attributes = json!({
            "ce-specversion": "1.0", "ce-id": "1", "ce-source": "/s", "ce-type": "t",
            "ce-datacontenttype": "text/plain", "tracestate": "a=1,b=2",
        });
        assert_eq!((json!(message.attributes), &message.data[..]), (attributes, &b"hello"[..]));
    }

    #[test]
    fn both_of_upstreams_names_for_the_content_type_are_read_and_line_breaks_escaped() {
        for name in ["ce-datacontenttype", "Content-Type"] {
            let attributes = REQUIRED.into_iter().chain([(name, "text/plain"), ("ce-subject", "a\nb"), ("other", "x")]);
            let event = read(&Message::new().set_attributes(attributes).set_data("hello")).unwrap();
            assert_eq!(
                parts(&event),
                parts(&binary(&[("content-type", "text/plain"), ("ce-subject", "a%0Ab")], b"hello"))
            );
        }
    }

    #[test]
    fn an_event_with_too_long_an_attribute_is_a_structured_one_to_other_readers() {
        let subject = "é".repeat(513);
        let mut message = encode(&binary(&[("ce-subject", &subject)], b"\xff")).unwrap();
        message.attributes.remove(WRAPPED.0);
        let event = read(&message).unwrap();
        assert_eq!((event.format(), event.attribute("subject")), (Format::Structured, Some(subject)));
        assert_eq!(&event.in_format(Format::Binary).body()[..], b"\xff");
    }

    #[test]
    fn a_broken_event_is_not_taken_for_a_plain_message() {
        let message = Message::new().set_attributes([("ce-specversion", "1.0")]);
        assert_eq!(read(&message), Err(InvalidEvent::Missing("id")));
    }

    #[test]
    fn an_event_over_pubsubs_limit_is_too_large() {
        assert_eq!(encode(&sample("1", &vec![0; 10_000_000])), Err(BrokerError::TooLarge));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, ..testkit::seeded() })]

        #[test]
        fn any_event_fits_the_limits_and_comes_back_whole(
            extensions in collection::vec((0..260_usize, 0..345_usize), 0..3),
            filler in prop_oneof![Just(0), 93..99_usize],
            data in collection::vec(any::<u8>(), 0..20),
        ) {
            let sizes = extensions.into_iter().chain(vec![(0, 1); filler]).enumerate();
            let more: Vec<_> = sizes.map(|(n, (key, value))| (format!("ce-{n}x{}", "k".repeat(key)), "%20".repeat(value))).collect();
            let more = more.iter().map(|(name, value)| (&**name, &**value));
            let sent = binary(&more.chain([("content-type", "application/json"), ("traceparent", "00")]).collect::<Vec<_>>(), &data);

            let message = encode(&sent).unwrap();

            prop_assert!(message.attributes.len() <= 100);
            prop_assert!(message.attributes.iter().all(|(key, value)| key.len() <= 256 && value.len() <= 1024));
            let received = read(&message).unwrap();
            prop_assert_eq!(parts(&received), parts(&sent));
        }
    }
}

#[cfg(test)]
mod fuzz {
    use testkit::{Result, fuzz};

    use super::*;
    use crate::api::Mode;

    /// Anyone who may publish to a topic chooses its messages' attributes.
    #[test]
    fn the_event_in_any_message_can_be_published_again() -> Result {
        let seeds = [
            r#"[{"ce-specversion":"1.0","ce-id":"1","CE-Source":"/s","ce-type":"t","ce-x":"a\nb"},"hi"]"#,
            r#"[{"Content-Type":"application/cloudevents+json"},
                "{\"specversion\":\"1.0\",\"id\":\"1\",\"source\":\"/s\",\"type\":\"t\",\"data\":1}"]"#,
            r#"[{"quintet-mode":"binary"},
                "{\"specversion\":\"1.0\",\"id\":\"1\",\"source\":\"/s\",\"type\":\"t\",\"data_base64\":\"aGk=\"}"]"#,
            r#"[{"Region":"eu","schema":"/order","no-name":"x"},"plain"]"#,
        ];
        fuzz(&seeds, |input| {
            let (attributes, data): (BTreeMap<String, String>, String) = serde_json::from_slice(input).ok()?;
            let message = Message::new().set_message_id("7").set_attributes(attributes).set_data(data);
            for mode in [Mode::CloudEventsBinary, Mode::PushCompatible] {
                let origin = Origin { topic: "t".to_owned(), subscription: "s".to_owned(), mode };
                let event = decode(&message, &origin).ok()?;
                let again = decode(&encode(&event).unwrap(), &origin).unwrap();
                assert_eq!((again.format(), again.body()), (event.format(), event.body()));
                for name in ["id", "source", "type"] {
                    assert_eq!(again.attribute(name), event.attribute(name));
                }
            }
            Some(())
        })
    }
}
