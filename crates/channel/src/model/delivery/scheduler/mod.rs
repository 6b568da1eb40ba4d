//! Decides everything for one subscriber's events, and does no I/O.
//!
//! A driver feeds it [`Input`]s, performs its [`Action`]s, reads while it [wants](Scheduler::wants) events, and sends a
//! tick at its [deadline](Scheduler::next_deadline). An event is acknowledged only when it is finished, so a crash
//! anywhere on its way loses nothing.

mod entry;
mod interface;
mod outcomes;
mod queue;
mod shedding;
#[cfg(test)]
mod simulation;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

pub(crate) use self::interface::{
    Action, Arrival, Attempts, Fate, Id, Input, Job, Now, Origin, Outcome, PassKind, Reason, Refusal, Rules, Sequence,
    Stage,
};
use self::{
    entry::{Entry, Gap, Next, State},
    queue::{QUEUES, Queue, queue_of},
    shedding::Shedding,
};
use super::{
    budget::{Account, ENTRY_BYTES, Purpose},
    retry::Retries,
};
use crate::model::event::filter::Verdict;

/// An event that waits longer than this gives back its memory, and is woken early if its destination returns.
const LONG_WAIT: Duration = Duration::from_secs(3);
/// How soon to look again for room that other subscribers hold.
const ROOM_POLL: Duration = Duration::from_millis(100);
/// Probes with events that are larger than this share one rate.
const LARGE_EVENT_BYTES: usize = 64 << 10;

struct OutOfMemory;

pub(crate) struct Scheduler {
    rules: Rules,
    account: Account,
    random: fastrand::Rng,
    entries: BTreeMap<Id, Box<Entry>>,
    /// How many entries each origin has.
    counts: [usize; 2],
    queues: [Queue; QUEUES],
    /// The held events of each ordering key. Only the first is ever in a queue.
    keys: HashMap<(Origin, u64), VecDeque<Id>>,
    /// The event of each origin that was read last, until it is sent. No more is read meanwhile.
    unsent: [Option<Id>; 2],
    /// The keys that have a parked event. `None` until a pass over the parked events has told.
    parked_keys: Option<HashSet<u64>>,
    /// During a pass, the keys that will still have one after it.
    kept_keys: Option<HashSet<u64>>,
    /// The events that were being parked when the pass began. It waits for them, so that it sees them too.
    late_for_pass: Vec<Id>,
    /// When a replay was first seen, from which the retention of older events begins again.
    replayed: Option<Instant>,
    shedding: Shedding,
    is_discarding: bool,
    is_stopped: bool,
    deadline: Option<Instant>,
    now: Now,
    actions: Vec<Action>,
}

impl Scheduler {
    pub(crate) fn new(account: Account, seed: u64, now: Now) -> Self {
        Self {
            rules: Rules::default(),
            account,
            random: fastrand::Rng::with_seed(seed),
            entries: BTreeMap::new(),
            counts: [0; 2],
            queues: Default::default(),
            keys: HashMap::new(),
            unsent: [None; 2],
            parked_keys: None,
            kept_keys: None,
            late_for_pass: Vec::new(),
            replayed: None,
            shedding: Shedding::new(now.instant),
            is_discarding: false,
            is_stopped: false,
            deadline: None,
            now,
            actions: Vec::new(),
        }
    }

