//! A queue for each ordering key, in which every event waits for the one before it.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// It keeps only the keys that have events, and those by their hash. Two keys with one hash merely share a queue.
#[derive(Default)]
pub(super) struct KeyQueues {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The number of each key's last event, and the signal that it is done.
    last: HashMap<u64, (u64, oneshot::Receiver<()>)>,
    count: u64,
}

/// An event's place in its queue. If it is dropped unfinished, no later event of its key gets a turn.
pub(super) struct Turn {
    queues: Arc<KeyQueues>,
    key: u64,
    number: u64,
    previous: Option<oneshot::Receiver<()>>,
    done: oneshot::Sender<()>,
}

/// An earlier event of the key has gone back to the broker, so this one must too.
pub(super) struct Abandoned;

impl KeyQueues {
    pub(super) fn push(self: &Arc<Self>, key: &str) -> Turn {
        let (key, (done, signal)) = (self.hasher.hash_one(key), oneshot::channel());
        let mut state = self.state.lock();
        state.count += 1;
        let number = state.count;
        let previous = state.last.insert(key, (number, signal)).map(|(_, previous)| previous);
        Turn { queues: Arc::clone(self), key, number, previous, done }
    }
}

impl Turn {
    /// Waits until the earlier events of the key are finished. It may be cancelled, and called again after `Ok`.
    pub(super) async fn wait(&mut self) -> Result<(), Abandoned> {
        if let Some(previous) = &mut self.previous {
            previous.await.map_err(|_| Abandoned)?;
            self.previous = None;
        }
        Ok(())
    }

    pub(super) fn finish(self) {
        let mut state = self.queues.state.lock();
        if state.last.get(&self.key).is_some_and(|&(last, _)| last == self.number) {
            state.last.remove(&self.key);
        }
        let _none_may_follow = self.done.send(());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn has_come(turn: &mut Turn) -> Option<bool> {
        turn.wait().now_or_never().map(|result| result.is_ok())
    }

    #[test]
    fn only_the_head_of_each_key_may_go_and_an_empty_queue_is_forgotten() {
        let queues = Arc::<KeyQueues>::default();
        let mut turns = ["a", "a", "b"].map(|key| queues.push(key));
        assert_eq!(turns.each_mut().map(has_come), [Some(true), None, Some(true)]);

        let [first, mut second, other] = turns;
        first.finish();
        let mut third = queues.push("a");
        assert_eq!([has_come(&mut second), has_come(&mut third)], [Some(true), None]);

        [second, third, other].into_iter().for_each(Turn::finish);
        assert!(queues.state.lock().last.is_empty());
    }

    #[test]
    fn nothing_overtakes_an_event_that_was_given_back() {
        let queues = Arc::<KeyQueues>::default();
        drop(queues.push("a"));
        assert_eq!(has_come(&mut queues.push("a")), Some(false));
    }
}
