//! The built `partitionset` on a real API server, with the rights that its chart gives it.

mod chart;
mod deletion;
mod faults;
mod fleet;
mod kcp;
mod lifecycle;
mod nodes;
mod selectors;
