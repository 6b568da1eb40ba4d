//! Events in both formats, and the conversions between them.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const REQUIRED_HEADERS: [(&str, &str); 4] =
    [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "/s"), ("ce-type", "t")];
const REQUIRED_MEMBERS: &str = r#""specversion":"1.0","id":"1","source":"/s","type":"t""#;

fn event(headers: &[(&str, &str)], body: &[u8]) -> Result<Event, InvalidEvent> {
    Event::new(headers.iter().map(|&(name, value)| (name, value.as_bytes())), body)
}

/// `changes` replace required headers, or are added to them.
fn binary(changes: &[(&str, &str)], body: &[u8]) -> Result<Event, InvalidEvent> {
    let kept = REQUIRED_HEADERS.into_iter().filter(|(name, _)| find(changes, name).is_none());
    event(&kept.chain(changes.iter().copied()).collect::<Vec<_>>(), body)
}

/// `members` follow the required ones, and so replace them.
fn structured(members: &str) -> Result<Event, InvalidEvent> {
    let content_type = [("content-type", "Application/CloudEvents+JSON; charset=utf-8")];
    event(&content_type, format!("{{{REQUIRED_MEMBERS},{members}}}").as_bytes())
}

fn header<'a>(event: &'a Event, wanted: &str) -> Option<&'a str> {
    event.headers().find(|&(name, _)| name == wanted).map(|(_, value)| value)
}

fn as_json(event: &Event) -> Value {
    serde_json::from_slice(event.in_format(Format::Structured).body()).unwrap()
}

#[test]
fn binary_header_text_is_untouched_and_only_known_headers_travel() {
    let kept = [
        ("ce-subject", "100% \"größe\" a%20b"),
        ("ce-time", "2020-01-02T03:04:05.000+02:00"),
        ("content-type", "text/plain"),
        ("traceparent", "t"),
        ("knative-a", "1"),
        ("knative-a", "2"),
        ("x-b3-sampled", "1"),
    ];
    let dropped = [("authorization", "Bearer secret"), ("cookie", "a"), ("host", "h"), ("kn-namespace", "other")];

    let event = binary(&[&kept[..], &dropped].concat(), b"\0").unwrap();

    let mut sent = HeaderMap::new();
    event.write_headers(&mut sent);
    let sent: Vec<_> =
        sent.iter().map(|(name, value)| (name.as_str(), str::from_utf8(value.as_bytes()).unwrap())).collect();
    assert_eq!(sent, [&REQUIRED_HEADERS[..], &kept].concat());
}

