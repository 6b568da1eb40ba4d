//! The way of one event to one subscriber: its retries, its reply and its dead letter.
//!
//! The message is acknowledged only at the end, so a crash anywhere on the way loses nothing.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::FutureExt;
use tokio::time::sleep;
use tracing::warn;

use super::{
    budget::{Room, Slot},
    request::{Attempt, Failure, Reply},
    subscriber::{Subscriber, Targets},
};
use crate::{
    broker::Message,
    data::metrics::DropReason,
    model::{event::Event, target::Target},
};

/// Who a request goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Leg {
    /// The transformer if there is one, else the sink.
    Subscriber,
    /// The sink behind a transformer.
    Reply,
    DeadLetter,
}

/// How a leg ended.
enum Ending {
    Taken {
        reply: Option<Reply>,
    },
    GivenUp(DropReason, Box<Failure>),
    /// There is no dead-letter sink.
    Nowhere,
}

/// The subscriber is gone, or the process is stopping. The message goes back to the broker.
struct Interrupted;

pub(super) struct Delivery {
    pub subscriber: Arc<Subscriber>,
    pub targets: Targets,
    /// Given up while waiting, so that other events can pass.
    pub slot: Option<Slot>,
    pub _room: Room,
}

impl Delivery {
    pub(super) async fn run(mut self, message: Message) {
        let Message { event, published, receipt } = message;
        match &event {
            Ok(event) if self.deliver(event, published).await.is_err() => return,
            Ok(_) => {}
            Err(error) => self.drop_event(None, DropReason::Undecodable, &error.to_string()),
        }
        receipt.ack();
    }

    async fn deliver(&mut self, event: &Event, published: SystemTime) -> Result<(), Interrupted> {
        let mut ending = self.send(Leg::Subscriber, event, published).await?;
        if let Ending::Taken { reply: Some(Reply { event: reply, room: _room }) } = ending {
            // Boxed, like the dead letter below, to keep every event's task small.
            ending = Box::pin(self.send(Leg::Reply, &reply.continuing(event), published)).await?;
        }
        let Ending::GivenUp(reason, failure) = ending else {
            self.subscriber.counters.delivered.inc();
            self.subscriber.plane.context.metrics.latency.observe(age(published).as_secs_f64());
            return Ok(());
        };
        match Box::pin(self.send(Leg::DeadLetter, &event.with_extensions(&failure.extensions()), published)).await? {
            Ending::Taken { .. } => drop(self.subscriber.counters.dead_lettered.inc()),
            Ending::GivenUp(reason, failure) => self.drop_event(Some(event), reason, &failure.summary()),
            Ending::Nowhere => self.drop_event(Some(event), reason, &failure.summary()),
        }
        Ok(())
    }

    /// Sends until the event is taken or the policy gives up. Each attempt goes by the latest spec.
    async fn send(&mut self, leg: Leg, event: &Event, published: SystemTime) -> Result<Ending, Interrupted> {
        let mut room_for_copy = None;
        let mut last_failure = None;
        let mut retries = 0_u32;
        loop {
            let target = self.turn().await?;
            let (endpoint, policy) = match (leg, &target.dead_letter_sink) {
                (Leg::Subscriber, _) => (target.transformer.as_ref().unwrap_or(&target.sink), target.settings.policy),
                // The reply URL has been removed, and the sink is now the subscriber itself.
                (Leg::Reply, _) if target.transformer.is_none() => return Ok(Ending::Taken { reply: None }),
                (Leg::Reply, _) => (&target.sink, target.settings.policy),
                // There is no further place for the event, so it stays in the broker for as long as it may.
                (Leg::DeadLetter, Some(sink)) => (sink, target.settings.policy.endless()),
                (Leg::DeadLetter, None) => return Ok(Ending::Nowhere),
            };
            let left = || target.settings.subscription.retention.saturating_sub(age(published));
            if left().is_zero() && (leg == Leg::Subscriber || last_failure.is_some()) {
                let failure = last_failure.unwrap_or_else(|| Failure::local(endpoint, "its retention ended", false));
                return Ok(Ending::GivenUp(DropReason::Expired, failure));
            }

            let to_transformer = leg == Leg::Subscriber && target.transformer.is_some();
            let result = {
                let to_sink = leg != Leg::DeadLetter && !to_transformer;
                let event =
                    if to_sink { event.with_extensions(&target.settings.overrides) } else { Cow::Borrowed(event) };
                let attempt = Attempt {
                    endpoint,
                    event: &event.in_format(target.settings.format),
                    namespace: &self.subscriber.namespace,
                    timeout: policy.timeout,
                    to_subscriber: leg == Leg::Subscriber,
                    reply_limit: to_transformer.then_some(self.subscriber.plane.max_reply_size),
                    reply_room: &self.subscriber.reply_room,
                };
                attempt.make(&self.subscriber.plane.clients).await
            };
            let failure = match result {
                Ok(reply) => return Ok(Ending::Taken { reply }),
                Err(failure) if failure.retryable || leg == Leg::DeadLetter => failure,
                Err(failure) => return Ok(Ending::GivenUp(DropReason::Rejected, failure)),
            };
            let Some(wait) = policy.wait(retries, failure.retry_after) else {
                return Ok(Ending::GivenUp(DropReason::Exhausted, failure));
            };
            self.subscriber.note_retry(&failure);
            (retries, last_failure) = (retries.saturating_add(1), Some(failure));

            // A dead letter is held beside the original. Without room it keeps its slot, which bounds it too.
            if leg == Leg::DeadLetter && room_for_copy.is_none() {
                room_for_copy = self.subscriber.budget.room(event.size()).now_or_never();
            }
            if leg != Leg::DeadLetter || room_for_copy.is_some() {
                self.slot = None;
            }
            self.pause(wait.min(left())).await?;
        }
    }

    /// Waits, unless the spec changes: that may be the very repair.
    async fn pause(&mut self, wait: Duration) -> Result<(), Interrupted> {
        tokio::select! {
            () = sleep(wait) => Ok(()),
            changed = self.targets.changed() => changed.map_err(|_| Interrupted),
        }
    }

    /// Waits until there is a slot and a target.
    async fn turn(&mut self) -> Result<Arc<Target>, Interrupted> {
        if self.slot.is_none() {
            self.slot = Some(Box::pin(self.subscriber.budget.slot()).await);
            self.targets.has_changed().map_err(|_| Interrupted)?;
        }
        loop {
            if let Some(target) = &*self.targets.borrow_and_update() {
                return Ok(Arc::clone(target));
            }
            self.targets.changed().await.map_err(|_| Interrupted)?;
        }
    }

    fn drop_event(&self, event: Option<&Event>, reason: DropReason, cause: &str) {
        self.subscriber.counters.dropped(reason).inc();
        let attribute = |name| event?.attribute(name).map(|value| format!("{value:.256}"));
        warn!(
            subscription = %self.subscriber.key,
            id = attribute("id"),
            source = attribute("source"),
            reason = reason.name(),
            cause,
            "dropped an event"
        );
    }
}

fn age(published: SystemTime) -> Duration {
    published.elapsed().unwrap_or_default()
}
