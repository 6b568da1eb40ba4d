//! One held event, and the rules that say what comes next for it.

use std::time::Duration;

use tokio::time::Instant;

use super::{Arrival, Fate, Job, Origin, Reason, Rules};
use crate::model::{
    delivery::{budget::REQUEST_BYTES, retry::Retries},
    event::filter::Verdict,
};

pub(super) struct Entry {
    pub arrival: Arrival,
    /// When it was read, and how much of its retention had passed by then.
    pub read: (Instant, Duration),
    /// How far it has come. This is never [`Job::Filter`], which comes in between.
    pub job: Job,
    pub state: State,
    /// What the present filters say of it. `None` if they have changed since it was read.
    pub verdict: Option<Verdict>,
    pub is_shed: bool,
    pub is_loaded: bool,
    /// What it is charged for waiting.
    pub charged: usize,
    pub retries: Retries,
    /// How many of its requests have failed, whether or not they used a retry.
    pub failures: u32,
    /// The last failed request of `job`.
    pub failed: Option<Failed>,
    pub times_without_room: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// An earlier event of its key is held.
    Behind,
    /// It waits for an edit, or for the end of a redrive.
    Idle,
    Due(Job, Instant),
    /// The job has run since this time.
    Running(Job, Instant),
}

#[derive(Clone, Copy)]
pub(super) struct Failed {
    pub started: Instant,
    /// When the next attempt is due.
    pub due: Instant,
}

/// Whether an earlier event of an event's key is parked, and order must have no gaps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gap {
    None,
    Parked,
    /// One was, and a redrive is under way.
    Closing,
}

pub(super) enum Next {
    Run(Job),
    /// Go on to another job, and decide again.
    Become(Job),
    Wait,
    Finish(Fate),
}

impl Entry {
    pub(super) fn sending_cost(&self) -> usize {
        self.arrival.size + REQUEST_BYTES
    }

    pub(super) fn retention_left(&self, rules: &Rules, now: Instant) -> Duration {
        rules.retention.saturating_sub(self.read.1.saturating_add(now - self.read.0))
    }

    /// What comes next for an event that is the first of its key.
    pub(super) fn next(&self, rules: &Rules, gap: Gap, now: Instant) -> Next {
        let is_parked = self.arrival.origin == Origin::Parked;
        let give_up = || self.reason_to_give_up(rules, now);
        match self.job {
            Job::Deliver if is_parked && (self.verdict.is_some_and(|it| it != Verdict::Passes) || gap != Gap::None) => {
                Next::Become(Job::Park(None))
            }
            Job::Park(_) if is_parked && self.arrival.must_move => Next::Run(self.job),
            Job::Park(_) if is_parked => Next::Finish(Fate::Kept),
            _ if !rules.can_send && !self.is_shed => Next::Wait,
            Job::Deliver | Job::Filter => match (self.verdict, gap) {
                (None, _) => Next::Run(Job::Filter),
                (Some(Verdict::Fails), _) => Next::Finish(Fate::Filtered),
                (_, Gap::Closing) if !self.is_shed => Next::Wait,
                (_, Gap::Parked) if !self.is_shed => Next::Become(Job::Park(None)),
                // Parking comes before the dead-letter sink, as a redrive asks the mended filters again.
                (Some(Verdict::Undecided), _) if rules.park => Next::Become(Job::Park(Some(Reason::Filter))),
                (Some(Verdict::Undecided), _) => Next::Become(Job::DeadLetter(Reason::Filter)),
                _ => give_up().map_or(Next::Run(Job::Deliver), |reason| Next::Become(Job::DeadLetter(reason))),
            },
            Job::DeadLetter(Reason::Filter) | Job::Park(Some(Reason::Filter)) if self.verdict.is_none() => {
                Next::Become(Job::Deliver)
            }
            Job::Reply if rules.can_send && !rules.has_reply_url => Next::Finish(Fate::Delivered),
            Job::Reply => give_up().map_or(Next::Run(Job::Reply), |reason| Next::Become(Job::DeadLetter(reason))),
            Job::DeadLetter(reason) if !rules.can_send || !rules.has_dead_letter_sink => {
                Next::Become(Job::Park(Some(reason)))
            }
            Job::DeadLetter(_) => give_up().map_or(Next::Run(self.job), |reason| Next::Become(Job::Park(Some(reason)))),
            Job::Park(None) if gap != Gap::Parked => Next::Become(Job::Deliver),
            Job::Park(Some(reason)) if !rules.park => Next::Finish(Fate::Dropped(reason)),
            Job::Park(_) => Next::Run(self.job),
        }
    }

    /// A dead letter gets one attempt even when its event was shed or has expired, and so does a late reply.
    fn reason_to_give_up(&self, rules: &Rules, now: Instant) -> Option<Reason> {
        let (is_first_stage, has_failed) = (self.job == Job::Deliver, self.failed.is_some());
        if self.arrival.is_looping && (!is_first_stage || rules.is_subscriber_a_channel) {
            Some(Reason::Loop)
        } else if self.is_shed && (has_failed || !matches!(self.job, Job::DeadLetter(_))) {
            Some(Reason::Overflow)
        } else if (is_first_stage || has_failed) && self.retention_left(rules, now).is_zero() {
            Some(Reason::Expired)
        } else {
            None
        }
    }
}
