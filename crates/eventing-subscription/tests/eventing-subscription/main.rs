//! The built binary against a real API server, with the rights that its chart gives it.
//!
//! In `bus` it runs beside the `channel` binary. Elsewhere the test plays Knative's part.

mod activation;
mod backlogs;
mod bus;
mod channels;
mod delivering;
mod mistakes;
mod publisher;
mod restore;
mod subscriptions;
mod world;
