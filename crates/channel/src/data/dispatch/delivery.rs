//! The way of one event to one subscriber: its retries, its reply and its dead letter.
//!
//! The message is acknowledged only at the end, so a crash anywhere on the way loses nothing.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    num::NonZeroU32,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use reconcile_core::backoff::Backoff;
use tokio::{
    sync::watch::error::RecvError,
    time::{Instant, sleep},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    concurrency::RequestPermit,
    held::{Admission, HeldEvent},
    limits::LARGE_EVENT_BYTES,
    request::{Attempt, Failure, Reply},
    subscriber::{Subscriber, Targets},
    waiting::{Stage, Wake},
};
use crate::{
    model::{
        delivery::{
            endpoint::Endpoint,
            flow::Signal,
            retry::{FailedAttempt, Progress, Retries},
            target::Target,
        },
        event::{Event, hops},
    },
    security::tokens::Bearer,
    state::drops::DropReason,
};

/// An event that waits longer than this gives back its memory, and is woken early if its destination returns.
const LONG_WAIT: Duration = Duration::from_secs(3);
const PARK_AGAIN: Backoff = Backoff { min: Duration::from_secs(1), max: Duration::from_mins(1) };
const UNTIL_CHANGED: Duration = Duration::from_hours(1);
/// How long an event waits before it asks for a token again. It is a long wait, so the event gives back its memory.
const TOKEN_PAUSE: Duration = Duration::from_secs(4);
const REREAD_PAUSE: Duration = Duration::from_secs(1);

/// What a stage sends.
#[derive(Clone, Copy)]
enum Payload<'a> {
    Original,
    Reply(&'a Event),
    /// The original, with the attributes that give the cause.
    DeadLetter(&'a BTreeMap<String, String>),
}

impl Payload<'_> {
    fn stage(self) -> Stage {
        match self {
            Self::Original => Stage::Subscriber,
            Self::Reply(_) => Stage::Reply,
            Self::DeadLetter(_) => Stage::DeadLetter,
        }
    }

    /// Where it goes. `None` if the reply URL has been removed, or there is no dead-letter sink.
    fn endpoint(self, target: &Target) -> Option<&Endpoint> {
        match self {
            Self::Original => Some(target.subscriber()),
            Self::Reply(_) => target.transformer.as_ref().and(Some(&target.sink)),
            Self::DeadLetter(_) => target.dead_letter_sink.as_deref(),
        }
    }
}

/// How a stage ended.
enum StageResult {
    Delivered(Option<Reply>),
    GivenUp(DropReason, Box<Failure>),
    Filtered,
    NoDestination,
}

/// Why a delivery ends without an acknowledgement.
#[derive(PartialEq, Eq)]
pub(super) enum Interrupted {
    /// The subscriber is gone, or the process is stopping.
    Stopped,
    /// The broker no longer has the message.
    Lost,
}

impl From<RecvError> for Interrupted {
    fn from(_: RecvError) -> Self {
        Self::Stopped
    }
}

pub(super) struct Delivery {
    subscriber: Arc<Subscriber>,
    targets: Targets,
    event: HeldEvent,
    /// The permit for the last request. It is kept until the next stage has its own, so that a slow reply URL or
    /// dead-letter sink slows the subscriber. It is released between retries, so that other events can pass.
    permit: Option<RequestPermit>,
    /// Set once the event has been chosen to make space in a full channel.
    shed: Option<TaskTrackerToken>,
}

impl Delivery {
    /// Waits until the event may be sent, which keeps the reader from taking more than the subscriber does.
    pub(super) async fn admitted(subscriber: &Arc<Subscriber>, targets: &Targets, event: HeldEvent) -> Self {
        let mut delivery =
            Self { subscriber: Arc::clone(subscriber), targets: targets.clone(), event, permit: None, shed: None };
        delivery.admit(Stage::Subscriber).await;
        delivery
    }

