//! Fuzz targets for what producers, subscribers and the authors of objects write.

use std::collections::BTreeMap;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::json;
use testkit::{Result, fuzz, http_message};

use crate::{
    api::{PullSubscriptionSpec, SubscriberOptions, fixture},
    model::{
        delivery::{
            options::Options,
            retry::{FailedAttempt, Retries, RetryPolicy, retry_after},
            webhook::Webhook,
        },
        event::{Event, Format, filter::Filters, sample},
        storage::{broker::BrokerKind, size::parse_size},
    },
};

#[test]
fn an_accepted_event_can_be_stored_and_sent_in_either_format() -> Result {
    let seeds = [
        "ce-specversion:1.0\nce-id:1\nce-source:/s\nce-type:t\nce-time:2026-01-02T03:04:05Z\nce-x:a%20b\n\
         content-type:application/json\ntraceparent:t\n\n{\"a\":1}",
        "ce-specversion:0.3\nce-id:1\nce-source:http://a/b\nce-type:t\nce-schemaurl:/x\ncontent-type:text/plain\n\nhi",
        concat!(
            "content-type:application/cloudevents+json\n\n",
            r#"{"specversion":"1.0","id":"1","source":"/s","type":"t","n":5,"b":true,"data_base64":"aGk="}"#,
        ),
        concat!(
            "content-type:application/cloudevents+json\n\n",
            r#"{"specversion":"0.3","id":"\u00e9","source":"s","type":"t","datacontenttype":"text/xml","data":"<a/>"}"#,
        ),
    ];
    let extensions = BTreeMap::from([("added".to_owned(), "é".to_owned())]);
    fuzz(&seeds, |input| {
        let (headers, body) = http_message(input)?;
        let event = Event::from_http(&headers, &body).ok()?;
        let forms = [Format::Binary, Format::Structured].map(|format| event.in_format(format));
        for form in forms.into_iter().chain([event.with_extensions(&extensions)]) {
            let mut sent = HeaderMap::new();
            form.write_headers(&mut sent);
            assert_eq!(sent.len(), form.headers().count());
            let stored = Event::new(form.headers().map(|(name, value)| (name, value.as_bytes())), form.body());
            assert_eq!(stored.as_ref(), Ok(&*form));
        }
        Some(())
    })
}

#[test]
fn a_filter_and_its_negation_never_agree() -> Result {
    let seeds = [
        r#"{"exact":{"type":"t","n":5,"b":true}}"#,
        r#"{"any":[{"prefix":{"source":"/"}},{"not":{"suffix":{"id":"%C3%A9"}}},{"all":[]}]}"#,
    ];
    fuzz(&seeds, |input| {
        let filter: serde_json::Value = serde_json::from_slice(input).ok().filter(serde_json::Value::is_object)?;
        let read = |list| Filters::of(&serde_json::from_value::<Vec<_>>(list).ok()?).ok();
        let (plain, negated) = (read(json!([filter]))?, read(json!([{ "not": filter }]))?);
        let event = sample("1", b"data");
        for event in [Format::Binary, Format::Structured].map(|format| event.in_format(format)) {
            assert_eq!(plain.evaluate(&event).map(|passes| !passes), negated.evaluate(&event));
        }
        Some(())
    })
}

