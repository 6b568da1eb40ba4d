//! Whether an EventActivation is valid, and whether a deleted one must still be held.

use reconcile_core::{Meta, condition};

use crate::api::kyma::{ACTIVE, Activation, EVENTS_ACTIVATED, Subscription};

/// Why `activation` grants nothing. The API server drops a misspelt `sourceId`, and the field is optional.
pub(super) fn spec_fault(activation: &Activation) -> Option<String> {
    match &activation.spec {
        Ok(spec) if spec.source_id.is_some() => None,
        Ok(_) => Some("spec.sourceId is not set, so nothing is activated".to_owned()),
        Err(error) => Some(error.to_string()),
    }
}

/// Whether `subscription`, which has lost its access, still receives events or says that it may.
/// `kn_subscription` is its Knative Subscription for the source in question.
pub(super) fn is_still_delivering(subscription: &Subscription, kn_subscription: Option<&Meta>) -> bool {
    if subscription.meta.is_terminating() {
        // Waiting for Knative as well would let a broken Knative block a namespace's deletion.
        kn_subscription.is_some_and(|kn_subscription| !kn_subscription.is_terminating())
    } else {
        kn_subscription.is_some()
            || [EVENTS_ACTIVATED, ACTIVE].iter().any(|type_| condition::is_true(&subscription.status.conditions, type_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{condition, kn_subscription, subscription, time};

    #[test]
    fn an_activation_is_released_last() {
        let live = kn_subscription().meta;
        let going = Meta { deletion_timestamp: Some(time(1)), ..live.clone() };
        for (deleted, says_activated, kn_subscription, held) in [
            (false, false, Some(&live), true),
            (false, false, Some(&going), true),
            (false, true, None, true),
            (false, false, None, false),
            (true, true, Some(&live), true),
            (true, true, Some(&going), false),
        ] {
            let mut subscription = subscription();
            subscription.meta.deletion_timestamp = deleted.then(|| time(1));
            subscription.status.conditions = vec![condition(EVENTS_ACTIVATED, says_activated)];
            assert_eq!(
                is_still_delivering(&subscription, kn_subscription),
                held,
                "{deleted} {says_activated} {kn_subscription:?}"
            );
        }
    }
}
