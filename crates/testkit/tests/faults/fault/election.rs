//! Faults among two replicas. The first of the pair leads at the start.

use std::time::Instant;

use http::Method;
use testkit::{Context, Result, Signal, Verdict, ensure, eventually};

use super::trap::{Prey, Trap};
use crate::{
    harness::{Replica, Run},
    scenario::HOME,
};

const LEADING: &str = "leader_election_master_status";

/// The leader can reach everything but its Lease.
pub(super) async fn block_lease(run: &mut Run<'_>) -> Result {
    elect(run).await?;
    run.play_to(1).await?;
    let [old, new] = &run.rig.pair;
    old.proxy.intercept(|request| if request.uri.path().contains("/leases") { Verdict::Reset } else { Verdict::Pass });
    new.controller.expect_metric(LEADING, 1).await?;
    let replaced = Instant::now();
    ensure!(old.controller.metric(LEADING).await? == Some(0.0), "both replicas lead");
    run.play_to(run.rig.scenario.steps.len()).await?;
    check_no_write_since(&run.rig.pair[0], replaced)?;
    run.finish().await
}

/// The leader is stopped with a write on its way, which arrives after its successor has done that step.
pub(super) async fn freeze(run: &mut Run<'_>, position: usize) -> Result {
    let trap = hold_write(run, position).await?;
    run.rig.pair[0].controller.process().signal(Signal::STOP)?;
    run.rig.pair[1].controller.expect_metric(LEADING, 1).await?;
    run.converge().await?;
    trap.release(&run.rig.pair[0].proxy).await?;
    run.rig.pair[0].controller.process().signal(Signal::CONT)?;
    run.rig.pair[0].controller.expect_metric(LEADING, 0).await?;
    run.finish().await
}

pub(super) async fn delete_lease(run: &mut Run<'_>) -> Result {
    elect(run).await?;
    run.play_to(1).await?;
    let leases = run.rig.cluster.objects("coordination.k8s.io/v1", "Lease").within(HOME);
    let name = leases.names().await?.pop().context("there is no Lease")?;
    leases.delete(&name).await?;
    run.begin_step().await?;
    leases.wait(&name, |lease| lease["spec"]["holderIdentity"].is_string()).await?;
    eventually(async || {
        let [one, other] = &run.rig.pair;
        let leading = [one.controller.metric(LEADING).await?, other.controller.metric(LEADING).await?];
        ensure!(leading.contains(&Some(0.0)) && leading.contains(&Some(1.0)), "leading: {leading:?}");
        Ok(())
    })
    .await?;
    run.finish().await
}

/// SIGTERM in the middle of a reconcile.
pub(super) async fn terminate(run: &mut Run<'_>, position: usize) -> Result {
    hold_write(run, position).await?;
    let old = &mut run.rig.pair[0];
    old.controller.stop().await?;
    let exchanges = old.proxy.exchanges();
    let lease_writes = exchanges.iter().filter(|it| it.method != Method::GET && it.target.contains("/leases"));
    check_no_write_since(old, lease_writes.map(|it| it.arrived).max().context("it never wrote the Lease")?)?;
    run.finish().await
}

async fn elect(run: &mut Run<'_>) -> Result {
    let [leader, standby] = &mut run.rig.pair;
    leader.controller.restart().await?;
    leader.controller.expect_metric(LEADING, 1).await?;
    standby.controller.restart().await
}

/// Plays until the leader's first write is held, or one from the middle of the scenario.
async fn hold_write(run: &mut Run<'_>, position: usize) -> Result<Trap> {
    let trap = Trap::hold(&run.rig.pair[0].proxy, Prey::Write, position * Prey::Write.count(run.clean) / 2);
    elect(run).await?;
    run.play_until(|_| trap.caught()).await?.context("the leader made too few writes")?;
    Ok(trap)
}

fn check_no_write_since(replica: &Replica, moment: Instant) -> Result {
    let late = replica.writes().into_iter().find(|write| write.arrived > moment);
    ensure!(late.is_none(), "a replica wrote without the Lease: {late:?}");
    Ok(())
}
