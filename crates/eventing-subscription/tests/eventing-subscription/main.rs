//! The built binary against a real API server, with the rights that its chart gives it.
//!
//! In `bus` it runs beside the `channel` binary. Elsewhere the test plays Knative's part.

mod activation;
mod bus;
mod channels;
mod publisher;
mod subscriptions;
mod world;
