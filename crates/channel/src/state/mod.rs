//! What the control plane and the data plane both read.

pub(crate) mod caches;
mod context;
pub(crate) mod drops;
pub(crate) mod given_up;
pub(crate) mod labels;
pub(crate) mod memory_sync;
pub(crate) mod repair;
mod space;
pub(crate) mod topics;
pub(crate) mod webhooks;

pub(crate) use self::context::State;
