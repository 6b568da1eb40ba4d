//! Opens and closes the readers of the channel and of the parked events, and hands what they read to the scheduler.

use std::{
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, SystemTime},
};

use reconcile_core::backoff::Backoff;
use tokio::time::{Instant, sleep};

use super::{Driver, Slot};
use crate::{
    broker::{Message, Sieve},
    data::dispatch::{
        discard::Phase,
        jobs::Held,
        pass::Pass,
        plan::Plans,
        reader::{Read, Reader},
        subscriber::Subscriber,
    },
    model::{
        delivery::{
            done,
            scheduler::{Arrival, Fate, Input, Origin, PassKind},
        },
        event::Event,
        storage::{broker::BrokerError, parked::Note},
    },
};

const REOPEN: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(3) };

impl Driver {
    /// Has the readers that are needed now.
    pub(super) fn open_and_close(&mut self) {
        let is_discarding = self.discard.as_ref().is_some_and(|discard| matches!(discard.phase, Phase::Reading(_)));
        if std::mem::replace(&mut self.is_discarding, is_discarding) != is_discarding {
            self.step(Input::Discarding(is_discarding));
        }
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
        let can_send = self.plan.target.is_some();
        let mut redrive = self.plan.source.options.redrive_before.filter(|&it| can_send && Some(it) != self.redriven);
        let is_done_elsewhere = redrive.is_some() && !self.is_redrive_pending();
        if is_done_elsewhere {
            self.redriven = redrive.take();
        }
        if !self.can_keep_parked() && (is_for_keys || is_done_elsewhere) {
            self.step(Input::PassBegan);
            self.step(Input::PassEnded);
        }
        let needed = [
            (is_for_keys && self.can_keep_parked()).then_some(PassKind::Keys),
            self.discard.as_ref().filter(|discard| discard.must_read(Origin::Parked)).map(|_| PassKind::Discard),
            (self.needs_release && can_send).then_some(PassKind::Release),
            redrive.map(PassKind::Redrive),
        ];
        if let Some(kind) = needed.into_iter().flatten().next() {
            let (subscription, pause) = (&self.plan.source.subscription, self.pause_for(Origin::Parked));
            self.pass = Some(Pass::new(&self.subscriber, subscription, kind, pause));
        }
    }

    /// Whether the broker goes on past a parked event that is held. Pub/Sub does not, so its keys cannot be learned.
    fn can_keep_parked(&self) -> bool {
        self.subscriber.state().broker.kind().is_bounded()
    }

    fn is_redrive_pending(&self) -> bool {
        let pull = self.subscriber.state().caches.pull_subscriptions.get(&self.subscriber.key);
        pull.is_some_and(|pull| done::redriven_before(&pull.meta) != self.plan.source.options.redrive_before)
    }

    fn pause_for(&self, origin: Origin) -> Duration {
        self.failures[origin as usize].checked_sub(1).map_or(Duration::ZERO, |earlier| REOPEN.jittered(earlier))
    }

    pub(super) fn read_channel(&mut self, read: Read, plans: &Plans) {
        let failures = &mut self.failures[Origin::Channel as usize];
        match read {
            Read::Opened => {
                self.subscriber.trouble.lock().opened = Some(Instant::now());
                let sieve = sieve(Arc::clone(&self.subscriber), plans.clone());
                self.subscriber.state().broker.offer_sieve(&self.plan.source.subscription, Arc::downgrade(&sieve));
                if let Some(reader) = &mut self.channel {
                    reader.sieve = Some(sieve);
                }
            }
            Read::Message(message) => self.take(Origin::Channel, message),
            Read::Failed(error) => {
                self.subscriber.note_read_error(&self.plan.source.subscription, &error, *failures);
                *failures = failures.saturating_add(1);
                self.close_channel();
            }
        }
    }

