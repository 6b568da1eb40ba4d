use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::fixture,
    model::event::{Attributes, Format},
};

pub(super) fn filters(written: &Value) -> Result<Filters, String> {
    Filters::of(&fixture::<Vec<_>>(written))
}

pub(super) fn structured(members: &Value) -> Event {
    let mut body = json!({ "specversion": "1.0", "id": "1", "source": "/shop", "type": "order.paid", "data": 1 });
    body.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    Event::new([("content-type", &b"application/cloudevents+json"[..])], body.to_string().as_bytes()).unwrap()
}

#[test]
fn each_dialect_answers_as_in_knative() {
    let event = structured(&json!({ "shard": 7, "subject": "größe 1%" }));
    let cases = [
        (json!([]), true),
        (json!([{}, { "any": [] }, { "all": [] }, { "exact": {} }]), true),
        (json!([{ "exact": { "type": "order.paid", "source": "/shop" } }]), true),
        (json!([{ "exact": { "type": "order.paid", "source": "/blog" } }]), false),
        (json!([{ "exact": { "type": "Order.paid" } }]), false),
        (json!([{ "exact": { "Shard": 7, "datacontenttype": "application/json" } }]), true),
        (json!([{ "prefix": { "type": "order." } }, { "suffix": { "subject": "ße 1%" } }]), true),
        (json!([{ "prefix": { "type": "order." } }, { "suffix": { "type": "order." } }]), false),
        (json!([{ "any": [{ "exact": { "type": "a" } }, { "exact": { "source": "/shop" } }] }]), true),
        (json!([{ "not": { "exact": { "type": "a" } } }]), true),
        (json!([{ "prefix": { "missing": "a" } }]), false),
        (json!([{ "not": { "prefix": { "missing": "a" } } }]), true),
        (json!([{ "any": [{ "exact": { "id": "2" } }, { "all": [{ "exact": { "id": "1" } }] }] }]), true),
        (json!([{ "any": [{ "exact": { "id": "2" } }] }]), false),
        (
            json!([{ "cesql": "" }, { "cesql": true }, { "cesql": "\u{feff}shard > 3\r\n" }, { "cel": "data == 1\r\n" }]),
            true,
        ),
        (json!([{ "cesql": "NOT (missing = 'a')" }]), false),
        (json!([{ "not": { "cesql": "missing = 'a'" } }, { "not": { "cel": "missing == 'a'" } }]), true),
    ];
    for (written, passes) in cases {
        for format in [Format::Structured, Format::Binary] {
            let (filters, event) = (filters(&written).unwrap(), event.in_format(format));
            assert_eq!(filters.evaluate(&event), Ok(passes), "{written}");
            assert!(!(passes && filters.rule_out(&Outline::of(&event))), "{written}");
        }
    }
}

#[test]
fn an_expression_sees_a_header_decoded_once_and_a_structured_value_as_it_is() {
    let written = filters(&json!([{ "cesql": "subject = '5%41'" }, { "cel": "subject == '5%41'" }])).unwrap();
    let event = structured(&json!({ "subject": "5%41" }));
    let binary = event.in_format(Format::Binary).with_header("ce-subject", Some("5%2541"));
    assert_eq!([written.evaluate(&event), written.evaluate(&binary)], [Ok(true), Ok(true)]);
}

