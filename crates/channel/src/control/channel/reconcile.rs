//! One pass over a Channel: observe, plan, apply, report.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use reconcile_core::{ApiError, Cache, Events, Failure, Index, Key, Meta, Next, Notice, Outcome, cache::Part};
use serde::Serialize;
use serde_json::json;

use super::{
    plan::{Observed, Plan, Step, live, plan},
    status::{Checks, status},
};
use crate::{
    api::{
        ChannelObject, ChannelSpec, Check, Delivery, NotReady, PullSubscriptionSpec, PullSubscriptionStatus, TopicSpec,
        TopicStatus, is_ready,
    },
    control::{context::Context, identity::Identity},
    model::{
        ingress_url::IngressTarget,
        placement::{self, BrokerObject},
    },
    state::State,
};

const FINALIZER: &str = "channels.messaging.cloud.google.com";
/// Tells Knative which version of its contract a channel meets.
const DUCK_VERSION: (&str, &str) = ("messaging.knative.dev/subscribable", "v1");

pub(super) struct Reconciler {
    pub context: Arc<Context>,
    /// By the UID of the Channel that owns them.
    pub topics_of: Index<String, TopicSpec, TopicStatus>,
    pub pull_subscriptions_of: Index<String, PullSubscriptionSpec, PullSubscriptionStatus>,
    pub events: Events,
}

pub(super) async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let Reconciler { context, events, .. } = &*reconciler;
    let _lock = context.channel_locks.lock(&key).await;
    let Some(channel) = context.state.caches.channels.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    if channel.meta.is_terminating() {
        return finalize(&reconciler, &channel).await;
    }
    add_finalizer_and_version(context, &channel.meta).await?;

    let served = channel.spec.as_ref().map_err(|error| NotReady::invalid("InvalidSpec", error)).and_then(|spec| {
        placement::check(context.state.broker.kind(), channel.recorded_broker(), &spec.google).map(|()| spec)
    });
    let identity = match served {
        Ok(_) => context.identities.configure(&context.state.caches.channels, (&*channel).into()).await,
        Err(_) => Identity::Unused,
    };
    let mut applier = Applier { reconciler: &reconciler, channel: &channel.meta, wrote: false, stale: None };
    let checks = match (served, identity.check()) {
        (Ok(spec), Ok(())) => applier.converge(spec).await,
        // Children that exist must follow the spec, whatever has become of its identity.
        (Ok(spec), topic @ Err(_)) if !reconciler.topics_of.keys(&channel.meta.uid).is_empty() => {
            Checks { topic, ..applier.converge(spec).await }
        }
        (Err(not_ready), _) | (_, Err(not_ready)) => Checks::refused(&channel, &not_ready),
    };
    if let Some(stale) = applier.stale {
        return Err(stale);
    }
    events.report(&context.state.caches.channels.reference(&channel.meta), identity.warnings(checks.warnings()));
    let outcome = NotReady::outcome(checks.faults(), context.identities.next_check(&identity));
    // A written child brings another pass, by when it is usually ready.
    if !applier.wrote || outcome.is_err() {
        report(&reconciler, &channel, &checks, &identity).await?;
    }
    outcome
}

