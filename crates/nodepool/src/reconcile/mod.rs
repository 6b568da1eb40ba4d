//! The two reconcilers. Each observes, plans, applies and reports.

mod confirm;
mod context;
pub(crate) mod node;
pub(crate) mod pool;

pub(crate) use self::context::Context;
