//! Kyma's `/v1/events`, `/v2/events` and `/<application>/v1/events`. All become CloudEvents 0.3 in binary mode.
//!
//! Fields are checked in Kyma's order, so that a bad request gets the error that it always got.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header::CONTENT_TYPE};
use uuid::Uuid;

use super::{
    event::{
        ATTRIBUTE_PREFIX, Event, Format, Members, VERSION_ATTRIBUTE, attribute_header, check_time, context_headers,
        is_name_character, without_bom,
    },
    reply::{Problem, Violation},
};
use crate::topic::{InvalidTopic, Part, Topic};

const SPEC_VERSION: &str = "0.3";
const SOURCE_HEADER: &str = "Source-Id";

/// A value, and the name under which the producer gave it.
struct Field {
    name: &'static str,
    value: String,
}

pub(super) fn parse_v1(headers: &HeaderMap, body: &Bytes) -> Result<Event, Problem> {
    let body = without_bom(body);
    let members = Members::parse(&body)?;
    let source = optional(&members, "source-id")?.or_else(|| source_header(headers)).ok_or_else(|| {
        let message = "give source-id in the body, or the header Source-Id";
        Problem::violation("source-id/Source-Id", Violation::MissingFieldOrHeader, message)
    })?;
    let type_ = required(&members, "event-type")?;
    let version = required(&members, "event-type-version")?;
    let time = required(&members, "event-time")?;
    let data = data(&members, &body)?;
    let id = optional(&members, "event-id")?;

    let topic = topic(&source, &type_, &version)?;
    check_time(time.name, &time.value)?;
    Ok(event(headers, topic.parts(), checked_id(id)?, &time.value, data))
}

/// Today's Kyma takes any text for the application and the type, and cleans it later.
pub(super) fn parse_for_application(application: &str, headers: &HeaderMap, body: &Bytes) -> Result<Event, Problem> {
    let body = without_bom(body);
    let members = Members::parse(&body)?;
    let type_ = required(&members, "event-type")?;
    let version = required(&members, "event-type-version")?;
    if !version.value.contains(|character: char| character.is_ascii_alphanumeric()) {
        return Err(Problem::invalid(version.name, "have a letter or a digit"));
    }
    let time = required(&members, "event-time")?;
    check_time(time.name, &time.value)?;
    let id = checked_id(optional(&members, "event-id")?)?;
    Ok(event(headers, [application, &type_.value, &version.value], id, &time.value, data(&members, &body)?))
}

pub(super) fn parse_v2(headers: &HeaderMap, body: &Bytes) -> Result<Event, Problem> {
    let body = without_bom(body);
    let members = Members::parse(&body)?;
    let id = required(&members, "id")?;
    let source = required(&members, "source")?;
    let spec_version = required(&members, "specversion")?;
    let type_ = required(&members, "type")?;
    let version = required(&members, VERSION_ATTRIBUTE)?;
    let time = required(&members, "time")?;
    let data = data(&members, &body)?;

    let topic = topic(&source, &type_, &version)?;
    if spec_version.value != SPEC_VERSION {
        return Err(Problem::invalid(spec_version.name, "be 0.3 here; post CloudEvents 1.0 to /publish"));
    }
    check_time(time.name, &time.value)?;
    Ok(event(headers, topic.parts(), checked_id(Some(id))?, &time.value, data))
}

fn optional(members: &Members<'_>, name: &'static str) -> Result<Option<Field>, Problem> {
    Ok(members.text(name)?.map(|value| Field { name, value }))
}

fn required(members: &Members<'_>, name: &'static str) -> Result<Field, Problem> {
    optional(members, name)?.ok_or_else(|| Problem::missing(name))
}

fn source_header(headers: &HeaderMap) -> Option<Field> {
    let value = headers.get(SOURCE_HEADER).filter(|value| !value.is_empty())?;
    Some(Field { name: SOURCE_HEADER, value: String::from_utf8_lossy(value.as_bytes()).into_owned() })
}

