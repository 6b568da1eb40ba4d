//! One pass over an EventActivation.

use std::sync::Arc;

use reconcile_core::{Events, Key, Next, Notice, Outcome};

use super::plan;
use crate::{
    api::kyma::{ACTIVATION_FINALIZER, Activation},
    bus::{Bus, Grant},
    metadata,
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
    if has_finalizer == needs_finalizer {
        return Ok(Next::OnChange);
    }

    let regarding = bus.activations.reference(meta);
    let written = bus.activations.set_finalizer(meta, ACTIVATION_FINALIZER, needs_finalizer).await;
    match &written {
        Ok(_) => {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            let note = format!("EventActivation reconciled, name: {:?}; namespace: {namespace:?}", key.name);
            events.forget(&key);
            events.publish(regarding, Notice::normal("EventactivationReconciled", note));
        }
        Err(error) if error.is_stale() => {}
        Err(error) => {
            let note = format!("Eventactivation reconciliation failed: {error}");
            events.report(&regarding, vec![Notice::warning("EventactivationReconcileFailed", note)]);
        }
    }
    written?;
    Ok(Next::OnChange)
}

fn is_in_use(bus: &Bus, activation: &Activation) -> bool {
    let is_revoked = Grant::given_by(activation).is_some_and(|grant| !bus.allows(&grant));
    is_revoked
        && bus.covered_by(activation).iter().any(|covered| {
            let binding = bus.bindings.get(&bus.binding_key(&covered.meta.key()));
            let binding = binding.filter(|binding| metadata::serves(binding, Some(covered)));
            plan::is_still_delivering(covered, binding.as_ref().map(|binding| &binding.meta))
        })
}
