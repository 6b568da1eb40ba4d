//! What the control plane and the data plane both read.

pub(crate) mod caches;
mod context;
pub(crate) mod drops;
pub(crate) mod memory_sync;
pub(crate) mod repair;
pub(crate) mod topics;

pub(crate) use self::context::State;
