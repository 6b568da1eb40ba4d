//! The objects of one kind, as JSON, so that tests see what is on the wire.

use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    core::{ApiResource, GroupVersionKind},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Context, Result, bail, ensure, eventually};

/// Reads and writes as the cluster's administrator.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    resource: ApiResource,
    api: Api<DynamicObject>,
}

impl Objects {
    pub(super) fn new(client: &Client, api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        Self { api: Api::all_with(client.clone(), &resource), client: client.clone(), resource }
    }

    /// The same kind, in one namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { api: Api::namespaced_with(self.client.clone(), namespace, &self.resource), ..self.clone() }
    }

    /// The object of that name, if there is one.
    pub async fn find(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.api.get_opt(name).await?.map(|object| json!(object)))
    }

    /// The object of that name.
    pub async fn get(&self, name: &str) -> Result<Value> {
        self.find(name).await?.with_context(|| format!("there is no {} {name}", self.resource.kind))
    }

    /// All objects.
    pub async fn list(&self) -> Result<Vec<Value>> {
        self.select("").await
    }

    /// The objects that the API server matches with a label selector.
    pub async fn select(&self, selector: &str) -> Result<Vec<Value>> {
        let list = self.api.list(&ListParams::default().labels(selector)).await?;
        Ok(list.into_iter().map(|object| json!(object)).collect())
    }

    /// The names of all objects, sorted within each namespace.
    pub async fn names(&self) -> Result<Vec<String>> {
        let list = self.api.list_metadata(&ListParams::default()).await?;
        Ok(list.into_iter().filter_map(|object| object.metadata.name).collect())
    }

    /// Creates an object. `apiVersion` and `kind` are filled in.
    pub async fn create(&self, mut object: Value) -> Result<Value> {
        object["apiVersion"] = json!(self.resource.api_version);
        object["kind"] = json!(self.resource.kind);
        Ok(json!(self.api.create(&PostParams::default(), &serde_json::from_value(object)?).await?))
    }

    /// Sends a merge patch.
    pub async fn patch(&self, name: &str, patch: Value) -> Result<Value> {
        Ok(json!(self.api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?))
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status(&self, name: &str, status: Value) -> Result<Value> {
        let patch = Patch::Merge(json!({ "status": status }));
        Ok(json!(self.api.patch_status(name, &PatchParams::default(), &patch).await?))
    }

    /// Asks for deletion, and does not wait for it.
    pub async fn delete(&self, name: &str) -> Result {
        self.delete_with(name, &DeleteParams::background()).await
    }

    /// As [`Self::delete`], with options such as foreground propagation.
    pub async fn delete_with(&self, name: &str, params: &DeleteParams) -> Result {
        self.api.delete(name, params).await?;
        Ok(())
    }

    /// Waits until the object satisfies `condition`, and returns it.
    pub async fn wait(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(async || {
            let object = self.get(name).await?;
            ensure!(condition(&object), "{} {name} is {}", self.resource.kind, brief(&object));
            Ok(object)
        })
        .await
    }

    /// Waits until the value at the JSON `pointer` is `expected`. `null` stands for absent.
    pub async fn expect(&self, name: &str, pointer: &str, expected: impl Serialize) -> Result<Value> {
        let expected = json!(expected);
        self.wait(name, |object| *object.pointer(pointer).unwrap_or(&Value::Null) == expected)
            .await
            .with_context(|| format!("expected {pointer} to be {expected}"))
    }

    /// Waits until a condition has `status`, and returns that condition. Where the status has an
    /// `observedGeneration`, it must be the current one.
    pub async fn expect_condition(&self, name: &str, type_: &str, status: &str) -> Result<Value> {
        let condition = |object: &Value| {
            let observed = &object["status"]["observedGeneration"];
            let is_current = observed.is_null() || *observed == object["metadata"]["generation"];
            let mut conditions = object["status"]["conditions"].as_array()?.iter();
            conditions
                .find(|condition| is_current && condition["type"] == type_ && condition["status"] == status)
                .cloned()
        };
        let object = self.wait(name, |object| condition(object).is_some()).await;
        Ok(condition(&object.with_context(|| format!("expected {type_}={status}"))?).unwrap_or_default())
    }

    /// Waits until there is no object of that name.
    pub async fn expect_gone(&self, name: &str) -> Result {
        eventually(async || match self.find(name).await? {
            Some(object) => bail!("{} {name} is still there: {}", self.resource.kind, brief(&object)),
            None => Ok(()),
        })
        .await
    }
}

fn brief(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    object
}
