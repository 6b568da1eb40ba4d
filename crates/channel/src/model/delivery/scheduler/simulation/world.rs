//! The model of a broker, a clock and a driver.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

use super::passes::{Discard, Pass, Request};
use crate::model::{
    delivery::{
        budget::{Account, Budget, Limit, Purpose},
        scheduler::{Action, Arrival, Fate, Id, Input, Job, Now, Origin, Outcome, Rules, Scheduler, Sequence},
    },
    event::filter::Verdict,
};

/// Limits that a few dozen events reach.
pub(super) const LIMITS: [Limit; 2] = [
    Limit { floor: 48 << 10, subscriber: 256 << 10, namespace: 384 << 10, total: 512 << 10, reserve: 1 << 20 },
    Limit { floor: 2 << 10, subscriber: 24 << 10, namespace: 32 << 10, total: 48 << 10, reserve: 0 },
];
pub(super) const LARGEST_EVENT: usize = 300 << 10;

/// An event's place in the order of publishing.
pub(super) type Number = usize;

pub(super) struct Event {
    pub key: Option<u64>,
    /// What filters go by.
    pub kind: u8,
    pub size: usize,
    pub is_looping: bool,
    pub published: SystemTime,
    /// When its retention last began.
    pub started: Instant,
    /// How it left the broker.
    pub end: Option<Fate>,
}

pub(super) struct Parked {
    pub number: Number,
    pub at: SystemTime,
    pub is_behind: bool,
    /// Whether it was free to go once, and stayed for a cause of its own.
    pub was_held_back: bool,
}

#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub(super) struct Lease {
    pub number: Number,
    pub origin: Origin,
    pub job: Option<Job>,
    /// The job that ended last, and how.
    pub last: Option<(Job, Outcome)>,
    pub is_cancelled: bool,
    pub is_loaded: bool,
    /// Whether any filters have wanted it while it was leased, or could not be evaluated for it.
    pub was_wanted: bool,
    pub was_undecided: bool,
    pub arrival: Arrival,
}

