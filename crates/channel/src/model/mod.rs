//! Values and rules. Nothing here does I/O or reads a cache.

pub(crate) mod access;
pub(crate) mod delivery;
pub(crate) mod event;
pub(crate) mod expiring_map;
#[cfg(test)]
mod fuzz;
pub(crate) mod rate_limit;
pub(crate) mod storage;
