//! Gives up the oldest events of a subscriber that makes no progress, for whatever cause, while its channel is full.

use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Job, Origin, Scheduler, entry::State};
use crate::model::delivery::budget::Purpose;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Shedding {
    /// When an event was last delivered, or the subscriber last had none to deliver.
    stalled_since: Instant,
    /// When to check the space next. `None` while a check is under way.
    next_check: Option<Instant>,
    /// How many events are still to be shed, beyond those that are held.
    quota: usize,
}

impl Shedding {
    pub(super) fn new(now: Instant) -> Self {
        Self { stalled_since: now, next_check: Some(now), quota: 0 }
    }

    pub(super) fn is_asked_for(&self) -> bool {
        self.quota > 0
    }

    /// Whether an event that has just been read is to be shed.
    pub(super) fn take_one(&mut self) -> bool {
        let is_asked_for = self.is_asked_for();
        self.quota -= usize::from(is_asked_for);
        is_asked_for
    }
}

impl Scheduler {
    /// From when events may be shed, unless one is delivered first.
    fn sheds_from(&self) -> Option<Instant> {
        self.shedding.stalled_since.checked_add(self.rules.shed_after?)
    }

    fn is_idle(&self) -> bool {
        self.rules.can_send && self.held(Origin::Channel) == 0 && !self.needs_pass() && !self.shedding.is_asked_for()
    }

    pub(super) fn restart_stall_if_idle(&mut self) {
        if self.is_idle() {
            self.shedding.stalled_since = self.now.instant;
        }
    }

    pub(super) fn note_progress(&mut self) {
        (self.shedding.stalled_since, self.shedding.quota) = (self.now.instant, 0);
    }

    pub(super) fn stop_shedding(&mut self) {
        self.shedding.quota = 0;
        self.entries.values_mut().for_each(|entry| entry.is_shed = false);
    }

    pub(super) fn watch_space(&mut self) {
        let Some((from, next)) = self.sheds_from().zip(self.shedding.next_check).filter(|_| !self.is_idle()) else {
            return;
        };
        if from.max(next) > self.now.instant {
            return self.wake_at(from.max(next));
        }
        self.shedding.next_check = None;
        self.actions.push(Action::CheckSpace);
    }

    /// Has the oldest `count` events shed, those that are being shed already included.
    pub(super) fn shed(&mut self, count: usize) {
        let now = self.now.instant;
        self.shedding.next_check = Some(now + CHECK_INTERVAL);
        let count = if self.sheds_from().is_some_and(|from| from <= now) { count } else { 0 };
        let oldest = self.entries.iter_mut().filter(|(_, entry)| entry.arrival.origin == Origin::Channel).take(count);
        let chosen: Vec<_> =
            oldest.map(|(&id, entry)| (id, entry.state, std::mem::replace(&mut entry.is_shed, true))).collect();
        self.shedding.quota = count - chosen.len();
        for (id, state, was_shed) in chosen {
            match state {
                _ if was_shed => {}
                State::Running(job, _) if job.stage().is_some() => self.actions.push(Action::Cancel(id)),
                State::Idle | State::Due(..) => self.schedule(id, now),
                State::Running(..) | State::Behind => {}
            }
        }
        self.make_room_to_shed();
    }

    /// Cancels the requests that hang, if they hold the memory that a shed event needs to be parked.
    fn make_room_to_shed(&mut self) {
        let mut due = self.entries.values().filter(|entry| entry.is_shed && matches!(entry.state, State::Due(..)));
        if due.any(|entry| !self.account.has_room(Purpose::Sending, entry.sending_cost())) {
            let hanging = self.ids_where(|entry| matches!(entry.state, State::Running(Job::Deliver | Job::Reply, _)));
            self.actions.extend(hanging.into_iter().map(Action::Cancel));
        }
    }
}
