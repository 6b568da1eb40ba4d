//! Where events go, and how hard they are tried.

pub(crate) mod broker_filter;
pub(crate) mod destination;
pub(crate) mod egress;
pub(crate) mod endpoint;
pub(crate) mod failing;
pub(crate) mod flow;
pub(crate) mod options;
pub(crate) mod retry;
pub(crate) mod target;
pub(crate) mod token_grant;
