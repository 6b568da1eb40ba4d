//! Decides whether a request's sender may send to a route.

use std::{sync::Arc, time::Duration};

use crate::security::{policies::Policies, verify::Caller};
use http::HeaderMap;
use parking_lot::Mutex;
use reconcile_core::service::tls::Authentication;
use reconcile_core::{Meta, PackedMap};
use tokio::{sync::SetOnce, time::timeout};
use tracing::warn;

use super::rejection::Rejection;
use crate::{
    api::AppliedPolicy,
    data::context::Context,
    model::{
        access::{
            features::Features,
            ingress_url::IngressTarget,
            policy::{Access, Denied},
        },
        event::Event,
        expiring_map::ExpiringMap,
        rate_limit::RateLimit,
        storage::{broker::BrokerTopic, broker_id::TOPIC_PREFIX},
    },
    security::Security,
};

/// How long a request waits for what a process that has just started, or just been switched on, has yet to read.
pub(super) const FIRST_READ_WAIT: Duration = Duration::from_secs(3);

/// What a route's object says about who may send to it.
pub(super) struct Protection {
    target: IngressTarget,
    audience: String,
    labels: PackedMap,
    /// The policies that its status lists.
    listed: Vec<AppliedPolicy>,
    /// Whether it is a Topic that leads into a Channel, and so past that Channel's policies.
    is_topic_of_channel: bool,
    /// The policies that apply, and the generation of the cache that they were read from.
    access: Mutex<Option<(u64, Arc<Access>)>>,
    /// What the object says after its next change, for requests that still hold this one.
    successor: SetOnce<Arc<Self>>,
}

impl Protection {
    pub(super) fn new(target: &IngressTarget, object: &Meta, listed: &[AppliedPolicy], topic: &BrokerTopic) -> Self {
        Self {
            target: target.clone(),
            audience: target.audience(),
            labels: object.labels.clone(),
            listed: listed.to_vec(),
            is_topic_of_channel: matches!(target, IngressTarget::Topic(_)) && topic.id.starts_with(TOPIC_PREFIX),
            access: Mutex::default(),
            successor: SetOnce::new(),
        }
    }

    pub(super) fn replace_with(&self, successor: Arc<Self>) {
        // Setting cannot fail, as a route leaves its table only once.
        let _ = self.successor.set(successor);
    }

    async fn access(&self, security: &Security) -> Result<Arc<Access>, Rejection> {
        let policies = &security.policies;
        if *policies.readable().borrow() != Some(Ok(())) {
            let readable = Box::pin(timeout(FIRST_READ_WAIT, security.can_read_policies())).await;
            readable.ok().and_then(Result::ok).ok_or(Rejection::NotReady)?;
        }
        if let Some(access) = self.cached_access(policies) {
            return Ok(access);
        }
        // Either the cache has yet to hear of a new policy, or the status still lists one that no longer applies.
        let (mut changes, mut latest) = (policies.changes(), self);
        let caught_up = async {
            loop {
                if let Some(access) = latest.cached_access(policies) {
                    return Some(access);
                }
                tokio::select! {
                    open = changes.changed() => open.ok()?,
                    successor = latest.successor.wait() => latest = successor,
                }
            }
        };
        Box::pin(timeout(FIRST_READ_WAIT, caught_up)).await.ok().flatten().ok_or(Rejection::PolicyMissing)
    }

    /// The policies that apply. `None` if the cache lacks one that the status lists, as the default mode may admit more.
    fn cached_access(&self, policies: &Policies) -> Option<Arc<Access>> {
        let (generation, mut known) = (policies.generation(), self.access.lock());
        if known.as_ref().is_none_or(|(read_at, _)| *read_at != generation) {
            *known = Some((generation, Arc::new(policies.access(&self.target, &self.labels))));
        }
        let (_, access) = known.as_ref()?;
        self.listed.iter().all(|listed| access.has(&listed.name)).then(|| Arc::clone(access))
    }

    fn denied(&self, why: Denied) -> Rejection {
        Rejection::Denied(why, self.audience.clone())
    }
}

pub(super) struct Callers {
    context: Arc<Context>,
    /// One for each audience and subject, so that a busy caller hides no other from the log.
    log_limits: ExpiringMap<(String, Option<String>), RateLimit>,
}

/// Who sends events.
pub(super) enum Sender<'a> {
    /// A producer, whose token has been checked.
    Caller(Arc<Caller>),
    /// The dispatcher, as the subject of a Subscription.
    Subscription(&'a str),
}

impl Sender<'_> {
    fn subject(&self) -> &str {
        match self {
            Self::Caller(caller) => &caller.subject,
            Self::Subscription(subject) => subject,
        }
    }
}

/// A sender who may send, if its event passes the filters.
pub(super) struct Admitted<'a> {
    sender: Sender<'a>,
    access: Arc<Access>,
}

impl Callers {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self { context: Arc::clone(context), log_limits: ExpiringMap::default() }
    }

    /// Checks all that the head of a request can tell. `None` is a caller that only audit mode lets in.
    pub(super) async fn check_caller(
        &self,
        features: &Features,
        to: &Protection,
        headers: &HeaderMap,
    ) -> Result<Option<Admitted<'static>>, Rejection> {
        match self.context.state.security.verifier.verify(headers, &to.audience).await {
            Ok(caller) => self.check_sender(features, to, Sender::Caller(caller)).await,
            Err(error) => {
                self.refuse(features, to, None, Rejection::Unauthenticated(error, to.audience.clone())).map(|()| None)
            }
        }
    }

    /// As [`Self::check_caller`], for a sender who is known.
    pub(super) async fn check_sender<'a>(
        &self,
        features: &Features,
        to: &Protection,
        sender: Sender<'a>,
    ) -> Result<Option<Admitted<'a>>, Rejection> {
        let access = if to.is_topic_of_channel {
            Err(to.denied(Denied::TopicOfChannel))
        } else {
            to.access(&self.context.state.security).await
        };
        let admits = |access: Arc<Access>| {
            access.admits(sender.subject(), None, features.default_authorization).map_err(|why| to.denied(why))?;
            Ok(access)
        };
        match access.and_then(admits) {
            Ok(access) => Ok(Some(Admitted { sender, access })),
            Err(rejection) => self.refuse(features, to, Some(sender.subject()), rejection).map(|()| None),
        }
    }

    pub(super) fn check_event(
        &self,
        features: &Features,
        to: &Protection,
        Admitted { sender, access }: &Admitted,
        event: &Event,
    ) -> Result<(), Rejection> {
        let admitted = access.admits(sender.subject(), Some(event), features.default_authorization);
        admitted.or_else(|why| self.refuse(features, to, Some(sender.subject()), to.denied(why)))
    }

    /// Logs a refusal, and makes it unless authentication is in audit mode.
    fn refuse(
        &self,
        features: &Features,
        to: &Protection,
        subject: Option<&str>,
        why: Rejection,
    ) -> Result<(), Rejection> {
        let is_audit = features.authentication == Authentication::Audit;
        if self.log_limits.get(&(to.audience.clone(), subject.map(str::to_owned)), RateLimit::default).allows() {
            let message = if is_audit { "would refuse a caller" } else { "refused a caller" };
            warn!(address = to.target.path(), subject, cause = %why, "{message}");
        }
        if !is_audit {
            return Err(why);
        }
        self.context.metrics.audited(&to.target.labels()).inc();
        Ok(())
    }
}
