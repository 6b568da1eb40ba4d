//! Runs one subscriber's scheduler: feeds it what happens, and does what it asks for. All of that is one task.

mod actions;
mod reading;

use std::{collections::HashMap, future::pending, hash::RandomState, pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, BoxFuture},
    stream::FuturesUnordered,
};
use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    discard::{Discard, Phase},
    jobs::Held,
    pass::Pass,
    plan::{Plan, Plans},
    reader::Reader,
    subscriber::Subscriber,
};
use crate::model::delivery::scheduler::{Action, Id, Input, Origin, Outcome, PassKind};

type Ended = (Id, Box<Held>, Outcome);

enum Slot {
    Waiting(Box<Held>),
    /// The job has the event.
    Running(Origin, AbortHandle),
}

/// The readers come after the events, as an ordered one must outlive their receipts.
pub(super) struct Driver {
    subscriber: Arc<Subscriber>,
    plan: Arc<Plan>,
    events: HashMap<Id, Slot>,
    /// The running jobs of each origin.
    jobs: [FuturesUnordered<BoxFuture<'static, Ended>>; 2],
    pass: Option<Pass>,
    channel: Option<Reader>,
    /// How often in a row each origin could not be read.
    failures: [u32; 2],
    /// The last redrive that is known to be done.
    redriven: Option<Timestamp>,
    /// How many events the present redrive has delivered.
    sent: u32,
    /// Whether parked events may be due though no redrive asks for them.
    needs_release: bool,
    discard: Option<Box<Discard>>,
    /// Whether the scheduler has been told that the discard looks for events.
    is_discarding: bool,
    space_check: Option<BoxFuture<'static, usize>>,
    next_id: Id,
    /// Keys are told apart by their hash. Two keys with one hash merely share a queue.
    hasher: RandomState,
    actions: Vec<Action>,
}

impl Driver {
    /// Delivers until `plans` closes. Then jobs under way finish, and the other events go back to the broker.
    pub(super) async fn run(subscriber: Arc<Subscriber>, mut plans: Plans) {
        let Some(plan) = plans.wait_for(Option::is_some).await.ok().and_then(|plan| plan.clone()) else { return };
        let edit = plan.as_edit(None, subscriber.dispatch.shed_after);
        let options = &plan.source.options;
        let mut driver = Self {
            sent: 0,
            // A narrowed replay has parked its copies.
            needs_release: options.replay_from.is_some() && !options.only.is_empty(),
            discard: Discard::pending(&subscriber, options),
            is_discarding: false,
            subscriber,
            plan,
            events: HashMap::new(),
            jobs: Default::default(),
            pass: None,
            channel: None,
            failures: [0; 2],
            redriven: None,
            space_check: None,
            next_id: 0,
            hasher: RandomState::new(),
            actions: Vec::new(),
        };
        driver.begin_discard_if_due().await;
        driver.step(edit);
        driver.serve(plans).await;
        driver.stop().await;
    }

