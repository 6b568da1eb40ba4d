//! Sets that are re-created, or restored from a backup, keep the names of their Partitions.

use std::collections::BTreeMap;

use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Cluster, Proxy, Result, ensure, eventually};

use crate::fleet::Fleet;

const REGIONS: [&str; 2] = ["eu", "us"];

/// Waits until the set `fleet` has `names`, and no other Partition is left.
async fn expect_only(fleet: &Fleet, names: &BTreeMap<String, String>) -> Result {
    eventually(async || {
        let (owned, all) = (fleet.expect_regions("fleet", &REGIONS).await?, fleet.partitions.names().await?);
        ensure!(owned == *names && all.iter().eq(names.values()), "the set has {owned:?}, of {all:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn no_order_of_restoring_or_re_creating_renames_or_doubles_a_partition() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let controller = cluster.controller("partitionset").through(&proxy).start().await?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&REGIONS).await?;

    // One Partition has a name from kcp's controller, and the other a derived one.
    fleet.add_partition("fleet-eu-k2c7x", "eu", None).await?;
    let original = fleet.add_set_by_region("fleet").await?;
    let names = fleet.expect_regions("fleet", &REGIONS).await?;
    assert_eq!(names["eu"], "fleet-eu-k2c7x");
    let wipe = async || {
        fleet.sets.delete("fleet").await?;
        for name in names.values() {
            fleet.partitions.delete(name).await?;
        }
        controller.settle().await
    };
    let restore_partitions = async |owner: Option<&Value>| {
        for (region, name) in &names {
            // A backup tool leaves an object alone that exists already.
            if fleet.partitions.find(name).await?.is_none() {
                fleet.add_partition(name, region, owner).await?;
            }
        }
        Result::Ok(())
    };

    // The set is back before the garbage collector has acted.
    fleet.sets.delete("fleet").await?;
    fleet.add_set_by_region("fleet").await?;
    expect_only(&fleet, &names).await?;

    // Partitions first, with the old owner references.
    wipe().await?;
    restore_partitions(Some(&original)).await?;
    fleet.add_set_by_region("fleet").await?;
    expect_only(&fleet, &names).await?;

    // The set first, and then Partitions without owner references.
    wipe().await?;
    fleet.add_set_by_region("fleet").await?;
    fleet.expect_regions("fleet", &REGIONS).await?;
    restore_partitions(None).await?;
    expect_only(&fleet, &names).await?;

    // Partitions first, but the controller hears of the set before it hears of them.
    wipe().await?;
    proxy.pause_watches("/partitions?");
    restore_partitions(None).await?;
    fleet.add_set_by_region("fleet").await?;
    eventually(async || {
        let met_orphan = controller.writes()?.iter().any(|write| write.name == names["us"] && write.code == 409);
        ensure!(met_orphan, "the controller has not met the restored Partition");
        Ok(())
    })
    .await?;
    proxy.heal();
    expect_only(&fleet, &names).await?;

    // `kubectl delete --cascade=orphan`, under the real garbage collector.
    cluster.start_controller_manager()?;
    fleet.sets.delete_with("fleet", &DeleteParams::orphan()).await?;
    fleet.sets.expect_gone("fleet").await?;
    fleet.add_set_by_region("fleet").await?;
    expect_only(&fleet, &names).await?;

    // `kubectl delete --cascade=foreground` of a Partition holds its name for a moment.
    let deleted = fleet.partitions.get(&names["us"]).await?;
    fleet.partitions.delete_with(&names["us"], &DeleteParams::foreground()).await?;
    fleet.partitions.wait(&names["us"], |now| now["metadata"]["uid"] != deleted["metadata"]["uid"]).await?;
    expect_only(&fleet, &names).await?;

    // A finalizer holds a Partition of the earlier set, and the new set waits for its name.
    fleet.partitions.patch(&names["us"], json!({ "metadata": { "finalizers": ["example.com/hold"] } })).await?;
    fleet.sets.delete("fleet").await?;
    fleet.partitions.wait(&names["us"], |held| held["metadata"]["deletionTimestamp"].is_string()).await?;
    fleet.add_set_by_region("fleet").await?;
    fleet.expect_failure("fleet", &["waiting for the deletion", &names["us"]]).await?;
    fleet.partitions.patch(&names["us"], json!({ "metadata": { "finalizers": null } })).await?;
    assert_eq!(fleet.expect_regions("fleet", &REGIONS).await?["us"], names["us"]);
    Ok(())
}