/// Evaluates `text` in a dialect, alone and in parentheses.
fn parentheses_change_nothing(dialect: &str, text: &[u8]) -> Option<()> {
    let read = |text: &str| Filters::of(&fixture::<Vec<_>>(&json!([{ dialect: text }]))).ok();
    let text = str::from_utf8(text).ok()?;
    let event = sample("1", r#"{"n":5,"x":1.5,"s":"é","none":null,"list":[1,"a",{"n":2}],"map":{"a":[]}}"#.as_bytes());
    let passes = read(text)?.evaluate(&event).ok();
    // The parentheses may exceed a limit.
    if let Some(enclosed) = read(&format!("({text}\n)")) {
        // A loop takes the members of a map in any order.
        let has_loop = ["all", "exists", "map", "filter"].iter().any(|name| dialect == "cel" && text.contains(name));
        assert!(has_loop || enclosed.evaluate(&event).ok() == passes);
    }
    Some(())
}

#[test]
fn a_cesql_expression_is_refused_or_evaluated() -> Result {
    let seeds = [
        r"type LIKE 's_m%\%' OR NOT (id IN (1, '2', -3 * 4 % 5)) XOR EXISTS subject AND id / 1 <= +7",
        r#"CONCAT_WS("\"", UPPER(source), SUBSTRING('é''a', -2, 1), RIGHT(type, ABS(-2))) <> TRIM(' a') = IS_INT(id)"#,
    ];
    fuzz(&seeds, |input| parentheses_change_nothing("cesql", input))
}

#[test]
fn a_cel_expression_is_refused_or_evaluated() -> Result {
    let seeds = [
        r"type.matches('^s[a-z]+$') && (data.n * 2 > data.x || !has(data.none.a)) ? data.s in ['é', r'\'] : int(id) < 0x1F",
        "data.list.filter(i, type(i) == map).map(i, {'k': i.n}).exists_one(m, m['k'] % 2 == 0) // why",
        r#"data.?map.?b.orValue(b"\x00A" == bytes(source + """a""")) || data.map.all(k, size(k) - 1 == -int(1e3) / int(2u))"#,
    ];
    fuzz(&seeds, |input| parentheses_change_nothing("cel", input))
}

#[test]
fn a_webhook_secret_never_changes_the_event_in_a_request() -> Result {
    let seeds = ["url:https://a.example/b\nheader.Authorization:Bearer a\nsigningKeys:whsec_MDEyMzQ1Njc4OWFiY2RlZg=="];
    fuzz(&seeds, |input| {
        let data = str::from_utf8(input).ok()?.lines().filter_map(|line| line.split_once(':'));
        let webhook = Webhook::parse(data.map(|(key, value)| (key, value.as_bytes()))).ok()?;
        let (event, mut headers) = (sample("1", b"data"), HeaderMap::new());
        event.write_headers(&mut headers);
        webhook.write_headers(&event, Timestamp::UNIX_EPOCH, &mut headers);
        let sent = Event::from_http(&headers, event.body());
        assert!(
            sent.is_ok_and(|sent| ["id", "source", "type"].iter().all(|it| sent.attribute(it) == event.attribute(it)))
        );
        Some(())
    })
}

#[test]
fn options_mean_the_same_once_they_are_stored() -> Result {
    let seeds = [
        "whenFull: Shed\nmaxConcurrency: 4\nmaxRate: 10\nordered: true\nfilters:\n- exact: {type: t}\n",
        r#"{"park":true,"paused":false,"redriveBefore":"2026-12-01T08:00:00Z","replayFrom":"2026-12-01T09:00:00+01:00"}"#,
    ];
    fuzz(&seeds, |input| {
        let written = SubscriberOptions::parse(str::from_utf8(input).ok()?).ok()?;
        let mut spec: PullSubscriptionSpec = fixture(&json!({ "topic": "t", "sink": {}, "options": written }));
        let stored = Options::of(&spec, BrokerKind::Nats, &SubscriberOptions::default());
        spec.options = Some(written);
        assert_eq!(Options::of(&spec, BrokerKind::Nats, &SubscriberOptions::default()), stored);
        stored.ok().map(drop)
    })
}

#[test]
fn no_delivery_setting_or_retry_after_overflows_a_wait() -> Result {
    let seeds = [
        "120\n{\"retry\":3,\"backoffPolicy\":\"linear\",\"backoffDelay\":\"PT0.5S\",\"retryAfterMax\":\"P1W\"}",
        "Wed, 21 Oct 2026 07:28:00 GMT\n{\"backoffDelay\":\"P2DT3H\",\"timeout\":\"PT1M\",\"retryAfterMax\":\"PT1H\"}",
    ];
    fuzz(&seeds, |input| {
        let (header, delivery) = str::from_utf8(input).ok()?.split_once('\n')?;
        let retry_after = retry_after(StatusCode::TOO_MANY_REQUESTS, header, Timestamp::UNIX_EPOCH);
        let policy = RetryPolicy::of(Some(&serde_json::from_str(delivery).ok()?)).ok()?;
        for made in [0, 1, 64, u32::MAX - 1] {
            let attempt = FailedAttempt { retry_after, ..FailedAttempt::default() };
            Retries { used: made, waits: made }.next_wait(&policy, attempt, 0.99);
        }
        Some(())
    })
}

#[test]
fn a_size_is_read_again_as_itself() -> Result {
    fuzz(&["65536", " 64 MiB", "500k"], |input| {
        let size = parse_size(str::from_utf8(input).ok()?).ok()?;
        assert_eq!(parse_size(&size.to_string()), Ok(size));
        Some(())
    })
}
