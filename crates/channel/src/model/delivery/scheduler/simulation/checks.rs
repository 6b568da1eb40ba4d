//! What must hold for every action, and after every step.

use super::world::{LARGEST_EVENT, LIMITS, Lease, Parked, World};
use crate::model::{
    delivery::{
        budget::{ENTRY_BYTES, REQUEST_BYTES},
        scheduler::{Action, Fate, Job, Origin, Outcome, Reason, Sequence},
    },
    event::filter::Verdict,
};

impl World {
    pub(super) fn check(&self, action: Action) {
        match action {
            Action::Start(id, job) => self.check_start(&self.leases[&id], job),
            Action::Finish(id, fate) => self.check_finish(&self.leases[&id], fate),
            Action::Unload(id) => assert!(self.can_reread && self.leases[&id].job.is_none()),
            Action::Retry(id, _) => assert!(matches!(self.leases[&id].last, Some((_, Outcome::Failed(_))))),
            Action::Cancel(id) => assert!(self.leases[&id].job.is_some()),
            Action::CheckSpace => assert!(self.rules.shed_after.is_some()),
        }
    }

    fn check_start(&self, lease: &Lease, job: Job) {
        assert_eq!(lease.job, None, "an event has two jobs");
        assert!(self.rules.can_send || job.stage().is_none(), "{job:?} while paused");
        let may_start = lease.was_wanted || lease.was_undecided || job == Job::Filter;
        assert!(may_start, "{job:?} for an event that the filters leave out");
        if job == Job::DeadLetter(Reason::Filter) {
            assert!(!self.rules.park || self.may_have_gaps, "an undecided event was not parked");
        }
        match job {
            Job::Deliver => {
                assert_eq!(self.verdict(lease.number), Verdict::Passes, "an edit of the filters was ignored");
                let requests = self.running().into_iter().filter(|&(_, job)| job == Job::Deliver).count();
                assert!(requests < self.rules.max_concurrency, "too many requests");
                self.check_order(lease);
                let is_asked_for =
                    |it: &Parked| it.number != lease.number || it.is_behind || self.is_selected(it.number);
                assert!(self.parked.iter().all(is_asked_for), "a redrive sent an event that `only` leaves out");
                let is_discarded = self.is_to_be_discarded(lease.number) && !self.has_clock_stepped;
                assert!(!is_discarded, "an event was sent after a discard had selected it");
            }
            Job::Park(_) if lease.origin == Origin::Parked => panic!("a redrive needs room"),
            Job::DeadLetter(reason) | Job::Park(Some(reason)) => self.check_reason(lease, reason),
            Job::Reply | Job::Park(None) | Job::Filter => {}
        }
    }

    fn check_order(&self, lease: &Lease) {
        let key = self.events[lease.number].key;
        let is_earlier = |other: usize| other < lease.number && key.is_some() && self.events[other].key == key;
        if lease.origin == Origin::Channel {
            assert!(!self.channel.iter().any(|&other| is_earlier(other)), "an event overtook another of its key");
        }
        let rules = &self.rules;
        if rules.sequence == Sequence::ByKey && rules.park && !rules.has_dead_letter_sink && !self.may_have_gaps {
            assert!(!self.parked.iter().any(|other| is_earlier(other.number)), "an event overtook a parked one");
        }
    }

    fn check_reason(&self, lease: &Lease, reason: Reason) {
        let event = &self.events[lease.number];
        match reason {
            Reason::Expired => assert!(
                self.has_clock_stepped || self.now.instant - event.started >= self.rules.retention,
                "an event expired early"
            ),
            Reason::Overflow => assert!(self.was_shedding_asked_for && lease.origin == Origin::Channel),
            Reason::Filter => assert_eq!(self.verdict(lease.number), Verdict::Undecided),
            Reason::Loop => assert!(event.is_looping),
            Reason::Rejected | Reason::Exhausted => assert!(lease.last.is_some(), "given up without an attempt"),
        }
    }

