//! Watches, queues and reconciles.

pub(crate) mod cache;
pub mod contest;
pub(crate) mod events;
pub(crate) mod keyed_lock;
pub(crate) mod metrics;
pub(crate) mod queue;
pub(crate) mod runner;
pub(crate) mod tasks;
pub mod trace;

use std::time::Duration;

pub use self::{
    cache::{Cache, Index, Part, Source},
    events::{Events, Notice},
    keyed_lock::KeyedLock,
    metrics::{Counters, Labels, Metrics},
    queue::Queue,
    tasks::Tasks,
};

/// Gives `call` a deadline, past which it fails as a call without an answer does.
pub(crate) async fn within<T>(deadline: Duration, call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(deadline, call).await.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
}
