//! Each controller as its chart's defaults run it, leading, with nothing to do.

use anyhow::Result;
use testkit::Cluster;

use super::{
    Bench,
    meter::{Meter, settle},
    report::Column,
    subscriptions::{bus_launcher, channel_launcher},
};
use crate::Controller;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut columns = Vec::new();
    for &controller in Controller::all() {
        let launcher = match controller {
            Controller::Channel => channel_launcher(bench, &cluster),
            Controller::EventingSubscription => bus_launcher(bench, &cluster),
            _ => bench.launcher(&cluster, controller),
        };
        let mut running = launcher.set("leaderElection.enabled=true").start().await?;
        let meter = Meter::of(running.process());
        settle(&[meter], async || running.expect_metric("leader_election_master_status", 1).await).await?;

        let mut column = Column::new(controller);
        column.memory("Memory", meter.memory()?);
        columns.push(column);
    }
    bench.report.add("Idle", columns, Vec::new())
}
