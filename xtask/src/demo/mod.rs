//! `cargo xtask demo`: the controllers at work on the manifests in `deploy/examples`.

mod channel;
mod eventing_subscription;
mod nodelabeler;
mod nodepool;
mod partitionset;

use std::{any::Any, fmt::Display};

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use reqwest::RequestBuilder;
use serde_json::Value;
use testkit::{Cluster, Tool, http_client};

use crate::{Controller, cargo};

/// What a scene leaves running, such as its controller and subscribers.
type Running = Box<dyn Any>;

pub(crate) async fn run(controllers: &[Controller], keep: bool) -> Result<()> {
    let kubectl = Tool::Kubectl.path()?;
    for tool in [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::Helm] {
        tool.path()?;
    }
    // The event bus runs on `channel`.
    let mut controllers = controllers.to_vec();
    if controllers == [Controller::EventingSubscription] {
        controllers.insert(0, Controller::Channel);
    }
    cargo::build(&controllers).await?;

    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let cluster = Cluster::start().await?;
    cluster.start_controller_manager()?;
    let mut running = Vec::new();
    for controller in controllers {
        println!("\n{controller}");
        let scene = match controller {
            Controller::Nodelabeler => nodelabeler::show(&cluster).await,
            Controller::Nodepool => nodepool::show(&cluster).await,
            Controller::Partitionset => partitionset::show(&cluster).await,
            Controller::Channel => channel::show(&cluster).await,
            Controller::EventingSubscription => eventing_subscription::show(&cluster).await,
        };
        running.push(scene.with_context(|| format!("in the demo of {controller}"))?);
    }

    if keep {
        println!("\nEverything keeps running until Ctrl-C. In another terminal:\n");
        println!("  export KUBECONFIG={}", cluster.kubeconfig().display());
        println!("  {} get nodes --show-labels", kubectl.display());
        std::future::pending::<()>().await;
    }
    println!("\nDone. To look around yourself, run `cargo xtask demo --keep`.");
    Ok(())
}

/// A request that posts an event with `data`, in binary mode.
fn event(url: &str, source: &str, type_: &str, id: &str, data: &Value) -> Result<RequestBuilder> {
    let attributes = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", source), ("ce-type", type_)];
    Ok(attributes.into_iter().fold(http_client()?.post(url).json(data), |it, (name, value)| it.header(name, value)))
}

/// Sends a request that has no token, and shows how it is refused.
async fn show_refusal(request: RequestBuilder) -> Result<()> {
    let status = request.send().await?.status();
    ensure!(status == StatusCode::UNAUTHORIZED, "a caller without a token got {status}");
    say(format!("a stranger posted an event without a token: {status}"));
    Ok(())
}

/// Prints one line of a scene: something that was read back from the cluster.
fn say(line: impl Display) {
    println!("  {line}");
}
