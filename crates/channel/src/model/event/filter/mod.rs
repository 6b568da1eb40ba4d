//! Which events a list of filters lets through. All of it is pure.

mod cel;
mod cesql;
mod input;
mod outline;
mod reader;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt, sync::Arc};

pub(crate) use self::outline::Outline;
use self::{
    input::{Input, OverBudget},
    reader::Reader,
};
use super::Event;
use crate::api;

/// The most comparisons and combinations that one list may hold. Each is evaluated for every event.
const MAX_TERMS: usize = 1000;
/// How deeply filters may be nested.
const MAX_DEPTH: usize = 32;
/// How many attributes one list may name. Each is looked up and decoded for every event.
const MAX_ATTRIBUTES: usize = 64;

/// A valid list of filters, all of which must pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Filters {
    terms: Vec<Term>,
    /// The attributes that the terms name, in order.
    attributes: Vec<String>,
    owner: Owner,
}

/// What a list of filters says of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passes,
    Fails,
    /// The list could not be evaluated for it.
    Undecided,
}

/// Why a list could not be evaluated for an event. It holds nothing of the event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct EvaluationError(String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Owner {
    #[default]
    Subscriber,
    Policy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Term {
    Compare { comparison: Comparison, attribute: String, value: String },
    Cesql(Expression<cesql::Program>),
    Cel(Expression<cel::Program>),
    All(Vec<Term>),
    Any(Vec<Term>),
    Not(Box<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Exact,
    Prefix,
    Suffix,
}

/// A compiled expression, which is compared and shown as its text.
struct Expression<P> {
    text: String,
    program: Arc<P>,
}

/// What is wrong with an expression, and at which byte.
#[derive(Debug)]
struct Mistake {
    offset: usize,
    cause: String,
}

impl Filters {
    /// The error names the place and the cause, as in `filters[1].not.exact: the value of type is empty`.
    pub(crate) fn of(written: &[api::Filter]) -> Result<Self, String> {
        Self::read(written, Owner::Subscriber)
    }

    /// The filters of an EventPolicy. That kind is Knative's, which knows no `cel`.
    pub(crate) fn of_policy(written: &[api::Filter]) -> Result<Self, String> {
        Self::read(written, Owner::Policy)
    }

    /// The filters of the option `only`. An empty one is refused, as a slip in a template would select every event.
    pub(crate) fn of_only(written: &[api::Filter]) -> Result<Self, String> {
        let only = Self::of(written).map_err(|error| error.replacen("filters", "only", 1))?;
        match only.terms.iter().position(Term::has_empty_part) {
            Some(index) => Err(format!("only[{index}]: a filter is empty; write only: [] to select all events")),
            None => Ok(only),
        }
    }

    fn read(written: &[api::Filter], owner: Owner) -> Result<Self, String> {
        let mut reader = Reader { owner, expression_terms: 0 };
        let term = |(index, filter): (usize, &api::Filter)| {
            reader.filter(&filter.0).map_err(|error| format!("filters[{index}]{error}"))
        };
        let terms: Vec<_> = written.iter().enumerate().map(term).collect::<Result<_, _>>()?;
        if terms.iter().map(Term::count).sum::<usize>() + reader.expression_terms > MAX_TERMS {
            return Err(format!("filters: at most {MAX_TERMS} comparisons and combinations are allowed"));
        }
        if terms.iter().any(|term| term.depth() > MAX_DEPTH) {
            return Err(format!("filters: at most {MAX_DEPTH} levels of all, any and not are allowed"));
        }
        let attributes: BTreeSet<_> = terms.iter().flat_map(Term::attributes).cloned().collect();
        if attributes.len() > MAX_ATTRIBUTES {
            return Err(format!("filters: at most {MAX_ATTRIBUTES} different attributes are allowed"));
        }
        Ok(Self { terms, attributes: attributes.into_iter().collect(), owner })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Whether the event passes. A filter that cannot be evaluated is an error only if the others leave the answer open.
    pub(crate) fn evaluate(&self, event: &Event) -> Result<bool, EvaluationError> {
        if self.is_empty() {
            return Ok(true);
        }
        // A policy gets few steps, as it is applied to all events of a batch without a break.
        let base_steps = match self.owner {
            Owner::Subscriber => 50_000,
            Owner::Policy => 5_000,
        };
        Term::combine(&self.terms, false, &Input::new(event, &self.attributes, base_steps))
    }
}

impl Verdict {
    pub(crate) fn of(result: &Result<bool, EvaluationError>) -> Self {
        match result {
            Ok(true) => Self::Passes,
            Ok(false) => Self::Fails,
            Err(_) => Self::Undecided,
        }
    }
}

impl Comparison {
    fn holds(self, found: Option<&str>, value: &str) -> bool {
        found.is_some_and(|found| match self {
            Self::Exact => found == value,
            Self::Prefix => found.starts_with(value),
            Self::Suffix => found.ends_with(value),
        })
    }
}

impl Term {
    /// The operators within expressions are counted as they are read.
    fn count(&self) -> usize {
        match self {
            Self::Compare { .. } => 1,
            Self::Cesql(_) | Self::Cel(_) => 0,
            Self::All(terms) | Self::Any(terms) => terms.iter().map(Self::count).sum::<usize>().max(1),
            Self::Not(term) => 1 + term.count(),
        }
    }

    /// How many combinations lie within one another. The comparisons of one dialect are no level.
    fn depth(&self) -> usize {
        match self {
            Self::Compare { .. } | Self::Cesql(_) | Self::Cel(_) => 0,
            Self::All(terms) if terms.iter().all(|term| matches!(term, Self::Compare { .. })) => 0,
            Self::All(terms) | Self::Any(terms) => 1 + terms.iter().map(Self::depth).max().unwrap_or_default(),
            Self::Not(term) => 1 + term.depth(),
        }
    }

    fn has_empty_part(&self) -> bool {
        match self {
            Self::Compare { .. } | Self::Cesql(_) | Self::Cel(_) => false,
            Self::All(terms) | Self::Any(terms) => terms.is_empty() || terms.iter().any(Self::has_empty_part),
            Self::Not(term) => term.has_empty_part(),
        }
    }

    fn attributes(&self) -> Vec<&String> {
        match self {
            Self::Compare { attribute, .. } => vec![attribute],
            Self::Cesql(expression) => expression.program.attributes.iter().collect(),
            Self::Cel(expression) => expression.program.attributes.iter().collect(),
            Self::All(terms) | Self::Any(terms) => terms.iter().flat_map(Self::attributes).collect(),
            Self::Not(term) => term.attributes(),
        }
    }

    fn evaluate(&self, input: &Input) -> Result<bool, EvaluationError> {
        match self {
            Self::Compare { comparison, attribute, value } => Ok(comparison.holds(input.comparable(attribute), value)),
            Self::Cesql(expression) => Ok(expression.program.passes(input)?),
            Self::Cel(expression) => expression.program.passes(input),
            Self::All(terms) => Self::combine(terms, false, input),
            // In Knative an empty list passes, whatever its dialect.
            Self::Any(terms) => Ok(terms.is_empty() || Self::combine(terms, true, input)?),
            Self::Not(term) => term.evaluate(input).map(|passes| !passes),
        }
    }

    /// Gives `decisive` if a term does. Otherwise it gives the first error, or else the opposite.
    fn combine(terms: &[Self], decisive: bool, input: &Input) -> Result<bool, EvaluationError> {
        let mut result = Ok(!decisive);
        for term in terms {
            match term.evaluate(input) {
                Ok(passes) if passes == decisive => return Ok(decisive),
                other => result = result.and(other),
            }
        }
        result
    }
}

impl<P> Clone for Expression<P> {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), program: Arc::clone(&self.program) }
    }
}

impl<P> fmt::Debug for Expression<P> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

impl<P> PartialEq for Expression<P> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<P> Eq for Expression<P> {}

impl Mistake {
    fn at(offset: usize, cause: impl Into<String>) -> Self {
        Self { offset, cause: cause.into() }
    }

    fn too_deep(offset: usize, limit: usize) -> Self {
        Self::at(offset, format!("at most {limit} levels of nesting are allowed"))
    }

    fn unknown_function(offset: usize, name: &str, arguments: usize) -> Self {
        let plural = if arguments == 1 { "" } else { "s" };
        Self::at(offset, format!("there is no function {name:.64} that takes {arguments} argument{plural}"))
    }
}
