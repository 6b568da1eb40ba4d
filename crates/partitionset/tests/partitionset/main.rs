//! The built `partitionset` on a real API server, with the rights that its chart gives it.

mod chart;
mod contention;
mod deletion;
mod faults;
mod fleet;
mod grace;
mod health;
mod kcp;
mod lifecycle;
mod nodes;
mod preview;
mod restore;
mod selectors;
mod workspaces;
