//! Label selectors as kubectl writes them, such as `env=prod,tier in (web,db),!legacy`.

use std::{collections::BTreeSet, str::FromStr};

use kube::core::Expression;
use reconcile_core::labels::{InvalidLabel, check_key, check_value, holds, key_of};

/// Requirements that must all hold. None selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Selector(Vec<Expression>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidSelector {
    #[error("cannot read {0:?}: expected key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)")]
    Syntax(String),
    #[error(transparent)]
    Label(#[from] InvalidLabel),
}

impl Selector {
    pub(crate) fn new(requirements: impl IntoIterator<Item = Expression>) -> Result<Self, InvalidSelector> {
        let requirements: Vec<_> = requirements.into_iter().collect();
        for requirement in &requirements {
            check_key(key_of(requirement))?;
            match requirement {
                Expression::Equal(_, value) | Expression::NotEqual(_, value) => check_value(value)?,
                Expression::In(_, values) | Expression::NotIn(_, values) => {
                    values.iter().try_for_each(|value| check_value(value))?;
                }
                Expression::Exists(_) | Expression::DoesNotExist(_) => {}
            }
        }
        Ok(Self(requirements))
    }

    /// The label keys that it looks at.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(key_of)
    }

    /// Whether it selects a Node whose labels `value_of` gives.
    pub(crate) fn matches<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| holds(requirement, &value_of))
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        let parts = parts.map(str::trim).filter(|part| !part.is_empty());
        let parsed = parts.map(|part| requirement(part).ok_or_else(|| InvalidSelector::Syntax(part.to_owned())));
        Self::new(parsed.collect::<Result<Vec<_>, _>>()?)
    }
}

fn requirement(text: &str) -> Option<Expression> {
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
        let labels = pairs("env=prod,role=");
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
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(|key| labels.get(key).map(String::as_str)), selected, "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused_with_the_part_at_fault() {
        for (text, part) in
            [("a in (b", "a in (b"), ("x,a of (b)", "a of (b)"), ("a in b", "a in b"), ("a=b c", "b c"), ("a>1", "a>1")]
        {
            let error = text.parse::<Selector>().unwrap_err().to_string();
            assert!(error.contains(&format!("{part:?}")), "{text}: {error}");
        }
    }
}
