//! Slows the repair of a key that another writer keeps changing.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{backoff::Backoff, object::Key};

/// Repairs that are not slowed down. A person may undo one or two; only a program goes on.
const FREE_REPAIRS: u32 = 3;
const SLOWDOWN: Backoff = Backoff { min: Duration::from_secs(2), max: Duration::from_mins(5) };
/// How long a repair counts. It must exceed the longest pause, or the pause itself would reset the count.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug)]
struct Repairs {
    count: u32,
    last: Instant,
}

impl Repairs {
    fn is_recent(self, now: Instant) -> bool {
        now.duration_since(self.last) < FORGOTTEN_AFTER
    }

    /// The time until the next repair is allowed, or `None` if the key is not contested.
    fn pause_left(self, now: Instant) -> Option<Duration> {
        let excess = self.count.checked_sub(FREE_REPAIRS)?;
        self.is_recent(now).then(|| SLOWDOWN.delay(excess).saturating_sub(now.duration_since(self.last)))
    }
}

/// Counts recent repairs for each key of each object.
#[derive(Debug, Default)]
pub struct Contests(Mutex<HashMap<Key, BTreeMap<String, Repairs>>>);

impl Contests {
    /// Notes that `key` had to be put back on `object`.
    pub fn repaired(&self, object: &Key, key: &str, now: Instant) {
        let mut objects = self.0.lock();
        let keys = objects.entry(object.clone()).or_default();
        keys.retain(|_, repairs| repairs.is_recent(now));
        let count = keys.get(key).map_or(1, |repairs| repairs.count.saturating_add(1));
        keys.insert(key.to_owned(), Repairs { count, last: now });
    }

    /// The contested keys of `object`, each with the time left until it may be repaired again.
    pub fn contested(&self, object: &Key, now: Instant) -> BTreeMap<String, Duration> {
        let objects = self.0.lock();
        let keys = objects.get(object).into_iter().flatten();
        keys.filter_map(|(key, repairs)| Some((key.clone(), repairs.pause_left(now)?))).collect()
    }

    /// On how many objects each key is contested.
    pub fn totals(&self, now: Instant) -> BTreeMap<String, usize> {
        let mut totals = BTreeMap::new();
        for (key, repairs) in self.0.lock().values().flatten() {
            if repairs.pause_left(now).is_some() {
                *totals.entry(key.clone()).or_default() += 1;
            }
        }
        totals
    }

    /// Drops what is known of an object that is gone.
    pub fn forget(&self, object: &Key) {
        self.0.lock().remove(object);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_repairs_slow_down_and_are_forgotten_when_the_other_writer_stops() {
        let (contests, object, now) = (Contests::default(), Key::cluster("a"), Instant::now());
        let pauses = [(); 5].map(|()| {
            contests.repaired(&object, "team", now);
            contests.contested(&object, now).get("team").map(Duration::as_secs)
        });
        assert_eq!(pauses, [None, None, Some(2), Some(4), Some(8)]);
        assert_eq!(contests.contested(&object, now + Duration::from_secs(9))["team"], Duration::ZERO);
        assert_eq!(contests.totals(now), BTreeMap::from([("team".to_owned(), 1)]));
        assert!(contests.contested(&Key::cluster("b"), now).is_empty());

        let later = now + FORGOTTEN_AFTER;
        assert!(contests.totals(later).is_empty());
        contests.repaired(&object, "team", later);
        assert!(contests.contested(&object, later).is_empty());
    }
}
