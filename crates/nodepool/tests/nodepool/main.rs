//! The built binary on a real API server, with the rights that its chart gives it.

mod admission;
mod commands;
mod crd;
mod drain;
mod faults;
mod fixture;
mod fleet;
mod history;
mod kubernetes;
mod membership;
mod plan;
mod rollout;
mod status;
mod takeover;
mod workloads;
