//! Label selectors as kubectl writes them, such as `env=prod,tier in (web,db),!legacy`.

use std::{cmp::Ordering, collections::BTreeSet, str::FromStr};

use kube::core::Expression;
use reconcile_core::labels::{InvalidLabel, check_key, check_value, holds, key_of};

/// Requirements that must all hold. None selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Selector {
    expressions: Vec<Expression>,
    comparisons: Vec<Comparison>,
}

/// `key>7` or `key<7`, for which kube has no expression. A label that is no integer does not match.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Comparison {
    key: String,
    ordering: Ordering,
    bound: i64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidSelector {
    #[error(
        "cannot read {0:?}: expected key, !key, key=value, key!=value, key in (a,b), key notin (a,b), key>1 or key<1"
    )]
    Syntax(String),
    #[error("a comma must have a requirement on each side")]
    StrayComma,
    #[error(transparent)]
    Label(#[from] InvalidLabel),
}

impl Selector {
    pub(crate) fn new(expressions: Vec<Expression>) -> Result<Self, InvalidSelector> {
        for expression in &expressions {
            check_key(key_of(expression))?;
            match expression {
                Expression::Equal(_, value) | Expression::NotEqual(_, value) => check_value(value)?,
                Expression::In(_, values) | Expression::NotIn(_, values) => {
                    values.iter().try_for_each(|value| check_value(value))?;
                }
                Expression::Exists(_) | Expression::DoesNotExist(_) => {}
            }
        }
        Ok(Self { expressions, comparisons: Vec::new() })
    }

    /// The label keys that it looks at.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.expressions.iter().map(key_of).chain(self.comparisons.iter().map(|comparison| comparison.key.as_str()))
    }

    /// Whether it selects a Node whose labels `value_of` gives.
    pub(crate) fn matches<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        let compares = |Comparison { key, ordering, bound }: &Comparison| {
            value_of(key).and_then(|value| value.parse::<i64>().ok()).is_some_and(|value| value.cmp(bound) == *ordering)
        };
        self.expressions.iter().all(|expression| holds(expression, &value_of)) && self.comparisons.iter().all(compares)
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        let (mut expressions, mut comparisons) = (Vec::new(), Vec::new());
        for part in parts.map(str::trim) {
            let unreadable = || InvalidSelector::Syntax(part.to_owned());
            if part.is_empty() {
                return Err(InvalidSelector::StrayComma);
            } else if let Some((key, bound)) = part.split_once(['<', '>']) {
                let (key, bound) = (key.trim().to_owned(), bound.trim());
                check_key(&key)?;
                let number = check_value(bound).ok().and_then(|()| bound.parse().ok()).ok_or_else(unreadable)?;
                let ordering = if part.contains('<') { Ordering::Less } else { Ordering::Greater };
                comparisons.push(Comparison { key, ordering, bound: number });
            } else {
                expressions.push(expression(part).ok_or_else(unreadable)?);
            }
        }
        Ok(Self { comparisons, ..Self::new(expressions)? })
    }
}

fn expression(text: &str) -> Option<Expression> {
    let word = |text: &str| text.trim().to_owned();
    if let Some((head, list)) = text.split_once('(') {
        let values: BTreeSet<_> = list.strip_suffix(')')?.split(',').map(word).collect();
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => Some(Expression::In(word(key), values)),
            [key, "notin"] => Some(Expression::NotIn(word(key), values)),
            _ => None,
        };
    }
    if let Some((key, value)) = text.split_once("!=") {
        Some(Expression::NotEqual(word(key), word(value)))
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        Some(Expression::Equal(word(key), word(value)))
    } else if let Some(key) = text.strip_prefix('!') {
        Some(Expression::DoesNotExist(word(key)))
    } else {
        (!text.contains(char::is_whitespace)).then(|| Expression::Exists(word(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::pairs;

    #[test]
    fn every_form_of_requirement_selects_as_in_kubectl() {
        let labels = pairs("env=prod,role=,cores=8");
        for (text, selected) in [
            ("", true),
            ("env=prod", true),
            (" env == prod , role ", true),
            ("role=", true),
            ("tier=", false),
            ("env!=prod", false),
            ("tier!=web", true),
            ("env in (dev, prod),!tier", true),
            ("env in(dev)", false),
            ("env notin (dev,prod)", false),
            ("tier notin (web)", true),
            ("!role", false),
            ("cores>4,cores < 10", true),
            ("cores>8", false),
            ("env>0", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(|key| labels.get(key).map(String::as_str)), selected, "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused_with_the_part_at_fault() {
        for (text, part) in [
            ("a in (b", "a in (b"),
            ("x,a of (b)", "a of (b)"),
            ("a in b", "a in b"),
            ("a=b c", "b c"),
            ("a>=1", "a>=1"),
        ] {
            let error = text.parse::<Selector>().unwrap_err().to_string();
            assert!(error.contains(&format!("{part:?}")), "{text}: {error}");
        }
    }
}
