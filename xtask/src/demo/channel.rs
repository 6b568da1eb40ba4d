//! The demo of `channel`.

use anyhow::Result;
use testkit::{Cluster, example};

use super::{Running, say};

pub(super) async fn show(cluster: &Cluster) -> Result<Running> {
    let controller = cluster.controller("channel").quiet().start().await?;
    cluster.apply(&example("channel")?).await?;
    say("applied deploy/examples/channel.yaml");
    Ok(Box::new(controller))
}