/// The bytes of `data` as they stand in `body`, from which `members` was parsed.
fn data(members: &Members<'_>, body: &Bytes) -> Result<Bytes, Problem> {
    let json = members.json("data").filter(|&json| json != r#""""#).ok_or_else(|| Problem::missing("data"))?;
    Ok(body.slice_ref(json.as_bytes()))
}

fn topic(source: &Field, type_: &Field, version: &Field) -> Result<Topic, Problem> {
    Topic::new(&source.value, &type_.value, &version.value).map_err(|error| {
        let (InvalidTopic::TooLong(part) | InvalidTopic::Malformed(part)) = error;
        let field = match part {
            Part::Source => source,
            Part::Type => type_,
            Part::Version => version,
        };
        let violation = match error {
            InvalidTopic::TooLong(_) => Violation::InvalidFieldLength,
            InvalidTopic::Malformed(_) if field.name == SOURCE_HEADER => Violation::InvalidHeader,
            InvalidTopic::Malformed(_) => Violation::InvalidField,
        };
        Problem::violation(field.name, violation, error.to_string())
    })
}

/// The producer's id, which must be a UUID, or else a new one.
fn checked_id(id: Option<Field>) -> Result<String, Problem> {
    match id {
        Some(id) if id.value.parse::<uuid::fmt::Hyphenated>().is_err() => Err(Problem::invalid(id.name, "be a UUID")),
        Some(id) => Ok(id.value),
        None => Ok(Uuid::new_v4().to_string()),
    }
}

fn event(request: &HeaderMap, [source, type_, version]: [&str; 3], id: String, time: &str, body: Bytes) -> Event {
    let attributes = [
        ("specversion", SPEC_VERSION),
        ("id", &id),
        ("time", time),
        ("source", source),
        ("type", type_),
        (VERSION_ATTRIBUTE, version),
    ];
    let mut headers = context_headers(request);
    headers.extend(extension_headers(request));
    for (name, value) in attributes.into_iter().filter_map(|(name, value)| attribute_header(name, value)) {
        headers.insert(name, value);
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let (topic, unversioned) =
        (Topic::new(source, type_, version).ok(), Topic::unversioned(source, &format!("{type_}.{version}")));
    Event { id, topic, unversioned, format: Format::Legacy, headers, body }
}

/// The producer's own `ce-` headers. Kyma let any name through, but today's channels refuse all but
/// letters and digits, so `ce-order-id` goes on as `ce-orderid`.
fn extension_headers(request: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (given, value) in request {
        let Some(attribute) = given.as_str().strip_prefix(ATTRIBUTE_PREFIX) else { continue };
        let attribute = attribute.replace(|character| !is_name_character(character), "");
        // These would describe the body, which is always plain JSON.
        if !matches!(attribute.as_str(), "" | "data" | "datacontenttype" | "datacontentencoding")
            && let Ok(name) = HeaderName::try_from(format!("{ATTRIBUTE_PREFIX}{attribute}"))
            && (name == given || !request.contains_key(&name))
        {
            headers.entry(name).or_insert_with(|| value.clone());
        }
    }
    headers
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::{Violation::*, *};
    use crate::fixtures::{headers, orders};

    const ID: &str = "0b5e7a52-6c1f-4d0e-9a53-3f1c2d4e5f60";
    const TIME: &str = "2026-01-31T09:30:00+01:00";

    fn with(mut body: Value, changes: &Value) -> Bytes {
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        body.to_string().into()
    }

    fn v1(changes: &Value) -> Bytes {
        let topic = json!({ "source-id": "shop", "event-type": "order.created", "event-type-version": "v1" });
        with(serde_json::from_slice(&with(topic, &json!({ "event-time": TIME, "data": 1 }))).unwrap(), changes)
    }

    fn v2(changes: &Value) -> Bytes {
        let body = json!({
            "id": ID, "source": "shop", "specversion": "0.3", "type": "order.created",
            "eventtypeversion": "v1", "time": TIME, "data": 1,
        });
        with(body, changes)
    }

    fn detail(parsed: Result<Event, Problem>) -> (String, Violation) {
        parsed.unwrap_err().detail.unwrap()
    }

    #[test]
    fn data_passes_through_untouched() {
        let data = r#"{ "z": 12345678901234567890123, "a": 1.10,"s":"\u00e9é" }"#;
        let rest = String::from_utf8(v1(&json!({})).to_vec())
            .unwrap()
            .replace(r#""data":1"#, &format!("\r\n\"data\": {data} "));
        assert_eq!(parse_v1(&HeaderMap::new(), &format!("\u{feff}{rest}\r\n").into()).unwrap().body, data);
    }

    #[test]
    fn both_versions_become_the_same_binary_event_and_the_body_wins_over_headers() {
        let request = headers(&[
            ("ce-type", "forged"),
            ("ce-event-type-version", "v9"),
            ("ce-tenant", "blue"),
            ("ce-ten-ant", "red"),
            ("ce-order-id", "7"),
            ("ce-datacontenttype", "text/plain"),
            ("x-b3-traceid", "abc"),
            ("authorization", "Bearer secret"),
        ]);
        let sent = headers(&[
            ("content-type", "application/json"),
            ("ce-specversion", "0.3"),
            ("ce-id", ID),
            ("ce-time", TIME),
            ("ce-source", "shop"),
            ("ce-type", "order.created"),
            ("ce-eventtypeversion", "v1"),
            ("ce-tenant", "blue"),
            ("ce-orderid", "7"),
            ("x-b3-traceid", "abc"),
        ]);
        let expected = Ok(Event {
            id: ID.to_owned(),
            topic: Some(orders()),
            unversioned: Topic::unversioned("shop", "order.created.v1"),
            format: Format::Legacy,
            headers: sent,
            body: "1".into(),
        });
        assert_eq!(parse_v1(&request, &v1(&json!({ "event-id": ID }))), expected);
        assert_eq!(parse_v2(&request, &v2(&json!({ "subject": "dropped" }))), expected);
    }

    #[test]
    fn v1_takes_the_source_from_a_header_and_makes_up_a_missing_id() {
        let sourceless = v1(&json!({ "source-id": "" }));
        let event = parse_v1(&headers(&[("source-id", "shop")]), &sourceless).unwrap();
        assert_eq!((event.topic, Uuid::parse_str(&event.id).unwrap().get_version_num()), (Some(orders()), 4));

        let malformed = headers(&[("source-id", "a b")]);
        assert_eq!(detail(parse_v1(&malformed, &sourceless)), ("Source-Id".to_owned(), InvalidHeader));
        assert_eq!(parse_v1(&malformed, &v1(&json!({}))).unwrap().topic, Some(orders()));
    }

    #[test]
    fn v1_names_the_first_fault_in_kymas_order() {
        for (changes, field, violation) in [
            (json!({ "source-id": null, "event-type": null }), "source-id/Source-Id", MissingFieldOrHeader),
            (json!({ "event-type": "", "event-type-version": null }), "event-type", MissingField),
            (json!({ "event-type-version": null, "event-time": null }), "event-type-version", MissingField),
            (json!({ "event-time": null, "data": null }), "event-time", MissingField),
            (json!({ "data": null, "source-id": "-" }), "data", MissingField),
            (json!({ "data": "" }), "data", MissingField),
            (json!({ "event-type-version": "v1234", "source-id": "-" }), "event-type-version", InvalidFieldLength),
            (json!({ "source-id": "-", "event-time": "today" }), "source-id", InvalidField),
            (json!({ "event-time": "today", "event-id": "7" }), "event-time", InvalidField),
            (json!({ "event-id": ID.replace('-', "") }), "event-id", InvalidField),
        ] {
            assert_eq!(detail(parse_v1(&HeaderMap::new(), &v1(&changes))), (field.to_owned(), violation));
        }
    }

    #[test]
    fn v2_names_the_first_fault_in_kymas_order() {
        for (changes, field, violation) in [
            (json!({ "id": null, "source": null }), "id", MissingField),
            (json!({ "source": null, "specversion": null }), "source", MissingField),
            (json!({ "specversion": null, "type": null }), "specversion", MissingField),
            (json!({ "eventtypeversion": null, "time": null }), "eventtypeversion", MissingField),
            (json!({ "source": "https://shop", "specversion": "1.0" }), "source", InvalidField),
            (json!({ "specversion": "1.0", "time": "today" }), "specversion", InvalidField),
            (json!({ "id": "7" }), "id", InvalidField),
        ] {
            assert_eq!(detail(parse_v2(&HeaderMap::new(), &v2(&changes))), (field.to_owned(), violation));
        }
    }

    #[test]
    fn the_route_of_an_application_names_the_first_fault_in_kymas_order() {
        for (changes, field, violation) in [
            (json!({ "event-type": null, "event-type-version": null }), "event-type", MissingField),
            (json!({ "event-type-version": "-", "event-time": null }), "event-type-version", InvalidField),
            (json!({ "event-time": "today", "event-id": "7" }), "event-time", InvalidField),
            (json!({ "event-id": "7", "data": null }), "event-id", InvalidField),
            (json!({ "data": "" }), "data", MissingField),
        ] {
            let parsed = parse_for_application("shop", &HeaderMap::new(), &v1(&changes));
            assert_eq!(detail(parsed), (field.to_owned(), violation));
        }
    }

    #[test]
    fn an_applications_text_stays_text_in_a_header() {
        let event = parse_for_application("läden", &HeaderMap::new(), &v1(&json!({ "event-type": "a\r\nb: c" })));
        let headers = event.unwrap().headers;
        assert_eq!([&headers["ce-source"], &headers["ce-type"]], ["l%C3%A4den", "a%0D%0Ab:%20c"]);
    }

    #[test]
    fn what_is_no_json_object_of_strings_is_bad_syntax() {
        for body in ["".into(), "{".into(), "[1]".into(), "[".repeat(60_000).into(), v1(&json!({ "event-type": 7 }))] {
            assert_eq!(parse_v1(&HeaderMap::new(), &body).unwrap_err().type_, "bad_payload_syntax");
        }
    }

    #[test]
    fn times_are_rfc_3339_and_no_more() {
        for time in ["2026-01-31T09:30:00Z", "2024-02-29T23:59:59.1234567890-08:00"] {
            assert!(check_time("time", time).is_ok(), "{time}");
        }
        for time in [
            "2026-01-31",
            "2026-01-31T09:30:00",
            "2026-01-31 09:30:00Z",
            "2026-02-30T09:30:00Z",
            "2026-01-31T09:30:00.Z",
            "2026-01-31T09:30:00+0100",
            "2026-01-31T09:30:00+25:00",
            "2026-01-31T09:30:0é",
        ] {
            assert!(check_time("time", time).is_err(), "{time}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn a_damaged_body_is_refused_or_its_data_is_still_its_own(at in any::<prop::sample::Index>(), byte: u8) {
            let mut body = v2(&json!({ "data": { "total": 1.5 } })).to_vec();
            *at.get_mut(&mut body) = byte;
            match parse_v2(&HeaderMap::new(), &body.clone().into()) {
                Ok(event) => prop_assert!(body.windows(event.body.len()).any(|window| window == event.body)),
                Err(problem) => prop_assert_eq!(problem.status, 400),
            }
        }
    }
}
