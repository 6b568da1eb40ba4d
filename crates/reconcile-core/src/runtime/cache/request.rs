//! Requests about single objects.
//!
//! Every write has a precondition, so the server refuses a plan made from an outdated cache. Every
//! write also waits briefly until the cache has it, so the next reconcile does not plan it again.

use std::time::Duration;

use kube::Resource;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{DynamicObject, ObjectList, Request, Selector, request};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Cache, Part, WatchState};
use crate::error::ApiError;
use crate::object::{Key, Meta, Object};

/// How long a write waits for the cache to have it. Short, as a slower watch only costs a refused write.
const WATCH_LAG_TIMEOUT: Duration = Duration::from_secs(2);

type Built = Result<http::Request<Vec<u8>>, request::Error>;

impl<Spec: Part, Status: Part + Default> Cache<Spec, Status> {
    /// Reads an object from the API server, for decisions that an outdated cache must not make.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Object<Spec, Status>>, ApiError> {
        match self.send("get", key, self.url(key.namespace.as_deref()).get(&key.name, &GetParams::default())).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// As [`Self::fetch`], for the objects that `selector` picks. The list is not paged, so pick few.
    pub async fn fetch_selected(
        &self,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Object<Spec, Status>>, ApiError> {
        let source = &self.0.source;
        let request = self.url(namespace).list(&ListParams::default().labels_from(selector));
        let request = request.map_err(|error| source.list_error(&kube::Error::BuildRequest(error)))?;
        let list = source.client.request::<ObjectList<_>>(request).await;
        list.map(|list| list.items).map_err(|error| source.list_error(&error))
    }

    /// Creates `object`, which `key` names.
    pub async fn create(&self, key: &Key, object: &(impl Serialize + Sync)) -> Result<Meta, ApiError> {
        let (url, body) = (self.url(key.namespace.as_deref()), serde_json::to_vec(object));
        let body = body.map_err(|error| self.failed("create", key, &kube::Error::SerdeError(error)))?;
        self.write("create", key, url.create(&PostParams::default(), body)).await
    }

    /// Merge-patches an object, unless it has changed since it was `seen`.
    pub async fn patch(&self, seen: &Meta, patch: Value) -> Result<Meta, ApiError> {
        let (url, patch) = (self.url(seen.namespace.as_deref()), with_resource_version(seen, patch));
        // Only the metadata comes back: the rest of a Node is many times its size.
        self.write("patch", &seen.key(), url.patch_metadata(&seen.name, &PatchParams::default(), &patch)).await
    }

    /// Merge-patches some fields of the status, unless the object has changed since it was `seen`.
    pub async fn patch_status(&self, seen: &Meta, status: Value) -> Result<Meta, ApiError> {
        self.write_status(seen, with_resource_version(seen, json!({ "status": status }))).await
    }

    /// Replaces a status that has no other writer, unless the object is another of the same name.
    /// An edit of the spec is no conflict here, so the status must carry `observedGeneration`.
    pub async fn replace_status(&self, seen: &Meta, status: &(impl Serialize + Sync)) -> Result<Meta, ApiError> {
        let operations = serde_json::from_value(json!([
            { "op": "test", "path": "/metadata/uid", "value": seen.uid },
            { "op": "add", "path": "/status", "value": status },
        ]));
        let operations =
            operations.map_err(|error| self.failed("patch", &seen.key(), &kube::Error::SerdeError(error)))?;
        self.write_status(seen, Patch::Json(operations)).await
    }

    /// Adds or removes one finalizer, and returns the metadata that results.
    pub async fn set_finalizer(&self, seen: &Meta, finalizer: &str, wanted: bool) -> Result<Meta, ApiError> {
        if seen.has_finalizer(finalizer) == wanted {
            return Ok(seen.clone());
        }
        let others = seen.finalizers.iter().map(String::as_str).filter(|&present| present != finalizer);
        let finalizers: Vec<_> = others.chain(wanted.then_some(finalizer)).collect();
        let written = self.patch(seen, json!({ "metadata": { "finalizers": finalizers } })).await?;
        if seen.is_terminating() && finalizers.is_empty() {
            self.wait_for_watch(|_| self.get(&seen.key()).is_none_or(|object| object.meta.uid != seen.uid)).await;
        }
        Ok(written)
    }

    /// Deletes the object that was `seen`, never a later one of its name. Already gone is success.
    pub async fn delete(&self, seen: &Meta) -> Result<(), ApiError> {
        let (key, url) = (seen.key(), self.url(seen.namespace.as_deref()));
        let same_object = Preconditions { uid: Some(seen.uid.clone()), resource_version: None };
        let request = url.delete(&seen.name, &DeleteParams::background().preconditions(same_object));
        match self.send::<serde::de::IgnoredAny>("delete", &key, request).await {
            Err(error) if !error.is_not_found() => return Err(error),
            _ => {}
        }
        let is_gone = || self.get(&key).is_none_or(|it| it.meta.uid != seen.uid || it.meta.is_terminating());
        self.wait_for_watch(|_| is_gone()).await;
        Ok(())
    }

    /// The URL of the objects in `namespace`, or else of all that the source covers.
    pub(super) fn url(&self, namespace: Option<&str>) -> Request {
        Request::new(DynamicObject::url_path(&self.resource(), namespace.or(self.0.source.namespace.as_deref())))
    }

    async fn write_status(&self, seen: &Meta, patch: Patch<Value>) -> Result<Meta, ApiError> {
        let (url, params) = (self.url(seen.namespace.as_deref()), PatchParams::default());
        self.write("patch", &seen.key(), url.patch_subresource("status", &seen.name, &params, &patch)).await
    }

    async fn write(&self, verb: &'static str, key: &Key, request: Built) -> Result<Meta, ApiError> {
        let Object { meta, .. }: Object = self.send(verb, key, request).await?;
        let written = meta.resource_version.parse().ok();
        self.wait_for_watch(|state| state.version >= written).await;
        Ok(meta)
    }

    async fn wait_for_watch(&self, arrived: impl Fn(&WatchState) -> bool) {
        let mut state = self.state();
        let _ = timeout(WATCH_LAG_TIMEOUT, state.wait_for(|state| state.version.is_none() || arrived(state))).await;
    }

    async fn send<T: DeserializeOwned>(&self, verb: &'static str, key: &Key, request: Built) -> Result<T, ApiError> {
        let request = request.map_err(|error| self.failed(verb, key, &kube::Error::BuildRequest(error)))?;
        self.0.source.client.request(request).await.map_err(|error| self.failed(verb, key, &error))
    }

    fn failed(&self, verb: &'static str, key: &Key, error: &kube::Error) -> ApiError {
        ApiError::new(verb, format!("{} {key}", self.resource().kind), error)
    }
}

fn with_resource_version(seen: &Meta, mut patch: Value) -> Patch<Value> {
    patch["metadata"]["resourceVersion"] = seen.resource_version.as_str().into();
    Patch::Merge(patch)
}
