//! Steps the scheduler, and does what it asks for.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{AbortHandle, Abortable},
};

use super::{Driver, Ended, Slot};
use crate::{
    data::dispatch::{
        jobs::{Held, describe},
        space,
        subscriber::now,
    },
    model::delivery::scheduler::{Action, Fate, Id, Input, Job, Origin, Outcome, PassKind},
    state::drops::DropReason,
};

impl Driver {
    pub(super) async fn job_ended(&mut self, (id, mut held, outcome): Ended) {
        let is_unfinished = !matches!(outcome, Outcome::Succeeded | Outcome::Replied | Outcome::Lost);
        let is_discarded = match &mut self.discard {
            Some(discard) if is_unfinished => Box::pin(discard.selects_held(&mut held)).await == Ok(true),
            _ => false,
        };
        self.events.insert(id, Slot::Waiting(held));
        self.step(if is_discarded { Input::Discard(id) } else { Input::Done(id, outcome) });
        if matches!(outcome, Outcome::Failed(_)) {
            self.subscriber.wake_reporter.notify_one();
        }
    }

    pub(super) fn step(&mut self, input: Input) {
        let mut actions = std::mem::take(&mut self.actions);
        self.subscriber.scheduler.lock().step(input, now(), &mut actions);
        for action in actions.drain(..) {
            self.perform(action);
        }
        self.actions = actions;
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Start(id, job) => {
                if let Some(Slot::Waiting(held)) = self.events.remove(&id) {
                    self.start(id, job, held);
                }
            }
            Action::Finish(id, fate) => {
                if let Some(Slot::Waiting(held)) = self.events.remove(&id) {
                    self.finish(*held, fate);
                }
            }
            Action::Cancel(id) | Action::Unload(id) | Action::Retry(id, _) => {
                match (action, self.events.get_mut(&id)) {
                    (Action::Cancel(_), Some(Slot::Running(_, job))) => job.abort(),
                    (Action::Unload(_), Some(Slot::Waiting(held))) => held.unload(),
                    (Action::Retry(_, progress), Some(Slot::Waiting(held))) => {
                        if let Some(progress) = progress {
                            held.receipt.save(progress);
                        }
                        self.subscriber.counters.retried.inc();
                        self.subscriber.log_failure("delivery failed; retrying", held.last_failure());
                    }
                    _ => {}
                }
            }
            Action::CheckSpace => {
                let check = space::to_shed(Arc::clone(&self.subscriber), Arc::clone(&self.plan.source));
                self.space_check = Some(check.boxed());
            }
        }
    }

    fn start(&mut self, id: Id, job: Job, mut held: Box<Held>) {
        let (subscriber, plan, origin) = (Arc::clone(&self.subscriber), Arc::clone(&self.plan), held.origin);
        let (handle, registration) = AbortHandle::new_pair();
        self.events.insert(id, Slot::Running(origin, handle));
        self.jobs[origin as usize].push(Box::pin(async move {
            let outcome = Abortable::new(held.run(job, &subscriber, &plan), registration).await;
            (id, held, outcome.unwrap_or(Outcome::Postponed(Duration::ZERO)))
        }));
    }

    pub(super) fn finish(&mut self, held: Held, fate: Fate) {
        let subscriber = &self.subscriber;
        match fate {
            Fate::Delivered => {
                subscriber.counters.delivered.inc();
                if held.origin == Origin::Channel {
                    let age = held.published.elapsed().unwrap_or_default();
                    subscriber.dispatch.context.metrics.latency.observe(age.as_secs_f64());
                } else if self.pass.as_ref().is_some_and(|pass| pass.kind != PassKind::Release) {
                    self.sent = self.sent.saturating_add(1);
                }
            }
            Fate::DeadLettered => drop(subscriber.counters.dead_lettered.inc()),
            Fate::Parked => {}
            Fate::Filtered => drop(subscriber.filtered().inc()),
            Fate::Dropped(reason) => subscriber.drop_event(&held.name(), describe(reason).0, held.cause(reason)),
            Fate::Discarded => {
                subscriber.drop_event(&held.name(), DropReason::Discarded, "discardBefore selected it");
                if let Some(discard) = &mut self.discard {
                    discard.dropped = discard.dropped.saturating_add(1);
                }
            }
            Fate::Kept => {
                if let Some(pass) = &mut self.pass {
                    pass.kept.push(held.receipt);
                }
                return;
            }
            Fate::Lost => {
                return subscriber
                    .log_failure("a waiting event has left the broker", "it was purged or taken elsewhere");
            }
        }
        held.receipt.ack();
    }
}
