//! Does the job of Knative's EventPolicy controller: resolves `spec.from` to plain subjects.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{
    Key, Meta, Next, Outcome,
    runtime::{Cache, Queue},
    service::Service,
};

use crate::{
    api::{
        EventPolicyObject, EventPolicyStatus, NotReady, PolicySource, Reference, SubscriptionStatus, SubscriptionView,
        conditions,
    },
    control::{
        context::Context,
        watches::{Kind, Referent},
    },
    model::access::policy::{self, ACCOUNT_PREFIX},
};

const UNRESOLVED: &str = "SubjectsNotResolved";

struct Reconciler {
    context: Arc<Context>,
    subscriptions: Cache<SubscriptionView, SubscriptionStatus>,
}

pub(super) fn start(
    service: &mut Service,
    context: &Arc<Context>,
    subscriptions: &Cache<SubscriptionView, SubscriptionStatus>,
) {
    let (policies, queue) = (context.state.security.policies.cache(), Queue::default());
    queue.follow(policies);
    let by_subscription = policies.index(|policy| referents(policy, true).into_iter().map(|referent| referent.key));
    queue.follow_mapped(subscriptions, move |subscription| by_subscription.keys(&subscription.meta.key()));
    context.watches.follow(&queue, policies, |policy| referents(policy, false), |policy| Some(policy.meta.key()));
    let reconciler = Reconciler { context: Arc::clone(context), subscriptions: subscriptions.clone() };
    service.reconcile("eventpolicy", &queue, &Arc::new(reconciler), reconcile);
}

fn referent(reference: &Reference, policy: &Meta) -> Referent {
    Referent::named(reference, policy.namespace.as_deref().unwrap_or_default())
}

/// The Subscriptions that a policy refers to, which the binder has a cache of, or else the other objects.
fn referents(policy: &EventPolicyObject, subscriptions: bool) -> Vec<Referent> {
    let sources = policy.spec.iter().flat_map(|spec| &spec.from);
    let all = sources.filter_map(|source| Some(referent(source.reference.as_ref()?, &policy.meta)));
    all.filter(|referent| (referent.kind == Kind::subscription()) == subscriptions).collect()
}

async fn reconcile(reconciler: Arc<Reconciler>, key: Key) -> Outcome {
    let security = &reconciler.context.state.security;
    let Some(policy) = security.policies.cache().get(&key) else { return Ok(Next::OnChange) };
    let off = || NotReady::blocked("OIDCDisabled", "the policy has no effect, as --authentication is off");
    let enabled = security.features().await.uses_tokens().then_some(()).ok_or_else(off);
    let subjects = reconciler.subjects(&policy).await;
    let outcome = NotReady::outcome(subjects.as_ref().err(), Next::OnChange);
    // A failed read says nothing about an identity, and must not lock out those who are admitted now.
    if matches!(outcome, Err(reconcile_core::Failure::Transient(_)))
        && policy.status.observed_generation == Some(policy.meta.generation)
    {
        return outcome;
    }
    let needed = vec![("AuthenticationEnabled", enabled), ("SubjectsResolved", subjects.clone().map(drop))];
    let status = EventPolicyStatus {
        observed_generation: Some(policy.meta.generation),
        conditions: conditions(needed, Vec::new(), &policy.status.conditions, Timestamp::now()),
        from: subjects.unwrap_or_default(),
    };
    if status != policy.status {
        security.policies.cache().replace_status(&policy.meta, &status).await?;
    }
    outcome
}

impl Reconciler {
    async fn subjects(&self, policy: &EventPolicyObject) -> Result<Vec<String>, NotReady> {
        policy::check(policy).map_err(|error| NotReady::invalid("InvalidSpec", error))?;
        let mut subjects = Vec::new();
        for PolicySource { reference, sub } in policy.spec.iter().flat_map(|spec| &spec.from) {
            subjects.extend(sub.as_deref().map(|sub| sub.trim().to_owned()));
            if let Some(reference) = reference {
                subjects.extend(self.subjects_of(reference, &policy.meta).await?);
            }
        }
        Ok(subjects)
    }

    async fn subjects_of(&self, reference: &Reference, policy: &Meta) -> Result<Vec<String>, NotReady> {
        let Referent { kind, key } = referent(reference, policy);
        let auth = if kind == Kind::subscription() {
            self.subscriptions.get(&key).map(|subscription| subscription.status.auth.clone())
        } else {
            let cache = self.context.watches.cache(&kind, reference.group_and_version().1).await;
            cache.map_err(|error| NotReady::failed(UNRESOLVED, error))?.get(&key).map(|it| it.status.auth.clone())
        };
        let unresolved = |state| NotReady::blocked(UNRESOLVED, format!("{} {key} {state}", kind.name));
        let auth = auth.ok_or_else(|| unresolved("does not exist"))?.unwrap_or_default();
        let namespace = key.namespace.as_deref().unwrap_or_default();
        let subjects: Vec<_> = auth.accounts().map(|name| format!("{ACCOUNT_PREFIX}{namespace}:{name}")).collect();
        if subjects.is_empty() { Err(unresolved("has no identity")) } else { Ok(subjects) }
    }
}