#[test]
fn what_is_no_event_is_refused_with_its_cause() {
    let name = |name: &str| InvalidEvent::Name(name.to_owned());
    let cases = [
        (event(&[("content-type", "application/json")], b"{}"), InvalidEvent::NotAnEvent),
        (event(&REQUIRED_HEADERS[..3], b""), InvalidEvent::Missing("type")),
        (binary(&[("ce-id", "")], b""), InvalidEvent::Missing("id")),
        (binary(&[("ce-specversion", "0.2")], b""), InvalidEvent::Version),
        (binary(&[("ce-a-b", "1")], b""), name("a-b")),
        (binary(&[("ce-data", "1")], b""), name("data")),
        (binary(&[("ce-a", "1"), ("ce-a", "2")], b""), InvalidEvent::Header("ce-a".to_owned())),
        (binary(&[("ce-a", "1\nce-b:2")], b""), InvalidEvent::Header("ce-a".to_owned())),
        (Event::new([("ce-a", &b"\xff"[..])], b""), InvalidEvent::Header("ce-a".to_owned())),
        (binary(&[("content-type", "application/cloudevents-batch+json")], b"[]"), InvalidEvent::UnsupportedFormat),
        (binary(&[("content-type", "application/cloudevents+avro")], b""), InvalidEvent::UnsupportedFormat),
        (structured(r#""id":null"#), InvalidEvent::Missing("id")),
        (structured(r#""Upper":1"#), name("Upper")),
    ];
    for (result, expected) in cases {
        assert_eq!(result, Err(expected));
    }
    for members in [r#""data":1,"data_base64":"AA==""#, r#""data_base64":"!""#, r#""data":"#] {
        assert!(matches!(structured(members), Err(InvalidEvent::Json(_))), "{members}");
    }
}

/// Posts a stored event again, as a producer would.
fn posted(stored: &Event) -> Result<Event, InvalidEvent> {
    let mut headers = HeaderMap::new();
    stored.write_headers(&mut headers);
    Event::from_http(&headers, stored.body())
}

#[test]
fn a_value_that_sdks_cannot_parse_is_refused_on_the_way_in_but_still_read_from_a_broker() {
    let cases = [
        ("time", "2026-12-26T10:00:00Z", true),
        ("time", "2026-12-26t10:00:00.123456789012-00:30", true),
        ("time", "2016-12-31T23:59:60z", true),
        ("time", "", true),
        ("time", "2026-12-26 10:00:00", false),
        ("time", "2026-12-26 10:00:00Z", false),
        ("time", "2026-12-26T10:00:00", false),
        ("time", "2026-12-26T10:00:00+0100", false),
        ("time", "2026-12-26T10:00:00.Z", false),
        ("time", "2026-02-30T10:00:00Z", false),
        ("time", "2026-12-26T10:00:0éZ", false),
        ("time", "1798279200", false),
        ("source", "my shop/a:b?c=100%", true),
        ("source", "urn:shop:caf%C3%A9", true),
        ("source", "/100% sure", false),
        ("source", "10.0.0.1:8080", false),
        ("dataschema", "https://example.com/order.json", true),
    ];
    for (name, value, is_valid) in cases {
        let stored = [binary(&[(&format!("ce-{name}"), value)], b""), structured(&format!(r#""{name}":"{value}""#))];
        for stored in stored.map(Result::unwrap) {
            match posted(&stored) {
                Ok(event) => assert!(is_valid && event == stored, "{value}"),
                Err(error) => assert!(!is_valid && error.to_string().contains(name), "{value}: {error}"),
            }
        }
    }
    assert!(posted(&binary(&[("ce-time", "2026-12-26T10%3A00%3A00Z")], b"").unwrap()).is_ok());
    for members in [r#""time":1798279200"#, r#""tags":[]"#, r#""id":{}"#] {
        assert!(matches!(posted(&structured(members).unwrap()), Err(InvalidEvent::Value { .. })), "{members}");
    }
}

fn posted_as_json(members: &str) -> Result<Event, InvalidEvent> {
    let headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, HeaderValue::from_static(STRUCTURED_JSON))]);
    Event::from_http(&headers, format!("{{{REQUIRED_MEMBERS},{members}}}").as_bytes())
}

#[test]
fn names_in_json_are_put_in_lower_case_unless_two_would_become_one() {
    let event = posted_as_json(r#""methodName":"get","data":{"Key": 1.10}"#).unwrap();
    assert_eq!(as_json(&event)["methodname"], "get");
    let binary = event.in_format(Format::Binary);
    assert_eq!((header(&binary, "ce-methodname"), &binary.body()[..]), (Some("get"), &br#"{"Key": 1.10}"#[..]));
    for members in [r#""ID":"2""#, r#""aB":1,"Ab":2"#, r#""Data":1"#, r#""A-b":1"#, r#""É":1"#] {
        assert!(matches!(posted_as_json(members), Err(InvalidEvent::Name(_))), "{members}");
    }
}

#[test]
fn a_dataschema_that_sdks_would_refuse_arrives_as_an_extension() {
    for schema in ["#", "order.json", "/schemas/ids/1"] {
        let in_headers = posted(&binary(&[("ce-dataschema", schema), ("ce-originaldataschema", "a")], b"").unwrap());
        for event in [in_headers, posted_as_json(&format!(r#""dataSchema":"{schema}""#))].map(Result::unwrap) {
            let found = ["dataschema", "originaldataschema"].map(|name| event.attribute(name));
            assert_eq!(found, [None, Some(schema.to_owned())]);
        }
    }
}

#[test]
fn a_quoted_header_loses_its_quotes_in_json_and_for_filters() {
    for (header, value) in [
        (r#""two words""#, "two words"),
        (r#""a \"b\" %C3%A9""#, r#"a "b" é"#),
        (r#""a" or "b""#, r#""a" or "b""#),
        (r#""open"#, r#""open"#),
        ("%22a%22", r#""a""#),
    ] {
        let event = binary(&[("ce-subject", header)], b"").unwrap();
        assert_eq!(as_json(&event)["subject"], value);
        assert_eq!(Attributes::of(&event).get("subject").unwrap(), value);
    }
}

#[test]
fn an_encoded_body_is_refused() {
    let cases: [(&[_], _); 4] =
        [(&["gzip"], false), (&["identity", "br"], false), (&["Identity"], true), (&[""], true)];
    for (encodings, is_plain) in cases {
        let mut headers = HeaderMap::new();
        sample("1", b"").write_headers(&mut headers);
        for encoding in encodings {
            headers.append(CONTENT_ENCODING, HeaderValue::from_static(encoding));
        }
        assert_eq!(Event::from_http(&headers, b"").err(), (!is_plain).then_some(InvalidEvent::Encoded));
    }
}

#[test]
fn a_byte_order_mark_and_line_ends_around_a_structured_event_are_fine() {
    let body = format!("\u{feff}{{\r\n{REQUIRED_MEMBERS}\r\n}}\r\n");
    let event = event(&[("content-type", STRUCTURED_JSON)], body.as_bytes()).unwrap();
    assert_eq!(event.in_format(Format::Binary).headers().count(), 4);
}

#[test]
fn structured_data_becomes_the_body_byte_for_byte() {
    let cases: [(&str, Option<&str>, &[u8]); 8] = [
        (
            r#""data":{"b":1.10, "a":123456789012345678901}"#,
            Some("application/json"),
            br#"{"b":1.10, "a":123456789012345678901}"#,
        ),
        (r#""datacontenttype":"a/b+json; v=1","data":"x\n""#, Some("a/b+json; v=1"), br#""x\n""#),
        (r#""datacontenttype":"text/plain","data":"x\n""#, Some("text/plain"), b"x\n"),
        (r#""data":null"#, Some("application/json"), b"null"),
        (r#""data_base64":"AP8=""#, None, b"\0\xff"),
        (r#""data":null,"data_base64":"AP\r\n8""#, None, b"\0\xff"),
        (r#""specversion":"0.3","datacontentencoding":"base64","data":"AP8=""#, None, b"\0\xff"),
        (r#""subject":null"#, None, b""),
    ];
    for (members, content_type, body) in cases {
        let event = structured(members).unwrap().in_format(Format::Binary).into_owned();
        assert_eq!((header(&event, "content-type"), &event.body()[..]), (content_type, body), "{members}");
        assert_eq!(event.headers().count(), 4 + usize::from(content_type.is_some()), "{members}");
    }
}

#[test]
fn attributes_are_encoded_only_where_a_header_cannot_carry_them() {
    let cases = [
        ("\"100% a b\"", "100% a b"),
        ("7", "7"),
        ("true", "true"),
        (r#""é 1%""#, "%C3%A9%201%25"),
        (r#""a\r\nb""#, "a%0D%0Ab"),
        (r#"" a""#, "%20a"),
    ];
    for (value, text) in cases {
        let event = structured(&format!(r#""x":{value}"#)).unwrap();
        assert_eq!(header(&event.in_format(Format::Binary), "ce-x"), Some(text));
    }
}

#[test]
fn an_event_that_headers_cannot_hold_stays_structured() {
    let many = (0..100).map(|number| format!(r#""x{number}":1"#)).collect::<Vec<_>>().join(",");
    let long = format!(r#""subject":"{}""#, "s".repeat(40_000));
    for members in [&many, &long, r#""datacontenttype":"application/cloudevents+json","data":{}"#] {
        let event = structured(members).unwrap();
        assert_eq!(*event.in_format(Format::Binary), event);
    }
}

#[test]
fn binary_data_becomes_json_text_or_base64_by_its_type() {
    let cases: [(&[_], &[u8], Value); 6] = [
        (&[("content-type", "application/json")], b"[1]", json!({ "data": [1] })),
        (&[("content-type", "application/json")], b"[1", json!({ "data_base64": "WzE=" })),
        (&[("content-type", "text/plain")], b"[1]", json!({ "data": "[1]" })),
        (&[], b"[1]", json!({ "data_base64": "WzFd" })),
        (
            &[("ce-specversion", "0.3")],
            b"[1]",
            json!({ "specversion": "0.3", "datacontentencoding": "base64", "data": "WzFd" }),
        ),
        (&[("ce-a", "%C3%A9"), ("ce-b", "100%"), ("ce-c", "%FF")], b"", json!({ "a": "é", "b": "100%", "c": "%FF" })),
    ];
    for (headers, body, members) in cases {
        let mut expected = json!({ "specversion": "1.0", "id": "1", "source": "/s", "type": "t" });
        json_patch::merge(&mut expected, &members);
        json_patch::merge(&mut expected, &json!({ "datacontenttype": find(headers, "content-type") }));
        assert_eq!(as_json(&binary(headers, body).unwrap()), expected);
    }
}

#[test]
fn extensions_replace_those_of_the_same_name_in_either_format() {
    let extensions = BTreeMap::from([("a".to_owned(), "new".to_owned())]);
    for event in [binary(&[("ce-a", "old"), ("ce-b", "7")], b""), structured(r#""a":"old","b":7"#)] {
        let event = event.unwrap().with_extensions(&extensions).into_owned();
        assert_eq!(["a", "b"].map(|name| event.attribute(name).unwrap()), ["new", "7"]);
    }
}

#[test]
fn a_reply_continues_the_trace_unless_it_has_its_own() {
    let cause = binary(&[("traceparent", "cause"), ("tracestate", "s"), ("x-request-id", "r")], b"").unwrap();
    let context = |reply: &[(&str, &str)]| {
        let reply = binary(reply, b"").unwrap().continuing(&cause);
        reply.headers().skip(4).map(|(_, value)| value.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(context(&[]), ["cause", "s"]);
    assert_eq!(context(&[("traceparent", "own")]), ["own"]);
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn data_survives_the_way_through_json(
        body: Vec<u8>,
        content_type in "text/plain|image/png|application/xml",
        version in r"1\.0|0\.3",
    ) {
        let sent = binary(&[("content-type", &content_type), ("ce-specversion", &version)], &body).unwrap();
        let structured = sent.in_format(Format::Structured);
        let back = structured.in_format(Format::Binary);
        prop_assert_eq!(back.body(), sent.body());
        prop_assert_eq!(back.headers().collect::<BTreeMap<_, _>>(), sent.headers().collect());
    }

    #[test]
    fn any_text_makes_a_valid_header_and_comes_back(text in r"[^%]{0,20}") {
        // Like a percent sign, the quotes around a whole value are left for receivers that decode nothing.
        prop_assume!(unquoted(&text).is_none());
        let binary = structured(&format!(r#""x":{}"#, json!(text))).unwrap().in_format(Format::Binary).into_owned();
        let mut headers = HeaderMap::new();
        binary.write_headers(&mut headers);
        prop_assert_eq!(&as_json(&Event::from_http(&headers, b"").unwrap())["x"], &json!(text));
    }

    #[test]
    fn whatever_is_accepted_can_be_converted(
        name in "[a-z]{1,3}|data|data_base64|datacontenttype|datacontentencoding|specversion",
        value in r#""[ -~é]{0,12}"|[0-9]{1,30}|null|\[\[\]\]|"0\.3"|"a\\n""#,
    ) {
        if let Ok(event) = structured(&format!(r#""{name}":{value}"#)) {
            let binary = event.in_format(Format::Binary);
            let again = Event::new(binary.headers().map(|(name, value)| (name, value.as_bytes())), binary.body());
            prop_assert_eq!(again.as_ref(), Ok(&*binary));
        }
    }
}