    /// Takes in what has happened, and appends what is to be done to `actions`.
    pub(crate) fn step(&mut self, input: Input, now: Now, actions: &mut Vec<Action>) {
        (self.now, self.deadline) = (now, None);
        match input {
            Input::Edited { rules, has_new_filters, has_new_destinations } => {
                self.edit(rules, has_new_filters, has_new_destinations);
            }
            Input::Read(id, arrival) => self.arrive(id, arrival),
            Input::Done(id, outcome) => self.conclude(id, outcome),
            Input::Shed(count) => self.shed(count),
            Input::Discarding(is_discarding) => self.is_discarding = is_discarding,
            Input::Discard(id) => {
                if let Some(next) = self.finish(id, Fate::Discarded) {
                    self.schedule(next, now.instant);
                }
                self.wake_at(now.instant);
                return actions.append(&mut self.actions);
            }
            Input::PassBegan => {
                self.kept_keys = Some(HashSet::new());
                self.late_for_pass = self.ids_where(|entry| matches!(entry.state, State::Running(Job::Park(_), _)));
            }
            Input::PassEnded => {
                self.parked_keys = self.kept_keys.take();
                self.reconsider(|state| state == State::Idle);
            }
            Input::GivenBack(origin) => self.forget(origin),
            Input::Stop => self.is_stopped = true,
            Input::Tick => {}
        }
        if !self.is_stopped {
            self.probe();
            // The later jobs come first, as they finish events. Earlier ones must not take the memory that they wait for.
            if (0..QUEUES).rev().any(|queue| self.start_jobs(queue).is_err()) {
                self.wake_at(now.instant + ROOM_POLL);
            }
            self.watch_space();
            if !self.account.has_room(Purpose::Waiting, ENTRY_BYTES) {
                self.wake_at(now.instant + ROOM_POLL);
            }
        }
        if let Input::Read(id, _) | Input::Done(id, _) = input {
            self.charge_for_waiting(id);
        }
        actions.append(&mut self.actions);
    }

    /// When [`Input::Tick`] is due, unless another input comes first.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Whether the channel's subscription should be open.
    pub(crate) fn is_reading(&self) -> bool {
        self.rules.can_send || self.shedding.is_asked_for() || self.is_discarding
    }

    /// Whether nothing may be read from the channel until a pass has shown which keys are parked.
    pub(crate) fn needs_pass(&self) -> bool {
        self.rules.sequence == Sequence::ByKey && self.parked_keys.is_none()
    }

    /// Whether another event of `origin` would be of use.
    pub(crate) fn wants(&self, origin: Origin) -> bool {
        let may_read = match origin {
            Origin::Channel => self.is_reading() && !self.needs_pass(),
            Origin::Parked => {
                (self.rules.can_send || self.needs_pass() || self.is_discarding) && self.late_for_pass.is_empty()
            }
        };
        // Events of the channel may fill the budget while they wait for a redrive, which must then go on one by one.
        let has_room = self.account.has_room(Purpose::Waiting, ENTRY_BYTES) || self.held(origin) == 0;
        let is_one_queued = self.rules.sequence == Sequence::Total && self.held(origin) > 1;
        let has_enough = is_one_queued || self.unsent[origin as usize].is_some();
        may_read && has_room && (!has_enough || (self.is_discarding && origin == Origin::Channel))
    }

    pub(crate) fn held(&self, origin: Origin) -> usize {
        self.counts[origin as usize]
    }

    /// When the oldest held event of the channel was stored.
    pub(crate) fn oldest(&self) -> Option<SystemTime> {
        let arrivals = self.entries.values().map(|entry| &entry.arrival);
        arrivals.filter(|arrival| arrival.origin == Origin::Channel).map(|arrival| arrival.published).min()
    }

    /// The attempts of the channel's held events, by their position.
    pub(crate) fn attempts(&self) -> HashMap<u64, Attempts> {
        let Now { instant, wall } = self.now;
        let of = |entry: &Entry| {
            let due = match entry.state {
                State::Due(_, at) => wall.checked_add(at.saturating_duration_since(instant)),
                _ => None,
            };
            (entry.arrival.position, Attempts { failed: entry.failures, due })
        };
        self.entries.values().filter(|entry| entry.arrival.origin == Origin::Channel).map(|entry| of(entry)).collect()
    }

    pub(crate) fn destination(&self, stage: Stage) -> &Queue {
        &self.queues[stage as usize]
    }

