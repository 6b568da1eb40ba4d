//! The first write to a Channel, Topic or PullSubscription.

use std::sync::Arc;

use reconcile_core::{
    ApiError, Object,
    runtime::{Cache, Part},
};
use serde_json::{Map, json};

/// Gives an object our finalizer and these annotations in one write, and returns it as it is then.
pub(super) async fn add<Spec: Part, Status: Part + Default>(
    cache: &Cache<Spec, Status>,
    object: Arc<Object<Spec, Status>>,
    finalizer: &str,
    annotations: &[(&str, String)],
) -> Result<Arc<Object<Spec, Status>>, ApiError> {
    let meta = &object.meta;
    if meta.has_finalizer(finalizer) && annotations.iter().all(|(key, value)| meta.annotation(key) == Some(value)) {
        return Ok(object);
    }
    let others = meta.finalizers.iter().map(String::as_str).filter(|&other| other != finalizer);
    let finalizers: Vec<_> = others.chain([finalizer]).collect();
    let annotations: Map<_, _> = annotations.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
    let meta =
        cache.patch(meta, json!({ "metadata": { "finalizers": finalizers, "annotations": annotations } })).await?;
    Ok(Arc::new(Object { meta, ..Arc::unwrap_or_clone(object) }))
}
