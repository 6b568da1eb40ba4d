use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::model::event::{
    Event, Format,
    filter::{
        Verdict,
        tests::{filters, structured},
    },
    sample,
};

fn evaluate(text: &str, event: &Event) -> Result<bool, EvaluationError> {
    filters(&json!([{ "cel": text }])).unwrap().evaluate(event)
}

fn order() -> Event {
    let items = json!([{ "sku": "a", "price": "secret" }, { "sku": "b" }, { "sku": "c", "price": 2.5 }]);
    let data = json!({ "total": 1200, "note": "secret", "customer": null, "items": items, "big": u64::MAX });
    structured(&json!({ "priority": 4, "data": data }))
}

#[test]
fn attributes_and_data_are_seen_in_both_formats_and_what_is_missing_does_not_pass() {
    for (text, passes) in [
        ("type == 'order.paid' && data.total > 1000", true),
        ("data.total > 1200.5", false),
        ("data.total + 1 == 1201 && data.big > 1 && data.customer == null", true),
        ("int(priority) > 3 && priority == '4' && source.startsWith('/sh')", true),
        ("type.matches('^order\\\\.\\\\w+$') && !matches(id, '(?i)X')", true),
        ("data.items.exists(item, item.price > 2) && data.items.map(i, i.sku) == ['a', 'b', 'c']", true),
        ("data.items.filter(i, has(i.price)).size() == 2 && data.items.exists_one(i, i['sku'] in ['b'])", true),
        ("type(data.total) == int && data.?coupon.orValue('') == ''", true),
        ("data.missing == 1 || subject == 'a' || data.total > 0", true),
        ("data.missing != 1", false),
        ("!(subject == 'a')", false),
        ("data.customer.name == 'a' || data.customer['name'] == 'a' || data.total.a == 1 || data.items.a == 1", false),
        ("data.items[3].sku == 'a'", false),
        ("data.note > 1 && type == 'other'", false),
    ] {
        for format in [Format::Structured, Format::Binary] {
            assert_eq!(evaluate(text, &order().in_format(format)), Ok(passes), "{text}");
        }
    }
}

#[test]
fn any_other_failure_is_named_without_the_data_and_is_not_hidden_by_a_missing_field() {
    for (text, cause) in [
        ("data.note > 1", "> does not take string and int"),
        ("data.note > 1 || data.missing", "> does not take string and int"),
        ("data.items.exists(i, i.price > 3)", "> does not take string and int"),
        ("data.note + 1 == 2", "add does not take string and int"),
        ("int(data.note) == 1", "int() cannot take this value"),
        ("data.total.matches('1')", "expected string, but got int"),
        ("data.total", "expected bool, but got int"),
        ("data.total / 0 == 1", "division by zero"),
        ("-9223372036854775808 / -1 == 1", "div overflows"),
        ("{data.note: 1, data.note: 2} == {}", "a value is not fit for its place"),
    ] {
        assert_eq!(evaluate(text, &order()), Err(EvaluationError(format!("cel: {cause}"))), "{text}");
    }
}

#[test]
fn data_that_is_no_json_does_not_pass_and_json_that_cannot_be_read_is_undecided() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (data, verdict) in [
        ("\u{feff} {\"a\": 1}\r\n", Verdict::Passes),
        ("", Verdict::Fails),
        ("<a/>", Verdict::Fails),
        ("{\"a\": 1} x", Verdict::Fails),
        (&deep[..300], Verdict::Fails),
        (&deep, Verdict::Undecided),
        ("{\"a\": 1e999}", Verdict::Undecided),
    ] {
        for format in [Format::Binary, Format::Structured] {
            let event = sample("1", data.as_bytes());
            assert_eq!(Verdict::of(&evaluate("data != 0", &event.in_format(format))), verdict, "{data}");
        }
    }
}

#[test]
fn data_is_parsed_only_if_it_is_read() {
    for (text, is_parsed) in [("id == '2' && data.total > 1", false), ("id == '1' && data.total > 1", true)] {
        let (event, names) = (order(), ["id".to_owned()]);
        let input = Input::new(&event, &names, 1000);
        assert_eq!(Arc::new(Program::compile(text).unwrap()).passes(&input), Ok(is_parsed));
        assert_eq!(input.data.get().is_some(), is_parsed);
    }
}

#[test]
fn a_mistake_is_named_with_its_position() {
    for (text, cause) in [
        ("", "line 1, column 1: mismatched input '<EOF>'"),
        ("'é' == 'é' &&\r\n  type = 't'", "line 2, column 8: mismatched input '='"),
        ("id == 'é' & true", "line 1, column 11: unexpected single '&'"),
        ("id == '' || Type == 't'", "line 1, column 13: Type is neither data nor an attribute"),
        ("true && priority > 3", "line 1, column 9: priority is text"),
        ("type.startswith('a')", "line 1, column 6: there is no function startswith that takes 1 argument"),
        ("type.contains()", "line 1, column 6: there is no function contains that takes 0 arguments"),
        ("type.matches(source)", "line 1, column 6: matches takes a text, and a pattern"),
        ("type.matches('(')", "line 1, column 6: the pattern ( is refused"),
        ("type.matches('(a{999}){999}')", "line 1, column 6: the pattern (a{999}){999} is refused"),
        ("has(type)", "line 1, column 5: invalid argument to has()"),
        ("a.B{} == 1", "line 1, column 4: a message cannot"),
        ("data.total + 1", "line 1, column 1: the result must be true or false"),
        (&"[".repeat(999), "line 1, column 1: at most 32 levels"),
        (&format!("data{}.f()", ".a".repeat(497)), "line 1, column 1000: there is no function f"),
        (&format!("data{}.size() > 0", ".a".repeat(496)), "line 1, column 1: at most 32 levels"),
        (&format!("{}a", "a?a:".repeat(249)), "line 1, column 1: at most 32 levels"),
        (&"a?a:".repeat(2000), "line 1, column 1001: at most 1000 names"),
    ] {
        let error = filters(&json!([{ "cel": text }])).unwrap_err();
        assert!(error.starts_with(&format!("filters[0].cel: {cause}")), "{error}");
    }
}

