//! The two reconcilers. Each observes, plans, applies and reports.

mod confirm;
mod context;
pub(crate) mod node;
pub(crate) mod pool;
mod rollout;
mod survey;
mod turn;

pub(crate) use self::context::Context;
