//! Pub/Sub, on Google's emulator. The tests of credentials have a stand-in for the rest of Google before it.

mod broker;
mod keys;
mod workload_identity;

use std::{fs, sync::Arc};

use http::Method;
use serde_json::{Value, json};
use testkit::{Context, Emulator, Google, Launcher, Objects, Relay, Result, Sink};

use crate::world::{CHANNEL_API, World, address, arrival, list, subscriber, text};

/// The controller's own service account.
const CONTROLLER: &str = "controller@cluster-project.iam.gserviceaccount.com";

/// A cluster, and a project of the test's own.
struct Cloud {
    world: World,
    emulator: Arc<Emulator>,
    relay: Relay,
    project: String,
    sink: Sink,
}

impl Cloud {
    async fn start() -> Result<Self> {
        let (world, emulator, sink) = tokio::try_join!(World::start(), Emulator::shared(), Sink::start())?;
        Ok(Self { world, relay: Relay::start(&emulator).await?, emulator, project: Emulator::new_project(), sink })
    }

    /// The controller with every endpoint at `google`, and a key of its own, so that it looks for no other.
    fn launcher(&self, google: &Google) -> Result<Launcher<'_>> {
        let key_file = self.world.cluster.path().join("controller-key.json");
        fs::write(&key_file, google.new_key(CONTROLLER)?)?;
        let launcher = self.world.launcher().set("broker=pubsub").set(&format!("pubsub.project={}", self.project));
        let launcher = launcher.arg(format!("--controller-key-file={}", key_file.display()));
        // To park, the controller asks for a retention of 31 days, which the emulator behind `google` refuses.
        let launcher = launcher.set("defaultOptions.park=false,backlogGrace=0s");
        let endpoints = ["pubsub", "iam", "sts", "iamCredentials"];
        Ok(launcher.set(&endpoints.map(|service| format!("pubsub.endpoints.{service}={}", google.url())).join(",")))
    }

    /// Calls the emulator about a resource of the project, such as `topics/orders`.
    async fn call(&self, method: Method, resource: &str, body: Option<Value>) -> Result<Option<Value>> {
        self.emulator.call(method, &format!("projects/{}/{resource}", self.project), body).await
    }

    /// The ids of the project's `topics` or `subscriptions`, sorted.
    async fn ids(&self, kind: &str) -> Result<Vec<String>> {
        let listed = self.call(Method::GET, kind, None).await?.context("there is no such list")?;
        let id = |resource: &Value| Some(resource["name"].as_str()?.rsplit('/').next()?.to_owned());
        let mut ids: Vec<_> = list(&listed[kind]).iter().filter_map(id).collect();
        ids.sort();
        Ok(ids)
    }

    fn channels(&self, namespace: &str) -> Objects {
        self.world.channels.within(namespace)
    }

    /// Creates a Channel with one subscriber, whose events arrive at `/<namespace>-<name>`.
    async fn create(&self, namespace: &str, name: &str, mut spec: Value) -> Result<Value> {
        spec["subscribers"] = json!([subscriber(&format!("{namespace}-{name}"), &self.sink)]);
        let channels = self.world.cluster.objects(CHANNEL_API, "Channel").within(namespace);
        channels.create(json!({ "metadata": { "name": name }, "spec": spec })).await
    }

    /// Waits until such a Channel is ready, and sends an event through it.
    async fn expect_flow(&self, namespace: &str, name: &str, id: &str) -> Result<Value> {
        self.channels(namespace).expect_condition(name, "Ready", "True").await?;
        let channel = self.channels(namespace).expect(name, "/status/subscribers/0/ready", "True").await?;
        self.world.send(&address(&channel)?, id).await?;
        arrival(&self.sink, &format!("/{namespace}-{name}"), id).await?;
        Ok(channel)
    }

    /// Waits until a Channel is not ready with `cause` in its message, and returns the reason.
    async fn expect_refusal(&self, namespace: &str, name: &str, cause: &str) -> Result<String> {
        let refusal = |channel: &Value| {
            let says_why = |ready: &&Value| ready["message"].as_str().is_some_and(|message| message.contains(cause));
            let mut conditions = list(&channel["status"]["conditions"]).iter().filter(says_why);
            conditions.find(|ready| ready["type"] == "Ready" && ready["status"] == "False").cloned()
        };
        let channel = self.channels(namespace).wait(name, |channel| refusal(channel).is_some()).await?;
        text(&refusal(&channel).unwrap_or_default()["reason"])
    }

    /// Deletes a Channel, and waits until it is gone.
    async fn delete(&self, namespace: &str, name: &str) -> Result {
        self.channels(namespace).delete(name).await?;
        self.channels(namespace).expect_gone(name).await
    }
}

fn uid(object: &Value) -> Result<String> {
    text(&object["metadata"]["uid"])
}

/// The reference that an object's child or ServiceAccount has to it.
fn owner(object: &Value, controller: bool) -> Value {
    let (kind, meta) = (&object["kind"], &object["metadata"]);
    json!({ "apiVersion": object["apiVersion"], "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": controller })
}
