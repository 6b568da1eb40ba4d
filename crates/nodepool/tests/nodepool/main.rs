//! The built binary on a real API server, with the rights that its chart gives it.

mod crd;
mod faults;
mod fixture;
mod history;
mod membership;
mod status;
mod takeover;