    /// Applies new rules. Waiting events are tried at once, because the edit may have mended the URL.
    fn edit(&mut self, rules: Rules, has_new_filters: bool, has_new_destinations: bool) {
        self.restart_stall_if_idle();
        self.rules = rules;
        if rules.is_replayed {
            self.replayed.get_or_insert(self.now.instant);
        }
        if rules.shed_after.is_none() {
            self.stop_shedding();
        }
        self.queues[Stage::Subscriber as usize].flow.set_max(rules.max_concurrency);
        if has_new_destinations {
            self.queues.iter_mut().for_each(|queue| queue.flow.reset());
        }
        if has_new_filters {
            for (&id, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.arrival.verdict != Verdict::Fails) {
                entry.verdict = None;
                if matches!(entry.state, State::Running(Job::Filter, _)) {
                    self.actions.push(Action::Cancel(id));
                }
            }
        }
        self.reconsider(|state| matches!(state, State::Idle | State::Due(..)));
    }

    fn arrive(&mut self, id: Id, arrival: Arrival) {
        let (Now { instant: now, wall }, origin) = (self.now, arrival.origin);
        if origin == Origin::Channel && arrival.verdict == Verdict::Fails {
            return self.actions.push(Action::Finish(id, Fate::Filtered));
        }
        self.restart_stall_if_idle();
        // A second chance is a fresh start, or an event that had expired could never be sent.
        let saved = arrival.saved.filter(|_| origin == Origin::Channel);
        let stored_for = wall.duration_since(arrival.published).unwrap_or_default();
        let age = match origin {
            Origin::Channel => self.replayed.map_or(stored_for, |replayed| stored_for.min(now - replayed)),
            Origin::Parked => Duration::ZERO,
        };
        let entry = Entry {
            arrival: Arrival { saved, ..arrival },
            read: (now, age),
            job: Job::Deliver,
            state: State::Behind,
            verdict: Some(arrival.verdict),
            is_shed: origin == Origin::Channel && self.shedding.take_one(),
            is_loaded: true,
            charged: 0,
            retries: saved.map(|saved| saved.retries).unwrap_or_default(),
            failures: saved.map_or(0, |saved| saved.retries.waits),
            failed: None,
            times_without_room: 0,
        };
        self.entries.insert(id, Box::new(entry));
        self.counts[origin as usize] += 1;
        let is_first = arrival.key.is_none_or(|key| {
            let queue = self.keys.entry((origin, key)).or_default();
            queue.push_back(id);
            queue.len() == 1
        });
        if is_first {
            self.unsent[origin as usize] = Some(id);
            self.schedule(id, now);
        }
    }

    fn ids_where(&self, chosen: impl Fn(&Entry) -> bool) -> Vec<Id> {
        self.entries.iter().filter(|(_, entry)| chosen(entry)).map(|(&id, _)| id).collect()
    }

    /// Decides again, as of now, for the events whose state is `chosen`.
    fn reconsider(&mut self, chosen: impl Fn(State) -> bool) {
        for id in self.ids_where(|entry| chosen(entry.state)) {
            self.schedule(id, self.now.instant);
        }
    }

    /// Puts the first event of a key into the queue of its next job, due `at`, or finishes it.
    fn schedule(&mut self, id: Id, at: Instant) {
        let mut first = Some((id, at));
        while let Some((id, at)) = first {
            first = match self.decide(id) {
                Some(Next::Finish(fate)) => self.finish(id, fate).map(|next| (next, self.now.instant)),
                Some(Next::Run(job)) => return self.set_state(id, State::Due(job, at)),
                _ => return self.set_state(id, State::Idle),
            };
        }
    }

    /// Moves an event on until it must run, wait or be finished.
    fn decide(&mut self, id: Id) -> Option<Next> {
        loop {
            let entry = self.entries.get(&id)?;
            match entry.next(&self.rules, self.gap_before(&entry.arrival), self.now.instant) {
                Next::Become(job) => self.set_job(id, job),
                next => return Some(next),
            }
        }
    }

