//! `channel inspect` and `channel events`: ask the running controller over a Unix socket, and change nothing.

mod answering;
mod client;
mod commands;
mod overview;
mod protocol;
mod scope;
mod search;
mod server;
mod table;

pub(crate) use self::commands::{EventsArgs, InspectArgs};
pub(super) use self::server::Server;
