//! Values and rules. Nothing here does I/O or reads a cache.

pub(crate) mod metadata;
pub(crate) mod precedence;
pub(crate) mod settings;
pub(crate) mod sink;
pub(crate) mod target;
