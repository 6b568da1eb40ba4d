//! The built binary against a real API server and real brokers, with its chart's rights.

mod binder;
mod channels;
mod commands;
mod delivery;
mod ingress;
mod jetstream;
mod knative;
mod loss;
mod on_emulator;
mod relists;
mod topics;
mod world;
