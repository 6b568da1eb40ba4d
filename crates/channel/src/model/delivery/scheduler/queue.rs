//! The events that wait for one kind of job, and how the destination of that job has been answering.

use std::{collections::BTreeSet, num::NonZeroU32, time::Duration};

use tokio::time::Instant;

use super::{Id, Job};
use crate::model::delivery::flow::Flow;

/// How far requests may catch up on their schedule. Timers are too coarse to space out more than 1,000 a second.
const CATCH_UP: Duration = Duration::from_millis(10);

/// How many kinds of job there are. The first three are the stages.
pub(super) const QUEUES: usize = 5;

pub(super) fn queue_of(job: Job) -> usize {
    match job {
        Job::Deliver => 0,
        Job::Reply => 1,
        Job::DeadLetter(_) => 2,
        Job::Park(_) => 3,
        Job::Filter => 4,
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    pub flow: Flow,
    /// The events by the time when they are due, which makes it the ready queue and the retry heap at once.
    pub(super) due: BTreeSet<(Instant, Id)>,
    /// Those of them that a probe or a recovery may try early.
    pub(super) wakeable: BTreeSet<Id>,
    pub(super) running: usize,
    /// How many events have failed here and will be tried again.
    pub(super) retrying: usize,
    /// The time from which the wait for the next probe counts, and the event that was the last.
    pub(super) probed: Option<(Instant, Id)>,
    /// When the last request under a rate limit was due.
    paced: Option<Instant>,
}

impl Queue {
    /// For how long every request has failed. Failures whose events were given up count only while more keep coming.
    pub(crate) fn failing_for(&self, now: Instant) -> Option<Duration> {
        if self.retrying == 0 { self.flow.recent_failures_span(now) } else { self.flow.failing_for(now) }
    }

    /// How many events are due, counted up to `most`.
    pub(super) fn ready(&self, now: Instant, most: usize) -> usize {
        self.due.iter().take(most).take_while(|&&(due, _)| due <= now).count()
    }

    /// The event for the next probe. They take turns, so that one which always fails hides no recovery.
    pub(super) fn next_probe(&self) -> Option<Id> {
        let after = self.probed.map_or(0, |(_, last)| last + 1);
        self.wakeable.range(after..).chain(&self.wakeable).next().copied()
    }

    /// Takes the turn of one request within `rate` a second, or else returns when that comes.
    pub(super) fn pace(&mut self, rate: NonZeroU32, now: Instant) -> Result<(), Instant> {
        let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
        let turn = self.paced.map_or(now, |last| earliest.max(last + Duration::from_secs(1) / rate.get()));
        if turn > now {
            return Err(turn);
        }
        self.paced = Some(turn);
        Ok(())
    }
}
