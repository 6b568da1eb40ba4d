//! Counts how often an event has been passed on to a channel, so that a loop of replies or dead letters ends.

use super::Event;

/// The header that carries the count. Knative's channels and ours pass on every header with this prefix.
pub(crate) const HEADER: &str = "knative-quintet-hops";
pub(crate) const MAX: u32 = 255;

pub(crate) fn of(event: &Event) -> u32 {
    let count = event.headers().find(|&(name, _)| name == HEADER);
    count.and_then(|(_, count)| count.parse().ok()).unwrap_or_default()
}
