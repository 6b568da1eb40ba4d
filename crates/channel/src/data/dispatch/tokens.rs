//! The tokens of one subscriber's requests, and what a refusal of one means.

use std::sync::Arc;

use crate::security::mint::TokenSlot;
use http::{StatusCode, header::RETRY_AFTER, response::Parts};
use parking_lot::Mutex;
use reconcile_core::Key;

use crate::{api::Address, model::delivery::target::Target, security::tokens::Bearer, state::State};

/// Remembers where the token for one destination of a target is, so that an event costs no look-up.
#[derive(Default)]
pub(super) struct DestinationToken(Mutex<Option<(Arc<Target>, Arc<TokenSlot>)>>);

impl DestinationToken {
    /// The token for `destination`, which is part of the `target` of the PullSubscription `key`.
    pub(super) async fn get(
        &self,
        state: &State,
        key: &Key,
        target: &Arc<Target>,
        destination: &Address,
    ) -> Result<Bearer, String> {
        if let Some((known, slot)) = &*self.0.lock()
            && Arc::ptr_eq(known, target)
            && let Some(token) = slot.fresh()
        {
            return Ok(Bearer { token, slot: Arc::clone(slot) });
        }
        let pull = state.caches.pull_subscriptions.get(key).ok_or("the subscription is gone")?;
        let channel = state.caches.channel_of(&pull.meta);
        let authentication = state.security.features().await.authentication;
        let bearer =
            Box::pin(state.security.tokens.get(channel.as_deref(), &pull.meta, destination, authentication)).await;
        let bearer = bearer.map_err(|error| error.to_string())?;
        *self.0.lock() = Some((Arc::clone(target), Arc::clone(&bearer.slot)));
        Ok(bearer)
    }
}

/// Whether a 401 or 403 may pass, and so is worth a retry. A token that may be outdated is dropped for a new one.
///
/// An audience reaches the senders only after its channel has begun to ask for it. Our own ingress adds `Retry-After`
/// while it lacks the keys, or a policy is not in force.
pub(super) fn note_refusal(answer: &Parts, sent: Option<&Bearer>) -> bool {
    match (answer.status, sent) {
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) if answer.headers.contains_key(RETRY_AFTER) => true,
        (StatusCode::UNAUTHORIZED, None) => true,
        (StatusCode::UNAUTHORIZED, Some(Bearer { token, slot })) => slot.discard(token),
        _ => false,
    }
}
