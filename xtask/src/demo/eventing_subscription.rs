//! The demo of `eventing-subscription`.

use anyhow::Result;
use testkit::{Cluster, example};

use super::{Running, say};

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let controller = cluster.controller("eventing-subscription").quiet().start().await?;
    cluster.apply(&example("eventing-subscription")?).await?;
    say("applied deploy/examples/eventing-subscription.yaml");
    Ok(Box::new(controller))
}
