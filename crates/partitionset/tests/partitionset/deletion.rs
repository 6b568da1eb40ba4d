//! Deleting sets and Partitions, under the real garbage collector.

use kube::api::DeleteParams;
use serde_json::json;
use testkit::{Cluster, Proxy, Result, ensure, eventually};

use crate::fleet::{Fleet, requests_during, writes};

#[tokio::test]
async fn a_deleted_set_loses_its_partitions_and_none_is_created_again() -> Result {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster).await?;
    let controller = cluster.controller("partitionset").through(&proxy).start().await?;
    cluster.start_controller_manager()?;
    let fleet = Fleet::on(&cluster);
    fleet.add_regions(&["eu", "us"]).await?;

    let mut earlier_names = None;
    for (params, cache_lags) in [(DeleteParams::foreground(), false), (DeleteParams::background(), true)] {
        fleet.add_set_by_region("fleet").await?;
        let names = fleet.expect_regions("fleet", &["eu", "us"]).await?;
        assert_eq!(*earlier_names.get_or_insert(names.clone()), names, "a restored set gets its names back");

        let deleting = requests_during(&controller, async {
            if cache_lags {
                proxy.pause_watches("partitionsets");
            }
            fleet.sets.delete_with("fleet", &params).await?;
            for name in names.values() {
                fleet.partitions.expect_gone(name).await?;
            }
            fleet.sets.expect_gone("fleet").await?;
            eventually(async || {
                let found_gone = controller.requests()?.iter().any(|get| get.name == "fleet" && get.code == 404);
                ensure!(found_gone || !cache_lags, "the controller has not looked for the set yet");
                Ok(())
            })
            .await?;
            proxy.heal();
            Ok(())
        });
        assert_eq!(writes(&deleting.await?), [""; 0]);
        assert_eq!(controller.metric("partitionset_wanted_partitions").await?, None);
    }

    // A Partition that a finalizer holds back no longer stands for its Shards.
    fleet.add_set_by_region("fleet").await?;
    let held = &fleet.expect_regions("fleet", &["eu", "us"]).await?["eu"];
    fleet.partitions.patch(held, json!({ "metadata": { "finalizers": ["example.com/hold"] } })).await?;
    fleet.partitions.delete(held).await?;
    assert_ne!(&fleet.expect_regions("fleet", &["eu", "us"]).await?["eu"], held);
    Ok(())
}
