//! Values and rules. Nothing here does I/O or reads a cache.

pub(crate) mod access;
pub(crate) mod backlogs;
pub(crate) mod broker;
pub(crate) mod broker_filter;
pub(crate) mod broker_id;
pub(crate) mod child;
pub(crate) mod destination;
pub(crate) mod egress;
pub(crate) mod endpoint;
pub(crate) mod event;
pub(crate) mod expiring_map;
pub(crate) mod failing;
pub(crate) mod features;
pub(crate) mod filter;
pub(crate) mod flow;
#[cfg(test)]
mod fuzz;
pub(crate) mod hops;
pub(crate) mod ingress_url;
pub(crate) mod options;
pub(crate) mod order;
pub(crate) mod parked;
pub(crate) mod placement;
pub(crate) mod rate_limit;
pub(crate) mod retry;
pub(crate) mod size;
pub(crate) mod target;
pub(crate) mod token_grant;
