//! Decides whether a request's sender may send to a route.

use std::{sync::Arc, time::Duration};

use crate::security::verify::Caller;
use http::HeaderMap;
use parking_lot::Mutex;
use reconcile_core::service::tls::Authentication;
use reconcile_core::{Meta, PackedMap};
use tokio::time::timeout;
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
        }
    }

    async fn access(&self, security: &Security) -> Result<Arc<Access>, Rejection> {
        let policies = &security.policies;
        if *policies.readable().borrow() != Some(Ok(())) {
            let readable = Box::pin(timeout(FIRST_READ_WAIT, security.can_read_policies())).await;
            readable.ok().and_then(Result::ok).ok_or(Rejection::NotReady)?;
        }
        let (generation, mut known) = (policies.generation(), self.access.lock());
        if let Some((_, access)) = known.as_ref().filter(|(read_at, _)| *read_at == generation) {
            return Ok(Arc::clone(access));
        }
        let access = Arc::new(policies.access(&self.target, &self.labels));
        // This replica's cache of policies may be behind the status, and the default mode may admit more.
        if !self.listed.iter().all(|listed| access.has(&listed.name)) {
            return Err(Rejection::PolicyMissing);
        }
        *known = Some((generation, Arc::clone(&access)));
        Ok(access)
    }
}

pub(super) struct Callers {
    context: Arc<Context>,
    /// One for each audience and subject, so that a busy caller hides no other from the log.
    log_limits: ExpiringMap<(String, Option<String>), RateLimit>,
}

/// A caller who may send, if its event passes the filters.
pub(super) struct Admitted {
    caller: Arc<Caller>,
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
    ) -> Result<Option<Admitted>, Rejection> {
        let security = &self.context.state.security;
        let caller = match security.verifier.verify(headers, &to.audience).await {
            Ok(caller) => caller,
            Err(error) => return self.refuse(features, to, None, error.into()).map(|()| None),
        };
        let access =
            if to.is_topic_of_channel { Err(Denied::TopicOfChannel.into()) } else { to.access(security).await };
        let admits = |access: Arc<Access>| {
            access.admits(&caller.subject, None, features.default_authorization)?;
            Ok(access)
        };
        match access.and_then(admits) {
            Ok(access) => Ok(Some(Admitted { caller, access })),
            Err(rejection) => self.refuse(features, to, Some(&caller.subject), rejection).map(|()| None),
        }
    }

    pub(super) fn check_event(
        &self,
        features: &Features,
        to: &Protection,
        Admitted { caller, access }: &Admitted,
        event: &Event,
    ) -> Result<(), Rejection> {
        let admitted = access.admits(&caller.subject, Some(event), features.default_authorization);
        admitted.or_else(|denied| self.refuse(features, to, Some(&caller.subject), denied.into()))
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
