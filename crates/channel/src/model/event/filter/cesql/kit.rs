//! Runs the standard's test kit, which is `cesql/cesql_tck` in <https://github.com/cloudevents/spec>.

use std::fs;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Error, Expr, Function, Input, Kind, Value, parser::parse};
use crate::model::event::filter::tests::structured;

#[derive(Deserialize)]
struct File {
    tests: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    name: String,
    expression: String,
    result: Option<Json>,
    error: Option<String>,
    event: Option<Json>,
    event_overrides: Option<Json>,
}

#[test]
#[ignore = "needs the kit's directory in CESQL_TCK"]
fn the_standards_test_kit_passes() {
    let directory = std::env::var("CESQL_TCK").expect("CESQL_TCK must name the kit's directory");
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    let read = |path| serde_saphyr::from_str::<File>(&fs::read_to_string(path).unwrap()).unwrap().tests;
    let cases: Vec<_> = files.flat_map(read).collect();
    assert_eq!(cases.len(), 275);
    let failed = cases.iter().map(|case| (case, run(case))).filter(|(case, (result, error))| {
        *error != case.error.as_deref() || (result.is_some() && case.result.is_some() && *result != case.result)
    });
    let failed: Vec<_> = failed.map(|(case, got)| (case.expression.as_str(), got, &case.name)).collect();
    // The kit expects a cast error here, against the standard's table of casts and its own `BOOL(100)`.
    assert!(matches!(failed.as_slice(), [("NOT 10", (Some(Json::Bool(false)), None), _)]), "{failed:#?}");
}

fn run(case: &Case) -> (Option<Json>, Option<&'static str>) {
    let Ok((program, _)) = parse(&case.expression) else { return (None, Some("parse")) };
    let event = structured(case.event.as_ref().or(case.event_overrides.as_ref()).unwrap_or(&json!({})));
    let names: Vec<_> = program.attributes.into_iter().collect();
    let input = Input::new(&event, &names, 1000);
    let (value, error) = match program.expr.evaluate(&input) {
        Ok(value) => (value, None),
        Err(error) => (beside(error, &program.expr, &input), Some(error)),
    };
    let value = match value {
        Value::Boolean(value) => json!(value),
        Value::Integer(value) => json!(value),
        Value::String(value) => json!(value),
    };
    let name = |error| match error {
        Error::Math => "math",
        Error::Cast => "cast",
        Error::MissingAttribute => "missingAttribute",
        Error::MissingFunction => "missingFunction",
        Error::FunctionEvaluation => "functionEvaluation",
        Error::OverBudget => "generic",
    };
    (Some(value), error.map(name))
}

/// The value that the standard gives beside an error. A filter has no use for it, so the evaluation makes none.
fn beside<'a>(error: Error, expr: &'a Expr, input: &'a Input) -> Value<'a> {
    match (error, expr, expr.kind()) {
        (Error::FunctionEvaluation, Expr::Call(Some(Function::Left | Function::Right), arguments), _) => {
            arguments[0].evaluate(input).unwrap()
        }
        (Error::Math, Expr::Call(Some(Function::Abs), _), _) => Value::Integer(i32::MAX),
        (.., Some(Kind::Integer)) => Value::Integer(0),
        (.., Some(Kind::String)) => Value::String("".into()),
        (.., Some(Kind::Boolean) | None) => Value::Boolean(false),
    }
}
