//! Keeps one pool's status and type label, and says what is wrong with its spec.

use std::sync::Arc;

use reconcile_core::{ApiError, Events, Key, Next, Outcome};
use serde_json::json;

use crate::{
    api::{Caches, Pool, TYPE_LABEL},
    status,
};

pub(crate) struct Context {
    pub(crate) caches: Caches,
    pub(crate) events: Events,
}

pub(crate) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { caches, events } = &*context;
    let Some(pool) = caches.pools.get(&key) else {
        events.forget(&key);
        return Ok(Next::OnChange);
    };

    let written = write(caches, &pool).await;
    let mut warnings = status::pool_warnings(&pool);
    warnings.extend(written.as_ref().err().filter(|error| !error.is_stale()).map(status::update_failed));
    events.report(&caches.pools.reference(&pool.meta), warnings);
    written?;
    Ok(Next::OnChange)
}

/// Writes the status and the type label. The status goes first, as traffic may be routed by it. An invalid spec does not stop it.
async fn write(caches: &Caches, pool: &Pool) -> Result<(), ApiError> {
    let mut seen = pool.meta.clone();
    let wanted = status::of_members(&caches.members.get(&pool.meta.name));
    if wanted != pool.status {
        seen = caches.pools.patch_status(&seen, json!(wanted)).await?;
    }
    if let Some(value) = status::type_label_to_set(pool) {
        caches.pools.patch(&seen, json!({ "metadata": { "labels": { TYPE_LABEL: value } } })).await?;
    }
    Ok(())
}
