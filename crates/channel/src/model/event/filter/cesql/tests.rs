use proptest::prelude::*;
use serde_json::json;

use crate::model::event::{
    Event, Format,
    filter::{
        EvaluationError,
        tests::{filters, structured},
    },
};

fn evaluate(text: &str, event: &Event) -> Result<bool, EvaluationError> {
    filters(&json!([{ "cesql": text }])).unwrap().evaluate(event)
}

fn passes(text: &str) -> bool {
    evaluate(
        text,
        &structured(&json!({ "n": 7, "hot": true, "subject": "größe", "time": "2026-01-02T03:04:05.000+00:00" })),
    )
    .unwrap()
}

#[test]
fn these_hold() {
    for text in [
        "TYPE like 'order.%' and n > 3",
        "hot",
        "4-1 = 3 AND n -1 = 6 AND --1 = +1 AND 2 + 3 * 4 = 14 AND 8 - 2 - 1 = 005",
        "-2147483648 / -1 = -2147483648 AND 2147483647 + 1 < 0 AND -7 / 2 = -3 AND -7 % 2 = -1",
        "'TRUE' = true AND true <> 'TRUE' AND 7 IN ('07', missing) AND '7' NOT IN ('07', 8)",
        "NOT (FALSE AND FALSE OR TRUE)",
        "TRUE OR missing",
        "TRUE XOR FALSE AND missing",
        "EXISTS subject AND NOT EXISTS missing AND NOT EXISTS data",
        r#"'a\'b' = "a'b" AND LENGTH('a\\b') = 4 AND LENGTH('it''s') = 5 AND LENGTH('\"') = 2"#,
        r"'%ab' LIKE '%b' AND 'a%' LIKE '_\%' AND 'ab' NOT LIKE '_\%' AND 'a\b' LIKE 'a\b' AND subject LIKE 'gr__e'",
        "LENGTH(subject) = 5 AND LEFT(subject, 3) = 'grö' AND RIGHT(subject, 2) = 'ße' AND RIGHT('a', 9) = 'a'",
        "SUBSTRING(subject, -3, 2) = 'öß' AND SUBSTRING('abc', 3) = 'c' AND SUBSTRING('abc', 0) = ''",
        "CONCAT_WS('-', n, hot, UPPER('é'), LOWER('É'), TRIM(' a ')) = '7-true-É-é-a' AND CONCAT() = ''",
        "IS_INT('-5') AND NOT IS_INT('5x') AND IS_BOOL('False') AND NOT IS_BOOL(type) AND ABS(-3) = INT('3')",
        "time = '2026-01-02T03:04:05.000+00:00'",
    ] {
        assert!(passes(text), "{text}");
    }
}

#[test]
fn an_error_lets_nothing_pass_even_under_not() {
    for text in [
        "missing = 'a' OR TRUE",
        "NOT type = 'x'",
        "type > 'a'",
        "1 / 0 = 0",
        "ABS(-2147483648) > 0",
        "LEFT('a', -1) = 'a'",
        "SUBSTRING('abc', 2, -1) = ''",
        "SUBSTRING('abc', -4) = ''",
        "data = 1",
    ] {
        assert!(!passes(text) && !passes(&format!("NOT ({text})")), "{text}");
    }
}

#[test]
fn only_a_structured_event_has_booleans_and_the_result_is_not_cast() {
    let event = structured(&json!({ "hot": true, "quoted": "true", "n": 1 }));
    assert_eq!(evaluate("hot", &event.in_format(Format::Binary)), Ok(false));
    assert_eq!([evaluate("quoted", &event), evaluate("n", &event)], [Ok(false), Ok(false)]);
}

