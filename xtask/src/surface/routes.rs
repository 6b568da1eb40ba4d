//! Asks a running controller whether it serves a route.

use anyhow::{Result, bail};
use http::StatusCode;
use testkit::{Cluster, http_client};

use crate::Controller;

/// The objects that `channel`'s recorded routes name.
const CHANNEL_AND_TOPIC: &str = "
{apiVersion: messaging.cloud.google.com/v1beta1, kind: Channel, metadata: {name: a-channel}, spec: {}}
---
{apiVersion: pubsub.cloud.google.com/v1beta1, kind: Topic, metadata: {name: a-topic}, spec: {topic: a-topic}}
";

/// A control plane on which every controller can become ready.
pub(super) struct Prober(Cluster);

impl Prober {
    pub(super) async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        cluster.controller("channel").set("bindSubscriptions=true").install().await?;
        cluster.apply(CHANNEL_AND_TOPIC).await?;
        Ok(Self(cluster))
    }

    pub(super) async fn run(&self, controller: Controller) -> Result<testkit::Controller> {
        let mut launcher = self.0.controller(controller.name()).quiet();
        if controller == Controller::EventingSubscription {
            launcher = launcher.helm("--values=deploy/values/eventing-subscription-channel.yaml");
        }
        launcher.start().await
    }
}

/// `route` is a method, a path and the flag of its server. The request is empty, so a refusal counts as served.
pub(super) async fn is_served(running: &testkit::Controller, route: &str) -> Result<bool> {
    let [method, path, "on", flag] = *route.split(' ').collect::<Vec<_>>() else {
        bail!("expected `route METHOD PATH on FLAG`, not `route {route}`");
    };
    let status = http_client()?.request(method.parse()?, running.url(flag)? + path).send().await?.status();
    Ok(!matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED))
}
