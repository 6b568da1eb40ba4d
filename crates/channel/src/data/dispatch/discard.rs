//! One `discardBefore`, from its request to its record.
//!
//! Once its time has come, it takes each event that it selects as that is read or found among the held ones. It is
//! done when the channel has been read up to that time, and a pass has been made over the parked events.

use std::{future::pending, sync::Arc, time::SystemTime};

use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use tracing::info;

use super::{
    jobs::Held,
    pass::{all_read, until},
    subscriber::Subscriber,
};
use crate::model::{
    delivery::{done, options::Options, scheduler::Origin},
    event::{Event, filter::Filters},
    storage::broker::{BrokerError, BrokerSubscription},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Scheduled,
    /// It says of each origin whether that is still to be read.
    Reading([bool; 2]),
    Recording,
    /// It still takes what it selects, as a broker may hand out an older event again.
    Done,
}

pub(super) struct Discard {
    subscriber: Arc<Subscriber>,
    before: Timestamp,
    only: Filters,
    pub phase: Phase,
    pub dropped: u32,
    /// Resolves when the time has come, the channel has no more events to read, or the record is written.
    waiting: Option<BoxFuture<'static, ()>>,
}

impl Discard {
    /// The discard that `options` ask for, unless it has been made.
    pub(super) fn pending(subscriber: &Arc<Subscriber>, options: &Options) -> Option<Box<Self>> {
        let before = options.discard_before?;
        let pull = subscriber.state().caches.pull_subscriptions.get(&subscriber.key)?;
        (done::discarded_before(&pull.meta) != Some(before)).then(|| {
            let (subscriber, only, waiting) =
                (Arc::clone(subscriber), options.only.clone(), Some(until(before).boxed()));
            Box::new(Self { subscriber, before, only, phase: Phase::Scheduled, dropped: 0, waiting })
        })
    }

    pub(super) fn is_for(&self, options: &Options) -> bool {
        options.discard_before == Some(self.before) && (options.only == self.only || self.is_over())
    }

    /// Whether all that it selects has been dropped.
    pub(super) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Recording | Phase::Done)
    }

    pub(super) fn must_read(&self, origin: Origin) -> bool {
        matches!(self.phase, Phase::Reading(origins) if origins[origin as usize])
    }

    /// The clock is read again, as one that was set back would make new events seem old.
    fn covers(&self, stored: SystemTime) -> bool {
        let before = SystemTime::from(self.before);
        self.phase != Phase::Scheduled && stored < before && before <= SystemTime::now()
    }

    /// An event for which `only` cannot be evaluated is not selected.
    pub(super) fn selects(&self, event: &Event, stored: SystemTime) -> bool {
        self.covers(stored) && self.subscriber.filtering.evaluate(&self.only, event) == Ok(true)
    }

    /// As [`Self::selects`], for an event of the channel that may have been unloaded.
    pub(super) async fn selects_held(&mut self, held: &mut Held) -> Result<bool, BrokerError> {
        if held.origin == Origin::Parked || !self.covers(held.published) {
            return Ok(false);
        }
        Ok(held.read().await?.is_some_and(|event| self.selects(&event, held.published)))
    }

    /// Notes that an event of the channel has been read. Pub/Sub may send older ones after it.
    pub(super) fn note_read(&mut self, published: SystemTime) {
        if self.must_read(Origin::Channel) && published < SystemTime::from(self.before) {
            self.waiting = None;
        } else if self.subscriber.state().broker.kind().is_bounded() {
            self.finish_reading(Origin::Channel);
        }
    }

    /// Looks out for the end of the channel's events for as long as they are `wanted`.
    pub(super) fn watch_channel(&mut self, subscription: &BrokerSubscription, is_wanted: bool) {
        if !self.must_read(Origin::Channel) || is_wanted == self.waiting.is_some() {
            return;
        }
        let (subscriber, subscription) = (Arc::clone(&self.subscriber), subscription.clone());
        let end = async move {
            let held = || subscriber.scheduler.lock().held(Origin::Channel);
            all_read(&subscriber, &subscription, held, true).await;
        };
        self.waiting = is_wanted.then(|| end.boxed());
    }

    pub(super) fn finish_reading(&mut self, origin: Origin) {
        let Phase::Reading(origins) = &mut self.phase else { return };
        if std::mem::take(&mut origins[origin as usize]) && origin == Origin::Channel {
            self.waiting = None;
        }
        if *origins == [false; 2] {
            let (subscriber, before, dropped) = (Arc::clone(&self.subscriber), self.before, self.dropped);
            let record = async move {
                subscriber.annotate(|pull| done::discard(pull, before, dropped)).await;
                info!(subscription = %subscriber.key, %before, dropped, "discarded events");
            };
            (self.phase, self.waiting) = (Phase::Recording, Some(record.boxed()));
        }
    }

    /// Waits for what a discard waits for, and goes on. Returns whether its time has just come. It may be cancelled.
    pub(super) async fn advance(discard: Option<&mut Self>) -> bool {
        let Some(discard) = discard else { return pending().await };
        let Some(waiting) = &mut discard.waiting else { return pending().await };
        waiting.await;
        discard.waiting = None;
        let has_begun = discard.phase == Phase::Scheduled;
        match discard.phase {
            Phase::Scheduled => discard.phase = Phase::Reading([true; 2]),
            Phase::Reading(_) => discard.finish_reading(Origin::Channel),
            Phase::Recording | Phase::Done => discard.phase = Phase::Done,
        }
        has_begun
    }
}
