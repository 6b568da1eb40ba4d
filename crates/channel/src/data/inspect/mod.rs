//! `channel inspect`: asks the running controller about one Channel, over a Unix socket.
//!
//! A connection carries one [`Request`] and one answer, each as JSON up to the end of the stream.

mod client;
mod report;
mod server;
mod table;

use serde::{Deserialize, Serialize};

pub(crate) use self::client::InspectArgs;
pub(super) use self::server::Server;

#[derive(Serialize, Deserialize)]
struct Request {
    namespace: String,
    channel: String,
    /// The subscriber whose parked events are wanted, and how many of them.
    parked: Option<(String, usize)>,
}
