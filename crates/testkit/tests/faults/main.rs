//! Each controller's scenario, run clean and then under faults. See `docs/reliability.md`.
//!
//! ```text
//! test ------------------> API server <---- proxy, with faults <---- the built binary
//!   `<-- a history of every object --'
//! ```
//!
//! `QUINTET_FAULTS=all` runs every fault at every position, and `QUINTET_FAULTS=Crash,Outage` those
//! that it names. Without it, each short fault runs once, at a position that `QUINTET_FAULTS_SEED` picks.

#[cfg(target_os = "linux")]
mod disk;
mod fault;
mod harness;
#[cfg(target_os = "linux")]
mod limits;
mod scenario;

use testkit::Result;

#[tokio::test]
async fn channel_survives_faults() -> Result {
    harness::examine(scenario::channel::scenario()).await
}

#[tokio::test]
async fn channel_survives_faults_on_jetstream() -> Result {
    harness::examine(scenario::Scenario { on_jetstream: true, ..scenario::channel::scenario() }).await
}

#[tokio::test]
async fn eventing_subscription_survives_faults() -> Result {
    harness::examine(scenario::eventing_subscription::scenario()).await
}

#[tokio::test]
async fn nodelabeler_survives_faults() -> Result {
    harness::examine(scenario::nodelabeler::scenario()).await
}

#[tokio::test]
async fn nodepool_survives_faults() -> Result {
    harness::examine(scenario::nodepool::scenario()).await
}

#[tokio::test]
async fn partitionset_survives_faults() -> Result {
    harness::examine(scenario::partitionset::scenario()).await
}