#[test]
fn a_mistake_is_named_with_its_position() {
    for (text, cause) in [
        ("type = 't' ;", "line 1, column 12: unexpected character ';'"),
        ("'é' = 'é' AND\r\n  type == 't'", "line 2, column 9: expected a value, but found `=`"),
        ("type = 't", "line 1, column 8: this string has no end"),
        ("(type = 't'", "line 1, column 12: expected `)`, but the expression ends"),
        ("type 't'", "line 1, column 6: expected an operator"),
        ("type NOT 't'", "line 1, column 10: expected LIKE or IN"),
        ("type LIKE source", "line 1, column 11: expected a pattern"),
        ("type IN ()", "line 1, column 10: expected a value"),
        ("my_ext = 1", "line 1, column 1: my_ext is no attribute name"),
        ("n = 2147483648", "line 1, column 5: this integer does not fit"),
        ("n = LEFT('a')", "line 1, column 5: there is no function LEFT that takes 1 argument"),
        ("n + 1", "line 1, column 1: the result must be true or false"),
        (&"(".repeat(8000), "line 1, column 66: at most 64 levels"),
        (&"NOT ".repeat(2000), "line 1, column 261: at most 64 levels"),
        (&"a IN (".repeat(1000), "line 1, column 391: at most 64 levels"),
    ] {
        let error = filters(&json!([{ "cesql": text }])).unwrap_err();
        assert!(error.starts_with(&format!("filters[0].cesql: {cause}")), "{error}");
    }
}

#[test]
fn the_longest_and_deepest_expressions_are_evaluated() {
    assert!(passes(&format!("{}hot", "n=0 OR ".repeat(500))));
    assert!(passes(&format!("{}0 = 999", "1+".repeat(999))));
    assert!(passes(&format!("{}1{}", "0 OR 1 = 0 + 1 * BOOL(".repeat(64), ") IN (1)".repeat(63) + ")")));
}

#[test]
fn too_much_work_leaves_the_event_undecided() {
    let event = structured(&json!({ "subject": "a".repeat(100_000) }));
    assert_eq!(evaluate("subject NOT LIKE '%b%'", &event), Ok(true));
    let growing = (0..40).fold("'aaaa'".to_owned(), |inner, _| format!("CONCAT_WS({inner}, 1, 1, 1, 1)"));
    for text in [format!("subject LIKE '%{}b'", "a".repeat(4000)), format!("{growing} = ''")] {
        assert!(evaluate(&text, &event).unwrap_err().0.contains("too many steps"));
    }
}

/// An expression with only the parentheses that it needs, how tightly it binds, and its value.
fn arithmetic() -> impl Strategy<Value = (String, u8, i32)> {
    let number = any::<i32>().prop_map(|number| (number.to_string(), 2, number));
    number.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), "[-+*]", inner).prop_map(|(left, operator, right)| {
            let (rank, value) = match operator.as_str() {
                "+" => (0, left.2.wrapping_add(right.2)),
                "-" => (0, left.2.wrapping_sub(right.2)),
                _ => (1, left.2.wrapping_mul(right.2)),
            };
            let enclosed = |text: String, is_needed| if is_needed { format!("({text})") } else { text };
            (enclosed(left.0, left.1 < rank) + &operator + &enclosed(right.0, right.1 <= rank), rank, value)
        })
    })
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn arithmetic_binds_and_wraps_as_in_rust((text, _, value) in arithmetic()) {
        prop_assert_eq!([passes(&format!("{text} = {value}")), passes(&format!("{text} != {value}"))], [true, false]);
    }

    #[test]
    fn logic_groups_to_the_right(operands in prop::collection::vec((any::<bool>(), "AND|OR|XOR"), 0..8), last: bool) {
        let (text, value) = operands.iter().rfold((last.to_string(), last), |(text, right), (left, operator)| {
            let value = match operator.as_str() { "AND" => *left && right, "OR" => *left || right, _ => *left != right };
            (format!("{left} {operator} {text}"), value)
        });
        prop_assert_eq!(passes(&text), value, "{}", text);
    }

    #[test]
    fn like_agrees_with_a_regular_expression(text in "[aé%]{0,6}", pattern in "[aé%_]{0,6}") {
        let regex = regex_lite::Regex::new(&format!("^{}$", pattern.replace('_', ".").replace('%', ".*"))).unwrap();
        prop_assert_eq!(passes(&format!("'{text}' LIKE '{pattern}'")), regex.is_match(&text));
    }

    #[test]
    fn any_run_of_tokens_is_evaluated_or_refused_with_a_position(
        text in r"(n|hot|1|-|'é'|'|\\|=|<|\(|\)|,|NOT|IN|LIKE|OR|EXISTS|LEFT|é| | ){1,12}",
    ) {
        match filters(&json!([{ "cesql": text }])) {
            Ok(filters) => prop_assert!(filters.evaluate(&structured(&json!({ "n": 7 }))).is_ok(), "{}", text),
            Err(error) => prop_assert!(error.contains("line 1, column "), "{}", error),
        }
    }
}
