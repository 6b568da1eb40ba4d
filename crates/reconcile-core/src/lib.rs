//! What the Quintet controllers share. It knows no controller's types.
//!
//! ```text
//! Source --watch--> Cache --follow--> Queue --leader only--> reconcile(key) --> Outcome
//!                     ^                                           |
//!                     +------------- guarded writes --------------+
//! ```
//!
//! A [`Service`] owns the process: flags, logs, probes, metrics, the Lease and shutdown. A
//! controller asks it for [`Cache`]s and a [`Queue`], and hands it one async function.

pub mod backoff;
pub mod cache;
pub mod condition;
pub mod contest;
pub mod crd;
pub mod labels;
mod object;
mod outcome;
mod packed;
pub mod preview;
mod queue;
pub mod service;

pub use cache::{ApiError, Cache, Index, Source};
pub use object::{Ignored, Key, Meta, Object, Undecodable};
pub use outcome::{Failure, Next, Outcome};
pub use packed::PackedMap;
pub use queue::Queue;
pub use service::{Events, Notice, Service, ServiceArgs};
