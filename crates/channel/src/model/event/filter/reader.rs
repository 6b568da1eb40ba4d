//! Reads filters as they were written. An error starts with the path from the value that was given.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{Comparison, Expression, MAX_TERMS, Mistake, Owner, Term, cel, cesql};
use crate::model::event::{check_name, comparable};

const MAX_EXPRESSION_BYTES: usize = 8 << 10;
/// A long expression counts for one comparison in this many bytes, however few operators it has.
const BYTES_PER_TERM: usize = 32;

pub(super) struct Reader {
    pub owner: Owner,
    /// What the expressions so far count for.
    pub expression_terms: usize,
}

impl Reader {
    pub(super) fn filter<'a>(
        &mut self,
        filter: impl IntoIterator<Item = (&'a String, &'a Value)>,
    ) -> Result<Term, String> {
        let dialects: BTreeMap<_, _> = filter.into_iter().filter(|(_, value)| !value.is_null()).collect();
        let Some((dialect, &value)) = dialects.first_key_value() else { return Ok(Term::All(Vec::new())) };
        if dialects.len() > 1 {
            return Err(": a filter has one dialect; combine several with all or any".to_owned());
        }
        let term =
            match dialect.as_str() {
                "exact" => comparisons(Comparison::Exact, value),
                "prefix" => comparisons(Comparison::Prefix, value),
                "suffix" => comparisons(Comparison::Suffix, value),
                "all" => self.list(value).map(Term::All),
                "any" => self.list(value).map(Term::Any),
                "not" => self.nested(value).map(|term| Term::Not(Box::new(term))),
                // Knative takes this as no filter.
                "cesql" if value == "" => Ok(Term::All(Vec::new())),
                "cesql" => self.expression(value, cesql::Program::compile, |program| program.terms).map(Term::Cesql),
                "cel" if self.owner == Owner::Policy => {
                    Err(": an EventPolicy cannot have this dialect; use cesql".to_owned())
                }
                "cel" => self.expression(value, cel::Program::compile, |program| program.terms).map(Term::Cel),
                _ => Err(": this dialect is not supported; use exact, prefix, suffix, cesql, cel, all, any or not"
                    .to_owned()),
            };
        term.map_err(|error| format!(".{dialect:.64}{error}"))
    }

    fn nested(&mut self, filter: &Value) -> Result<Term, String> {
        self.filter(filter.as_object().ok_or(": expected a filter, such as {exact: {type: order.paid}}")?)
    }

    fn list(&mut self, filters: &Value) -> Result<Vec<Term>, String> {
        let filters = filters.as_array().ok_or(": expected a list of filters")?.iter().enumerate();
        filters.map(|(index, filter)| self.nested(filter).map_err(|error| format!("[{index}]{error}"))).collect()
    }

    fn expression<P>(
        &mut self,
        value: &Value,
        compile: fn(&str) -> Result<P, Mistake>,
        terms: fn(&P) -> usize,
    ) -> Result<Expression<P>, String> {
        let text = match value {
            Value::String(text) => text.trim_start_matches('\u{feff}').trim_end().to_owned(),
            Value::Bool(_) => value.to_string(),
            _ => return Err(": expected an expression; put it in quotes".to_owned()),
        };
        if text.len() > MAX_EXPRESSION_BYTES {
            return Err(format!(": an expression may have at most {MAX_EXPRESSION_BYTES} bytes"));
        }
        let program = compile(&text).map_err(|Mistake { offset, cause }| {
            let before = &text[..text.floor_char_boundary(offset)];
            let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
            format!(": line {}, column {column}: {cause}", before.matches('\n').count() + 1)
        })?;
        // This is checked at once, so that a long list is refused before all of it is compiled.
        self.expression_terms += terms(&program).max(text.len() / BYTES_PER_TERM).max(1);
        if self.expression_terms > MAX_TERMS {
            return Err(format!(": the list may have at most {MAX_TERMS} comparisons and combinations"));
        }
        Ok(Expression { text, program: Arc::new(program) })
    }
}

fn comparisons(comparison: Comparison, values: &Value) -> Result<Term, String> {
    let compare = |(name, value): (&String, &Value)| {
        let attribute = name.to_ascii_lowercase();
        check_name(&attribute).map_err(|error| format!(": {error}"))?;
        let value = match value {
            Value::String(text) if !text.is_empty() => comparable(text),
            Value::Bool(_) => value.to_string(),
            // The text of any other number is lost: YAML reads 1.10 as 1.1.
            Value::Number(number) if !number.is_f64() => value.to_string(),
            Value::String(_) | Value::Null => return Err(format!(": the value of {name:.64} is empty")),
            _ => return Err(format!(": the value of {name:.64} must be text; put it in quotes")),
        };
        Ok(Term::Compare { comparison, attribute, value })
    };
    let values = values.as_object().ok_or(": expected attributes and their values, such as {type: order.paid}")?;
    values.iter().map(compare).collect::<Result<_, _>>().map(Term::All)
}
