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
    limits::{EventPermit, RequestPermit},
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
enum Stage {
    /// The transformer if there is one, else the sink.
    Subscriber,
    /// The sink behind a transformer.
    Reply,
    DeadLetter,
}

/// How a stage ended.
enum StageResult {
    Delivered {
        reply: Option<Reply>,
    },
    GivenUp(DropReason, Box<Failure>),
    /// There is no dead-letter sink.
    NoDeadLetterSink,
}

/// The subscriber is gone, or the process is stopping. The message goes back to the broker.
pub(super) struct Interrupted;

pub(super) struct Delivery {
    pub subscriber: Arc<Subscriber>,
    pub targets: Targets,
    /// The permit for a request. It is released between retries, so that other events can pass.
    pub request_permit: Option<RequestPermit>,
    pub _memory: EventPermit,
}

impl Delivery {
    pub(super) async fn run(mut self, message: Message) -> Result<(), Interrupted> {
        let Message { event, published, receipt } = message;
        match &event {
            Ok(event) => self.deliver(event, published).await?,
            Err(error) => self.drop_event(None, DropReason::Undecodable, &error.to_string()),
        }
        receipt.ack();
        Ok(())
    }

    async fn deliver(&mut self, event: &Event, published: SystemTime) -> Result<(), Interrupted> {
        let mut result = self.send(Stage::Subscriber, event, published).await?;
        if let StageResult::Delivered { reply: Some(Reply { event: reply, memory: _memory }) } = result {
            // Boxed, like the dead letter below, to keep every event's task small.
            result = Box::pin(self.send(Stage::Reply, &reply.continuing(event), published)).await?;
        }
        let StageResult::GivenUp(reason, failure) = result else {
            self.subscriber.counters.delivered.inc();
            self.subscriber.dispatch.context.metrics.latency.observe(age(published).as_secs_f64());
            return Ok(());
        };
        match Box::pin(self.send(Stage::DeadLetter, &event.with_extensions(&failure.extensions()), published)).await? {
            StageResult::Delivered { .. } => drop(self.subscriber.counters.dead_lettered.inc()),
            StageResult::GivenUp(reason, failure) => self.drop_event(Some(event), reason, &failure.summary()),
            StageResult::NoDeadLetterSink => self.drop_event(Some(event), reason, &failure.summary()),
        }
        Ok(())
    }

    /// Sends until the event is taken or the policy gives up. Each attempt goes by the latest spec.
    async fn send(&mut self, stage: Stage, event: &Event, published: SystemTime) -> Result<StageResult, Interrupted> {
        let mut memory_for_copy = None;
        let mut last_failure = None;
        let mut retries = 0_u32;
        loop {
            let target = self.wait_until_sendable().await?;
            let (endpoint, policy) = match (stage, &target.dead_letter_sink) {
                (Stage::Subscriber, _) => (target.transformer.as_ref().unwrap_or(&target.sink), target.settings.policy),
                // The reply URL has been removed, and the sink is now the subscriber itself.
                (Stage::Reply, _) if target.transformer.is_none() => return Ok(StageResult::Delivered { reply: None }),
                (Stage::Reply, _) => (&target.sink, target.settings.policy),
                // There is no further place for the event, so it stays in the broker for as long as it may.
                (Stage::DeadLetter, Some(sink)) => (sink, target.settings.policy.endless()),
                (Stage::DeadLetter, None) => return Ok(StageResult::NoDeadLetterSink),
            };
            let left = || target.settings.subscription.retention.saturating_sub(age(published));
            if left().is_zero() && (stage == Stage::Subscriber || last_failure.is_some()) {
                let failure = last_failure.unwrap_or_else(|| Failure::local(endpoint, "its retention ended", false));
                return Ok(StageResult::GivenUp(DropReason::Expired, failure));
            }

            let to_transformer = stage == Stage::Subscriber && target.transformer.is_some();
            let result = {
                let to_sink = stage != Stage::DeadLetter && !to_transformer;
                let event =
                    if to_sink { event.with_extensions(&target.settings.overrides) } else { Cow::Borrowed(event) };
                let attempt = Attempt {
                    endpoint,
                    event: &event.in_format(target.settings.format),
                    namespace: &self.subscriber.namespace,
                    timeout: policy.timeout,
                    to_subscriber: stage == Stage::Subscriber,
                    reply_limit: to_transformer.then_some(self.subscriber.dispatch.max_reply_size),
                    reply_memory: &self.subscriber.reply_memory,
                };
                attempt.make(&self.subscriber.dispatch.clients).await
            };
            let failure = match result {
                Ok(reply) => return Ok(StageResult::Delivered { reply }),
                Err(failure) if failure.retryable || stage == Stage::DeadLetter => failure,
                Err(failure) => return Ok(StageResult::GivenUp(DropReason::Rejected, failure)),
            };
            let Some(wait) = policy.wait(retries, failure.retry_after) else {
                return Ok(StageResult::GivenUp(DropReason::Exhausted, failure));
            };
            self.subscriber.note_retry(&failure);
            (retries, last_failure) = (retries.saturating_add(1), Some(failure));

            // A dead letter is held beside the original. Without room it keeps its slot, which bounds it too.
            if stage == Stage::DeadLetter && memory_for_copy.is_none() {
                memory_for_copy = self.subscriber.limits.memory(event.size()).now_or_never();
            }
            if stage != Stage::DeadLetter || memory_for_copy.is_some() {
                self.request_permit = None;
            }
            self.pause(wait.min(left())).await?;
        }
    }

    /// Sleeps until the next retry. A spec change ends the sleep early, because it may have fixed the URL.
    async fn pause(&mut self, wait: Duration) -> Result<(), Interrupted> {
        tokio::select! {
            () = sleep(wait) => Ok(()),
            changed = self.targets.changed() => changed.map_err(|_| Interrupted),
        }
    }

    /// Waits until there is a slot and a target.
    async fn wait_until_sendable(&mut self) -> Result<Arc<Target>, Interrupted> {
        if self.request_permit.is_none() {
            self.request_permit = Some(Box::pin(self.subscriber.limits.request_permit()).await);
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
