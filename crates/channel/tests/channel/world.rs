//! A cluster with our kinds at hand, and a producer.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::ready,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures::{TryStreamExt, future::try_join_all};
use http::StatusCode;
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use testkit::{
    Cluster, Context, Controller, Launcher, Nats, Objects, Output, Received, Result, Sink, bail, ensure, eventually,
};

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
    token: OnceLock<String>,
}

impl World {
    pub(crate) async fn start() -> Result<Self> {
        Self::on(Cluster::start().await?)
    }

    pub(crate) fn on(cluster: Cluster) -> Result<Self> {
        let objects = |api_version, kind| cluster.objects(api_version, kind).within("default");
        Ok(Self {
            channels: objects(CHANNEL_API, "Channel"),
            topics: objects(CHILD_API, "Topic"),
            pulls: objects(CHILD_API, "PullSubscription"),
            subscriptions: objects("messaging.knative.dev/v1", "Subscription"),
            http: testkit::http_client()?,
            token: OnceLock::new(),
            cluster,
        })
    }

    /// The controller on its default values, but allowed to reach the tests' subscribers, and quick to report.
    pub(crate) fn on_defaults(&self) -> Launcher<'_> {
        self.cluster.controller("channel").set("allowLoopbackDestinations=true").set("backlogInterval=200ms")
    }

    /// The same on the memory broker, and open to producers without a token.
    pub(crate) fn launcher(&self) -> Launcher<'_> {
        self.on_defaults().set("broker=memory,security.authentication=off")
    }

    /// The same on JetStream.
    pub(crate) fn launcher_on(&self, nats: &Nats) -> Launcher<'_> {
        self.launcher().set("broker=nats").set(&format!("nats.url={},nats.stream.replicas={}", nats.url(), nats.size()))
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
        let request = self.token.get().into_iter().fold(self.http.post(url), RequestBuilder::bearer_auth);
        attributes.into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    /// From now on, events carry a token for `channel`, of an account in its namespace.
    pub(crate) async fn send_tokens_for(&self, channel: &str) -> Result {
        let token = self.cluster.token("default", "producer", &audience(channel)).await?;
        self.token.set(token).ok().context("events carry a token already")
    }

    /// Posts events, which must be accepted at the first try.
    pub(crate) async fn send_all(&self, url: &str, ids: &[String]) -> Result {
        try_join_all(ids.iter().map(|id| self.send(url, id))).await.map(drop)
    }

    /// Posts events of `size` bytes until one is refused as the channel is full, and returns the ids of the others.
    pub(crate) async fn fill(&self, url: &str, size: usize) -> Result<Vec<String>> {
        for (count, id) in ids(1000).iter().enumerate() {
            match self.event(url, id).body(vec![0; size]).send().await?.status() {
                StatusCode::ACCEPTED => {}
                StatusCode::TOO_MANY_REQUESTS => return Ok(ids(count)),
                status => bail!("the answer was {status}"),
            }
        }
        bail!("{url} never fills")
    }

    /// Posts an event until it is accepted, as a producer does.
    pub(crate) async fn send_until_accepted(&self, url: &str, id: &str, size: usize) -> Result {
        eventually(async || {
            expect_status(self.event(url, id).body(vec![0; size]), StatusCode::ACCEPTED).await.map(drop)
        })
        .await
    }

    /// Our four kinds, owners first.
    pub(crate) fn kinds(&self) -> [&Objects; 4] {
        [&self.channels, &self.topics, &self.pulls, &self.subscriptions]
    }

    /// Takes all objects as Velero would restore them, without UID, owner or status. It has a list for each of [`Self::kinds`].
    pub(crate) async fn back_up(&self) -> Result<Vec<Vec<Value>>> {
        let restorable = |object: Value| {
            let fields = ["name", "labels", "annotations", "finalizers"]
                .map(|field| (field.to_owned(), object["metadata"][field].clone()));
            json!({ "metadata": Value::Object(fields.into_iter().collect()), "spec": object["spec"] })
        };
        let lists = try_join_all(self.kinds().map(Objects::list)).await?;
        Ok(lists.into_iter().map(|list| list.into_iter().map(restorable).collect()).collect())
    }

    /// Loses every object, as the loss of a cluster does. No controller may be running.
    pub(crate) async fn lose_objects(&self) -> Result {
        for objects in self.kinds().into_iter().rev() {
            let lose = async |name: String| {
                objects.patch(&name, json!({ "metadata": { "finalizers": null } })).await?;
                if objects.find(&name).await?.is_some() { objects.delete(&name).await } else { Ok(()) }
            };
            try_join_all(objects.names().await?.into_iter().map(lose)).await?;
        }
        Ok(())
    }

    /// Posts an event, which must be accepted at the first try.
    pub(crate) async fn send(&self, url: &str, id: &str) -> Result {
        expect_status(self.event(url, id).body(format!("data of {id}")), StatusCode::ACCEPTED).await.map(drop)
    }
}

