//! Requests in bulk. Answers are not decoded, so that the harness leaves the CPU to the servers.

use std::fmt::Display;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header};
use kube::Client;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use testkit::Objects;

/// As many as a controller has under way by default.
const AT_ONCE: usize = 8;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

pub(super) struct Requests(pub(super) Client);

impl Requests {
    pub(super) async fn create(&self, collection: &str, object: impl Display) -> Result<()> {
        self.write(Method::POST, collection, "application/json", object).await
    }

    pub(super) async fn patch(&self, path: &str, changes: impl Display) -> Result<()> {
        self.write(Method::PATCH, path, "application/merge-patch+json", changes).await
    }

    /// Merges lists by key, as a kubelet's patches do.
    pub(super) async fn patch_strategically(&self, path: &str, changes: impl Display) -> Result<()> {
        self.write(Method::PATCH, path, "application/strategic-merge-patch+json", changes).await
    }

    /// Fails unless every Node has the label `key`.
    pub(super) async fn check_labelled(&self, key: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<IgnoredAny>,
        }
        let request = Request::get(format!("/api/v1/nodes?limit=1&labelSelector=!{key}")).body(Vec::new())?;
        ensure!(self.0.request::<List>(request).await?.items.is_empty(), "a Node lacks the label {key}");
        Ok(())
    }

    async fn write(&self, method: Method, path: &str, content_type: &str, body: impl Display) -> Result<()> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::CONTENT_TYPE, content_type).header(header::ACCEPT, METADATA_ONLY);
        self.0.request_text(request.body(body.to_string().into_bytes())?).await?;
        Ok(())
    }
}

/// Runs `request` for each number below `count`, several at once.
pub(super) async fn each(count: usize, request: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(0..count).map(|number| request(number)).buffer_unordered(AT_ONCE).try_collect().await
}

/// Fails unless `count` of `objects` have the condition `type_` as True.
pub(super) async fn check_ready(objects: &Objects, type_: &str, count: usize) -> Result<()> {
    let is_ready = |object: &&Value| {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == type_ && condition["status"] == "True")
    };
    let ready = objects.list().await?.iter().filter(is_ready).count();
    ensure!(ready == count, "{ready} of {count} objects have the condition {type_}");
    Ok(())
}