    pub(super) fn read_parked(&mut self, read: Read) {
        let is_pending = matches!(read, Read::Message(_)) || self.is_redrive_pending();
        let Some(pass) = &mut self.pass else { return };
        match read {
            // Another replica has made the redrive while this one waited for its turn.
            Read::Opened if matches!(pass.kind, PassKind::Redrive(_)) && !is_pending => self.abandon_pass(),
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
        let note = (origin == Origin::Parked).then(|| Note::of(&event, published));
        let is_asked_for = note.as_ref().is_none_or(|note| self.pass_asks_for(&event, note, published));
        let options = &self.plan.source.options;
        let passes =
            if is_asked_for { self.subscriber.filtering.evaluate(&options.filters, &event) } else { Ok(false) };
        let stored = note.map_or(published, |note| note.stored);
        let is_filtered = origin == Origin::Channel && passes == Ok(false);
        let is_discarded = !is_filtered && self.discard.as_ref().is_some_and(|discard| discard.selects(&event, stored));
        if let Some(discard) = self.discard.as_mut().filter(|_| origin == Origin::Channel) {
            discard.note_read(published);
        }
        if is_filtered {
            self.subscriber.filtered().inc();
            return receipt.ack();
        }
        let key = options.order.as_ref().and_then(|order| order.key(&event)).map(|key| self.hasher.hash_one(key));
        let (size, mut held) = (event.size(), Held::new(origin, event, published, receipt));
        if is_discarded {
            // The scheduler may count its key as parked, until a later pass shows that it is not.
            self.needs_release |= origin == Origin::Parked && key.is_some();
            return self.finish(*held, Fate::Discarded);
        }
        let is_covered = origin == Origin::Parked && self.pass.as_ref().is_some_and(|pass| pass.covers(published));
        let arrival = Arrival {
            origin,
            position: held.receipt.position(),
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

    fn pass_asks_for(&mut self, event: &Event, note: &Note, parked_at: SystemTime) -> bool {
        let Some(pass) = &self.pass else { return false };
        self.needs_release |= note.is_due() && !pass.kind.sends();
        let only = &self.plan.source.options.only;
        let is_selected = || pass.covers(parked_at) && self.subscriber.filtering.evaluate(only, event) == Ok(true);
        pass.kind.asks_for(note.is_due(), is_selected)
    }

    /// The next ordered receiver starts again from the oldest event, so all must go back.
    pub(super) fn close_channel(&mut self) {
        if self.plan.source.settings.ordered {
            self.abandon_pass();
            self.give_back(Origin::Channel);
        }
        self.channel = None;
    }

    pub(super) fn end_pass(&mut self) {
        match (self.pass.take().map(|pass| pass.kind), &mut self.discard) {
            (Some(PassKind::Redrive(before)), _) => self.redriven = Some(before),
            (Some(PassKind::Release), _) => self.needs_release = false,
            (Some(PassKind::Discard), Some(discard)) => discard.finish_reading(Origin::Parked),
            _ => {}
        }
        self.step(Input::PassEnded);
    }

    pub(super) fn abandon_pass(&mut self) {
        let _outlives_the_receipts = self.pass.take();
        self.give_back(Origin::Parked);
    }

    pub(super) fn give_back(&mut self, origin: Origin) {
        self.jobs[origin as usize].clear();
        self.events.retain(|_, slot| match slot {
            Slot::Waiting(held) => held.origin != origin,
            Slot::Running(of, _) => *of != origin,
        });
        self.step(Input::GivenBack(origin));
    }
}

/// Counts events as filtered that the latest plan rules out. While events must wait, it leaves them to later filters.
fn sieve(subscriber: Arc<Subscriber>, plans: Plans) -> Arc<Sieve> {
    Arc::new(move |events| {
        let plan = plans.borrow();
        let Some(plan) = plan.as_ref().filter(|plan| plan.target.is_some() && plans.has_changed().is_ok()) else {
            return 0;
        };
        let count = events.iter().take_while(|event| plan.source.options.filters.rule_out(event)).count();
        if count > 0 {
            subscriber.filtered().inc_by(count as u64);
        }
        count
    })
}
