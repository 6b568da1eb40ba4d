//! Watches, queues and reconciles.

pub mod cache;
pub mod contest;
pub(crate) mod events;
pub(crate) mod keyed_lock;
pub(crate) mod metrics;
pub(crate) mod queue;
pub(crate) mod runner;
pub(crate) mod tasks;
pub mod trace;
