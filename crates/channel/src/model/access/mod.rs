//! Where events come in, and who may send them.

pub(crate) mod features;
pub(crate) mod ingress_url;
pub(crate) mod policy;
