//! A cluster, and the moves of its users and of Knative.

use serde_json::{Value, json};
use testkit::{Cluster, Context, Controller, Launcher, Objects, Result, ensure, eventually};

/// The release's namespace, and so the channels'.
pub(crate) const HOME: &str = "quintet";
pub(crate) const ORDERS: &str = "order.created";
pub(crate) const FINALIZER: &str = "subscription.finalizers.kyma-project.io";
pub(crate) const KNATIVE_CRDS: &str = include_str!("knative-crds.yaml");
const KNATIVE: &str = "messaging.knative.dev/v1";

pub(crate) struct World {
    pub(crate) cluster: Cluster,
    pub(crate) channels: Objects,
    /// The Knative Subscriptions.
    pub(crate) kn_subscriptions: Objects,
}

impl World {
    /// A cluster with Knative's kinds, but nothing that acts on them.
    pub(crate) async fn start() -> Result<Self> {
        let world = Self::bare(KNATIVE).await?;
        world.cluster.apply(KNATIVE_CRDS).await?;
        Ok(world)
    }

    pub(crate) async fn bare(channel_api_version: &str) -> Result<Self> {
        let cluster = Cluster::start().await?;
        for namespace in [HOME, "team-a", "team-b"] {
            cluster.namespace(namespace).await?;
        }
        let channels = cluster.objects(channel_api_version, "Channel").within(HOME);
        Ok(Self { channels, kn_subscriptions: cluster.objects(KNATIVE, "Subscription").within(HOME), cluster })
    }

    /// The controller with no grace to speak of, so that what is unused goes at once, and open to all producers.
    pub(crate) fn launcher(&self) -> Launcher<'_> {
        self.cluster.controller("eventing-subscription").set("recoveryGrace=1ms,security.authentication=off")
    }

    pub(crate) fn subscriptions(&self, namespace: &str) -> Objects {
        self.cluster.objects("eventing.kyma-project.io/v1alpha1", "Subscription").within(namespace)
    }

    pub(crate) fn v1alpha2(&self, namespace: &str) -> Objects {
        self.cluster.objects("eventing.kyma-project.io/v1alpha2", "Subscription").within(namespace)
    }

    /// Applies a `v1alpha2` Subscription strictly. Unless `changes` says otherwise, it has the shop's orders posted
    /// to `/<name>` on the Service `receiver`, at `port`.
    pub(crate) async fn apply_v1alpha2(&self, namespace: &str, name: &str, port: &str, changes: Value) -> Result {
        let sink = format!("http://receiver.{namespace}.svc.cluster.local:{port}/{name}");
        let mut spec = json!({ "source": "shop", "types": ["order.created.v1"], "sink": sink });
        for (field, value) in changes.as_object().into_iter().flatten() {
            spec[field] = value.clone();
        }
        let manifest = json!({
            "apiVersion": "eventing.kyma-project.io/v1alpha2", "kind": "Subscription",
            "metadata": { "namespace": namespace, "name": name }, "spec": spec,
        });
        self.cluster.apply_object(manifest).await
    }

    pub(crate) fn services(&self, namespace: &str) -> Objects {
        self.cluster.objects("v1", "Service").within(namespace)
    }

    /// Creates the Service `receiver`.
    pub(crate) async fn add_service(&self, namespace: &str) -> Result {
        let service = json!({ "metadata": { "name": "receiver" }, "spec": { "ports": [{ "port": 80 }] } });
        self.services(namespace).create(service).await.map(drop)
    }

    pub(crate) fn activations(&self, namespace: &str) -> Objects {
        self.cluster.objects("applicationconnector.kyma-project.io/v1alpha1", "EventActivation").within(namespace)
    }

    pub(crate) async fn activate(&self, namespace: &str, name: &str, source: &str) -> Result {
        let activation = json!({ "metadata": { "name": name }, "spec": { "sourceId": source } });
        self.activations(namespace).create(activation).await.map(drop)
    }

    /// Subscribes to `v1` of a type from `shop`.
    pub(crate) async fn subscribe(&self, namespace: &str, name: &str, type_: &str) -> Result {
        self.subscribe_with(namespace, name, json!({ "event_type": type_ })).await
    }

    /// Subscribes to the shop's orders, except as `changes` says.
    pub(crate) async fn subscribe_with(&self, namespace: &str, name: &str, changes: Value) -> Result {
        let mut spec = json!({
            "source_id": "shop", "event_type": ORDERS, "event_type_version": "v1", "endpoint": "http://receiver",
        });
        for (field, value) in changes.as_object().into_iter().flatten() {
            spec[field] = value.clone();
        }
        self.subscriptions(namespace).create(json!({ "metadata": { "name": name }, "spec": spec })).await.map(drop)
    }

    /// Waits until `is-ready` is False for `reason`, and returns its message.
    pub(crate) async fn expect_unready(&self, namespace: &str, name: &str, reason: &str) -> Result<String> {
        eventually(async || {
            let condition = self.subscriptions(namespace).expect_condition(name, "is-ready", "False").await?;
            ensure!(condition["reason"] == reason, "{name} is not ready for another reason: {condition}");
            text(&condition["message"])
        })
        .await
    }

    /// Waits for a Knative Subscription, and returns the name of its channel.
    pub(crate) async fn channel_of(&self, kn_subscription: &str) -> Result<String> {
        text(&self.kn_subscriptions.wait(kn_subscription, |_| true).await?["spec"]["channel"]["name"])
    }

    /// Plays Knative: reports a Knative Subscription and its channel Ready.
    pub(crate) async fn make_ready(&self, kn_subscription: &str) -> Result {
        report(&self.channels, &self.channel_of(kn_subscription).await?, "True", json!({ "url": "http://channel" }))
            .await?;
        report(&self.kn_subscriptions, kn_subscription, "True", Value::Null).await
    }
}

