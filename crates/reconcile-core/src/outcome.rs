//! How a reconcile ends, classed by what happens next.

use std::time::Duration;

use crate::{error::ApiError, object::Undecodable};

/// The result of one reconcile.
pub type Outcome = Result<Next, Failure>;

/// When to look at an object again after a reconcile that went well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// When a watch reports a change. Also the answer while waiting for another object.
    OnChange,
    /// After this long, or sooner on a change.
    After(Duration),
}

/// Why a reconcile did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Only an edit can help, so there is no retry.
    #[error("{0}")]
    Invalid(String),
    /// The plan rested on an outdated read. It is made again at once, and is an error only if that goes on.
    #[error("{0}")]
    Stale(String),
    /// It may pass by itself, so it is retried with backoff.
    #[error("{0}")]
    Transient(String),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.is_stale() { Self::Stale(error.to_string()) } else { Self::Transient(error.to_string()) }
    }
}

impl From<&Undecodable> for Failure {
    fn from(error: &Undecodable) -> Self {
        Self::Invalid(error.to_string())
    }
}
