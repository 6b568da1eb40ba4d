//! The kinds that we serve, and slim views of Knative's.

pub(crate) mod knative;
pub(crate) mod kyma;
pub(crate) mod v1alpha1;
mod v1alpha2;
