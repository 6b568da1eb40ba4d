//! What follows from the end of a job.

use std::time::Duration;

use reconcile_core::backoff::Backoff;
use tokio::time::Instant;

use super::{
    Action, Fate, Id, Job, LONG_WAIT, Now, Outcome, Reason, Refusal, Scheduler,
    entry::{Failed, State},
    queue::queue_of,
};
use crate::model::delivery::{
    flow::Signal,
    retry::{FailedAttempt, Progress},
};

const PARK_AGAIN: Backoff = Backoff { min: Duration::from_secs(1), max: Duration::from_mins(1) };

impl Scheduler {
    pub(super) fn conclude(&mut self, id: Id, outcome: Outcome) {
        let now = self.now.instant;
        let Some(State::Running(job, started)) = self.entries.get(&id).map(|entry| entry.state) else { return };
        self.set_state(id, State::Idle);
        if matches!(outcome, Outcome::Succeeded | Outcome::Replied) && job.stage().is_some() {
            self.note_success(job, started);
        }
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let fate = match (outcome, job) {
            (Outcome::Evaluated(verdict), _) => {
                entry.verdict = Some(verdict);
                return self.schedule(id, now);
            }
            (Outcome::Succeeded, Job::Deliver | Job::Reply) => Fate::Delivered,
            (Outcome::Succeeded, Job::DeadLetter(_)) => Fate::DeadLettered,
            (Outcome::Succeeded, Job::Park(_)) => Fate::Parked,
            (Outcome::Lost, _) | (Outcome::Succeeded, Job::Filter) => Fate::Lost,
            (Outcome::NoRoom, _) if entry.is_shed => Fate::Dropped(Reason::Overflow),
            (Outcome::NoRoom, _) => {
                // The room may never come, as this very event can hold it. So the subscriber gets one more attempt.
                let wait = PARK_AGAIN.delay(entry.times_without_room);
                entry.times_without_room = entry.times_without_room.saturating_add(1);
                (entry.job, entry.retries.used) = (Job::Deliver, u32::MAX);
                return self.schedule(id, now + wait);
            }
            (Outcome::Replied, _) => {
                self.set_job(id, Job::Reply);
                return self.schedule(id, now);
            }
            (Outcome::Postponed(wait), _) => {
                // A shed event gets only one attempt at the dead-letter sink.
                if let (true, Job::DeadLetter(reason)) = (entry.is_shed, job) {
                    self.set_job(id, Job::Park(Some(reason)));
                }
                return self.schedule(id, now + wait);
            }
            (Outcome::Failed(refusal), _) => return self.fail(id, job, started, refusal),
        };
        if let Some(next) = self.finish(id, fate) {
            self.schedule(next, now);
        }
    }

    /// Records a success, and wakes the destination's events if that ends an outage.
    fn note_success(&mut self, job: Job, started: Instant) {
        let (queue, now) = (&mut self.queues[queue_of(job)], self.now.instant);
        let was_down = queue.flow.is_down(now);
        queue.flow.record(Signal::Success, started, now);
        if was_down {
            for id in std::mem::take(&mut queue.wakeable) {
                self.schedule(id, now);
            }
        }
    }

    /// Schedules the retry of a request, or gives the event up.
    fn fail(&mut self, id: Id, job: Job, started: Instant, refusal: Refusal) {
        let Now { instant: now, wall } = self.now;
        let (queue, signal) = (&mut self.queues[queue_of(job)], refusal.retry.unwrap_or(Signal::Failed));
        if queue.retrying == 0 {
            queue.flow.forget_old_failures(now);
        }
        queue.flow.record(signal, started, now);
        let Some(entry) = self.entries.get_mut(&id) else { return };

        entry.failures = entry.failures.saturating_add(1);

        // A dead letter has no further destination, and our own refusal to dial is no fault of the event's.
        let is_endless = matches!(job, Job::DeadLetter(_)) || refusal.is_forbidden;
        let is_client_error = refusal.retry.is_none() && !is_endless;
        if is_client_error && !self.rules.retry_client_errors {
            return self.give_up(id, Reason::Rejected);
        }
        let policy = if is_endless { self.rules.policy.endless() } else { self.rules.policy };
        let attempt = FailedAttempt {
            early_by: match entry.failed {
                Some(last) => (started < last.due).then(|| last.due.saturating_duration_since(now)),
                // A restart tries every event at once, which must not use up a retry that was not due.
                None => entry.arrival.saved.and_then(|saved| saved.due.duration_since(wall).ok()),
            },
            was_throttled: signal == Signal::Throttled && queue.flow.is_taking_events(queue.running > 0, now),
            was_client_error: is_client_error,
            retry_after: refusal.retry_after,
        };
        let Some(wait) = entry.retries.next_wait(&policy, attempt, self.random.f64()) else {
            return self.give_up(id, Reason::Exhausted);
        };
        let wait = if entry.is_shed { Duration::ZERO } else { wait.min(entry.retention_left(&self.rules, now)) };
        let last = entry.failed.replace(Failed { started, due: now + wait });
        queue.retrying += usize::from(last.is_none());
        // An event that fails while others succeed is itself at fault, and trying it early would not help.
        let is_at_fault = last.is_some_and(|last| queue.flow.last_success() >= Some(last.started));
        if !entry.is_shed {
            let progress = (job == Job::Deliver).then(|| Progress { retries: entry.retries, due: wall + wait });
            self.actions.push(Action::Retry(id, progress));
        }
        self.schedule(id, now + wait);
        let is_waiting = self.entries.get(&id).is_some_and(|entry| entry.state == State::Due(job, now + wait));
        if is_waiting && wait > LONG_WAIT && !is_at_fault && policy.obeyed(refusal.retry_after).is_zero() {
            self.queues[queue_of(job)].wakeable.insert(id);
        }
    }

    fn give_up(&mut self, id: Id, reason: Reason) {
        self.set_job(id, Job::DeadLetter(reason));
        self.schedule(id, self.now.instant);
    }
}
