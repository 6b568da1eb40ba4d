//! The built binary against a real API server, with the rights that its chart gives it.
//!
//! In `bus`, `backlogs`, `defaults`, `kyma_module`, `options` and `security` it runs beside the `channel` binary. Elsewhere the
//! test plays Knative's part.

mod activation;
mod backlogs;
mod bus;
mod channels;
mod defaults;
mod delivering;
mod incident;
mod kyma_module;
mod mistakes;
mod options;
mod publisher;
mod restore;
mod security;
mod subscriptions;
mod v1alpha2;
mod world;
