//! The three types, their casts, and the errors.

use std::borrow::Cow;

use crate::model::event::filter::input::OverBudget;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value<'a> {
    Boolean(bool),
    Integer(i32),
    String(Cow<'a, str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Boolean,
    Integer,
    String,
}

/// The standard's kinds of error, and one of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Error {
    Math,
    Cast,
    MissingAttribute,
    MissingFunction,
    FunctionEvaluation,
    OverBudget,
}

impl From<OverBudget> for Error {
    fn from(_: OverBudget) -> Self {
        Self::OverBudget
    }
}

impl Value<'_> {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Boolean(_) => Kind::Boolean,
            Self::Integer(_) => Kind::Integer,
            Self::String(_) => Kind::String,
        }
    }

    pub(super) fn boolean(&self) -> Result<bool, Error> {
        match self {
            Self::Boolean(value) => Ok(*value),
            Self::Integer(value) => Ok(*value != 0),
            Self::String(text) if text.eq_ignore_ascii_case("true") => Ok(true),
            Self::String(text) if text.eq_ignore_ascii_case("false") => Ok(false),
            Self::String(_) => Err(Error::Cast),
        }
    }

    pub(super) fn integer(&self) -> Result<i32, Error> {
        match self {
            Self::Boolean(value) => Ok((*value).into()),
            Self::Integer(value) => Ok(*value),
            Self::String(text) => text.parse().map_err(|_| Error::Cast),
        }
    }

    pub(super) fn string(&self) -> Cow<'_, str> {
        match self {
            Self::Boolean(value) => value.to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::String(text) => text.as_ref().into(),
        }
    }

    /// Whether `other` equals this value once it is cast to this one's type.
    pub(super) fn equals(&self, other: &Value) -> Result<bool, Error> {
        Ok(match self {
            Self::Boolean(value) => *value == other.boolean()?,
            Self::Integer(value) => *value == other.integer()?,
            Self::String(text) => *text == other.string(),
        })
    }
}
