//! One pass over an EventActivation.

use std::sync::Arc;

use reconcile_core::{
    Key, Next, Outcome,
    runtime::{Events, Notice},
};

use super::plan;
use crate::{
    api::kyma::{ACTIVATION_FINALIZER, Activation, topics_of},
    model::metadata,
    state::bus::{Bus, Grant},
};

pub(super) struct Context {
    pub(super) bus: Arc<Bus>,
    pub(super) events: Events,
}

pub(super) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { bus, events } = &*context;
    let Some(activation) = bus.activations.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };
    let meta = &activation.meta;
    let has_finalizer = meta.has_finalizer(ACTIVATION_FINALIZER);
    let needs_finalizer =
        if meta.is_terminating() { has_finalizer && is_in_use(bus, &activation) } else { !bus.settings.activate_all };
    let regarding = bus.activations.reference(meta);

    let mut written = Ok(());
    if has_finalizer != needs_finalizer {
        written = bus.activations.set_finalizer(meta, ACTIVATION_FINALIZER, needs_finalizer).await.map(drop);
        if written.is_ok() {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            let note = format!("EventActivation reconciled, name: {:?}; namespace: {namespace:?}", key.name);
            events.publish(regarding.clone(), Notice::normal("EventactivationReconciled", note));
        }
    }

    let mut causes = Vec::from_iter(plan::spec_fault(&activation));
    causes.extend(written.as_ref().err().filter(|error| !error.is_stale()).map(ToString::to_string));
    let warning = |cause| {
        Notice::warning("EventactivationReconcileFailed", format!("Eventactivation reconciliation failed: {cause}"))
    };
    events.report(&regarding, causes.into_iter().map(warning).collect());
    written?;
    Ok(Next::OnChange)
}

fn is_in_use(bus: &Bus, activation: &Activation) -> bool {
    let Some(revoked) = Grant::given_by(activation).filter(|grant| !bus.allows(grant)) else { return false };
    // This finds the Knative Subscriptions whose Subscription is invalid or missing, and so is not covered.
    if bus.kn_subscriptions_by_grant.any(&revoked, |kn_subscription| !kn_subscription.meta.is_terminating()) {
        return true;
    }
    bus.covered_by(activation).iter().any(|covered| {
        let key = covered.meta.key();
        topics_of(covered).iter().filter(|topic| Grant::new(&key, topic) == revoked).any(|topic| {
            let kn_subscription = bus
                .kn_subscription(&key, topic)
                .filter(|kn_subscription| metadata::serves(kn_subscription, Some(covered)));
            plan::is_still_delivering(covered, kn_subscription.as_ref().map(|kn_subscription| &kn_subscription.meta))
        })
    })
}