/// Runs a scenario on each of these brokers in turn, with the binder and these values. NATS is left as the last run left it.
pub(crate) async fn on_each_broker(
    brokers: &[&str],
    values: &str,
    scenario: impl AsyncFn(&World, &Controller) -> Result,
) -> Result<Nats> {
    let (world, nats) = (World::start().await?, Nats::start().await?);
    for broker in brokers {
        let launcher = world.launcher_on(&nats).set(&format!("broker={broker},bindSubscriptions=true"));
        let mut controller = launcher.set(values).start().await?;
        Box::pin(scenario(&world, &controller)).await.with_context(|| format!("on the {broker} broker"))?;
        controller.kill();
        world.lose_objects().await?;
    }
    Ok(nats)
}

/// Returns the answer's text.
pub(crate) async fn expect_status(request: RequestBuilder, expected: StatusCode) -> Result<String> {
    let response = request.send().await?;
    let (status, text) = (response.status(), response.text().await?);
    ensure!(status == expected, "the answer was {status}, not {expected}: {text}");
    Ok(text)
}

pub(crate) fn audience(channel: &str) -> String {
    format!("messaging.cloud.google.com/channel/default/{channel}")
}

/// Runs `channel inspect`.
pub(crate) async fn inspect(controller: &Controller, arguments: &[&str]) -> Result<Output> {
    controller.ask("inspect", arguments).await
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

/// A Knative Subscription to `channel`, whose events arrive at `/<name>`.
pub(crate) fn subscription(name: &str, channel: &str, sink: &Sink) -> Value {
    let channel = json!({ "apiVersion": CHANNEL_API, "kind": "Channel", "name": channel });
    json!({ "metadata": { "name": name }, "spec": { "channel": channel, "subscriber": { "uri": format!("{}/{name}", sink.url()) } } })
}

/// The ids from 0 to below `count`.
pub(crate) fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// A subscriber that answers 503 until it is switched on, and remembers what it has taken.
pub(crate) struct Switched {
    pub sink: Sink,
    is_up: Arc<AtomicBool>,
    taken: Arc<Mutex<BTreeSet<(String, String)>>>,
}

impl Switched {
    pub(crate) async fn start() -> Result<Self> {
        let switched = Self { sink: Sink::start().await?, is_up: Arc::default(), taken: Arc::default() };
        let (is_up, taken) = (Arc::clone(&switched.is_up), Arc::clone(&switched.taken));
        switched.sink.respond(move |request| {
            if !is_up.load(Relaxed) {
                return ready(StatusCode::SERVICE_UNAVAILABLE);
            }
            taken
                .lock()
                .insert((request.uri.path().to_owned(), request.header("ce-id").unwrap_or_default().to_owned()));
            ready(StatusCode::OK)
        });
        Ok(switched)
    }

    pub(crate) fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, Relaxed);
    }

    /// Waits until it has taken all these events at `path`.
    pub(crate) async fn expect_taken(&self, path: &str, ids: &[String]) -> Result {
        eventually(async || {
            let taken = self.taken.lock();
            let missing: Vec<_> = ids.iter().filter(|&id| !taken.contains(&(path.to_owned(), id.clone()))).collect();
            ensure!(missing.is_empty(), "{path} lacks {missing:?}");
            Ok(())
        })
        .await
    }
}

/// Creates an object from a backup. As Velero does, it leaves one that exists already as it is.
pub(crate) async fn restore(objects: &Objects, object: &Value) -> Result {
    match objects.create(object.clone()).await {
        Err(error) if !format!("{error:#}").contains("already exists") => Err(error),
        _ => Ok(()),
    }
}

/// The names of the consumers of each stream.
pub(crate) async fn consumers(nats: &Nats) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await?);
    let mut streams = BTreeMap::new();
    for name in jetstream.stream_names().try_collect::<Vec<_>>().await? {
        streams.insert(name.clone(), jetstream.get_stream(name).await?.consumer_names().try_collect().await?);
    }
    Ok(streams)
}
