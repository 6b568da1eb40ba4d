//! Fuzz targets for what producers post, and for the cleaning of its names.

use bytes::Bytes;
use http::HeaderMap;
use testkit::{Result, fuzz, http_message};

use super::{batch, cloudevent, event::Event, legacy, variant::Variant};
use crate::topic::subject::{self, KYMA_PREFIX};

const ENVELOPE: &str = r#"{"specversion":"1.0","id":"7","source":"shop","type":"order.created.v1","data":{"a":1.10}}"#;

/// Checks that each form in which `event` goes to a channel still is a CloudEvent with its id.
fn check_variants(event: &Event) {
    for variant in Variant::all(event, KYMA_PREFIX).0 {
        let sent = variant.of(event);
        assert_eq!(cloudevent::parse(&sent.headers, &sent.body).map(|again| again.id), Ok(event.id.clone()));
    }
}

#[test]
fn an_accepted_cloud_event_stays_one() -> Result {
    let seeds = [
        "ce-specversion:1.0\nce-id:7\nce-source:my.shop\nce-type:sap.kyma.custom.shop.order%2Ecreated.v1\n\
         ce-time:2026-01-02T03:04:05.5+02:00\n\nhi"
            .to_owned(),
        format!("content-type:application/cloudevents+json\n\n{ENVELOPE}"),
        format!("content-type:application/cloudevents-batch+json\n\n[{ENVELOPE}, {ENVELOPE}]"),
    ];
    fuzz(&seeds, |input| {
        let (headers, body) = http_message(input)?;
        let events = if batch::is_batch(&headers) {
            batch::parse(&headers, &body).ok()?
        } else {
            vec![cloudevent::parse(&headers, &body).ok()?]
        };
        events.iter().for_each(check_variants);
        Some(())
    })
}

#[test]
fn an_accepted_legacy_body_becomes_a_cloud_event() -> Result {
    let seeds = [
        r#"{"source-id":"shop","event-type":"order.created","event-type-version":"v1","event-time":"2026-01-02T03:04:05Z","data":1}"#,
        r#"{"id":"8954ad1c-78ed-4c58-a639-68bd44031de0","source":"shop","specversion":"0.3","type":"order.created",
            "eventtypeversion":"v1","time":"2026-01-02T03:04:05Z","data":{"a":"é"}}"#,
    ];
    fuzz(&seeds, |input| {
        let (headers, body) = (HeaderMap::new(), Bytes::copy_from_slice(input));
        let parsed = [
            legacy::parse_v1(&headers, &body),
            legacy::parse_v2(&headers, &body),
            legacy::parse_for_application("my-shop", &headers, &body),
        ];
        parsed.iter().flatten().for_each(check_variants);
        parsed.iter().any(std::result::Result::is_ok).then_some(())
    })
}

#[test]
fn a_cleaned_type_is_cleaned_to_itself() -> Result {
    fuzz(&["my.shop/eu\norder created.*v1", "app\nmy-app.sales.order.created.v1"], |input| {
        let (source, type_) = str::from_utf8(input).ok()?.split_once('\n')?;
        if let Ok(cleaned) = subject::of_prefixed(KYMA_PREFIX, type_) {
            let rest = subject::after_prefix(KYMA_PREFIX, &cleaned).unwrap();
            assert_eq!(subject::of_prefixed(KYMA_PREFIX, rest).as_ref(), Ok(&cleaned));
        }
        // The publisher takes a type for an ordinary one only if it has no prefix.
        subject::after_prefix(KYMA_PREFIX, type_).is_none().then_some(())?;
        let cleaned = subject::of_ordinary(source, type_).ok()?;
        let again = subject::of_ordinary(&subject::clean_source(source), &subject::clean_type(type_));
        assert_eq!(again.as_ref(), Ok(&cleaned));
        assert_eq!(subject::of_topic(&subject::to_topic(&cleaned)), cleaned);
        Some(())
    })
}