    fn gap_before(&self, arrival: &Arrival) -> Gap {
        let Rules { sequence, park, has_dead_letter_sink, .. } = self.rules;
        let key = arrival.key.filter(|_| sequence == Sequence::ByKey && park && !has_dead_letter_sink);
        let is_in = |keys: &Option<HashSet<u64>>| key.zip(keys.as_ref()).is_some_and(|(key, keys)| keys.contains(&key));
        match arrival.origin {
            _ if is_in(&self.kept_keys) => Gap::Parked,
            Origin::Channel if is_in(&self.parked_keys) && self.kept_keys.is_some() => Gap::Closing,
            Origin::Channel if is_in(&self.parked_keys) => Gap::Parked,
            _ => Gap::None,
        }
    }

    /// Each job has its own count of retries.
    fn set_job(&mut self, id: Id, job: Job) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if entry.failed.take().is_some() {
            self.queues[queue_of(entry.job)].retrying -= 1;
        }
        (entry.job, entry.retries, entry.arrival.saved) = (job, Retries::default(), None);
    }

    /// The only place where an event enters or leaves a queue, and takes or returns the memory for sending.
    fn set_state(&mut self, id: Id, state: State) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        match std::mem::replace(&mut entry.state, state) {
            State::Due(job, at) => {
                self.queues[queue_of(job)].due.remove(&(at, id));
                self.queues[queue_of(job)].wakeable.remove(&id);
            }
            State::Running(job, _) => {
                self.queues[queue_of(job)].running -= 1;
                self.late_for_pass.retain(|&late| late != id);
                self.account.change(Purpose::Sending, entry.sending_cost(), 0);
            }
            State::Behind | State::Idle => {}
        }
        match state {
            State::Due(job, at) => {
                self.queues[queue_of(job)].due.insert((at, id));
            }
            State::Running(job, _) => {
                self.queues[queue_of(job)].running += 1;
                self.account.change(Purpose::Sending, 0, entry.sending_cost());
            }
            State::Behind | State::Idle => {}
        }
        if !matches!(state, State::Due(..)) {
            self.unsent[entry.arrival.origin as usize].take_if(|unsent| *unsent == id);
        }
    }

    /// Charges for an event as it is now, and unloads it if it will wait long or room is short.
    fn charge_for_waiting(&mut self, id: Id) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let (Arrival { size, can_reread, .. }, is_running) = (entry.arrival, matches!(entry.state, State::Running(..)));
        let waits_long = matches!(entry.state, State::Due(_, at) if at > self.now.instant + LONG_WAIT);
        if is_running {
            entry.is_loaded = true;
        } else if entry.is_loaded && can_reread && (waits_long || !self.account.has_room_to_spare(size)) {
            entry.is_loaded = false;
            self.actions.push(Action::Unload(id));
        }
        let charge = ENTRY_BYTES + if entry.is_loaded && !is_running { size } else { 0 };
        self.account.change(Purpose::Waiting, std::mem::replace(&mut entry.charged, charge), charge);
    }

    /// Lets go of an event, and returns the next of its key if that has now become the first.
    fn finish(&mut self, id: Id, fate: Fate) -> Option<Id> {
        let is_first_of_key = self.entries.get(&id)?.job != Job::Park(None);
        let Arrival { origin, key, .. } = self.remove(id)?;
        self.actions.push(Action::Finish(id, fate));
        if fate == Fate::Delivered && origin == Origin::Channel {
            self.note_progress();
        }
        let key = key?;
        let leaves_gap = matches!(fate, Fate::Parked | Fate::Kept) && (origin == Origin::Parked || is_first_of_key);
        if leaves_gap && self.rules.sequence == Sequence::ByKey {
            for keys in self.parked_keys.iter_mut().chain(&mut self.kept_keys) {
                keys.insert(key);
            }
        }
        let queue = self.keys.get_mut(&(origin, key))?;
        let index = queue.binary_search(&id).ok()?;
        queue.remove(index);
        let next = queue.front().copied();
        if next.is_none() {
            self.keys.remove(&(origin, key));
        }
        next.filter(|_| index == 0)
    }

    fn remove(&mut self, id: Id) -> Option<Arrival> {
        self.set_state(id, State::Idle);
        self.set_job(id, Job::Deliver);
        let entry = self.entries.remove(&id)?;
        self.account.change(Purpose::Waiting, entry.charged, 0);
        self.counts[entry.arrival.origin as usize] -= 1;
        Some(entry.arrival)
    }

    fn forget(&mut self, origin: Origin) {
        for id in self.ids_where(|entry| entry.arrival.origin == origin) {
            self.remove(id);
        }
        self.keys.retain(|&(of, _), _| of != origin);
        match origin {
            // Another replica may read the channel next, and park events that this one never hears of.
            Origin::Channel => self.parked_keys = None,
            Origin::Parked => self.kept_keys = None,
        }
        self.reconsider(|state| state == State::Idle);
    }

    /// Starts the jobs of one queue that are due, as far as the destination, the budget and the rate allow.
    fn start_jobs(&mut self, index: usize) -> Result<(), OutOfMemory> {
        let now = self.now.instant;
        while let Some(&(due, id)) = self.queues[index].due.first() {
            if due > now {
                self.wake_at(due);
                break;
            }
            if !self.has_free_slot(index) {
                break;
            }
            // The event may have expired while it waited.
            let job = match self.decide(id) {
                Some(Next::Run(job)) if queue_of(job) == index => job,
                _ => {
                    self.schedule(id, now);
                    self.wake_at(now);
                    continue;
                }
            };
            let cost = self.entries.get(&id).map_or(0, |entry| entry.sending_cost());
            if !self.account.has_room(Purpose::Sending, cost) {
                return Err(OutOfMemory);
            }
            if let Some(rate) = self.rules.max_rate.filter(|_| job == Job::Deliver)
                && let Err(turn) = self.queues[index].pace(rate, now)
            {
                self.wake_at(turn);
                break;
            }
            self.set_state(id, State::Running(job, now));
            self.charge_for_waiting(id);
            self.actions.push(Action::Start(id, job));
        }
        Ok(())
    }

    /// Events that queue for a later job count against the subscriber's limit, so that a slow reply URL or dead-letter
    /// sink slows the subscriber.
    fn has_free_slot(&self, index: usize) -> bool {
        let (queue, now) = (&self.queues[index], self.now.instant);
        let limit = queue.flow.limit(now);
        let later = if index == queue_of(Job::Deliver) { &self.queues[1..] } else { &[] };
        queue.running + later.iter().map(|later| later.ready(now, limit)).sum::<usize>() < limit
    }

    /// Tries one waiting event early for each destination that is down, to find out whether it has returned.
    fn probe(&mut self) {
        let now = self.now.instant;
        for index in Stage::ALL.map(|stage| stage as usize) {
            let queue = &self.queues[index];
            let Some(down) = queue.flow.down_from().filter(|_| !queue.due.is_empty()) else { continue };
            let Some(interval) = queue.flow.probe_interval(now) else {
                self.wake_at(down);
                continue;
            };
            let Some(id) = queue.next_probe() else { continue };
            let mut turn = queue.probed.map_or(now, |(last, _)| last + interval);
            if turn <= now {
                let size = self.entries.get(&id).map_or(0, |entry| entry.arrival.size);
                let paid = if size > LARGE_EVENT_BYTES { self.account.charge_probe(size, now) } else { now };
                self.queues[index].probed = Some((paid, id));
                self.schedule(id, now);
                turn = paid + interval;
            }
            self.wake_at(turn);
        }
    }

    fn wake_at(&mut self, time: Instant) {
        self.deadline = Some(self.deadline.map_or(time, |deadline| deadline.min(time)));
    }
}
