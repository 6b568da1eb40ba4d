//! The kinds that we serve, and slim views of Knative's.

pub(crate) mod knative;
pub(crate) mod kyma;
