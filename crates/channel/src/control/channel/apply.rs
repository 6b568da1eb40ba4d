//! Makes the writes of a Channel's plan. One failed write stops no other.

use kube::{Resource, ResourceExt};
use reconcile_core::{
    ApiError, Failure, Meta,
    runtime::{Cache, Events, Notice, Part},
};
use serde::Serialize;
use serde_json::json;
use tracing::info;

use super::{
    children::{Patch, Step, not_reported},
    names::Names,
    plan::Plan,
    status::Checks,
};
use crate::{
    api::{Address, ChannelObject, Check, NotReady},
    control::{cleanup::Cleanup, context::Context},
    model::storage::{
        backlogs::{self, Backlog, Backlogs},
        child::SubscriberNames,
        placement::{self, BrokerObject},
    },
};

/// The reasons of the Events about writes to one kind of child.
struct Reasons {
    create_failed: &'static str,
    updated: &'static str,
    update_failed: &'static str,
    deleted: &'static str,
    delete_failed: &'static str,
}

const TOPIC: Reasons = Reasons {
    create_failed: "TopicCreateFailed",
    updated: "TopicUpdated",
    update_failed: "TopicReconcileFailed",
    deleted: "TopicDeleted",
    delete_failed: "TopicReconcileFailed",
};

const SUBSCRIBER: Reasons = Reasons {
    create_failed: "SubscriberCreateFailed",
    updated: "SubscriberUpdated",
    update_failed: "SubscriberUpdateFailed",
    deleted: "SubscriberDeleted",
    delete_failed: "SubscriberDeleteFailed",
};

pub(super) struct Applier<'a> {
    context: &'a Context,
    events: &'a Events,
    channel: &'a ChannelObject,
    /// Whether a child was written, which brings another pass.
    pub wrote: bool,
    /// Set when the caches turn out to be behind, and so is all that the pass has found.
    pub stale: Option<Failure>,
}

impl<'a> Applier<'a> {
    pub(super) fn new(context: &'a Context, events: &'a Events, channel: &'a ChannelObject) -> Self {
        Self { context, events, channel, wrote: false, stale: None }
    }

    pub(super) async fn apply(&mut self, plan: Plan, dead_letter_sink: Option<Result<Address, NotReady>>) -> Checks {
        let caches = &self.context.state.caches;
        let mut undeleted = Vec::new();
        let recorded = self.end_and_record_backlogs(&plan, &mut undeleted).await;
        let topic = self.take_step(&caches.topics, plan.topic, &TOPIC).await;
        let mut subscribers = Vec::new();
        for step in plan.subscribers {
            subscribers.push(self.take_step(&caches.pull_subscriptions, step, &SUBSCRIBER).await);
        }
        match recorded {
            Ok(()) => {
                undeleted.extend(
                    self.delete(&caches.pull_subscriptions, &plan.obsolete_pull_subscriptions, &SUBSCRIBER).await,
                );
                undeleted.extend(self.delete(&caches.topics, &plan.obsolete_topics, &TOPIC).await);
            }
            Err(fault) => undeleted.push(fault),
        }
        Checks { topic, subscribers, applied: plan.applied, dead_letter_sink, undeleted, health: plan.health }
    }

    /// Deletes the backlogs that have expired, and records the others. No child may be deleted unless this succeeds.
    async fn end_and_record_backlogs(&mut self, plan: &Plan, faults: &mut Vec<NotReady>) -> Check {
        if !(plan.expired.is_empty() && plan.obsolete_pull_subscriptions.is_empty() && plan.obsolete_topics.is_empty())
        {
            self.check_is_current().await?;
        }
        let mut kept = plan.backlogs.clone();
        for (uid, backlog) in plan.backlogs.iter().filter(|(uid, _)| plan.expired.contains(uid)) {
            match self.delete_backlog(uid, backlog).await {
                Ok(()) => drop(kept.remove(uid)),
                Err(fault) => faults.push(fault),
            }
        }
        self.record(&kept).await
    }

    /// Checks the cached Channel against the API server. A new leader may see a child before the spec that asks for it.
    async fn check_is_current(&mut self) -> Check {
        let (seen, caches) = (&self.channel.meta, &self.context.state.caches);
        // Halfway through a list, a deleted child can make its successor look like a duplicate.
        let cause = if caches.topics.is_listing() || caches.pull_subscriptions.is_listing() {
            "the children are being listed"
        } else {
            match caches.channels.fetch(&seen.key()).await {
                Ok(Some(live)) if (&live.meta.uid, live.meta.generation) == (&seen.uid, seen.generation) => {
                    return Ok(());
                }
                Ok(_) => "the Channel has changed",
                Err(error) => return Err(NotReady::failed(SUBSCRIBER.delete_failed, error)),
            }
        };
        self.stale = Some(Failure::Stale(cause.to_owned()));
        Err(NotReady::pending(SUBSCRIBER.delete_failed, cause))
    }

