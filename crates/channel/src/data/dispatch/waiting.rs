//! One subscriber's events that wait for a retry or for a request permit, oldest first.

use std::{collections::BTreeMap, ops::Bound, time::SystemTime};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

/// Who a request goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The transformer if there is one, else the sink.
    Subscriber,
    /// The sink behind a transformer.
    Reply,
    DeadLetter,
}

impl Stage {
    pub(super) const ALL: [Self; 3] = [Self::Subscriber, Self::Reply, Self::DeadLetter];
}

/// Why a wait was ended early.
pub(super) enum Wake {
    /// The event is to be tried now.
    Retry,
    /// The event is to be given up. It counts as being shed until the token is dropped.
    Shed(TaskTrackerToken),
}

/// When an event was published, and a number that tells events of the same time apart.
type Position = (SystemTime, u64);

#[derive(Default)]
pub(super) struct Waiting {
    state: Mutex<State>,
    shedding: TaskTracker,
}

#[derive(Default)]
struct State {
    events: BTreeMap<Position, Entry>,
    count: u64,
    /// Where the next search for a probe begins.
    next_probe: Option<Position>,
    /// How many events are still to be shed, beyond those that were waiting.
    to_shed: usize,
}

struct Entry {
    /// The stage whose probes and recovery may end this wait, if any may.
    woken_with: Option<Stage>,
    size: usize,
    waker: oneshot::Sender<Wake>,
}

/// Takes an event off the list when its wait ends for whatever reason.
struct Listed<'a>(&'a Waiting, Position);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.state.lock().events.remove(&self.1);
    }
}

impl Waiting {
    /// Lists an event until it is woken, or until the future is dropped.
    pub(super) async fn wait(&self, published: SystemTime, size: usize, woken_with: Option<Stage>) -> Wake {
        let (sender, woken) = oneshot::channel();
        let _listed = {
            let mut state = self.state.lock();
            state.count += 1;
            let position = (published, state.count);
            state.events.insert(position, Entry { woken_with, size, waker: sender });
            Listed(self, position)
        };
        woken.await.unwrap_or(Wake::Retry)
    }

    /// When the oldest waiting event was published.
    pub(super) fn oldest(&self) -> Option<SystemTime> {
        self.state.lock().events.first_key_value().map(|(&(published, _), _)| published)
    }

    /// Wakes one event as a probe, and returns its size. Each call takes the next, so that an event which always
    /// fails hides no recovery.
    pub(super) fn wake_one(&self, destination: Stage) -> Option<usize> {
        let mut state = self.state.lock();
        let start = state.next_probe.map_or(Bound::Unbounded, Bound::Included);
        let in_turn = state.events.range((start, Bound::Unbounded)).chain(&state.events);
        let mut candidates =
            in_turn.filter(|(_, entry)| entry.woken_with == Some(destination)).map(|(&position, _)| position);
        let position = candidates.next()?;
        state.next_probe = candidates.next();
        // Dropping an entry's waker wakes it for a retry.
        state.events.remove(&position).map(|entry| entry.size)
    }

    /// Wakes the events of a destination that has returned, and sheds no more.
    pub(super) fn wake_all(&self, destination: Stage) {
        let mut state = self.state.lock();
        state.events.retain(|_, entry| entry.woken_with != Some(destination));
        state.to_shed = 0;
    }

    /// Has `count` events shed, those that are being shed already included. It replaces the last call's number.
    pub(super) fn shed(&self, count: usize) {
        let mut state = self.state.lock();
        state.to_shed = count.saturating_sub(self.shedding.len());
        while state.to_shed > 0
            && let Some((_, entry)) = state.events.pop_first()
        {
            if entry.waker.send(Wake::Shed(self.shedding.token())).is_ok() {
                state.to_shed -= 1;
            }
        }
    }

    /// A token for an event that was not waiting, if more are to be shed than were.
    pub(super) fn try_shed(&self) -> Option<TaskTrackerToken> {
        let mut state = self.state.lock();
        state.to_shed = state.to_shed.checked_sub(1)?;
        Some(self.shedding.token())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, future::BoxFuture};

    use super::*;

    fn list(waiting: &Waiting, second: u64, woken_with: Option<Stage>) -> BoxFuture<'_, Wake> {
        let mut wait = waiting.wait(SystemTime::UNIX_EPOCH + Duration::from_secs(second), 0, woken_with).boxed();
        assert!((&mut wait).now_or_never().is_none());
        wait
    }

    #[test]
    fn probes_take_turns_among_the_events_that_may_be_woken() {
        let waiting = Waiting::default();
        let [mut fixed, mut first, mut second] =
            [(1, None), (2, Some(Stage::Subscriber)), (3, Some(Stage::Subscriber))]
                .map(|(second, stage)| list(&waiting, second, stage));

        waiting.wake_one(Stage::Subscriber);
        assert!(matches!((&mut first).now_or_never(), Some(Wake::Retry)));
        let mut first = list(&waiting, 2, Some(Stage::Subscriber));
        waiting.wake_one(Stage::Subscriber);
        assert!((&mut second).now_or_never().is_some() && (&mut first).now_or_never().is_none());

        waiting.wake_all(Stage::Subscriber);
        assert!(first.now_or_never().is_some() && (&mut fixed).now_or_never().is_none());
        drop(fixed);
        assert_eq!(waiting.oldest(), None);
    }

    #[test]
    fn the_oldest_are_shed_first_and_those_under_way_count() {
        let waiting = Waiting::default();
        let [mut newer, older] = [2, 1].map(|second| list(&waiting, second, None));

        waiting.shed(1);
        let under_way = older.now_or_never();
        assert!(matches!(under_way, Some(Wake::Shed(_))));
        waiting.shed(1);
        assert!((&mut newer).now_or_never().is_none());

        waiting.shed(3);
        assert_eq!([(); 2].map(|()| waiting.try_shed().is_some()), [true, false]);
    }
}
