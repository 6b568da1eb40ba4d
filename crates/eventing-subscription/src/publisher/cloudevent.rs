//! `/publish`: one CloudEvent in binary or structured mode.
//!
//! The event is only read here, to check and route it. It keeps the mode and the bytes it came in, but for names
//! that are not in lower case.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use percent_encoding::percent_decode;

use super::{
    event::{
        ATTRIBUTE_PREFIX, Event, Format, Members, VERSION_ATTRIBUTE, check_time, context_headers, is_name_character,
        without_bom,
    },
    reply::Problem,
};
use crate::topic::Topic;

const DEFAULT_VERSION: &str = "v1";
pub(super) const STRUCTURED: &str = "application/cloudevents+json";

pub(super) fn parse(request: &HeaderMap, body: &Bytes) -> Result<Event, Problem> {
    check_encoding(request)?;
    let mut headers = context_headers(request);
    headers.extend(request.get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone())));

    match media_type(request).as_str() {
        STRUCTURED => {
            let body = without_bom(body);
            structured(headers, &body, &Members::of_event(&body)?)
        }
        other if other.starts_with("application/cloudevents") => {
            Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "post events in binary mode or in the JSON format"))
        }
        _ => binary(request, headers, body.clone()),
    }
}

pub(super) fn check_encoding(request: &HeaderMap) -> Result<(), Problem> {
    let is_plain =
        |encoding: &HeaderValue| encoding.is_empty() || encoding.as_bytes().eq_ignore_ascii_case(b"identity");
    if request.get_all(CONTENT_ENCODING).iter().all(is_plain) {
        return Ok(());
    }
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "post the body without a Content-Encoding"))
}

