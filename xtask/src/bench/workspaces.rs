//! One PartitionSet in each of many workspaces, on the two shards of the stand-in for kcp.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use testkit::{Kcp, KcpRequest};

use super::{
    Bench,
    meter::{Meter, settle},
    report::Column,
    requests::{Requests, check_ready, each},
};
use crate::Controller;

const TOPOLOGY: &str = "topology.kcp.io/v1alpha1";
const SHARDS_PATH: &str = "/apis/core.kcp.io/v1alpha1/shards";
const SHARDS: usize = 100;
const REGIONS: usize = 5;

pub(super) async fn run(bench: &Bench, workspaces: usize) -> Result<()> {
    let kcp = Kcp::start().await?;
    let servers = kcp.shards.each_ref().map(|shard| Requests(shard.client()));
    let mut controller = kcp.serve_all(bench.launcher(kcp.root(), Controller::Partitionset)).start().await?;
    controller.kill();

    each(SHARDS, async |number| {
        let labels = json!({ "region": format!("region-{}", number % REGIONS) });
        let metadata = json!({ "name": format!("shard-{number}"), "labels": labels });
        let shard = json!({ "apiVersion": "core.kcp.io/v1alpha1", "kind": "Shard", "metadata": metadata });
        servers[0].create(SHARDS_PATH, shard).await
    })
    .await?;
    each(workspaces, async |number| {
        // As long as the names that kcp gives its workspaces.
        let workspace = format!("{number:016}");
        kcp.place(&workspace, Some(number % 2));
        let (metadata, spec) =
            (json!({ "name": format!("{workspace}--regions") }), json!({ "dimensions": ["region"] }));
        let set = json!({ "apiVersion": TOPOLOGY, "kind": "PartitionSet", "metadata": metadata, "spec": spec });
        servers[number % 2].create(&format!("/apis/{TOPOLOGY}/partitionsets"), set).await
    })
    .await?;
    kcp.list_shards("topology.kcp.io", &[0, 1]).await?;

    let check = async || {
        for (shard, sets) in kcp.shards.iter().zip([workspaces.div_ceil(2), workspaces / 2]) {
            let partitions = shard.objects(TOPOLOGY, "Partition").names().await?.len();
            ensure!(partitions == sets * REGIONS, "a shard has {partitions} Partitions, not {}", sets * REGIONS);
            check_ready(&shard.objects(TOPOLOGY, "PartitionSet"), "PartitionsReady", sets).await?;
        }
        Ok(())
    };
    let (started, before) = (Instant::now(), kcp.requests().len());
    controller.restart().await?;
    let meter = Meter::of(controller.process());
    let mut column = Column::new(Controller::Partitionset);
    column.seconds("Time to converge", settle(&[meter], check).await? - started);
    column.seconds("CPU to converge", meter.cpu()?);
    let (writes, reads): (Vec<_>, Vec<_>) = kcp.requests().into_iter().skip(before).partition(KcpRequest::is_write);
    column.count("Partitions and statuses", workspaces * (REGIONS + 1));
    column.count("Writes", writes.len());
    column.count("Reads", reads.len());

    let (cpu, before) = (meter.cpu()?, kcp.requests().len());
    let moved = json!({ "metadata": { "labels": { "region": "region-0" } } });
    servers[0].patch(&format!("{SHARDS_PATH}/shard-1"), moved).await?;
    settle(&[meter], check).await?;
    column.count("A Shard moves to another region: requests", kcp.requests().len() - before);
    column.seconds("A Shard moves to another region: CPU", meter.cpu()?.saturating_sub(cpu));
    column.memory("Peak memory", meter.peak_memory()?);
    let title = format!("{SHARDS} Shards, {workspaces} workspaces with a set of {REGIONS} Partitions");
    bench.report.add(title, vec![column], Vec::new())
}
