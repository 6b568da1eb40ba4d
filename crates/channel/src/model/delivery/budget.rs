//! Bounds the memory and the connections of all subscribers, so that none can take another's share.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// What a request costs beyond its event. As each has a connection, this bounds the open files too.
pub(crate) const REQUEST_BYTES: usize = 23 << 10;
/// What a held event costs beyond its own bytes: its entry, its receipt and its last failure.
pub(crate) const ENTRY_BYTES: usize = 1 << 10;
/// The rate of all probes with large events together, which is about 2 MiB a second.
const PROBE_TIME_FOR_EACH_KIB: Duration = Duration::from_micros(500);

/// What memory is for. Each has its own limits, so that waiting events never keep one from being sent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Sending,
    Waiting,
}

/// The limits of one purpose, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    /// What every subscriber may use, whatever the others do. It counts towards no shared limit.
    pub floor: usize,
    pub subscriber: usize,
    pub namespace: usize,
    pub total: usize,
    /// What there is beyond the total for subscribers that use nothing else, so that a large event still passes.
    pub reserve: usize,
}

const LIMITS: [Limit; 2] = [
    Limit { floor: 48 << 10, subscriber: 24 << 20, namespace: 32 << 20, total: 48 << 20, reserve: 32 << 20 },
    Limit { floor: 32 << 10, subscriber: 16 << 20, namespace: 24 << 20, total: 32 << 20, reserve: 0 },
];

type Used = [AtomicUsize; 2];

/// What all subscribers share. Threads check and charge in two steps, so each can pass a limit by one event.
pub(crate) struct Budget {
    limits: [Limit; 2],
    total: Used,
    namespaces: Mutex<HashMap<String, Weak<Used>>>,
    /// The time up to which probes have used their share of the broker's bandwidth.
    probes_until: Mutex<Option<Instant>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(LIMITS)
    }
}

impl Budget {
    pub(crate) fn new(limits: [Limit; 2]) -> Self {
        Self { limits, total: Used::default(), namespaces: Mutex::default(), probes_until: Mutex::default() }
    }

    pub(crate) fn account(self: &Arc<Self>, namespace: &str) -> Account {
        let mut namespaces = self.namespaces.lock();
        let namespace = namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let used = Arc::default();
            namespaces.retain(|_, other| other.strong_count() > 0);
            namespaces.insert(namespace.to_owned(), Arc::downgrade(&used));
            used
        });
        Account { budget: Arc::clone(self), namespace, used: [0; 2] }
    }
}

/// One subscriber's use of the [`Budget`]. Dropping it gives all of that back.
pub(crate) struct Account {
    budget: Arc<Budget>,
    namespace: Arc<Used>,
    used: [usize; 2],
}

impl Account {
    pub(crate) fn used(&self, purpose: Purpose) -> usize {
        self.used[purpose as usize]
    }

    pub(crate) fn has_room(&self, purpose: Purpose, bytes: usize) -> bool {
        let (index, used) = (purpose as usize, self.used(purpose));
        let limit = &self.budget.limits[index];
        if used + bytes <= limit.floor {
            return true;
        }
        let total = self.budget.total[index].load(Relaxed);
        if used == 0 && limit.reserve > 0 {
            return total + bytes.min(limit.reserve) <= limit.total + limit.reserve;
        }
        used + bytes <= limit.subscriber
            && self.namespace[index].load(Relaxed) + bytes <= limit.namespace
            && total + bytes <= limit.total
    }

    /// Whether there is so much room that an event may keep its bytes while it waits, though it could be read again.
    pub(crate) fn has_room_to_spare(&self, bytes: usize) -> bool {
        let subscriber = self.budget.limits[Purpose::Waiting as usize].subscriber;
        self.has_room(Purpose::Waiting, bytes + subscriber / 4 * 3)
    }

    /// Replaces a charge of `old` bytes with one of `new`, whether or not there is room.
    pub(crate) fn change(&mut self, purpose: Purpose, old: usize, new: usize) {
        let index = purpose as usize;
        let above_floor = |used: usize| used.saturating_sub(self.budget.limits[index].floor);
        let before = above_floor(self.used[index]);
        self.used[index] = self.used[index] + new - old;
        let difference = above_floor(self.used[index]).wrapping_sub(before);
        if difference != 0 {
            // Atomic addition wraps, so this subtracts too.
            self.namespace[index].fetch_add(difference, Relaxed);
            self.budget.total[index].fetch_add(difference, Relaxed);
        }
    }

    /// Returns when a probe of this size is paid for. Each is read from the broker again, so they share one rate.
    pub(crate) fn charge_probe(&self, size: usize, now: Instant) -> Instant {
        let cost = PROBE_TIME_FOR_EACH_KIB.saturating_mul(u32::try_from(size >> 10).unwrap_or(u32::MAX));
        let mut until = self.budget.probes_until.lock();
        let paid = until.map_or(now, |until| until.max(now)) + cost;
        *until.insert(paid)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        for purpose in [Purpose::Sending, Purpose::Waiting] {
            self.change(purpose, self.used(purpose), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Charges `bytes` for as long as there is room, but at most `most` times, and returns how often.
    fn fill(account: &mut Account, purpose: Purpose, bytes: usize, most: usize) -> usize {
        (0..most).map_while(|_| account.has_room(purpose, bytes).then(|| account.change(purpose, 0, bytes))).count()
    }

    #[test]
    fn hanging_subscribers_hold_a_bounded_number_of_connections_and_each_has_two() {
        let budget = Arc::<Budget>::default();
        let mut hanging: Vec<_> = (0..250).map(|number| budget.account(&number.to_string())).collect();
        let requests: Vec<_> =
            hanging.iter_mut().map(|it| fill(it, Purpose::Sending, REQUEST_BYTES + 100, 64)).collect();
        assert!(requests.iter().sum::<usize>() <= 2137 + 2 * 250);
        assert_eq!((requests[0], requests[249]), (64, 2));
        assert_eq!(fill(&mut budget.account("healthy"), Purpose::Sending, 16 << 20, 64), 1);

        drop(hanging);
        assert_eq!(fill(&mut budget.account("healthy"), Purpose::Sending, REQUEST_BYTES + 1024, 1000), 1000);
    }

    #[test]
    fn stuck_keys_leave_room_for_other_namespaces_and_a_floor_for_all() {
        let budget = Arc::<Budget>::default();
        let mut accounts = ["a", "a", "a", "b", "c"].map(|namespace| budget.account(namespace));
        let held = accounts.each_mut().map(|it| fill(it, Purpose::Waiting, ENTRY_BYTES, usize::MAX));
        assert_eq!(held, [16_384, 8256, 32, 8224, 32]);
    }
}