    pub(super) async fn run(mut self) -> Result<(), Interrupted> {
        let mut result = self.send(Payload::Original).await?;
        if let StageResult::Delivered(Some(Reply { event, memory: _memory })) = result {
            // The later stages are boxed, to keep every event's task small.
            result = Box::pin(self.send(Payload::Reply(&event))).await?;
        }
        match result {
            StageResult::Delivered(_) | StageResult::NoDestination => {
                self.subscriber.counters.delivered.inc();
                self.subscriber.dispatch.context.metrics.latency.observe(self.event.age().as_secs_f64());
            }
            StageResult::Filtered => drop(self.subscriber.filtered().inc()),
            StageResult::GivenUp(reason, failure) => Box::pin(self.give_up(reason, failure)).await?,
        }
        self.event.ack();
        Ok(())
    }

    async fn give_up(&mut self, reason: DropReason, failure: Box<Failure>) -> Result<(), Interrupted> {
        let (reason, failure) = match self.send(Payload::DeadLetter(&failure.extensions())).await? {
            StageResult::Delivered(_) => {
                self.subscriber.counters.dead_lettered.inc();
                return Ok(());
            }
            StageResult::GivenUp(reason, failure) => (reason, failure),
            StageResult::NoDestination | StageResult::Filtered => (reason, failure),
        };
        if !self.park(&format!("{}: {}", reason.name(), failure.summary())).await? {
            self.subscriber.drop_event(&self.event.name(), reason, &failure.summary());
        }
        Ok(())
    }

    /// Parks the event if the options ask for that, and returns whether it did. While it cannot, the event waits.
    async fn park(&mut self, cause: &str) -> Result<bool, Interrupted> {
        let mut failures = 0_u32;
        loop {
            let target = self.target().await?;
            if !target.settings.options.park {
                return Ok(false);
            }
            if !self.event.has_memory() {
                self.admit(Stage::DeadLetter).await;
            }
            let event = self.load().await?;
            match self.subscriber.park(&target, &event, cause).await {
                Ok(()) => return Ok(true),
                Err(_) if self.shed.is_some() => return Ok(false),
                Err(error) => self.subscriber.log_failure("cannot park an event; retrying", &error.to_string()),
            }
            drop(event);
            self.pause(PARK_AGAIN.jittered(failures), None).await?;
            failures = failures.saturating_add(1);
        }
    }

    /// Sends until the payload is taken or the policy gives up. Each attempt goes by the latest spec.
    async fn send(&mut self, payload: Payload<'_>) -> Result<StageResult, Interrupted> {
        let stage = payload.stage();
        let mut needs_permit = stage != Stage::Subscriber;
        let mut retries = self.event.saved(stage).map(|saved| saved.retries).unwrap_or_default();
        let mut last: Option<LastAttempt> = None;
        loop {
            let target = self.target().await?;
            let Some(endpoint) = payload.endpoint(&target) else { return Ok(StageResult::NoDestination) };
            if let Some((reason, cause)) = self.reason_to_give_up(stage, &target, last.is_some()) {
                let failure = last.map_or_else(|| Failure::local(endpoint, cause, None), |last| last.failure);
                return Ok(StageResult::GivenUp(reason, failure));
            }
            if needs_permit || self.permit.is_none() {
                // The spec may change, and the event may be shed, while it waits for the permit.
                Box::pin(self.admit(stage)).await;
                needs_permit = false;
                continue;
            }

            let Ok(bearer) = self.subscriber.token(stage, &target, endpoint).await else {
                // The lack of a token is no fault of the event's, so it uses up no retry.
                Box::pin(self.pause(TOKEN_PAUSE, None)).await?;
                needs_permit = true;
                continue;
            };
            let (event, options) = (self.outgoing(payload).await?, &target.settings.options);
            if stage == Stage::Subscriber {
                if !options.filters.matches(&event) {
                    return Ok(StageResult::Filtered);
                }
                if let Some(rate) = options.max_rate
                    && !Box::pin(self.keep_to(rate)).await?
                {
                    continue;
                }
            }
            let (limiter, started) = (self.subscriber.limiter(stage), Instant::now());
            let failure = match self.attempt(stage, &event, &target, endpoint, bearer.as_ref()).await {
                Ok(reply) => {
                    if limiter.record_success(started) {
                        self.subscriber.waiting.wake_all(stage);
                    }
                    return Ok(StageResult::Delivered(reply));
                }
                Err(failure) => failure,
            };
            drop(event);
            match Box::pin(self.await_retry(stage, &target, started, failure, &mut retries, last.take())).await? {
                Ok(attempt) => (last, needs_permit) = (Some(attempt), true),
                Err(result) => return Ok(result),
            }
        }
    }

