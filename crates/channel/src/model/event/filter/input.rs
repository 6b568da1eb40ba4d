//! One event as a list of filters sees it, and the work that the list may still spend on it.

use std::{
    borrow::Cow,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use ::cel::common::value::Val;

use super::EvaluationError;
use crate::model::event::{Attributes, Event, comparable};

/// How many bytes of text count as one step.
pub(super) const BYTES_PER_STEP: usize = 16;
/// A larger event gets more steps, as its data takes more to read.
const STEPS_PER_EVENT_BYTE: usize = 4;
const MAX_STEPS: usize = 500_000;

/// An event's data as CEL's values. It is `None` if the data is no JSON.
pub(super) type Data = Result<Option<Box<dyn Val>>, EvaluationError>;

/// Nothing is decoded before a filter asks for it, and nothing twice.
pub(super) struct Input<'a> {
    pub attributes: Attributes<'a>,
    /// The attributes that the list names, in order, and their values.
    names: &'a [String],
    decoded: Vec<OnceLock<Option<Attribute<'a>>>>,
    pub data: OnceLock<Data>,
    steps: usize,
    budget: OnceLock<Arc<Budget>>,
}

#[derive(Clone)]
struct Attribute<'a> {
    text: Cow<'a, str>,
    /// The form that `exact`, `prefix` and `suffix` compare, where that is another.
    comparable: Option<String>,
}

impl<'a> Input<'a> {
    pub(super) fn new(event: &'a Event, names: &'a [String], base_steps: usize) -> Self {
        Self {
            attributes: Attributes::of(event),
            names,
            decoded: vec![OnceLock::new(); names.len()],
            data: OnceLock::new(),
            steps: MAX_STEPS.min(base_steps + event.size() * STEPS_PER_EVENT_BYTE),
            budget: OnceLock::new(),
        }
    }

    /// An attribute as an expression sees it.
    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        self.find(name).map(|attribute| &*attribute.text)
    }

    /// An attribute in the form that is the same in both formats.
    pub(super) fn comparable(&self, name: &str) -> Option<&str> {
        self.find(name).map(|attribute| attribute.comparable.as_deref().unwrap_or(&attribute.text))
    }

    fn find(&self, name: &str) -> Option<&Attribute<'a>> {
        let index = self.names.binary_search_by(|known| known.as_str().cmp(name)).ok()?;
        let decode = || {
            let text = self.attributes.text(name)?;
            Some(Attribute { comparable: self.attributes.is_structured().then(|| comparable(&text)), text })
        };
        self.decoded[index].get_or_init(decode).as_ref()
    }

    pub(super) fn budget(&self) -> &Arc<Budget> {
        self.budget.get_or_init(|| Arc::new(Budget(AtomicUsize::new(self.steps))))
    }
}

/// The steps that are left. Work is counted and not timed, so that an event always gets the same answer.
pub(super) struct Budget(AtomicUsize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OverBudget;

impl Budget {
    /// Once this has failed, it always does.
    pub(super) fn spend(&self, steps: usize) -> Result<(), OverBudget> {
        let left = self.0.load(Relaxed).saturating_sub(steps);
        self.0.store(left, Relaxed);
        if left == 0 { Err(OverBudget) } else { Ok(()) }
    }
}

impl From<OverBudget> for EvaluationError {
    fn from(_: OverBudget) -> Self {
        Self("the filters take too many steps for this event".to_owned())
    }
}
