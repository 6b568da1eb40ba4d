//! The first write to a Channel, Topic or PullSubscription.

use std::sync::Arc;

use reconcile_core::{
    ApiError, Meta, Object,
    runtime::{Cache, Part},
};
use serde_json::{Map, Value, json};

/// Gives an object our finalizer and these annotations in one write, and returns it as it is then.
pub(super) async fn add<Spec: Part, Status: Part + Default>(
    cache: &Cache<Spec, Status>,
    object: Arc<Object<Spec, Status>>,
    finalizer: &str,
    annotations: &[(&str, String)],
) -> Result<Arc<Object<Spec, Status>>, ApiError> {
    let Some(patch) = patch(&object.meta, finalizer, annotations) else { return Ok(object) };
    let meta = cache.patch(&object.meta, patch).await?;
    Ok(Arc::new(Object { meta, ..Arc::unwrap_or_clone(object) }))
}

/// The merge patch of [`add`], unless the object has them all.
pub(super) fn patch(meta: &Meta, finalizer: &str, annotations: &[(&str, String)]) -> Option<Value> {
    if meta.has_finalizer(finalizer) && annotations.iter().all(|(key, value)| meta.annotation(key) == Some(value)) {
        return None;
    }
    let others = meta.finalizers.iter().map(String::as_str).filter(|&other| other != finalizer);
    let finalizers: Vec<_> = others.chain([finalizer]).collect();
    let annotations: Map<_, _> = annotations.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
    Some(json!({ "metadata": { "finalizers": finalizers, "annotations": annotations } }))
}