    /// Waits for the turn of one request. It is false if the spec changes first.
    async fn keep_to(&mut self, rate: NonZeroU32) -> Result<bool, Interrupted> {
        tokio::select! {
            biased;
            changed = self.targets.changed() => Ok(changed.map(|()| false)?),
            () = self.subscriber.pacer.wait(rate) => Ok(true),
        }
    }

    fn reason_to_give_up(&self, stage: Stage, target: &Target, has_failed: bool) -> Option<(DropReason, &'static str)> {
        if passes_on(stage, target) && self.event.hops() >= hops::MAX {
            return Some((DropReason::Loop, "it has been passed from channel to channel too often"));
        }
        // A dead letter gets one attempt even when its event was shed or has expired, and so does a late reply.
        if self.shed.is_some() && (stage != Stage::DeadLetter || has_failed) {
            return Some((DropReason::Overflow, "it was shed from a full channel"));
        }
        if self.retention_left(target).is_zero() && (stage == Stage::Subscriber || has_failed) {
            return Some((DropReason::Expired, "its retention ended"));
        }
        None
    }

    /// The event that a payload stands for.
    async fn outgoing(&mut self, payload: Payload<'_>) -> Result<Event, Interrupted> {
        match payload {
            Payload::Original => self.load().await,
            Payload::Reply(reply) => Ok(reply.clone()),
            Payload::DeadLetter(cause) => Ok(self.load().await?.with_extensions(cause).into_owned()),
        }
    }

    async fn load(&mut self) -> Result<Event, Interrupted> {
        loop {
            match self.event.load().await {
                Ok(Some(event)) => return Ok(event),
                Ok(None) => {
                    self.subscriber
                        .log_failure("a waiting event has left the broker", "it was purged or taken elsewhere");
                    return Err(Interrupted::Lost);
                }
                Err(error) => self.subscriber.log_failure("cannot read from the broker; retrying", &error.to_string()),
            }
            Box::pin(sleep(REREAD_PAUSE)).await;
            self.targets.has_changed()?;
        }
    }