#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub(super) struct World {
    pub random: fastrand::Rng,
    pub now: Now,
    pub scheduler: Scheduler,
    pub rules: Rules,
    /// A kind of event that does not pass the filters, and what they say of it.
    pub excluded: Option<(u8, Verdict)>,
    pub events: Vec<Event>,
    pub channel: BTreeSet<Number>,
    pub parked: Vec<Parked>,
    pub parking_room: usize,
    pub leases: BTreeMap<Id, Lease>,
    pub can_reread: bool,
    pub has_loops: bool,
    pub was_shedding_asked_for: bool,
    /// Whether something has happened after which a key's order may have gaps, or the ages of events are unknown.
    pub may_have_gaps: bool,
    pub has_clock_stepped: bool,
    pub last_delivery: Instant,
    budget: Arc<Budget>,
    neighbour: Option<Account>,
    pub pass: Option<Pass>,
    pub redrive: Option<Request>,
    pub discard: Option<Discard>,
    pub needs_release: bool,
    is_space_check_due: bool,
    next_id: Id,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let now = Now { instant: Instant::now(), wall: SystemTime::UNIX_EPOCH + Duration::from_hours(500_000) };
        let (mut random, budget) = (fastrand::Rng::with_seed(seed), Arc::new(Budget::new(LIMITS)));
        Self {
            can_reread: random.u8(..4) > 0,
            random,
            now,
            scheduler: Scheduler::new(budget.account("own"), seed, now),
            rules: Rules::default(),
            excluded: None,
            events: Vec::new(),
            channel: BTreeSet::new(),
            parked: Vec::new(),
            parking_room: usize::MAX,
            leases: BTreeMap::new(),
            has_loops: false,
            was_shedding_asked_for: false,
            may_have_gaps: false,
            has_clock_stepped: false,
            last_delivery: now.instant,
            budget,
            neighbour: None,
            pass: None,
            redrive: None,
            discard: None,
            needs_release: false,
            is_space_check_due: false,
            next_id: 0,
        }
    }

    pub(super) fn step(&mut self, input: Input) {
        let mut actions = Vec::new();
        self.scheduler.step(input, self.now, &mut actions);
        for action in actions {
            self.check(action);
            match action {
                Action::Start(id, job) => (self.lease(id).job, self.lease(id).is_loaded) = (Some(job), true),
                Action::Cancel(id) => self.lease(id).is_cancelled = true,
                Action::Unload(id) => self.lease(id).is_loaded = false,
                Action::Retry(..) => {}
                Action::Finish(id, fate) => self.finish(id, fate),
                Action::CheckSpace => self.is_space_check_due = true,
            }
        }
    }

    fn lease(&mut self, id: Id) -> &mut Lease {
        self.leases.get_mut(&id).unwrap()
    }

    fn finish(&mut self, id: Id, fate: Fate) {
        let Lease { number, origin, last, .. } = self.leases.remove(&id).unwrap();
        if fate == Fate::Kept {
            return self.note_kept(number);
        }
        self.acknowledge(number, origin, fate, matches!(last, Some((Job::Park(None), _))));
    }

    fn acknowledge(&mut self, number: Number, origin: Origin, fate: Fate, is_behind: bool) {
        match origin {
            Origin::Channel => assert!(self.channel.remove(&number)),
            Origin::Parked => self.parked.retain(|parked| parked.number != number),
        }
        if fate == Fate::Parked {
            self.parked.push(Parked { number, at: self.now.wall, is_behind, was_held_back: false });
            if let Some(pass) = self.pass.as_mut().filter(|_| !is_behind) {
                pass.newly_parked.insert(number);
            }
        } else {
            self.events[number].end = Some(fate);
        }
        if (fate, origin) == (Fate::Delivered, Origin::Channel) {
            self.last_delivery = self.now.instant;
        }
    }

    pub(super) fn verdict(&self, number: Number) -> Verdict {
        self.excluded.filter(|&(kind, _)| kind == self.events[number].kind).map_or(Verdict::Passes, |(_, it)| it)
    }

    pub(super) fn running(&self) -> Vec<(Id, Job)> {
        self.leases.iter().filter_map(|(&id, lease)| Some((id, lease.job?))).collect()
    }

    pub(super) fn publish(&mut self) {
        let key = match self.rules.sequence {
            Sequence::Free => None,
            Sequence::ByKey => self.random.u64(..5).checked_sub(1),
            Sequence::Total => Some(0),
        };
        self.channel.insert(self.events.len());
        self.events.push(Event {
            key,
            kind: self.random.u8(..4),
            size: if self.random.u8(..10) == 0 { LARGEST_EVENT } else { self.random.usize(..2000) },
            is_looping: self.has_loops && self.random.u8(..8) == 0,
            published: self.now.wall,
            started: self.now.instant,
            end: None,
        });
    }

    /// Hands over the next event, if there is one and it is wanted.
    pub(super) fn read(&mut self, origin: Origin) -> bool {
        let Some((number, published, is_due)) = self.scheduler.wants(origin).then(|| self.next(origin)).flatten()
        else {
            return false;
        };
        let verdict = if is_due { self.verdict(number) } else { Verdict::Fails };
        let is_filtered = origin == Origin::Channel && verdict == Verdict::Fails;
        if !is_filtered && self.is_to_be_discarded(number) {
            self.needs_release |= origin == Origin::Parked && self.events[number].key.is_some();
            self.acknowledge(number, origin, Fate::Discarded, false);
            return true;
        }
        let event = &mut self.events[number];
        if origin == Origin::Parked {
            event.started = self.now.instant;
        }
        let (Event { key, size, is_looping, .. }, can_reread, position) = (&*event, self.can_reread, number as u64);
        let (key, size, is_looping) = (*key, *size, *is_looping);
        let arrival = Arrival {
            origin,
            position,
            published,
            size,
            key,
            verdict,
            is_looping,
            can_reread,
            must_move: false,
            saved: None,
        };
        self.next_id += 1;
        let lease = Lease {
            number,
            origin,
            job: None,
            last: None,
            is_cancelled: false,
            is_loaded: true,
            was_wanted: verdict == Verdict::Passes,
            was_undecided: verdict == Verdict::Undecided,
            arrival,
        };
        self.leases.insert(self.next_id, lease);
        self.step(Input::Read(self.next_id, arrival));
        true
    }

    fn next(&mut self, origin: Origin) -> Option<(Number, SystemTime, bool)> {
        if origin == Origin::Channel {
            let is_free = |number: &usize| self.leases.values().all(|lease| lease.number != *number);
            return self.channel.iter().copied().find(is_free).map(|it| (it, self.events[it].published, true));
        }
        self.next_parked()
    }

    /// Ends a job. Those that ask nobody get the true answer in place of a success.
    pub(super) fn end_job(&mut self, id: Id, outcome: Outcome) {
        let lease = self.lease(id);
        let (job, number) = (lease.job.take().unwrap(), lease.number);
        let outcome = match (job, outcome) {
            _ if std::mem::take(&mut self.lease(id).is_cancelled) => Outcome::Postponed(Duration::ZERO),
            (Job::Filter, Outcome::Succeeded) => Outcome::Evaluated(self.verdict(number)),
            (Job::Park(_), Outcome::Succeeded) if self.parked.len() >= self.parking_room => Outcome::NoRoom,
            _ => outcome,
        };
        self.lease(id).last = Some((job, outcome));
        let is_unfinished = !matches!(outcome, Outcome::Succeeded | Outcome::Replied);
        let is_discarded = is_unfinished && self.lease(id).origin == Origin::Channel && self.is_to_be_discarded(number);
        self.step(if is_discarded { Input::Discard(id) } else { Input::Done(id, outcome) });
    }

    pub(super) fn wait(&mut self, time: Duration) {
        self.now = Now { instant: self.now.instant + time, wall: self.now.wall + time };
        if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.now.instant) {
            self.step(Input::Tick);
        }
    }

    pub(super) fn step_clock(&mut self) {
        let hour = Duration::from_hours(1);
        self.now.wall = if self.random.bool() { self.now.wall + hour } else { self.now.wall - hour };
        self.has_clock_stepped = true;
    }

    pub(super) fn edit(&mut self, excluded: Option<(u8, Verdict)>) {
        let has_new_filters = std::mem::replace(&mut self.excluded, excluded) != excluded;
        let verdicts: Vec<_> = self.leases.values().map(|lease| self.verdict(lease.number)).collect();
        for (lease, verdict) in self.leases.values_mut().zip(verdicts) {
            lease.was_wanted |= verdict == Verdict::Passes;
            lease.was_undecided |= verdict == Verdict::Undecided;
        }
        let has_new_destinations = self.random.bool();
        self.step(Input::Edited { rules: self.rules, has_new_filters, has_new_destinations });
    }

    pub(super) fn change_way_out(&mut self) {
        (self.rules.park, self.rules.has_dead_letter_sink) = (self.random.bool(), self.random.bool());
        self.may_have_gaps = true;
        self.edit(self.excluded);
    }

    pub(super) fn answer_space_check(&mut self, count: usize) -> bool {
        let is_due = std::mem::take(&mut self.is_space_check_due);
        if is_due {
            let is_stalled = self.rules.shed_after.is_some_and(|time| self.now.instant - self.last_delivery >= time);
            self.was_shedding_asked_for |= count > 0 && is_stalled;
            self.step(Input::Shed(count));
        }
        is_due
    }

    pub(super) fn give_back(&mut self, origin: Origin) {
        self.leases.retain(|_, lease| lease.origin != origin);
        self.step(Input::GivenBack(origin));
    }

    pub(super) fn lose_receiver(&mut self) {
        self.abandon_pass();
        if self.rules.sequence != Sequence::Free {
            self.give_back(Origin::Channel);
        }
    }

    pub(super) fn crash(&mut self) {
        self.scheduler = Scheduler::new(self.budget.account("own"), self.random.u64(..), self.now);
        (self.pass, self.is_space_check_due) = (None, false);
        self.leases.clear();
        self.resume_discard();
        self.edit(self.excluded);
    }

    /// Has the delivered events sent again, by a new scheduler.
    pub(super) fn replay(&mut self) {
        for (number, event) in self.events.iter_mut().enumerate() {
            if event.end.take_if(|end| *end == Fate::Delivered).is_some() {
                self.channel.insert(number);
                event.started = self.now.instant;
            }
        }
        (self.rules.is_replayed, self.may_have_gaps) = (true, true);
        self.crash();
    }

    /// Has another namespace take all that is shared, or give it back.
    pub(super) fn hog(&mut self, is_hogged: bool) {
        self.neighbour = is_hogged.then(|| {
            let mut account = self.budget.account("other");
            for (purpose, limit) in [Purpose::Sending, Purpose::Waiting].into_iter().zip(LIMITS) {
                account.change(purpose, 0, limit.floor + limit.total + limit.reserve);
            }
            account
        });
    }
}
