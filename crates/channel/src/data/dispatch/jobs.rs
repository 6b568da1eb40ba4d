//! Does the I/O for one event: reads it again, sends it, or parks it.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    plan::Plan,
    request::{Attempt, Failure, Reply},
    subscriber::{EventName, Subscriber},
};
use crate::{
    broker::Receipt,
    model::{
        delivery::{
            endpoint::Endpoint,
            scheduler::{Job, Origin, Outcome, Reason, Refusal, Stage},
            target::Target,
        },
        event::{
            Event,
            filter::{EvaluationError, Verdict},
            hops,
        },
        storage::{
            broker::BrokerError,
            parked::{self, Note},
        },
    },
    state::drops::DropReason,
};

/// How long an event waits before it asks for a token again. It is a long wait, so the event gives back its memory.
const TOKEN_PAUSE: Duration = Duration::from_secs(4);
const BROKER_PAUSE: Duration = Duration::from_secs(1);

/// An event that is leased from the broker.
pub(super) struct Held {
    pub origin: Origin,
    pub published: SystemTime,
    pub receipt: Box<dyn Receipt>,
    content: Content,
    hops: u32,
    reply: Option<Reply>,
    /// Why the subscriber or the reply URL did not take it.
    failure: Option<Box<Failure>>,
    /// The last failure at any destination, as one line.
    last_failure: Option<String>,
    /// Why the filters could not be evaluated for it.
    filter_error: Option<Box<str>>,
}

enum Content {
    Loaded(Event),
    Unloaded(EventName),
}

impl Held {
    pub(super) fn new(origin: Origin, event: Event, published: SystemTime, receipt: Box<dyn Receipt>) -> Box<Self> {
        let (hops, content) = (hops::of(&event), Content::Loaded(event));
        Box::new(Self {
            origin,
            published,
            receipt,
            content,
            hops,
            reply: None,
            failure: None,
            last_failure: None,
            filter_error: None,
        })
    }

    pub(super) fn is_looping(&self) -> bool {
        self.hops >= hops::MAX
    }

    pub(super) fn name(&self) -> EventName {
        match &self.content {
            Content::Loaded(event) => EventName::of(event),
            Content::Unloaded(name) => name.clone(),
        }
    }

    pub(super) fn unload(&mut self) {
        self.content = Content::Unloaded(self.name());
    }

    /// Why it was given up, as one line.
    pub(super) fn cause(&self, reason: Reason) -> &str {
        let cause = if reason == Reason::Filter { self.filter_error.as_deref() } else { self.last_failure.as_deref() };
        cause.unwrap_or(describe(reason).1)
    }

    /// Takes the answer of the filters, and keeps the cause if they had none.
    pub(super) fn note_verdict(&mut self, passes: Result<bool, EvaluationError>) -> Verdict {
        let verdict = Verdict::of(&passes);
        self.filter_error = passes.err().map(|error| error.to_string().into());
        verdict
    }

    pub(super) fn last_failure(&self) -> &str {
        self.last_failure.as_deref().unwrap_or_default()
    }

    /// Runs a job. It may be cancelled.
    pub(super) async fn run(&mut self, job: Job, subscriber: &Subscriber, plan: &Plan) -> Outcome {
        let (Ok(outcome) | Err(outcome)) = self.try_run(job, subscriber, plan).await;
        outcome
    }

    async fn try_run(&mut self, job: Job, subscriber: &Subscriber, plan: &Plan) -> Result<Outcome, Outcome> {
        self.reply.take_if(|_| job != Job::Reply);
        let event = match &self.reply {
            Some(reply) => reply.event.clone(),
            None => self.load(subscriber).await?,
        };
        match (job, job.stage().zip(plan.target.as_ref())) {
            (Job::Filter, _) => {
                let passes = subscriber.filtering.evaluate(&plan.source.options.filters, &event);
                Ok(Outcome::Evaluated(self.note_verdict(passes)))
            }
            (Job::Park(reason), _) => Ok(Box::pin(self.park(subscriber, plan, &event, reason)).await),
            (_, Some((stage, target))) => self.send(job, stage, subscriber, target, event).await,
            (_, None) => Ok(Outcome::Postponed(Duration::ZERO)),
        }
    }

    /// The event, from the broker if it was unloaded. `None` if the broker no longer has it.
    pub(super) async fn read(&mut self) -> Result<Option<Event>, BrokerError> {
        match &self.content {
            Content::Loaded(event) => Ok(Some(event.clone())),
            Content::Unloaded(_) => self.receipt.reread().await,
        }
    }

    async fn load(&mut self, subscriber: &Subscriber) -> Result<Event, Outcome> {
        if let Content::Loaded(event) = &self.content {
            return Ok(event.clone());
        }
        let event = self.read().await.map_err(|error| {
            subscriber.log_failure("cannot read from the broker; retrying", &error.to_string());
            Outcome::Postponed(BROKER_PAUSE)
        })?;
        let event = event.ok_or(Outcome::Lost)?;
        self.content = Content::Loaded(event.clone());
        Ok(event)
    }