    async fn serve(&mut self, mut plans: Plans) {
        let mut timer = pin!(sleep(Duration::ZERO));
        loop {
            // A broker that always has an event must not keep other subscribers off this thread.
            self.subscriber.filtering.make_way().await;
            self.open_and_close();
            let (deadline, wants_channel, wants_parked, is_pass_idle) = {
                let scheduler = self.subscriber.scheduler.lock();
                let wants = |origin| scheduler.wants(origin);
                let is_pass_idle = scheduler.held(Origin::Parked) == 0;
                (scheduler.next_deadline(), wants(Origin::Channel), wants(Origin::Parked), is_pass_idle)
            };
            if let Some(deadline) = deadline.filter(|&deadline| timer.is_elapsed() || deadline < timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            let (parked, end) = self.pass.as_mut().map_or((None, None), |pass| {
                if (pass.reader.is_open || pass.is_missing) && wants_parked && is_pass_idle {
                    pass.await_end(&self.subscriber, self.sent);
                } else {
                    pass.end = None;
                }
                (Some(&mut pass.reader), pass.end.as_mut())
            });
            if let Some(discard) = &mut self.discard {
                let is_open = self.channel.as_ref().is_some_and(|reader| reader.is_open);
                discard.watch_channel(&self.plan.source.subscription, is_open && wants_channel);
            }
            let [channel_jobs, parked_jobs] = &mut self.jobs;
            tokio::select! {
                Some(ended) = channel_jobs.next() => self.job_ended(ended).await,
                Some(ended) = parked_jobs.next() => self.job_ended(ended).await,
                read = Reader::next(self.channel.as_mut(), wants_channel) => self.read_channel(read, &plans),
                read = Reader::next(parked, wants_parked) => self.read_parked(read),
                () = or_never(end) => self.end_pass(),
                has_begun = Discard::advance(self.discard.as_deref_mut()) => if has_begun {
                    Box::pin(self.discard_held()).await;
                },
                () = &mut timer, if deadline.is_some() => self.step(Input::Tick),
                count = or_never(self.space_check.as_mut()) => {
                    self.space_check = None;
                    self.step(Input::Shed(count));
                }
                changed = plans.changed() => {
                    let Some(plan) = changed.ok().and_then(|()| plans.borrow_and_update().clone()) else { return };
                    self.follow(&plan).await;
                }
            }
        }
    }

    async fn stop(&mut self) {
        self.step(Input::Stop);
        self.channel.iter_mut().chain(self.pass.iter_mut().map(|pass| &mut pass.reader)).for_each(Reader::close);
        self.events.retain(|_, slot| matches!(slot, Slot::Running(..)));
        loop {
            let Some(ended) = futures::stream::select_all(&mut self.jobs).next().await else { return };
            self.job_ended(ended).await;
            self.events.retain(|_, slot| matches!(slot, Slot::Running(..)));
        }
    }

    async fn follow(&mut self, plan: &Arc<Plan>) {
        let old = std::mem::replace(&mut self.plan, Arc::clone(plan));
        if (&old.source.subscription, old.source.settings) != (&plan.source.subscription, plan.source.settings) {
            self.close_channel();
        }
        let (options, old_options) = (&plan.source.options, &old.source.options);
        // A redrive begins again if its request has changed. A pause does not end it: its events wait, as all do.
        if (options.redrive_before, &options.only) != (old_options.redrive_before, &old_options.only) {
            self.sent = 0;
            if self.pass.as_ref().is_some_and(|pass| matches!(pass.kind, PassKind::Redrive(_))) {
                self.abandon_pass();
            }
        }
        if !self.discard.as_ref().is_some_and(|discard| discard.is_for(options)) {
            self.discard =
                Discard::pending(&self.subscriber, options).or(self.discard.take().filter(|it| it.is_over()));
            self.begin_discard_if_due().await;
        }
        self.step(plan.as_edit(Some(&old), self.subscriber.dispatch.shed_after));
    }

    /// It comes before the scheduler hears of the edit, which may also end a pause.
    async fn begin_discard_if_due(&mut self) {
        let scheduled = self.discard.as_deref_mut().filter(|discard| discard.phase == Phase::Scheduled);
        if Discard::advance(scheduled).now_or_never().is_some() {
            Box::pin(self.discard_held()).await;
        }
    }

    /// Begins a discard with the events that are held. Those that have a job are looked at when that ends.
    async fn discard_held(&mut self) {
        let (Some(discard), mut selected) = (&mut self.discard, Vec::new()) else { return };
        let mut has_failed = false;
        for (&id, slot) in &mut self.events {
            let Slot::Waiting(held) = slot else { continue };
            let Ok(is_selected) = discard.selects_held(held).await else {
                has_failed = true;
                break;
            };
            selected.extend(is_selected.then_some(id));
            self.subscriber.filtering.make_way().await;
        }
        // The latest go first, so that none becomes the first of its key in between.
        selected.sort_unstable();
        for id in selected.into_iter().rev() {
            self.step(Input::Discard(id));
        }
        if has_failed {
            self.give_back(Origin::Channel);
            self.channel = None;
        }
        self.abandon_pass();
    }
}

async fn or_never<T>(future: Option<&mut BoxFuture<'static, T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
