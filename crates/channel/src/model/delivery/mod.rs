//! Where events go, and how hard they are tried.

mod address_class;
pub(crate) mod broker_filter;
pub(crate) mod budget;
pub(crate) mod destination;
pub(crate) mod done;
pub(crate) mod egress;
pub(crate) mod endpoint;
pub(crate) mod failing;
pub(crate) mod flow;
pub(crate) mod given_up;
pub(crate) mod options;
pub(crate) mod retry;
pub(crate) mod scheduler;
mod service_name;
pub(crate) mod source;
pub(crate) mod target;
pub(crate) mod token_grant;
pub(crate) mod webhook;
