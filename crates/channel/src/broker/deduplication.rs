//! The fingerprints that the brokers in this process remember, to leave out repeats.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    time::{Duration, SystemTime},
};

use crate::model::event::fingerprint::Fingerprint;

/// The most fingerprints of all topics together. They take about 40 MiB.
const CAPACITY: usize = 400_000;
/// Past the capacity, the topic with the most forgets one in this many, so that the search for it is rare.
const FORGET_ONE_IN: usize = 16;

/// The fingerprints within the window of each topic. A topic is known by a number that is never used again.
#[derive(Default)]
pub(super) struct Deduplicator {
    topics: BTreeMap<u64, Window>,
    len: usize,
}

/// Is told of each topic and time whose fingerprints are forgotten.
pub(super) type OnForget<'a> = &'a mut dyn FnMut(u64, SystemTime);

#[derive(Default)]
struct Window {
    length: Duration,
    known: HashSet<Fingerprint>,
    /// The same fingerprints, each with the time when its event was stored.
    oldest_first: VecDeque<(SystemTime, Fingerprint)>,
}

impl Deduplicator {
    /// Whether `topic` has stored an event with this fingerprint within `length` before `now`.
    pub(super) fn is_repeat(
        &mut self,
        topic: u64,
        fingerprint: Fingerprint,
        length: Duration,
        now: SystemTime,
        on_forget: OnForget<'_>,
    ) -> bool {
        let Some(window) = self.topics.get_mut(&topic) else { return false };
        window.length = length;
        self.len -= window.forget(0, now, |time| on_forget(topic, time));
        window.known.contains(&fingerprint)
    }

    /// Remembers an event that was stored at `time`.
    pub(super) fn insert(&mut self, topic: u64, fingerprint: Fingerprint, length: Duration, time: SystemTime) {
        let window = self.topics.entry(topic).or_default();
        window.length = length;
        window.known.insert(fingerprint);
        window.oldest_first.push_back((time, fingerprint));
        self.len += 1;
    }

    /// Forgets what is over the capacity. The topic with the most gives way, so a busy one costs a quiet one nothing.
    pub(super) fn trim(&mut self, now: SystemTime, on_forget: OnForget<'_>) {
        if self.len > CAPACITY {
            self.expire(now, on_forget);
        }
        while self.len > CAPACITY
            && let Some((&topic, window)) = self.topics.iter_mut().max_by_key(|(_, window)| window.oldest_first.len())
        {
            let count = window.oldest_first.len().div_ceil(FORGET_ONE_IN);
            self.len -= window.forget(count, now, |time| on_forget(topic, time));
        }
    }

    /// Forgets what has left its window.
    pub(super) fn expire(&mut self, now: SystemTime, on_forget: OnForget<'_>) {
        self.topics.retain(|&topic, window| {
            self.len -= window.forget(0, now, |time| on_forget(topic, time));
            !window.oldest_first.is_empty()
        });
    }
}

impl Window {
    /// Forgets the oldest `count`, and all that have expired. Those of one time go together. Returns how many went.
    fn forget(&mut self, count: usize, now: SystemTime, mut on_forget: impl FnMut(SystemTime)) -> usize {
        // One from the future was stored under a wrong clock, and must not outstay the window either.
        let age = |time| now.duration_since(time).unwrap_or_else(|ahead| ahead.duration());
        let mut forgotten = 0;
        while let Some(&(time, _)) = self.oldest_first.front()
            && (forgotten < count || age(time) >= self.length)
        {
            while let Some((_, fingerprint)) = self.oldest_first.pop_front_if(|(other, _)| *other == time) {
                self.known.remove(&fingerprint);
                forgotten += 1;
            }
            on_forget(time);
        }
        if forgotten > 0 && self.oldest_first.len() < self.oldest_first.capacity() / 3 {
            self.oldest_first.shrink_to_fit();
            self.known.shrink_to_fit();
        }
        forgotten
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    fn fingerprint(number: usize) -> Fingerprint {
        Fingerprint((number as u128).to_le_bytes())
    }

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn a_repeat_is_known_within_the_current_window_of_its_own_topic() {
        // The topic, its window in minutes, the time in seconds, and whether an event of the second 1000 is known.
        let cases =
            [(1, 1, 1059, true), (1, 1, 1060, false), (1, 2, 1060, true), (1, 1, 990, true), (1, 1, 900, false)];
        for (topic, minutes, now, expected) in cases {
            let (mut deduplicator, mut forgotten) = (Deduplicator::default(), Vec::new());
            deduplicator.insert(1, fingerprint(7), MINUTE, at(1000));
            let on_forget = &mut |topic, time| forgotten.push((topic, time));
            assert!(!deduplicator.is_repeat(2, fingerprint(7), MINUTE, at(1000), on_forget));
            assert_eq!(deduplicator.is_repeat(topic, fingerprint(7), MINUTE * minutes, at(now), on_forget), expected);
            assert_eq!(forgotten, Vec::from_iter((!expected).then_some((1, at(1000)))), "{now}");
        }
    }

    #[test]
    fn past_the_capacity_the_busiest_topic_forgets_its_oldest() {
        let (mut deduplicator, ignore) = (Deduplicator::default(), &mut |_, _| {});
        deduplicator.insert(1, fingerprint(0), MINUTE, at(0));
        for number in 0..CAPACITY {
            deduplicator.insert(2, fingerprint(number), MINUTE, at(1) + Duration::from_micros(number as u64 / 100));
            deduplicator.trim(at(2), ignore);
        }
        assert!((CAPACITY * 9 / 10..=CAPACITY).contains(&deduplicator.len));
        let is_known = |(topic, number)| deduplicator.is_repeat(topic, fingerprint(number), MINUTE, at(2), ignore);
        assert_eq!([(1, 0), (2, 0), (2, CAPACITY - 1)].map(is_known), [true, false, true]);

        deduplicator.expire(at(62), ignore);
        assert!(deduplicator.len == 0 && deduplicator.topics.is_empty());
    }
}