#[test]
fn the_deepest_expressions_fit_the_stack() {
    let nested = |open: &str, core: &str, close: &str, times| open.repeat(times) + core + &close.repeat(times);
    for text in [
        nested("[1].all(x, ", "true", ")", 15),
        nested("dyn(", "true", ")", 31),
        nested("[", "true", "][0]", 15),
        nested("true && !(false || !(", "true", "))", 7),
        nested("", "[true]", ".map(x, x)", 27) + "[0]",
    ] {
        assert_eq!(evaluate(&text, &order()), Ok(true), "{text}");
    }
}

#[test]
fn a_large_event_can_be_searched() {
    let items: Vec<_> =
        (0..10_000).map(|n| json!({ "sku": format!("sku-{n}"), "price": n, "note": "x".repeat(50) })).collect();
    let event = structured(&json!({ "data": { "items": items } }));
    assert_eq!(evaluate("data.items.exists(item, item.price > 9998)", &event), Ok(true));
}

#[test]
fn too_much_work_leaves_the_event_undecided() {
    let event = structured(&json!({ "data": { "list": vec![0; 2000], "text": "a".repeat(20_000) } }));
    for text in [
        "data.list.all(a, data.list.all(b, true))".to_owned(),
        format!("{}missing == ''{}", "[1, 2, 3, 4].exists(x, ".repeat(13), ")".repeat(13)),
        format!("size(['aa']{}) > 0", ".map(s, s + s)".repeat(25)),
        format!("size([[1]]{}) > 0", ".map(l, [l, l])".repeat(25)),
        "data.list.all(a, !data.text.contains('b'))".to_owned(),
        "data.list.all(a, data == data) || true".to_owned(),
        format!("data.list.all(a, size('{}' + 'b') > 0)", "a".repeat(4000)),
        "data.text.matches('(a?){20}b')".to_owned(),
    ] {
        assert_eq!(evaluate(&text, &event), Err(OverBudget.into()), "{text}");
    }
    let many = sample("1", format!("[{}{{}}]", "{},".repeat(200_000)).as_bytes());
    assert_eq!(evaluate("data[0] == {}", &many), Err(OverBudget.into()));
}

/// Expressions whose types often do not fit.
fn expression() -> impl Strategy<Value = String> {
    let leaf = r"true|false|1|0|'a'|x|data\.(total|note|missing|items|items\[0\]\.sku)|\[1, 2\]|\[true\]";
    leaf.prop_recursive(4, 16, 3, |inner| {
        prop_oneof![
            (inner.clone(), r"&&|\|\||==|<|\+|/|in", inner.clone()).prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            (inner.clone(), "all|exists|exists_one|map|filter", inner.clone())
                .prop_map(|(range, name, body)| format!("[{range}, 1].{name}(x, {body})")),
            (inner.clone(), inner.clone(), inner.clone()).prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
            ("!|size|string", inner).prop_map(|(function, argument)| format!("{function}({argument})")),
        ]
    })
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn charging_for_work_changes_no_result(left in expression(), right in expression()) {
        let (text, event) = (format!("[1].all(x, {left} == {right} || {left} != {left})"), order());
        let input = Input::new(&event, &[], 1000);
        let mut context = Context::with_env(Arc::clone(&ENV));
        context.set_variable_resolver(&input);
        let plain = context.resolve(&::cel::parser::PrattParser::new().parse(&text).unwrap());
        match (plain, evaluate(&text, &event)) {
            (Ok(plain), charged) => prop_assert_eq!(charged.map(Value::Bool), Ok(plain)),
            (Err(error), charged) => prop_assert!(charged.is_err() || (charged == Ok(false) && failure(&error).is_none())),
        }
    }

    #[test]
    fn any_run_of_tokens_is_evaluated_or_refused_with_a_position(
        text in r#"(data|id|1|0x|-|'é'|'|"""|b|r|`|\\|==|\(|\)|\[|\]|\{|\}|,|\.|\?|:|!|has|all|é| ){1,12}"#,
    ) {
        match filters(&json!([{ "cel": text }])) {
            Ok(filters) => prop_assert_eq!(filters.evaluate(&order()), filters.evaluate(&order().in_format(Format::Binary))),
            Err(error) => prop_assert!(error.contains("line 1, column "), "{}", error),
        }
    }
}
