//! The error of reading a configuration.

use std::fmt;

/// What is wrong with the configuration, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    pub(super) fn at(line: u64, message: impl fmt::Display) -> Self {
        Self(format!("line {line}: {message}"))
    }
}
