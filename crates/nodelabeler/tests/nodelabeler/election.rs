//! Leader election, which all controllers share.

use serde_json::json;
use testkit::{Cluster, Controller, Launcher, Objects, Proxy, Result, Signal, Verdict};

use crate::Nodes;

const LEADING: &str = r#"leader_election_master_status{name="nodelabeler"}"#;
const SHORT_LEASE: &str =
    "leaderElection.leaseDuration=6s,leaderElection.renewDeadline=4s,leaderElection.retryPeriod=300ms";

fn replica(cluster: &Cluster) -> Launcher<'_> {
    cluster.controller("nodelabeler").set("leaderElection.enabled=true,labels.team=a")
}

fn leases(cluster: &Cluster) -> Objects {
    cluster.objects("coordination.k8s.io/v1", "Lease").within("quintet")
}

async fn expect_labelling(cluster: &Cluster, name: &str, by: &Controller, not_by: &Controller) -> Result {
    let nodes = Nodes::of(cluster);
    nodes.register(name, "", json!({})).await?;
    nodes.expect(name, json!({ "team": "a" })).await?;
    by.expect_log(&format!(r#""name":"{name}""#)).await?;
    assert!(!not_by.log().contains(&format!(r#""name":"{name}""#)));
    Ok(())
}

#[tokio::test]
async fn a_ready_standby_takes_over_on_sigterm_without_waiting_for_the_lease_or_listing() -> Result {
    let cluster = Cluster::start().await?;
    // With these timings only the release, seen through the watch, can end the wait.
    let patient = replica(&cluster)
        .set("leaderElection.leaseDuration=2h,leaderElection.renewDeadline=1h,leaderElection.retryPeriod=30m");
    let mut leader = patient.start().await?;
    leader.expect_metric(LEADING, 1).await?;
    let standby = patient.start().await?;
    expect_labelling(&cluster, "one", &leader, &standby).await?;
    standby.expect_metric(LEADING, 0).await?;
    standby.expect_metric("nodelabeler_nodes", 1).await?;

    leader.stop().await?;
    standby.expect_metric(LEADING, 1).await?;
    expect_labelling(&cluster, "two", &standby, &leader).await?;
    assert_eq!(standby.requests()?.iter().filter(|request| request.verb == "list").count(), 2);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_is_cut_off_or_frozen_stands_by_and_can_lead_again() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let first = replica(&cluster).set(SHORT_LEASE).through(&proxy).start().await?;
    first.expect_metric(LEADING, 1).await?;
    let mut second = replica(&cluster).set(SHORT_LEASE).start().await?;

    proxy.intercept(|request| if request.uri.path().contains("leases") { Verdict::Reset } else { Verdict::Pass });
    second.expect_metric(LEADING, 1).await?;
    first.expect_metric(LEADING, 0).await?;
    assert_eq!(first.probe("/readyz").await?.0, 200);
    expect_labelling(&cluster, "one", &second, &first).await?;

    proxy.heal();
    second.process().signal(Signal::STOP)?;
    first.expect_metric(LEADING, 1).await?;
    second.process().signal(Signal::CONT)?;
    second.expect_metric(LEADING, 0).await?;
    expect_labelling(&cluster, "two", &first, &second).await
}

#[tokio::test]
async fn a_standby_whose_watch_hangs_still_replaces_a_dead_leader() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let mut leader = replica(&cluster).set(SHORT_LEASE).start().await?;
    leader.expect_metric(LEADING, 1).await?;
    let standby = replica(&cluster).set(SHORT_LEASE).through(&proxy).start().await?;

    proxy.pause_watches("leases");
    let last_seen = leases(&cluster).get("nodelabeler").await?;
    leases(&cluster).wait("nodelabeler", |lease| *lease != last_seen).await?;
    leader.kill();
    standby.expect_metric(LEADING, 1).await
}

#[tokio::test]
async fn a_holder_is_judged_by_its_renewals_and_not_by_its_clock() -> Result {
    let cluster = Cluster::start().await?;
    cluster.namespace("quintet").await?;
    let leases = leases(&cluster);
    let held = |renewed: &str, seconds: u32| {
        let spec = json!({ "holderIdentity": "other", "leaseDurationSeconds": seconds, "renewTime": renewed });
        json!({ "metadata": { "name": "nodelabeler" }, "spec": spec })
    };

    leases.create(held("2001-01-01T00:00:00.000000Z", 3600)).await?;
    let controller = replica(&cluster).start().await?;
    controller.expect_log("caches filled").await?;
    controller.settle().await?;
    assert_eq!(leases.get("nodelabeler").await?["spec"]["holderIdentity"], "other");

    leases.patch("nodelabeler", held("2999-01-01T00:00:00.000000Z", 1)).await?;
    controller.expect_metric(LEADING, 1).await?;

    let holder = leases.get("nodelabeler").await?["spec"]["holderIdentity"].clone();
    leases.delete("nodelabeler").await?;
    leases.expect("nodelabeler", "/spec/holderIdentity", holder).await?;
    Ok(())
}