/// The content type in lower case, without its parameters.
pub(super) fn media_type(request: &HeaderMap) -> String {
    let content_type = String::from_utf8_lossy(request.get(CONTENT_TYPE).map_or(&[], |value| value.as_bytes()));
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn binary(request: &HeaderMap, mut headers: HeaderMap, body: Bytes) -> Result<Event, Problem> {
    for (name, value) in request {
        if let Some(attribute) = name.as_str().strip_prefix(ATTRIBUTE_PREFIX) {
            check_name(attribute)?;
            if headers.insert(name, value.clone()).is_some() {
                return Err(Problem::invalid(attribute, "be given once"));
            }
        }
    }
    let (id, topic, unversioned) = identify(|attribute| {
        let value = headers.get(format!("{ATTRIBUTE_PREFIX}{attribute}")).filter(|value| !value.is_empty());
        Ok(value.map(|value| decoded(value.as_bytes())))
    })?;
    Ok(Event { id, topic, unversioned, format: Format::Binary, headers, body })
}

/// The value that a header stands for: without the quotes of a quoted string, and percent-decoded.
fn decoded(header: &[u8]) -> String {
    // A JSON string has the same quotes, and the same escapes for a quote and a backslash.
    let unquoted = header.starts_with(b"\"").then(|| serde_json::from_slice::<String>(header).ok()).flatten();
    percent_decode(unquoted.as_ref().map_or(header, String::as_bytes)).decode_utf8_lossy().into_owned()
}

/// The event in `body`, from which `members` was parsed.
pub(super) fn structured(headers: HeaderMap, body: &Bytes, members: &Members<'_>) -> Result<Event, Problem> {
    for (name, json) in members.iter().filter(|(name, _)| !matches!(*name, "data" | "data_base64")) {
        check_name(name)?;
        if json.starts_with(['{', '[']) {
            return Err(Problem::invalid(name, "be a string, a number or a boolean"));
        }
    }
    if members.json("data").is_some() && members.json("data_base64").is_some() {
        return Err(Problem::invalid("data_base64", "not be given beside data"));
    }
    let (id, topic, unversioned) = identify(|attribute| match members.json(attribute) {
        // An extension may be a number, and version 2 is the version "2" in binary mode.
        Some(json) if attribute == VERSION_ATTRIBUTE && !json.starts_with('"') => Ok(Some(json.to_owned())),
        _ => members.text(attribute),
    })?;
    Ok(Event {
        id,
        topic,
        unversioned,
        format: Format::Structured,
        headers,
        body: members.renamed().unwrap_or_else(|| body.clone()),
    })
}

fn check_name(attribute: &str) -> Result<(), Problem> {
    let is_name = !attribute.is_empty() && attribute.chars().all(is_name_character);
    is_name.then_some(()).ok_or_else(|| Problem::invalid(attribute, "have a name of lower-case letters and digits"))
}

/// Checks the required attributes and the time, and gives the event's id, and its topics in both APIs.
fn identify(
    attribute: impl Fn(&str) -> Result<Option<String>, Problem>,
) -> Result<(String, Option<Topic>, Topic), Problem> {
    let required = |name| attribute(name)?.ok_or_else(|| Problem::missing(name));
    if !matches!(required("specversion")?.as_str(), "1.0" | "0.3") {
        return Err(Problem::invalid("specversion", "be 1.0 or 0.3"));
    }
    let (id, source, type_) = (required("id")?, required("source")?, required("type")?);
    if let Some(time) = attribute("time")? {
        // RFC 3339 allows a small t and z.
        check_time("time", &time.to_ascii_uppercase())?;
    }
    let version = attribute(VERSION_ATTRIBUTE)?;
    let topic = Topic::new(&source, &type_, version.as_deref().unwrap_or(DEFAULT_VERSION)).ok();
    Ok((id, topic, Topic::unversioned(&source, &type_)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::{headers, orders};

    const BINARY: [(&str, &str); 4] =
        [("ce-specversion", "1.0"), ("ce-id", "7"), ("ce-source", "shop"), ("ce-type", "order%2Ecreated")];
    const STRUCTURED: [(&str, &str); 1] = [("content-type", "Application/CloudEvents+JSON; charset=utf-8")];

    fn order(format: Format, headers: HeaderMap, body: Bytes) -> Event {
        let unversioned = Topic::unversioned("shop", "order.created");
        Event { id: "7".to_owned(), topic: Some(orders()), unversioned, format, headers, body }
    }

    fn binary_with(more: &[(&'static str, &'static str)]) -> Result<Event, Problem> {
        parse(&headers(&[&BINARY, more].concat()), &Bytes::from_static(b"\xef\xbb\xbf\xff\x00"))
    }

    fn envelope(more: &str) -> Bytes {
        format!(r#"{{"specversion":"1.0", "id":"7", "source":"shop", "type":"order.created"{more}}}"#).into()
    }

    fn structured_with(more: &str) -> Result<Event, Problem> {
        parse(&headers(&STRUCTURED), &envelope(more))
    }

    #[test]
    fn a_binary_event_keeps_its_bytes_and_header_text_but_not_the_producers_credentials() {
        let kept = [("ce-subject", "100% é"), ("content-type", "image/png"), ("traceparent", "00-a-b-01")];
        let event = binary_with(&[kept.as_slice(), &[("authorization", "secret"), ("cookie", "secret")]].concat());
        let sent = headers(&[BINARY.as_slice(), &kept].concat());
        let body = Bytes::from_static(b"\xef\xbb\xbf\xff\x00");
        assert_eq!(event, Ok(order(Format::Binary, sent, body)));
    }

    #[test]
    fn a_structured_event_keeps_its_bytes_and_ignores_attribute_headers() {
        let body = envelope(r#", "subject":null, "data": {"z":1.10, "a":1e400}"#);
        let event = parse(&headers(&[STRUCTURED[0], ("ce-type", "other")]), &body);
        assert_eq!(event, Ok(order(Format::Structured, headers(&STRUCTURED), body)));
    }

    #[test]
    fn names_in_json_go_on_in_lower_case_and_the_data_keeps_its_bytes() {
        let body = structured_with(r#","correlationId":"a","data":{"Z": 1.10}"#).unwrap().body;
        assert!(body.starts_with(br#"{"correlationid":"a","data":{"Z": 1.10},"id":"7","#), "{body:?}");
    }

    #[test]
    fn the_version_is_an_extension_and_v1_without_it() {
        for (event, version) in [
            (binary_with(&[]), "v1"),
            (binary_with(&[("ce-eventtypeversion", "v2")]), "v2"),
            (structured_with(r#","eventtypeversion":"v2""#), "v2"),
            (structured_with(r#","eventtypeversion":2"#), "2"),
            (structured_with(r#","eventTypeVersion":"v2""#), "v2"),
            (binary_with(&[("ce-eventtypeversion", r#""v2""#)]), "v2"),
        ] {
            assert_eq!(event.unwrap().topic.unwrap().parts()[2], version);
        }
    }

    #[test]
    fn a_valid_event_that_no_v1alpha1_subscription_could_name_has_no_topic() {
        assert_eq!(structured_with(r#","source":"https://shop.example/orders""#).unwrap().topic, None);
    }

    #[test]
    fn an_invalid_event_is_refused_with_the_attribute_at_fault() {
        for (parsed, field) in [
            (parse(&headers(&BINARY[1..]), &Bytes::new()), "specversion"),
            (parse(&headers(&BINARY[..3]), &Bytes::new()), "type"),
            (binary_with(&[("ce-order-id", "7")]), "order-id"),
            (binary_with(&[("ce-source", "bank")]), "source"),
            (binary_with(&[("ce-time", "2026-12-26 10:00:00")]), "time"),
            (binary_with(&[("ce-time", "1798279200")]), "time"),
            (structured_with(r#","time":"2026-12-26""#), "time"),
            (structured_with(r#","id":"""#), "id"),
            (structured_with(r#","specversion":"2.0""#), "specversion"),
            (structured_with(r#","orderId":7,"orderid":8"#), "orderId"),
            (structured_with(r#","tags":[]"#), "tags"),
            (structured_with(r#","data":1,"data_base64":"AA==""#), "data_base64"),
        ] {
            let problem = parsed.unwrap_err();
            assert_eq!((problem.status.as_u16(), problem.detail.unwrap().0.as_str()), (400, field));
        }
    }

    #[test]
    fn a_time_is_text_and_may_be_percent_encoded_in_a_header() {
        assert!(binary_with(&[("ce-time", "2026-12-26t10%3A00%3A00z")]).is_ok());
        assert_eq!(structured_with(r#","time":1798279200"#).unwrap_err().to_string(), "time must be a string");
    }

    #[test]
    fn other_formats_and_compression_are_unsupported() {
        for header in [
            ("content-type", "application/cloudevents-batch+protobuf"),
            ("content-type", "application/cloudevents+protobuf"),
            ("content-encoding", "gzip"),
        ] {
            assert_eq!(binary_with(&[header]).unwrap_err().status, 415, "{header:?}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn a_damaged_envelope_is_refused_or_goes_on_unchanged(at in any::<prop::sample::Index>(), byte: u8) {
            let mut body = envelope(r#","data":{"total":1.5}"#).to_vec();
            *at.get_mut(&mut body) = byte;
            match parse(&headers(&STRUCTURED), &body.clone().into()) {
                Ok(event) => prop_assert!(event.body == body || byte.is_ascii_uppercase()),
                Err(problem) => prop_assert_eq!(problem.status, 400),
            }
        }

        #[test]
        fn any_attribute_header_is_refused_or_goes_on_unchanged(
            name in prop::sample::select(&["ce-id", "ce-source", "ce-type", "ce-specversion", "ce-eventtypeversion"][..]),
            value in "([ -~é]|%[0-9A-Fa-f]{0,2}){0,12}",
        ) {
            let mut request = headers(&BINARY);
            request.extend(headers(&[(name, &value)]));
            match parse(&request, &Bytes::new()) {
                Ok(event) => prop_assert_eq!(event.headers[name].as_bytes(), value.as_bytes()),
                Err(problem) => prop_assert_eq!(problem.status, 400),
            }
        }
    }
}
