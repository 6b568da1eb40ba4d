//! What the Quintet controllers share. It knows no controller's types.
//!
//! A [`Service`] owns the process: flags, logs, probes, metrics, the Lease and shutdown. A
//! controller asks it for [`Cache`]s and a [`Queue`], and hands it one async function.

pub mod backoff;
mod cli;
pub mod condition;
pub mod crd;
mod error;
pub mod labels;
mod object;
mod outcome;
mod owner;
mod packed;
pub mod reserved;
mod runtime;
pub mod service;

pub use cli::{manifests, preview};
pub use error::ApiError;
pub use object::{Ignored, Key, Meta, Object, Undecodable};
pub use outcome::{Failure, Next, Outcome};
pub use packed::PackedMap;
pub use runtime::cache::{self, Cache, Index, Source};
pub use runtime::events::{Events, Notice};
pub use runtime::{contest, keyed_lock::KeyedLock, queue::Queue};
pub use service::{Service, ServiceArgs};
