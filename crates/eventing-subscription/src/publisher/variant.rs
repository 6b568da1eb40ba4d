//! The forms in which one event goes out: one for `v1alpha1`, and one or two for `v1alpha2`. All have its id.

use std::borrow::Cow;

use super::event::{Event, Format};
use crate::topic::{
    Topic,
    subject::{self, NoSubject},
};

/// The source that Kyma gives a legacy event when it publishes it under a prefixed type.
const PREFIXED_SOURCE: &str = "kyma";

/// One form of an event, and who listens for it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Variant {
    /// The canonical topic that it matches.
    pub(super) key: Topic,
    /// The source and type before cleaning. For a prefixed type, the source is the application.
    pub(super) sent: Topic,
    /// The attributes in which it differs from the event.
    attributes: Vec<(&'static str, String)>,
}

impl Variant {
    /// The variants of `event`, and why `v1alpha2` has none if that is so.
    pub(super) fn all(event: &Event, prefix: &str) -> (Vec<Self>, Result<(), NoSubject>) {
        let versioned = event.topic.clone().map(|key| Self { sent: key.clone(), key, attributes: Vec::new() });
        let (source, type_) = (event.unversioned.source(), event.unversioned.type_());
        let main = match subject::after_prefix(prefix, type_) {
            Some(rest) => Self::prefixed(rest.split('.').next().unwrap_or_default(), prefix, rest),
            None => Self::ordinary(&event.unversioned),
        };
        let has_subject = main.as_ref().map(drop).map_err(|error| *error);

        let mut variants = Vec::from_iter(main);
        if event.format == Format::Legacy {
            let second = Self::prefixed(source, prefix, &format!("{source}.{type_}"));
            variants.extend(second.map(|variant| variant.with("source", PREFIXED_SOURCE)));
            variants = variants.into_iter().map(|variant| variant.with("specversion", "1.0")).collect();
        }
        variants.splice(..0, versioned);
        (variants, has_subject)
    }

    fn ordinary(sent: &Topic) -> Result<Self, NoSubject> {
        let key = subject::to_topic(&subject::of_ordinary(sent.source(), sent.type_())?);
        let variant = Self { key, sent: sent.clone(), attributes: Vec::new() };
        Ok(variant.with("type", sent.type_()).with("originaltype", sent.type_()))
    }

    fn prefixed(application: &str, prefix: &str, rest: &str) -> Result<Self, NoSubject> {
        let subject = subject::of_prefixed(prefix, rest)?;
        let sent = Topic::unversioned(application, &format!("{prefix}.{rest}"));
        Ok(Self { key: subject::to_topic(&subject), sent, attributes: vec![("type", subject)] })
    }

    fn with(mut self, attribute: &'static str, value: &str) -> Self {
        self.attributes.push((attribute, value.to_owned()));
        self
    }

