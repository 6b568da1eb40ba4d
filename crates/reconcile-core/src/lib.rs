//! What the Quintet controllers share. It knows no controller's types.
//!
//! Without features it has only values and rules: objects, owners, conditions, labels and backoff.
//!
//! | Feature | Adds |
//! |---|---|
//! | `runtime` | Caches, the work queue, Events and metrics |
//! | `service` | The process: flags, logs, probes, the HTTP server, the Lease, shutdown, and its entry point in `cli` |
//! | `tls` | A server certificate that follows its files, and the switches of a server that takes events |
//! | `plan` | The manifest files that `plan` reads, its output, and the rules that the controllers of Nodes share |

pub mod backoff;
#[cfg(feature = "plan")]
pub mod batch;
#[cfg(feature = "service")]
pub mod cli;
pub mod condition;
pub mod crd;
mod error;
pub mod labels;
mod object;
mod outcome;
mod packed;
#[cfg(feature = "plan")]
pub mod reserved;
#[cfg(feature = "runtime")]
pub mod runtime;
#[cfg(feature = "service")]
pub mod service;

pub use error::ApiError;
pub use object::{Ignored, Key, Meta, Object, Undecodable};
pub use outcome::{Failure, Next, Outcome};
pub use packed::PackedMap;