    fn attempt<'a>(
        &self,
        stage: Stage,
        event: &'a Event,
        target: &'a Target,
        endpoint: &'a Endpoint,
        bearer: Option<&'a Bearer>,
    ) -> impl Future<Output = Result<Option<Reply>, Box<Failure>>> + Send {
        let (subscriber, hops) =
            (&*self.subscriber, passes_on(stage, target).then(|| self.event.hops().saturating_add(1)));
        async move {
            let to_transformer = stage == Stage::Subscriber && target.transformer.is_some();
            let to_sink = stage != Stage::DeadLetter && !to_transformer;
            let sent = if to_sink { event.with_extensions(&target.settings.overrides) } else { Cow::Borrowed(event) };
            let attempt = Attempt {
                endpoint,
                bearer,
                event: &sent.in_format(target.settings.format),
                namespace: &subscriber.namespace,
                timeout: target.settings.policy.timeout,
                hops,
                stage,
                identity: &target.identity,
                reply_limit: to_transformer.then_some(subscriber.dispatch.max_reply_size),
                reply_memory: &subscriber.reply_memory,
            };
            let reply = attempt.make(&subscriber.dispatch).await?;
            Ok(reply.map(|reply| Reply { event: reply.event.continuing(event), ..reply }))
        }
    }

    /// Records a failure, and waits until the next attempt. The inner error says why there is none.
    async fn await_retry(
        &mut self,
        stage: Stage,
        target: &Target,
        started: Instant,
        failure: Box<Failure>,
        retries: &mut Retries,
        last: Option<LastAttempt>,
    ) -> Result<Result<LastAttempt, StageResult>, Interrupted> {
        let (limiter, signal) = (self.subscriber.limiter(stage), failure.retry.unwrap_or(Signal::Failed));
        let is_taking_events = limiter.record_failure(signal, failure.summary(), started);
        self.subscriber.is_forbidden.store(failure.is_forbidden, Relaxed);
        self.subscriber.trouble.notify_one();
        let policy = match stage {
            // There is no further place for the event, so it stays in the broker for as long as it may.
            Stage::DeadLetter => target.settings.policy.endless(),
            // Our own refusal is no fault of the event's.
            _ if failure.is_forbidden => target.settings.policy.endless(),
            _ if failure.retry.is_none() && !target.settings.options.retry_client_errors => {
                return Ok(Err(StageResult::GivenUp(DropReason::Rejected, failure)));
            }
            _ => target.settings.policy,
        };
        let attempt = FailedAttempt {
            early_by: match &last {
                Some(last) => (started < last.due).then(|| last.due.saturating_duration_since(Instant::now())),
                // A restart tries every event at once, which must not use up a retry that was not due.
                None => self.event.saved(stage).and_then(|saved| saved.due.duration_since(SystemTime::now()).ok()),
            },
            was_throttled: signal == Signal::Throttled && is_taking_events,
            was_client_error: failure.retry.is_none() && stage != Stage::DeadLetter,
            retry_after: failure.retry_after,
        };
        let Some(wait) = retries.next_wait(&policy, attempt, fastrand::f64()) else {
            return Ok(Err(StageResult::GivenUp(DropReason::Exhausted, failure)));
        };
        let wait = wait.min(self.retention_left(target));
        if stage == Stage::Subscriber {
            self.event.save(Progress { retries: *retries, due: SystemTime::now() + wait });
        }
        let (due, retrying) = (Instant::now() + wait, limiter.retrying.token());
        // An event that fails while others succeed is itself at fault, and trying it early would not help.
        let is_at_fault = last.is_some_and(|last| limiter.flow().last_success() >= Some(last.started));
        let may_wake = wait > LONG_WAIT && !is_at_fault && policy.obeyed(failure.retry_after).is_zero();
        if self.shed.is_none() {
            self.subscriber.counters.retried.inc();
            self.subscriber.log_failure("delivery failed; retrying", &failure.summary());
            self.pause(wait, may_wake.then_some(stage)).await?;
        }
        Ok(Ok(LastAttempt { started, due, failure, _retrying: retrying }))
    }

    /// Sleeps until the next retry. A spec change ends the sleep early, because it may have fixed the URL.
    async fn pause(&mut self, wait: Duration, woken_with: Option<Stage>) -> Result<(), Interrupted> {
        self.permit = None;
        if wait > LONG_WAIT || self.event.size > LARGE_EVENT_BYTES {
            self.event.release(&self.subscriber);
        }
        tokio::select! {
            () = sleep(wait) => {}
            changed = self.targets.changed() => changed?,
            wake = self.subscriber.waiting.wait(self.event.published, self.event.size, woken_with) => {
                if let Wake::Shed(token) = wake {
                    self.shed = Some(token);
                }
            }
        }
        Ok(())
    }

    async fn admit(&mut self, stage: Stage) {
        if !self.event.has_memory() {
            // The events that hold the memory may be waiting for this very permit.
            self.permit = None;
        }
        match self.event.admit(&self.subscriber, stage).await {
            Admission::Send(permit) => self.permit = Some(permit),
            Admission::Shed(token) => self.shed = Some(token),
        }
    }

    /// The latest target, once there is one. A wait for it gives up the permit, as the limits may have changed by then.
    async fn target(&mut self) -> Result<Arc<Target>, Interrupted> {
        loop {
            self.targets.has_changed()?;
            if let Some(target) = &*self.targets.borrow_and_update() {
                return Ok(Arc::clone(target));
            }
            Box::pin(self.pause(UNTIL_CHANGED, None)).await?;
        }
    }

    fn retention_left(&self, target: &Target) -> Duration {
        target.settings.subscription.retention.saturating_sub(self.event.age())
    }
}

/// The attempt of a stage that failed last.
struct LastAttempt {
    started: Instant,
    /// When the next attempt is due.
    due: Instant,
    failure: Box<Failure>,
    _retrying: TaskTrackerToken,
}

/// Whether a request can put the event, or a reply to it, into a channel again.
fn passes_on(stage: Stage, target: &Target) -> bool {
    stage != Stage::Subscriber || target.is_subscriber_a_channel
}
