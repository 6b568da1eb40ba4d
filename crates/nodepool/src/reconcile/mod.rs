//! The two reconcilers. Each observes, plans, applies and reports.

pub(crate) mod node;
pub(crate) mod pool;
