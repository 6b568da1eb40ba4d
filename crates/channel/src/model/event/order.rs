//! Which events must arrive one after the other.

use std::borrow::Cow;

use super::{Attributes, Event};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    /// Those that have the same value of this attribute.
    ByAttribute(String),
    /// All of them.
    Total,
}

impl Order {
    /// The key within which `event` is ordered. One without a key passes freely.
    pub(crate) fn key<'a>(&self, event: &'a Event) -> Option<Cow<'a, str>> {
        match self {
            Self::ByAttribute(name) => Attributes::of(event).get(name).filter(|key| !key.is_empty()),
            Self::Total => Some("all".into()),
        }
    }
}
