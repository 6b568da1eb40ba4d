//! Runs one subscriber's scheduler: feeds it what happens, and does what it asks for. All of that is one task.

use std::{
    collections::HashMap,
    future::pending,
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use jiff::Timestamp;
use reconcile_core::backoff::Backoff;
use tokio::{
    task::coop::consume_budget,
    time::{Instant, sleep},
};

use super::{
    jobs::{Held, describe},
    pass::Pass,
    plan::{Plan, Plans},
    reader::{Read, Reader},
    space,
    subscriber::{Subscriber, now},
};
use crate::{
    broker::Message,
    model::{
        delivery::scheduler::{Action, Arrival, Fate, Id, Input, Job, Origin, Outcome},
        storage::{broker::BrokerError, parked},
    },
};

const REOPEN: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(3) };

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
        let mut driver = Self {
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
        driver.step(edit);
        driver.serve(plans).await;
        driver.stop().await;
    }

    async fn serve(&mut self, mut plans: Plans) {
        let mut timer = pin!(sleep(Duration::ZERO));
        loop {
            // A broker that always has an event must not keep other subscribers off this thread.
            consume_budget().await;
            if let Some(pause) = self.subscriber.filtering.take_pause() {
                Box::pin(sleep(pause)).await;
            }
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
                    pass.await_end(&self.subscriber);
                } else {
                    pass.end = None;
                }
                (Some(&mut pass.reader), pass.end.as_mut())
            });
            let [channel_jobs, parked_jobs] = &mut self.jobs;
            tokio::select! {
                Some(ended) = channel_jobs.next() => self.job_ended(ended),
                Some(ended) = parked_jobs.next() => self.job_ended(ended),
                read = Reader::next(self.channel.as_mut(), wants_channel) => self.read_channel(read),
                read = Reader::next(parked, wants_parked) => self.read_parked(read),
                () = or_never(end) => self.end_pass(),
                () = &mut timer, if deadline.is_some() => self.step(Input::Tick),
                count = or_never(self.space_check.as_mut()) => {
                    self.space_check = None;
                    self.step(Input::Shed(count));
                }
                changed = plans.changed() => {
                    let Some(plan) = changed.ok().and_then(|()| plans.borrow_and_update().clone()) else { return };
                    self.follow(&plan);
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
            self.job_ended(ended);
            self.events.retain(|_, slot| matches!(slot, Slot::Running(..)));
        }
    }

    fn follow(&mut self, plan: &Arc<Plan>) {
        let old = std::mem::replace(&mut self.plan, Arc::clone(plan));
        if (&old.source.subscription, old.source.settings) != (&plan.source.subscription, plan.source.settings) {
            self.close_channel();
        }
        // A pause does not end a redrive: its events wait, as all do.
        let request = self.pass.as_ref().and_then(|pass| pass.before);
        if request.is_some() && plan.target.is_some() && request != plan.source.options.redrive_before {
            self.abandon_pass();
        }
        self.step(plan.as_edit(Some(&old), self.subscriber.dispatch.shed_after));
    }

    /// Has the readers that are needed now.
    fn open_and_close(&mut self) {
        let (is_reading, needs_pass) = {
            let scheduler = self.subscriber.scheduler.lock();
            (scheduler.is_reading(), scheduler.needs_pass())
        };
        let source = &self.plan.source;
        match &self.channel {
            None if is_reading => {
                let (subscription, delay) = (source.subscription.clone(), sleep(self.pause_for(Origin::Channel)));
                self.channel = Some(Reader::new(&self.subscriber.dispatch, subscription, source.settings, delay));
            }
            // An ordered receiver outlasts a pause, because a new one would have to take all events back.
            Some(_) if !is_reading && !source.settings.ordered => self.channel = None,
            // Only the reader of the channel makes a pass, so that one process keeps the order among all events.
            Some(reader) if reader.is_open && self.pass.is_none() => self.start_pass(needs_pass),
            _ => {}
        }
    }

    fn start_pass(&mut self, is_for_keys: bool) {
        let request = self.plan.source.options.redrive_before.filter(|_| self.plan.target.is_some());
        let mut before = request.filter(|_| request != self.redriven);
        let is_done_elsewhere = before.is_some() && !self.is_redrive_pending();
        if is_done_elsewhere {
            self.redriven = before.take();
        }
        if self.can_keep_parked() {
            before.take_if(|_| is_for_keys);
        } else if is_for_keys || is_done_elsewhere {
            self.step(Input::PassBegan);
            self.step(Input::PassEnded);
        }
        if before.is_some() || (is_for_keys && self.can_keep_parked()) {
            let (subscription, pause) = (&self.plan.source.subscription, self.pause_for(Origin::Parked));
            self.pass = Some(Pass::new(&self.subscriber, subscription, before, pause));
        }
    }

    /// Whether the broker goes on past a parked event that is held. Pub/Sub does not, so its keys cannot be learned.
    fn can_keep_parked(&self) -> bool {
        self.subscriber.state().broker.kind().is_bounded()
    }

    fn is_redrive_pending(&self) -> bool {
        let pull = self.subscriber.state().caches.pull_subscriptions.get(&self.subscriber.key);
        pull.is_some_and(|pull| self.plan.source.options.pending_redrive(&pull).is_some())
    }

    fn pause_for(&self, origin: Origin) -> Duration {
        self.failures[origin as usize].checked_sub(1).map_or(Duration::ZERO, |earlier| REOPEN.jittered(earlier))
    }

    fn read_channel(&mut self, read: Read) {
        let failures = &mut self.failures[Origin::Channel as usize];
        match read {
            Read::Opened => self.subscriber.trouble.lock().opened = Some(Instant::now()),
            Read::Message(message) => self.take(Origin::Channel, message),
            Read::Failed(error) => {
                self.subscriber.note_read_error(&self.plan.source.subscription, &error, *failures);
                *failures = failures.saturating_add(1);
                self.close_channel();
            }
        }
    }

    fn read_parked(&mut self, read: Read) {
        let is_pending = matches!(read, Read::Message(_)) || self.is_redrive_pending();
        let Some(pass) = &mut self.pass else { return };
        match read {
            // Another replica has made the redrive while this one waited for its turn.
            Read::Opened if pass.before.is_some() && !is_pending => self.abandon_pass(),
            Read::Opened => self.step(Input::PassBegan),
            Read::Message(message) => {
                pass.end = None;
                self.take(Origin::Parked, message);
            }
            Read::Failed(BrokerError::SubscriptionMissing | BrokerError::TopicMissing) => {
                (pass.is_missing, pass.end) = (true, None);
                pass.reader.close();
                self.step(Input::PassBegan);
            }
            Read::Failed(error) => {
                self.subscriber.log_failure("cannot read the parked events; retrying", &error.to_string());
                let failures = &mut self.failures[Origin::Parked as usize];
                *failures = failures.saturating_add(1);
                self.abandon_pass();
            }
        }
    }

    fn take(&mut self, origin: Origin, Message { event, published, receipt }: Message) {
        self.failures[origin as usize] = 0;
        let event = match event {
            Ok(event) => event,
            Err(error) => return self.subscriber.drop_undecodable(&error, receipt),
        };
        let (options, pass) = (&self.plan.source.options, self.pass.as_ref().filter(|_| origin == Origin::Parked));
        let is_covered = pass.is_some_and(|pass| pass.covers(published));
        // One that is parked only for the sake of order follows the events before it, or its key would never be free.
        let is_due = pass.is_none_or(|pass| is_covered || (pass.before.is_some() && parked::is_behind(&event)));
        let key = options.order.as_ref().and_then(|order| order.key(&event)).map(|key| self.hasher.hash_one(key));
        let passes = if is_due { self.subscriber.filtering.evaluate(&options.filters, &event) } else { Ok(false) };
        let (size, mut held) = (event.size(), Held::new(origin, event, published, receipt));
        let arrival = Arrival {
            origin,
            published,
            size,
            key,
            verdict: held.note_verdict(passes),
            is_looping: held.is_looping(),
            can_reread: held.receipt.can_reread(),
            must_move: is_covered && !self.can_keep_parked(),
            saved: held.receipt.saved(),
        };
        self.next_id += 1;
        self.events.insert(self.next_id, Slot::Waiting(held));
        self.step(Input::Read(self.next_id, arrival));
    }

    /// The next ordered receiver starts again from the oldest event, so all must go back.
    fn close_channel(&mut self) {
        if self.plan.source.settings.ordered {
            self.abandon_pass();
            self.give_back(Origin::Channel);
        }
        self.channel = None;
    }

    fn end_pass(&mut self) {
        self.redriven = self.pass.take().and_then(|pass| pass.before).or(self.redriven);
        self.step(Input::PassEnded);
    }

    fn abandon_pass(&mut self) {
        let _outlives_the_receipts = self.pass.take();
        self.give_back(Origin::Parked);
    }

    fn give_back(&mut self, origin: Origin) {
        self.jobs[origin as usize].clear();
        self.events.retain(|_, slot| match slot {
            Slot::Waiting(held) => held.origin != origin,
            Slot::Running(of, _) => *of != origin,
        });
        self.step(Input::GivenBack(origin));
    }

    fn job_ended(&mut self, (id, held, outcome): Ended) {
        self.events.insert(id, Slot::Waiting(held));
        self.step(Input::Done(id, outcome));
        if matches!(outcome, Outcome::Failed(_)) {
            self.subscriber.wake_reporter.notify_one();
        }
    }

    fn step(&mut self, input: Input) {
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

    fn finish(&mut self, held: Held, fate: Fate) {
        let subscriber = &self.subscriber;
        match fate {
            Fate::Delivered => {
                subscriber.counters.delivered.inc();
                if held.origin == Origin::Channel {
                    let age = held.published.elapsed().unwrap_or_default();
                    subscriber.dispatch.context.metrics.latency.observe(age.as_secs_f64());
                }
            }
            Fate::DeadLettered => drop(subscriber.counters.dead_lettered.inc()),
            Fate::Parked => {}
            Fate::Filtered => drop(subscriber.filtered().inc()),
            Fate::Dropped(reason) => subscriber.drop_event(&held.name(), describe(reason).0, held.cause(reason)),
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

async fn or_never<T>(future: Option<&mut BoxFuture<'static, T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
