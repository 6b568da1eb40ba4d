//! Which members get a staged taint next.

use std::time::Duration;

use jiff::Timestamp;

use super::settings::Settings;

/// A member that lacks a staged taint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WaitingNode<'a> {
    pub(crate) name: &'a str,
    /// Whether it belongs to a batch that has begun.
    pub(crate) is_started: bool,
}

/// What a pool's rollout does now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// No member waits.
    Done,
    Paused,
    /// The next batch is due after this long.
    Wait(Duration),
    /// These members may be drained and tainted.
    Batch(Vec<String>),
}

/// Decides the next step. `waiting` is sorted by name, so that a new leader picks the same batch.
/// `last_batch` is when the last member that no longer waits got its taints.
pub(crate) fn next_step(
    settings: Settings,
    members: usize,
    waiting: &[WaitingNode],
    last_batch: Option<Timestamp>,
    now: Timestamp,
) -> Step {
    if waiting.is_empty() {
        return Step::Done;
    }
    if settings.paused {
        return Step::Paused;
    }
    let name = |node: &WaitingNode| node.name.to_owned();
    let started: Vec<_> = waiting.iter().filter(|node| node.is_started).map(name).collect();
    if !started.is_empty() {
        return Step::Batch(started);
    }
    // A time that lies ahead comes from another clock. One that is far ahead must not stop the rollout.
    let since_last = last_batch.map(|time| now.duration_since(time).unsigned_abs());
    match since_last {
        Some(elapsed) if elapsed < settings.interval => Step::Wait(settings.interval.saturating_sub(elapsed)),
        _ => Step::Batch(waiting.iter().take(settings.batch.of(members)).map(name).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_begins_when_the_last_has_ended_and_the_interval_has_passed() {
        let batch = |names: &str| Step::Batch(names.split(' ').map(str::to_owned).collect());
        let at = |second| Timestamp::from_second(second).unwrap();
        // A star marks a member of a batch that has begun. The time is 100.
        for (annotations, waiting, last_batch, expected) in [
            ("rollout-batch=20%", "", None, Step::Done),
            ("rollout-batch=20%", "a b c", None, batch("a b")),
            ("rollout-batch=20%", "a b* c", Some(99), batch("b")),
            ("rollout-batch=20%", "a b c", Some(90), Step::Wait(Duration::from_secs(20))),
            ("rollout-batch=20%", "a b c", Some(70), batch("a b")),
            ("rollout-batch=20%", "a b c", Some(101), Step::Wait(Duration::from_secs(29))),
            ("rollout-batch=20%", "a b c", Some(9999), batch("a b")),
            ("rollout-batch=1,rollout-interval=0", "a b", Some(100), batch("a")),
            ("rollout-paused=true", "a* b", None, Step::Paused),
        ] {
            let node =
                |word: &'static str| WaitingNode { name: word.trim_end_matches('*'), is_started: word.ends_with('*') };
            let nodes: Vec<_> = waiting.split_whitespace().map(node).collect();
            let step = next_step(Settings::parse(annotations).unwrap(), 10, &nodes, last_batch.map(at), at(100));
            assert_eq!(step, expected, "{annotations}: {waiting}");
        }
    }
}
