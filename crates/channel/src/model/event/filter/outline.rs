//! Rules events out by the attributes that most filters compare, which are read once for all subscribers.

use std::{borrow::Cow, cell::OnceCell};

use super::{Filters, Term};
use crate::model::event::{Attributes, Event};

const NAMES: [&str; 3] = ["type", "source", "subject"];

/// An event's type, source and subject. They are read when a filter first asks for one.
pub(crate) struct Outline<'a> {
    event: &'a Event,
    values: OnceCell<[Option<Cow<'a, str>>; NAMES.len()]>,
}

impl<'a> Outline<'a> {
    pub(crate) fn of(event: &'a Event) -> Self {
        Self { event, values: OnceCell::new() }
    }

    fn get(&self, index: usize) -> Option<&str> {
        let read = || {
            let attributes = Attributes::of(self.event);
            NAMES.map(|name| attributes.get(name))
        };
        self.values.get_or_init(read)[index].as_deref()
    }
}

impl Filters {
    /// Whether its outline alone shows that an event fails.
    pub(crate) fn rule_out(&self, outline: &Outline) -> bool {
        self.terms.iter().any(|term| term.rules_out(outline))
    }
}

impl Term {
    fn rules_out(&self, outline: &Outline) -> bool {
        match self {
            Self::Compare { comparison, attribute, value } => {
                let index = NAMES.iter().position(|name| name == attribute);
                index.is_some_and(|index| !comparison.holds(outline.get(index), value))
            }
            Self::All(terms) => terms.iter().any(|term| term.rules_out(outline)),
            Self::Any(terms) => !terms.is_empty() && terms.iter().all(|term| term.rules_out(outline)),
            Self::Cesql(_) | Self::Cel(_) | Self::Not(_) => false,
        }
    }
}
