//! The built binary against a real API server and real brokers, with its chart's rights.

mod backlogs;
mod batches;
mod binder;
mod channels;
mod commands;
mod defaults;
mod delivery;
mod destinations;
mod drain;
mod flow;
mod incident;
mod ingress;
mod jetstream;
mod knative;
mod limits;
mod loss;
mod on_emulator;
mod operator;
mod options;
mod order;
mod relists;
mod restore;
mod security;
mod topics;
mod trouble;
mod world;