    async fn send(
        &mut self,
        job: Job,
        stage: Stage,
        subscriber: &Subscriber,
        target: &Arc<Target>,
        mut event: Event,
    ) -> Result<Outcome, Outcome> {
        let endpoint = endpoint_of(stage, target).ok_or(Outcome::Postponed(Duration::ZERO))?;
        let bearer = subscriber.token(stage, target, endpoint).await.map_err(|()| Outcome::Postponed(TOKEN_PAUSE))?;
        if self.origin == Origin::Parked {
            event = parked::original(&event);
        }
        let to_transformer = stage == Stage::Subscriber && target.transformer.is_some();
        let sent = match job {
            Job::DeadLetter(reason @ Reason::Filter) => {
                event.with_extensions(&Failure::local(target.subscriber(), self.cause(reason), None).extensions())
            }
            Job::DeadLetter(reason) => {
                let local = || Failure::local(target.subscriber(), describe(reason).1, None);
                event.with_extensions(&self.failure.get_or_insert_with(local).extensions())
            }
            _ if to_transformer => Cow::Borrowed(&event),
            _ => event.with_extensions(&target.settings.overrides),
        };
        // These requests can put the event, or a reply to it, into a channel again.
        let passes_on = stage != Stage::Subscriber || target.is_subscriber_a_channel;
        let attempt = Attempt {
            endpoint,
            bearer: bearer.as_ref(),
            event: &sent.in_format(target.settings.format),
            namespace: &subscriber.namespace,
            timeout: target.settings.policy.timeout,
            hops: passes_on.then(|| self.hops.saturating_add(1)),
            stage,
            identity: &target.identity,
            reply_limit: to_transformer.then_some(subscriber.dispatch.max_reply_size),
            reply_memory: &subscriber.reply_memory,
        };
        match attempt.make(&subscriber.dispatch).await {
            Ok(None) => Ok(Outcome::Succeeded),
            Ok(Some(reply)) => {
                self.reply = Some(Reply { event: reply.event.continuing(&event), ..reply });
                (self.failure, self.last_failure) = (None, None);
                Ok(Outcome::Replied)
            }
            Err(failure) => {
                let Failure { retry, retry_after, is_forbidden, .. } = *failure;
                subscriber.note_failure(stage, self.last_failure.insert(failure.summary()), is_forbidden);
                if stage != Stage::DeadLetter {
                    self.failure = Some(failure);
                }
                Ok(Outcome::Failed(Refusal { retry, retry_after, is_forbidden }))
            }
        }
    }

    async fn park(&mut self, subscriber: &Subscriber, plan: &Plan, event: &Event, reason: Option<Reason>) -> Outcome {
        let mut note = match self.origin {
            Origin::Channel => Note { cause: parked::BEHIND.to_owned(), answer: Vec::new(), stored: self.published },
            Origin::Parked => Note::of(event, self.published),
        };
        if let Some(reason) = reason {
            note.cause = format!("{}: {}", describe(reason).0.name(), self.cause(reason));
            note.answer = self.failure.as_ref().map(|failure| failure.answer().to_vec()).unwrap_or_default();
        }
        match subscriber.state().park(&plan.source.subscription, event, &note).await {
            Ok(()) => {
                subscriber.note_parked(&self.name(), &note.cause);
                Outcome::Succeeded
            }
            Err(error) => {
                subscriber.log_failure("cannot park an event; retrying", &error.to_string());
                match error {
                    BrokerError::Full | BrokerError::TooLarge => Outcome::NoRoom,
                    _ => Outcome::Postponed(BROKER_PAUSE),
                }
            }
        }
    }
}

fn endpoint_of(stage: Stage, target: &Target) -> Option<&Endpoint> {
    match stage {
        Stage::Subscriber => Some(target.subscriber()),
        Stage::Reply => Some(&target.sink),
        Stage::DeadLetter => target.dead_letter_sink.as_deref(),
    }
}

/// The name of a reason, and the cause to give if no request has failed.
pub(super) fn describe(reason: Reason) -> (DropReason, &'static str) {
    match reason {
        Reason::Rejected => (DropReason::Rejected, "it was rejected"),
        Reason::Exhausted => (DropReason::Exhausted, "its last retry failed"),
        Reason::Expired => (DropReason::Expired, "its retention ended"),
        Reason::Overflow => (DropReason::Overflow, "it was shed from a full channel"),
        Reason::Loop => (DropReason::Loop, "it has been passed from channel to channel too often"),
        Reason::Filter => (DropReason::Filter, "the filters could not be evaluated for it"),
    }
}
