//! What the reconcilers and the publisher both read.

pub(crate) mod bus;
pub(crate) mod metrics;
mod topic_aliases;