    /// The event in this form.
    pub(super) fn of<'a>(&self, event: &'a Event) -> Cow<'a, Event> {
        if self.attributes.is_empty() { Cow::Borrowed(event) } else { Cow::Owned(event.with(&self.attributes)) }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use http::HeaderMap;
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{headers, v1alpha2_spec},
        publisher::{cloudevent, legacy},
        topic::subject::KYMA_PREFIX,
    };

    const PREFIXED: &str = "sap.kyma.custom.myapp.order.paid.v1";

    fn cloud_event(source: &str, type_: &str) -> Event {
        let attributes = [("ce-specversion", "1.0"), ("ce-id", "7"), ("ce-source", source), ("ce-type", type_)];
        cloudevent::parse(&headers(&attributes), &Bytes::new()).unwrap()
    }

    fn legacy_event(application: &str, type_: &str) -> Event {
        let body =
            json!({ "event-type": type_, "event-type-version": "v1", "event-time": "2026-01-31T09:30:00Z", "data": 1 });
        legacy::parse_for_application(application, &HeaderMap::new(), &body.to_string().into()).unwrap()
    }

    #[test]
    fn an_event_and_a_type_meet_when_their_subjects_are_equal() {
        let (standard, exact) = ("standard", "exact");
        for (event, (matching, source, type_), meet) in [
            (cloud_event("shop", "order.paid.v1"), (standard, "shop", "order.paid.v1"), true),
            (cloud_event("Shop", "order.paid.v1"), (standard, "shop", "order.paid.v1"), false),
            (cloud_event("shop", "order.paid"), (standard, "shop", "order.paid.v1"), false),
            (cloud_event("/shop", "order_paid.v1"), (standard, "s.hop", "order_ paid.v1"), true),
            (cloud_event("my-app", "order.paid.v1"), (standard, "myapp", "order.paid.v1"), false),
            (cloud_event("https://a.example/b", "a.b"), (standard, "https://a.example/b", "a.b"), true),
            (cloud_event("shop", "order.paid.v1"), (exact, "bank", "shop.order.paid.v1"), true),
            (cloud_event("shop", "order.paid.v1"), (exact, "shop", "order.paid.v1"), false),
            (cloud_event("shop", "order_paid"), (exact, "", "shop.order_paid"), true),
            (cloud_event("any", "sap.kyma.custom.my-app.or.der.paid.v1"), (exact, "", PREFIXED), true),
            (cloud_event("myapp", PREFIXED), (standard, "myapp", "order.paid.v1"), false),
            (cloud_event("myapp", "order.paid.v1"), (exact, "", PREFIXED), false),
            (legacy_event("my-app", "order.paid"), (exact, "", PREFIXED), true),
            (legacy_event("my-app", "order.paid"), (standard, "my-app", "order.paid.v1"), true),
        ] {
            let spec = v1alpha2_spec(&json!({ "typeMatching": matching, "source": source, "types": [type_] }));
            let (variants, key) = (Variant::all(&event, KYMA_PREFIX).0, subject::canonical(&spec.topics[0]));
            let matches = variants.iter().filter(|variant| variant.key == key).count();
            assert_eq!(matches, usize::from(meet), "{} and {matching} {source} {type_}", event.unversioned);
        }
    }

    #[test]
    fn a_legacy_event_goes_out_in_three_forms_under_one_id() {
        let event = legacy_event("my-app", "order.paid");
        let forms = Variant::all(&event, KYMA_PREFIX).0.into_iter().map(|variant| {
            let headers = variant.of(&event).into_owned().headers;
            assert_eq!(
                (&headers["ce-id"], &headers["ce-eventtypeversion"]),
                (&event.headers["ce-id"], &"v1".parse().unwrap())
            );
            let text = |name| headers.get(format!("ce-{name}")).map_or("-", |value| value.to_str().unwrap());
            ["specversion", "source", "type", "originaltype"].map(text).join(" ")
        });
        let prefixed = format!("1.0 kyma {PREFIXED} -");
        let expected = ["0.3 my-app order.paid -", "1.0 my-app order.paid.v1 order.paid.v1", &prefixed];
        assert_eq!(forms.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_structured_event_gains_its_original_type_and_keeps_its_data() {
        let body = r#"{"specversion":"1.0","id":"7","source":"/shop","type":"a\"b.v1","data": {"z":1.10, "a":1e400}}"#;
        let event = cloudevent::parse(&headers(&[("content-type", "application/cloudevents+json")]), &body.into());
        let event = event.unwrap();
        let [variant] = &Variant::all(&event, KYMA_PREFIX).0[..] else { panic!() };
        let sent = r#"{"data":{"z":1.10, "a":1e400},"id":"7","originaltype":"a\"b.v1","source":"/shop","specversion":"1.0","type":"a\"b.v1"}"#;
        assert_eq!(variant.of(&event).body, sent);
    }

    #[test]
    fn another_prefix_is_heard_by_exact_types() {
        let (variants, _) = Variant::all(&cloud_event("/any", "acme.my-app.order.paid.v1"), "acme");
        assert_eq!(variants[0].key, subject::exact_topic("", "acme.myapp.order.paid.v1").unwrap());
    }
}