async fn add_finalizer_and_version(context: &Context, channel: &Meta) -> Result<(), ApiError> {
    let (annotation, version) = DUCK_VERSION;
    if !channel.has_finalizer(FINALIZER) || channel.annotation(annotation) != Some(version) {
        let others = channel.finalizers.iter().map(String::as_str).filter(|&finalizer| finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain([FINALIZER]).collect();
        let patch = json!({ "metadata": { "finalizers": finalizers, "annotations": { annotation: version } } });
        context.state.caches.channels.patch(channel, patch).await?;
    }
    Ok(())
}

async fn report(
    reconciler: &Reconciler,
    channel: &ChannelObject,
    checks: &Checks,
    identity: &Identity,
) -> Result<(), ApiError> {
    let Reconciler { context, events, topics_of, .. } = reconciler;
    let topics = topics_of.get(&channel.meta.uid);
    let topic = topics.iter().find(|topic| topic.provisioned(context.state.broker.kind()).is_some());
    let url = context.ingress_url.of(&IngressTarget::Channel(channel.meta.key()));
    let mut status = status(channel, checks, topic.map(|topic| &topic.status), url, Timestamp::now());
    identity.record(&mut status, &channel.status.conditions);
    if status == channel.status {
        return Ok(());
    }
    context.state.caches.channels.replace_status(&channel.meta, &status).await?;

    let regarding = context.state.caches.channels.reference(&channel.meta);
    if let (Some(from), Some(to)) = (channel.recorded_broker(), status.broker.as_deref())
        && from != to
    {
        events.publish(regarding.clone(), placement::moved_warning(from, to));
    }
    if is_ready(&status.conditions) && !is_ready(&channel.status.conditions) {
        events.publish(regarding, Notice::normal("ChannelReconciled", "the channel is ready"));
    }
    Ok(())
}

/// Removes the children itself and waits for them, so that a Channel that is gone has left nothing
/// on the broker. Subscriptions go first, while their topic is still there. The grant that they
/// need goes last.
async fn finalize(reconciler: &Reconciler, object: &ChannelObject) -> Outcome {
    let (caches, channel) = (&reconciler.context.state.caches, &object.meta);
    if !channel.has_finalizer(FINALIZER) {
        return Ok(Next::OnChange);
    }
    let (pulls, topics) = (reconciler.pull_subscriptions_of.get(&channel.uid), reconciler.topics_of.get(&channel.uid));
    if channel.has_finalizer("orphan") || (pulls.is_empty() && topics.is_empty()) {
        let released =
            reconciler.context.identities.release(&caches.channels, object.into(), &reconciler.events).await?;
        caches.channels.set_finalizer(&released, FINALIZER, false).await?;
    } else if pulls.is_empty() {
        for topic in live(topics.iter().map(|topic| &topic.meta)) {
            caches.topics.delete(&topic).await?;
        }
    } else {
        for pull in live(pulls.iter().map(|pull| &pull.meta)) {
            caches.pull_subscriptions.delete(&pull).await?;
        }
    }
    Ok(Next::OnChange)
}

/// The reasons of the Events about writes to one kind of child.
struct Reasons {
    created: &'static str,
    create_failed: &'static str,
    updated: &'static str,
    update_failed: &'static str,
    deleted: &'static str,
    delete_failed: &'static str,
}

const TOPIC: Reasons = Reasons {
    created: "TopicCreated",
    create_failed: "TopicCreateFailed",
    updated: "TopicUpdated",
    update_failed: "TopicReconcileFailed",
    deleted: "TopicDeleted",
    delete_failed: "TopicReconcileFailed",
};

const SUBSCRIBER: Reasons = Reasons {
    created: "SubscriberCreated",
    create_failed: "SubscriberCreateFailed",
    updated: "SubscriberUpdated",
    update_failed: "SubscriberUpdateFailed",
    deleted: "SubscriberDeleted",
    delete_failed: "SubscriberDeleteFailed",
};

/// Applies a plan. One failed write stops no other.
struct Applier<'a> {
    reconciler: &'a Reconciler,
    channel: &'a Meta,
    wrote: bool,
    /// Set when the caches turn out to be behind, and so is all that the pass has found.
    stale: Option<Failure>,
}

