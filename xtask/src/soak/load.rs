//! The soak's load. Every round uses new names, so whatever is kept by name and never dropped shows.

use std::{collections::HashSet, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::{Cluster, Launcher, Objects, Sink, eventually, http_client};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use crate::Controller;

const ROUND_PERIOD: Duration = Duration::from_secs(2);
const EVENT_PERIOD: Duration = Duration::from_millis(100);
/// How many rounds' objects exist at once.
const LIVE_ROUNDS: usize = 5;
/// How many events are sent with one token. A run can outlast a token.
const EVENTS_PER_TOKEN: usize = 600;
const STEADY: &str = "steady";

/// The graces are short, as what they keep would pass for a leak.
pub(super) fn launcher(cluster: &Cluster, controller: Controller) -> Launcher<'_> {
    let launcher = cluster.controller(controller.name()).set("leaderElection.enabled=true").quiet();
    match controller {
        Controller::Nodelabeler => launcher.set("labels.team=a"),
        Controller::Nodepool => launcher,
        Controller::Partitionset => {
            launcher.helm("--values=deploy/values/partitionset-nodes.yaml").set("deletionGrace=1s")
        }
        Controller::Channel => launcher.set("bindSubscriptions=true,allowLoopbackDestinations=true,backlogGrace=1s"),
        Controller::EventingSubscription => launcher
            .helm("--values=deploy/values/eventing-subscription-channel.yaml")
            .set("recoveryGrace=1s,security.publishers.shop={default/shop}"),
    }
}

pub(super) struct Load<'a> {
    cluster: &'a Cluster,
    nodes: Objects,
    pools: Objects,
    sets: Objects,
    subscriptions: Objects,
    sink: Sink,
    publisher: String,
}

impl<'a> Load<'a> {
    pub(super) async fn prepare(cluster: &'a Cluster, publisher: &str) -> Result<Self> {
        let load = Self {
            cluster,
            nodes: cluster.objects("v1", "Node"),
            pools: cluster.objects("apps.openyurt.io/v1beta2", "NodePool"),
            sets: cluster.objects("topology.kcp.io/v1alpha1", "PartitionSet"),
            subscriptions: cluster.objects("eventing.kyma-project.io/v1alpha1", "Subscription").within("default"),
            sink: Sink::start().await?,
            publisher: format!("{publisher}/publish"),
        };
        let activations = cluster.objects("applicationconnector.kyma-project.io/v1alpha1", "EventActivation");
        activations.within("default").create(object("shop", &json!({ "sourceId": "shop" }))).await?;
        load.sets.create(object(STEADY, &json!({ "dimensions": ["rack"] }))).await?;
        load.subscribe(STEADY).await?;
        load.subscriptions.expect_condition(STEADY, "is-ready", "True").await?;
        Ok(load)
    }

    /// Adds and removes objects for every controller until `end`, and returns the number of rounds.
    pub(super) async fn churn(&self, end: Instant) -> Result<usize> {
        let (mut ticks, mut rounds) = (paced(ROUND_PERIOD), 0_usize);
        while ticks.tick().await < end {
            self.add(&format!("round-{rounds}")).await?;
            if let Some(old) = rounds.checked_sub(LIVE_ROUNDS) {
                self.use_and_remove(&format!("round-{old}")).await?;
            }
            rounds += 1;
        }
        Ok(rounds)
    }

    /// Publishes to one subscriber until `end`. Returns the number of events, once each has arrived.
    pub(super) async fn publish(&self, end: Instant) -> Result<usize> {
        let (mut ticks, mut published, mut token) = (paced(EVENT_PERIOD), 0, String::new());
        while ticks.tick().await < end {
            if published % EVENTS_PER_TOKEN == 0 {
                token = self.token().await?;
            }
            self.send(&token, STEADY, published).await?;
            published += 1;
        }
        eventually(async || {
            let received = self.sink.received();
            let steady = received.iter().filter(|event| event.uri.path().ends_with(STEADY));
            let arrived = steady.filter_map(|event| event.header("ce-id")).collect::<HashSet<_>>().len();
            ensure!(arrived == published, "{arrived} of {published} events have arrived");
            Ok(published)
        })
        .await
    }

    async fn add(&self, name: &str) -> Result<()> {
        let taint = json!({ "key": name, "effect": "NoSchedule" });
        self.pools.create(object(name, &json!({ "labels": { "site": name }, "taints": [taint] }))).await?;
        let metadata = json!({ "name": name, "labels": { "apps.openyurt.io/nodepool": name, "rack": name } });
        self.nodes.create(json!({ "metadata": metadata, "status": { "nodeInfo": { "osImage": name } } })).await?;
        self.sets.create(object(name, &json!({ "shardSelector": { "matchLabels": { "rack": name } } }))).await?;
        self.subscribe(name).await
    }

    /// Each controller must have done its part, or a stuck one would pass for a frugal one.
    async fn use_and_remove(&self, name: &str) -> Result<()> {
        let is_labelled = |node: &Value| {
            let labels = &node["metadata"]["labels"];
            labels["site"] == name && labels["team"] == "a"
        };
        self.nodes.wait(name, is_labelled).await?;
        self.sets.expect(name, "/status/count", 1).await?;
        self.subscriptions.expect_condition(name, "is-ready", "True").await?;
        self.send(&self.token().await?, name, 0).await?;
        for objects in [&self.pools, &self.nodes, &self.sets, &self.subscriptions] {
            objects.delete(name).await?;
        }
        Ok(())
    }

    /// Subscribes to an event type of that name, which gets a channel of its own.
    async fn subscribe(&self, name: &str) -> Result<()> {
        let endpoint = format!("{}/{name}", self.sink.url());
        let spec = json!({ "source_id": "shop", "event_type": name, "event_type_version": "v1", "endpoint": endpoint });
        self.subscriptions.create(object(name, &spec)).await.map(drop)
    }

    async fn token(&self) -> Result<String> {
        self.cluster.token("default", "shop", "eventing.kyma-project.io/publisher").await
    }

    /// Each event comes on a connection of its own.
    async fn send(&self, token: &str, type_: &str, id: usize) -> Result<()> {
        let mut request = http_client()?.post(&self.publisher).json(&json!({ "padding": "x".repeat(1000) }));
        for (name, value) in [("specversion", "1.0"), ("id", &id.to_string()), ("source", "shop"), ("type", type_)] {
            request = request.header(format!("ce-{name}"), value);
        }
        request.bearer_auth(token).send().await?.error_for_status()?;
        Ok(())
    }
}

fn object(name: &str, spec: &Value) -> Value {
    json!({ "metadata": { "name": name }, "spec": spec })
}

/// A slow machine gets less load, not bursts.
fn paced(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