#[test]
fn a_filter_that_cannot_be_evaluated_is_named_and_never_skipped() {
    let cases = [
        (json!([{ "sql": "true" }]), "filters[0].sql: this dialect is not supported"),
        (json!([{ "cel": 1 }]), "filters[0].cel: expected an expression"),
        (json!([{ "cesql": "a".repeat(8193) }]), "filters[0].cesql: an expression may have at most 8192 bytes"),
        (json!(vec![json!({ "cesql": "a = 1 OR a = 2" }); 400]), "filters[333].cesql: the list may have at most 1000"),
        (
            json!([{ "cesql": (0..=MAX_ATTRIBUTES).map(|number| format!("a{number}")).collect::<Vec<_>>().join(" OR ") }]),
            "filters: at most 64 different",
        ),
        (json!([{}, { "not": { "exakt": {} } }]), "filters[1].not.exakt: this dialect"),
        (json!([{ "any": [{ "exact": { "type": "" } }] }]), "filters[0].any[0].exact: the value of type is empty"),
        (json!([{ "exact": { "version": 1.10 } }]), "filters[0].exact: the value of version must be text"),
        (json!([{ "exact": { "ce-type": "a" } }]), "filters[0].exact: ce-type is no valid attribute name"),
        (json!([{ "exact": {}, "prefix": {} }]), "filters[0]: a filter has one dialect"),
        (json!([{ "all": {} }]), "filters[0].all: expected a list"),
        (json!([{ "not": [] }]), "filters[0].not: expected a filter"),
        (json!(vec![json!({}); MAX_TERMS + 1]), "filters: at most 1000"),
        (json!([(0..=MAX_DEPTH).fold(json!({}), |inner, _| json!({ "not": inner }))]), "filters: at most 32 levels"),
        (
            (0..=MAX_ATTRIBUTES).map(|number| json!({ "exact": { format!("a{number}"): "x" } })).collect(),
            "filters: at most 64 different attributes",
        ),
    ];
    for (written, start) in cases {
        let error = filters(&written).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn an_attribute_is_decoded_once_however_often_it_is_compared() {
    let (event, other) = (structured(&json!({ "subject": "größe" })), structured(&json!({})));
    let names = ["subject".to_owned()];
    let mut input = Input::new(&event, &names, 0);
    input.comparable("subject");
    input.attributes = Attributes::of(&other);
    assert_eq!([input.attribute("subject"), input.comparable("subject")], [Some("größe"); 2]);
}

#[test]
fn a_failure_to_evaluate_counts_only_where_the_others_leave_the_answer_open() {
    let (yes, no, slip) = (json!({ "cel": "true" }), json!({ "cel": "false" }), json!({ "cel": "data / 0 == 1" }));
    let cases = [
        (json!([slip, no]), Verdict::Fails),
        (json!([slip, yes]), Verdict::Undecided),
        (json!([{ "any": [slip, yes] }]), Verdict::Passes),
        (json!([{ "any": [slip, no] }]), Verdict::Undecided),
        (json!([{ "not": slip }]), Verdict::Undecided),
    ];
    for (written, verdict) in cases {
        assert_eq!(Verdict::of(&filters(&written).unwrap().evaluate(&structured(&json!({})))), verdict, "{written}");
    }
}

#[test]
fn a_policy_takes_cesql_and_no_cel() {
    let policy = |filter| Filters::of_policy(&fixture::<Vec<_>>(&json!([{ "not": filter }])));
    assert_eq!(policy(json!({ "cesql": "id = 2" })).unwrap().evaluate(&structured(&json!({}))), Ok(true));
    assert!(policy(json!({ "cel": "true" })).unwrap_err().starts_with("filters[0].not.cel: an EventPolicy cannot"));
}

/// Short texts from few characters, so that they often match, and among them those that headers encode.
const TEXT: &str = "(a|é| |%|%20|\n){1,3}";

fn any_filter() -> impl Strategy<Value = Value> {
    let comparison = ("exact|prefix|suffix", "x|y|missing", TEXT)
        .prop_map(|(dialect, name, value)| json!({ dialect: { name: value } }));
    comparison.prop_recursive(3, 12, 3, |inner| {
        let list = ("all|any", proptest::collection::vec(inner.clone(), 0..3));
        prop_oneof![
            list.prop_map(|(dialect, list)| json!({ dialect: list })),
            inner.prop_map(|filter| json!({ "not": filter })),
        ]
    })
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn binary_and_structured_events_get_the_same_answer(filter in any_filter(), x in TEXT, y in TEXT) {
        let event = structured(&json!({ "x": x, "y": y }));
        let binary = event.in_format(Format::Binary);
        prop_assert_eq!(binary.format(), Format::Binary);
        let (any, own) = (filters(&json!([filter])).unwrap(), filters(&json!([{ "exact": { "x": x } }])).unwrap());
        prop_assert_eq!(any.evaluate(&event), any.evaluate(&binary));
        prop_assert_eq!([own.evaluate(&event), own.evaluate(&binary)], [Ok(true), Ok(true)]);
    }
}