impl Applier<'_> {
    async fn converge(&mut self, spec: &ChannelSpec) -> Checks {
        let Context { state, resolver, .. } = &*self.reconciler.context;
        let State { caches, broker, .. } = &**state;
        let dead_letter_sink = match Delivery::sink_of(spec.delivery.as_ref()) {
            Some(sink) => Some(
                resolver
                    .resolve(sink, self.channel)
                    .await
                    .map_err(|error| error.not_ready("DeadLetterSinkResolveFailed", "the channel's dead-letter sink")),
            ),
            None => None,
        };
        let key = self.channel.key();
        let Plan { topic, subscribers: steps, obsolete_topics, obsolete_pull_subscriptions } = plan(&Observed {
            channel: self.channel,
            spec,
            owner: caches.channels.controller_reference(self.channel),
            broker: broker.kind(),
            dead_letter_sink: dead_letter_sink.as_ref(),
            topics: &self.reconciler.topics_of.get(&self.channel.uid),
            pull_subscriptions: &self.reconciler.pull_subscriptions_of.get(&self.channel.uid),
            topic_named: &|name| caches.topics.get(&key.sibling(name)),
            pull_subscription_named: &|name| caches.pull_subscriptions.get(&key.sibling(name)),
        });

        let topic = self.apply(&caches.topics, topic, &TOPIC).await;
        let mut subscribers = Vec::new();
        for step in steps {
            subscribers.push(self.apply(&caches.pull_subscriptions, step, &SUBSCRIBER).await);
        }
        let mut undeleted = self.delete(&caches.pull_subscriptions, &obsolete_pull_subscriptions, &SUBSCRIBER).await;
        undeleted.extend(self.delete(&caches.topics, &obsolete_topics, &TOPIC).await);
        Checks { topic, subscribers, dead_letter_sink, undeleted }
    }

    async fn apply<Kind: Resource<DynamicType = ()> + Serialize + Sync, Spec: Part, Status: Part + Default>(
        &mut self,
        cache: &Cache<Spec, Status>,
        step: Step<Kind>,
        reasons: &Reasons,
    ) -> Check {
        let kind = Kind::kind(&());
        let name = match step {
            Step::Keep(check) => return check,
            Step::Create(child) => {
                let name = child.name_any();
                let result = cache.create(&self.channel.key().sibling(&name), &child).await;
                self.record(result, reasons.created, reasons.create_failed, format!("created {kind} {name}"))?;
                name
            }
            Step::Patch(seen, patch) => {
                let result = cache.patch(&seen, patch).await;
                self.record(result, reasons.updated, reasons.update_failed, format!("updated {kind} {}", seen.name))?;
                seen.name
            }
        };
        Err(NotReady::pending(&format!("{kind}NotConfigured"), format!("{kind} {name} is not ready")))
    }

    async fn delete<Spec: Part, Status: Part + Default>(
        &mut self,
        cache: &Cache<Spec, Status>,
        children: &[Meta],
        reasons: &Reasons,
    ) -> Vec<NotReady> {
        if children.is_empty() {
            return Vec::new();
        }
        // Halfway through a list, a deleted child can make its successor look like a duplicate.
        if cache.is_listing() {
            self.stale = Some(Failure::Stale("the children are being listed".to_owned()));
            return Vec::new();
        }
        // A backlog goes with its child, and a new leader may see a child before the spec that asks for it.
        let channel = self.channel;
        match self.reconciler.context.state.caches.channels.fetch(&channel.key()).await {
            Ok(Some(live)) if (&live.meta.uid, live.meta.generation) == (&channel.uid, channel.generation) => {}
            Ok(_) => {
                self.stale = Some(Failure::Stale("the Channel has changed".to_owned()));
                return Vec::new();
            }
            Err(error) => return vec![NotReady::failed(reasons.delete_failed, error)],
        }
        let mut failures = Vec::new();
        for child in children {
            let (result, note) =
                (cache.delete(child).await, format!("deleted {} {}", cache.resource().kind, child.name));
            failures.extend(self.record(result, reasons.deleted, reasons.delete_failed, note).err());
        }
        failures
    }

    fn record<T>(&mut self, result: Result<T, ApiError>, done: &'static str, failed: &str, note: String) -> Check {
        match result {
            Ok(_) => {
                self.wrote = true;
                let regarding = self.reconciler.context.state.caches.channels.reference(self.channel);
                self.reconciler.events.publish(regarding, Notice::normal(done, note));
                Ok(())
            }
            Err(error) => {
                if error.is_stale() {
                    self.stale = Some(error.clone().into());
                }
                Err(NotReady::failed(failed, error))
            }
        }
    }
}
