//! Where events go, and how hard they are tried.

mod address_class;
pub(crate) mod broker_filter;
pub(crate) mod destination;
pub(crate) mod egress;
pub(crate) mod endpoint;
pub(crate) mod failing;
pub(crate) mod flow;
pub(crate) mod given_up;
pub(crate) mod options;
pub(crate) mod retry;
mod service_name;
pub(crate) mod target;
pub(crate) mod token_grant;
