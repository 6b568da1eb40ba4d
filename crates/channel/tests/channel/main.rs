//! The built binary against a real API server and real brokers, with its chart's rights.

mod binder;
mod world;