/// Objects as Velero keeps them: without UID, owners or status. They are grouped by kind.
pub(crate) struct Backup(Vec<(Objects, Vec<Value>)>);

impl Backup {
    pub(crate) async fn take(kinds: &[&Objects]) -> Result<Self> {
        let mut backup = Vec::new();
        for &objects in kinds {
            let kept = objects.list().await?.into_iter().map(|object| {
                let fields = ["name", "labels", "annotations", "finalizers"];
                let metadata: Value =
                    fields.map(|field| (field, object["metadata"][field].clone())).into_iter().collect();
                json!({ "metadata": metadata, "spec": object["spec"] })
            });
            backup.push((objects.clone(), kept.collect()));
        }
        Ok(Self(backup))
    }

    /// Removes every object of its kinds, as the loss of the cluster would. No controller may be running.
    pub(crate) async fn wipe(&self) -> Result {
        for (objects, _) in &self.0 {
            for name in objects.names().await? {
                set_finalizers(objects, &name, &[]).await?;
                objects.delete(&name).await?;
            }
        }
        Ok(())
    }

    /// Creates the objects of one kind, and like Velero skips those that exist.
    pub(crate) async fn restore(&self, kind: usize) -> Result {
        let (objects, kept) = &self.0[kind];
        for object in kept {
            if let Err(error) = objects.create(object.clone()).await {
                ensure!(error.to_string().contains("already exists"), error);
            }
        }
        Ok(())
    }
}

/// Plays Knative: writes the status of the object's present generation.
pub(crate) async fn report(objects: &Objects, name: &str, ready: &str, address: Value) -> Result {
    let generation = objects.wait(name, |_| true).await?["metadata"]["generation"].take();
    let condition = json!({ "type": "Ready", "status": ready, "reason": "Played", "message": "by the test" });
    let status = json!({ "observedGeneration": generation, "conditions": [condition], "address": address });
    objects.patch_status(name, status).await.map(drop)
}

pub(crate) async fn set_finalizers(objects: &Objects, name: &str, finalizers: &[&str]) -> Result {
    objects.patch(name, json!({ "metadata": { "finalizers": finalizers } })).await.map(drop)
}

pub(crate) async fn expect_terminating(objects: &Objects, name: &str) -> Result {
    objects.wait(name, |object| object["metadata"]["deletionTimestamp"].is_string()).await.map(drop)
}

/// Waits until exactly these objects exist.
pub(crate) async fn expect_names(objects: &Objects, expected: &[&str]) -> Result {
    let mut expected = expected.to_vec();
    expected.sort_unstable();
    eventually(async || {
        let mut names = objects.names().await?;
        names.sort_unstable();
        ensure!(names == expected, "found {names:?}, not {expected:?}");
        Ok(())
    })
    .await
}

/// The writes of `verb` to `resource` that the API server accepted.
pub(crate) fn accepted(controller: &Controller, verb: &str, resource: &str) -> Result<usize> {
    Ok(controller.writes()?.iter().filter(|it| it.verb == verb && it.resource == resource && it.code < 300).count())
}

pub(crate) fn text(value: &Value) -> Result<String> {
    value.as_str().map(str::to_owned).with_context(|| format!("{value} is not a string"))
}

/// A body for `/v1/events` from the shop. `data` is JSON text.
pub(crate) fn v1_event(type_: &str, data: &str) -> String {
    let time = "2026-01-31T09:30:00Z";
    format!(
        r#"{{"source-id":"shop","event-type":"{type_}","event-type-version":"v1","event-time":"{time}","data":{data}}}"#
    )
}

/// Posts to one replica's publisher.
pub(crate) struct Producer {
    pub(crate) http: reqwest::Client,
    pub(crate) url: String,
}

impl Producer {
    pub(crate) fn of(controller: &Controller) -> Result<Self> {
        Ok(Self { http: testkit::http_client()?, url: controller.url("--publish-bind-address")? })
    }

    /// The status and body of the answer.
    pub(crate) async fn post(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Result<(u16, Value)> {
        let request = self.http.post(format!("{}{path}", self.url)).body(body.to_owned());
        let response =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await?;
        let (status, body) = (response.status().as_u16(), response.bytes().await?);
        Ok((status, if body.is_empty() { Value::Null } else { serde_json::from_slice(&body)? }))
    }

    /// Posts a binary CloudEvent whose id and body are `id`, and gives the status of the answer.
    pub(crate) async fn cloud_event(&self, source: &str, type_: &str, id: &str) -> Result<u16> {
        let headers = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", source), ("ce-type", type_)];
        Ok(self.post("/publish", &headers, id).await?.0)
    }

    /// Publishes through `/v1/events`, and gives the answer in short: `published`, `ignored` or `503`.
    pub(crate) async fn publish(&self, type_: &str, data: &str) -> Result<String> {
        let (_, answer) = self.post("/v1/events", &[], &v1_event(type_, data)).await?;
        Ok(answer["status"].to_string().replace('"', ""))
    }
}
