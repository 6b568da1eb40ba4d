//! Checks that what the cache says of a pool is true, before a Node is changed for it.

use kube::{
    Resource,
    api::GetParams,
    core::{DynamicObject, Request},
};
use reconcile_core::{ApiError, Failure, Object};

use super::context::Context;
use crate::{
    api::{self, Pool},
    template,
};

/// Fails unless the watch of pools is running.
pub(super) fn watch_is_running(context: &Context) -> Result<(), Failure> {
    if let Some(error) = context.caches.pools.error() {
        return Err(Failure::Transient(error.to_string()));
    }
    if context.caches.pools.is_listing() {
        return Err(Failure::Stale("the NodePools are being listed".to_owned()));
    }
    Ok(())
}

/// Fails unless `cached` is the pool as the API server has it now. A watch can lag without a sign,
/// and no pod may be evicted for a spec that has been reverted or paused.
pub(super) async fn pool_is_current(context: &Context, cached: &Pool) -> Result<(), Failure> {
    let name = &cached.meta.name;
    // Only the metadata is read, because the status names every member.
    let read = async {
        let url = Request::new(DynamicObject::url_path(&context.caches.pools.resource(), None));
        let request = url.get_metadata(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        context.client.request::<Object>(request).await
    };
    let outdated = || Failure::Stale(format!("the NodePool {name} has changed since it was cached"));
    let mut live = match read.await {
        Ok(pool) => pool.meta,
        Err(kube::Error::Api(status)) if status.code == 404 => return Err(outdated()),
        Err(error) => return Err(ApiError::new("get", format!("NodePool {name}"), &error).into()),
    };
    api::trim_pool(&mut live);
    if (live.uid.as_str(), live.generation, &live.annotations) == template::inputs(cached) {
        Ok(())
    } else {
        Err(outdated())
    }
}