    fn check_finish(&self, lease: &Lease, fate: Fate) {
        let is_justified = match (fate, lease.origin) {
            (Fate::Delivered, _) => matches!(lease.last, Some((Job::Deliver | Job::Reply, Outcome::Succeeded))),
            (Fate::DeadLettered, _) => matches!(lease.last, Some((Job::DeadLetter(_), Outcome::Succeeded))),
            (Fate::Parked, Origin::Channel) => matches!(lease.last, Some((Job::Park(_), Outcome::Succeeded))),
            (Fate::Filtered, Origin::Channel) => self.verdict(lease.number) == Verdict::Fails,
            (Fate::Dropped(reason), Origin::Channel) => {
                self.check_reason(lease, reason);
                let had_no_room = matches!(lease.last, Some((_, Outcome::NoRoom)));
                (lease.was_wanted || lease.was_undecided)
                    && (!self.rules.park || (reason == Reason::Overflow && had_no_room))
            }
            (Fate::Discarded, Origin::Channel) => self.is_to_be_discarded(lease.number),
            (Fate::Kept, Origin::Parked) => self.may_stay_parked(lease),
            _ => false,
        };
        assert!(is_justified && lease.job.is_none(), "{fate:?} from {:?} after {:?}", lease.origin, lease.last);
    }

    /// A redrive tries every event that it asks for, unless an earlier one of its key stays parked.
    fn may_stay_parked(&self, lease: &Lease) -> bool {
        let event = &self.events[lease.number];
        let is_earlier = |other: usize| other < lease.number && self.events[other].key == event.key;
        let cannot_be_sent = event.is_looping || self.now.instant - event.started >= self.rules.retention;
        lease.arrival.verdict != Verdict::Passes
            || lease.last.is_some()
            || cannot_be_sent
            || (self.has_clock_stepped && self.was_parked_during_pass(lease.number))
            || self.may_have_gaps
            || self.was_shedding_asked_for
            || (self.rules.sequence == Sequence::ByKey && self.parked.iter().any(|other| is_earlier(other.number)))
            || self.rules.has_dead_letter_sink
    }

    /// A discard leaves none of the events that it selects, but for those whose jobs were under way.
    pub(super) fn check_discard_is_done(&self) {
        let had_job = |number| {
            let has_replied = |lease: &Lease| matches!(lease.last, Some((_, Outcome::Replied)));
            self.leases.values().any(|lease| lease.number == number && (lease.job.is_some() || has_replied(lease)))
        };
        let mut left = self.channel.iter().copied().chain(self.parked.iter().map(|parked| parked.number));
        let is_missed = |number| self.is_to_be_discarded(number) && !had_job(number);
        assert!(self.has_clock_stepped || !left.any(is_missed), "a discard has missed an event");
    }

    pub(super) fn check_sum_and_budget(&self) {
        for (number, event) in self.events.iter().enumerate() {
            let parked = self.parked.iter().filter(|parked| parked.number == number).count();
            let places = usize::from(self.channel.contains(&number)) + parked + usize::from(event.end.is_some());
            assert_eq!(places, 1, "event {number}");
        }
        let (mut sending, mut waiting) = (0, 0);
        for lease in self.leases.values() {
            let size = self.events[lease.number].size;
            sending += lease.job.map_or(0, |_| size + REQUEST_BYTES);
            waiting += ENTRY_BYTES + if lease.job.is_none() && lease.is_loaded { size } else { 0 };
        }
        let most_sending = LIMITS[0].subscriber.max(LARGEST_EVENT + REQUEST_BYTES);
        assert!(sending <= most_sending, "{sending} bytes are being sent");
        // What cannot be read again stays in memory after its request, and its size is known only once it is read.
        let excess = if self.can_reread { 2 * ENTRY_BYTES } else { most_sending + 2 * (LARGEST_EVENT + ENTRY_BYTES) };
        assert!(waiting <= LIMITS[1].subscriber + excess, "{waiting} bytes wait");
    }
}