    /// Deletes a recorded backlog from the broker, unless a PullSubscription still stands for it.
    pub(super) async fn delete_backlog(&self, uid: &str, backlog: &Backlog) -> Check {
        let subscription = placement::subscription(placement::topic_of_channel(self.channel), &backlog.id);
        if self.context.state.caches.has_live_reader(&subscription) {
            return Ok(());
        }
        let (meta, child) = (&self.channel.meta, Names::of_pull_subscription(self.channel, uid).preferred);
        let names = SubscriberNames::new(meta, Some(&meta.name), &child, backlog.name.as_deref());
        self.cleanup().delete_subscription(&subscription, &names).await
    }

    pub(super) fn cleanup(&self) -> Cleanup<'a> {
        Cleanup {
            context: self.context,
            events: self.events,
            object: &self.channel.meta,
            regarding: self.context.state.caches.channels.reference(&self.channel.meta),
            broker: self.channel.recorded_broker(),
            project: self.channel.status.project_id.as_deref(),
        }
    }

    async fn record(&mut self, backlogs: &Backlogs) -> Check {
        let (meta, value) = (&self.channel.meta, backlogs::annotation(self.channel, backlogs));
        if meta.annotation(backlogs::ANNOTATION) == value.as_deref() {
            return Ok(());
        }
        let patch = json!({ "metadata": { "annotations": { backlogs::ANNOTATION: value } } });
        let result = self.context.state.caches.channels.patch(meta, patch).await;
        self.check(result, SUBSCRIBER.update_failed).map(drop)
    }

    async fn take_step<Kind: Resource<DynamicType = ()> + Serialize + Sync, Spec: Part, Status: Part + Default>(
        &mut self,
        cache: &Cache<Spec, Status>,
        step: Step<Kind>,
        reasons: &Reasons,
    ) -> Check {
        let kind = Kind::kind(&());
        let name = match step {
            Step::Keep(check) => return check,
            // A child that is written for an outdated record could continue the wrong backlog.
            _ if self.stale.is_some() => return Err(NotReady::pending(reasons.update_failed, "the caches are behind")),
            Step::Create(child) => {
                let name = child.name_any();
                let result = cache.create(&self.channel.meta.key().sibling(&name), &child).await;
                self.check(result, reasons.create_failed)?;
                // A new child gets no Event, as the Channel's status and its one Event say as much.
                info!(%kind, child = name, "created a child");
                self.wrote = true;
                name
            }
            Step::Patch(patch) => {
                let Patch { seen, merge, fields } = *patch;
                let result = cache.patch(&seen, merge).await;
                let written = self.check(result, reasons.update_failed)?;
                if written.resource_version == seen.resource_version
                    || (!fields.is_empty() && written.generation == seen.generation)
                {
                    let what = if fields.is_empty() { "the metadata".to_owned() } else { fields.join(", ") };
                    let message = format!(
                        "the API server does not keep {what} of {kind} {}; check that its CRD is ours and current, and that no webhook changes it",
                        seen.name
                    );
                    return Err(NotReady::failed(reasons.update_failed, message));
                }
                self.note_write(reasons.updated, format!("updated {kind} {}", seen.name));
                seen.name
            }
        };
        Err(not_reported(&kind, &name))
    }

    async fn delete<Spec: Part, Status: Part + Default>(
        &mut self,
        cache: &Cache<Spec, Status>,
        children: &[Meta],
        reasons: &Reasons,
    ) -> Vec<NotReady> {
        let mut faults = Vec::new();
        for child in children {
            let result = cache.delete(child).await;
            match self.check(result, reasons.delete_failed) {
                Ok(()) => self.note_write(reasons.deleted, format!("deleted {} {}", cache.resource().kind, child.name)),
                Err(fault) => faults.push(fault),
            }
        }
        faults
    }

    fn check<T>(&mut self, result: Result<T, ApiError>, reason: &str) -> Result<T, NotReady> {
        result.map_err(|error| {
            if error.is_stale() {
                self.stale = Some(error.clone().into());
            }
            NotReady::failed(reason, error)
        })
    }

    fn note_write(&mut self, reason: &'static str, note: String) {
        self.wrote = true;
        let regarding = self.context.state.caches.channels.reference(&self.channel.meta);
        self.events.publish(regarding, Notice::normal(reason, note));
    }
}
