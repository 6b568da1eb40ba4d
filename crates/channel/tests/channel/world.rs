//! A cluster with our kinds at hand, and a producer.

use http::StatusCode;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use testkit::{Cluster, Context, Controller, Launcher, Nats, Objects, Received, Result, Sink, ensure, eventually};

pub(crate) const CHANNEL_API: &str = "messaging.cloud.google.com/v1beta1";
const CHILD_API: &str = "pubsub.cloud.google.com/v1beta1";

/// Everything is in the namespace `default`.
pub(crate) struct World {
    pub cluster: Cluster,
    pub channels: Objects,
    pub topics: Objects,
    pub pulls: Objects,
    pub subscriptions: Objects,
    pub http: reqwest::Client,
}

impl World {
    pub(crate) async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let objects = |api_version, kind| cluster.objects(api_version, kind).within("default");
        Ok(Self {
            channels: objects(CHANNEL_API, "Channel"),
            topics: objects(CHILD_API, "Topic"),
            pulls: objects(CHILD_API, "PullSubscription"),
            subscriptions: objects("messaging.knative.dev/v1", "Subscription"),
            http: testkit::http_client()?,
            cluster,
        })
    }

    /// The controller, allowed to reach the tests' subscribers.
    pub(crate) fn launcher(&self) -> Launcher<'_> {
        self.cluster.controller("channel").set("allowLoopbackDestinations=true").set("backlogInterval=200ms")
    }

    /// The same on JetStream.
    pub(crate) fn launcher_on(&self, nats: &Nats) -> Launcher<'_> {
        self.launcher().set("broker=nats").set(&format!("nats.url={}", nats.url()))
    }

    /// Creates a Channel, and waits until it and all its subscribers are ready.
    pub(crate) async fn channel(&self, name: &str, spec: Value) -> Result<Value> {
        self.channels.create(json!({ "metadata": { "name": name }, "spec": spec })).await?;
        self.all_ready(name).await
    }

    pub(crate) async fn all_ready(&self, channel: &str) -> Result<Value> {
        self.channels.expect_condition(channel, "Ready", "True").await?;
        let ready = |channel: &Value| list(&channel["status"]["subscribers"]).iter().all(|one| one["ready"] == "True");
        self.channels.wait(channel, ready).await
    }

    /// Waits until a subscriber's entry in the current status is `ready`, with `text` in its message.
    pub(crate) async fn expect_subscriber(&self, channel: &str, uid: &str, ready: &str, text: &str) -> Result<Value> {
        let matches = |entry: &Value| {
            entry["uid"] == uid && entry["ready"] == ready && entry["message"].as_str().unwrap_or("").contains(text)
        };
        let current = |channel: &Value| channel["status"]["observedGeneration"] == channel["metadata"]["generation"];
        self.channels.wait(channel, |it| current(it) && list(&it["status"]["subscribers"]).iter().any(matches)).await
    }

    /// A binary event for `url`.
    pub(crate) fn event(&self, url: &str, id: &str) -> RequestBuilder {
        let attributes = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", "/tests"), ("ce-type", "test")];
        attributes.into_iter().fold(self.http.post(url), |request, (name, value)| request.header(name, value))
    }

    /// Posts an event, which must be accepted at the first try.
    pub(crate) async fn send(&self, url: &str, id: &str) -> Result {
        expect_status(self.event(url, id).body(format!("data of {id}")), StatusCode::ACCEPTED).await.map(drop)
    }
}

/// Returns the answer's text.
pub(crate) async fn expect_status(request: RequestBuilder, expected: StatusCode) -> Result<String> {
    let response = request.send().await?;
    let (status, text) = (response.status(), response.text().await?);
    ensure!(status == expected, "the answer was {status}, not {expected}: {text}");
    Ok(text)
}

/// A channel's address on one replica.
pub(crate) fn door(replica: &Controller, channel: &str) -> Result<String> {
    Ok(format!("{}/default/{channel}", replica.url("--ingress-bind-address")?))
}

pub(crate) fn address(object: &Value) -> Result<String> {
    text(&object["status"]["address"]["url"])
}

pub(crate) fn text(value: &Value) -> Result<String> {
    value.as_str().map(str::to_owned).with_context(|| format!("{value} is no text"))
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A hand-written subscriber, whose events arrive at `/<uid>`.
pub(crate) fn subscriber(uid: &str, sink: &Sink) -> Value {
    json!({ "uid": uid, "subscriberUri": format!("{}/{uid}", sink.url()) })
}

/// The requests so far for one event at one path.
pub(crate) fn requests(sink: &Sink, path: &str, id: &str) -> Vec<Received> {
    let mut received = sink.received();
    received.retain(|request| request.uri.path() == path && request.header("ce-id") == Some(id));
    received
}

/// Waits for an event at a path.
pub(crate) async fn arrival(sink: &Sink, path: &str, id: &str) -> Result<Received> {
    eventually(async || requests(sink, path, id).pop().with_context(|| format!("{id} has not reached {path}"))).await
}
