//! PartitionSets over Shards in twenty regions: from nothing, and after one Shard has moved.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use testkit::Cluster;

use super::{
    Bench,
    meter::{Meter, settle},
    report::Column,
    requests::{Requests, check_ready, each},
    subject::count_writes,
};
use crate::Controller;

const TOPOLOGY: &str = "topology.kcp.io/v1alpha1";
const SHARDS: &str = "/apis/core.kcp.io/v1alpha1/shards";

pub(super) async fn run(bench: &Bench, shards: usize) -> Result<()> {
    // Each region keeps a Shard when another leaves.
    let (sets, regions) = (shards.div_ceil(10), (shards / 3).clamp(1, 20));
    let cluster = Cluster::start().await?;
    let requests = Requests(cluster.client());
    let mut controller = bench.launcher(&cluster, Controller::Partitionset).start().await?;
    controller.kill();

    each(shards, async |number| {
        let labels = json!({ "region": format!("region-{}", number % regions) });
        let metadata = json!({ "name": format!("shard-{number}"), "labels": labels });
        requests
            .create(SHARDS, json!({ "apiVersion": "core.kcp.io/v1alpha1", "kind": "Shard", "metadata": metadata }))
            .await
    })
    .await?;
    each(sets, async |number| {
        let (metadata, spec) = (json!({ "name": format!("set-{number}") }), json!({ "dimensions": ["region"] }));
        let set = json!({ "apiVersion": TOPOLOGY, "kind": "PartitionSet", "metadata": metadata, "spec": spec });
        requests.create(&format!("/apis/{TOPOLOGY}/partitionsets"), set).await
    })
    .await?;

    let check = async |regions: usize| {
        let partitions = cluster.objects(TOPOLOGY, "Partition").names().await?.len();
        ensure!(partitions == sets * regions, "there are {partitions} Partitions, not {}", sets * regions);
        check_ready(&cluster.objects(TOPOLOGY, "PartitionSet"), "PartitionsReady", sets).await
    };
    let started = Instant::now();
    controller.restart().await?;
    let meter = Meter::of(controller.process());
    let mut column = Column::new(Controller::Partitionset);
    column.seconds("Time to converge", settle(&[meter], async || check(regions).await).await? - started);
    column.seconds("CPU to converge", meter.cpu()?);
    count_writes(&mut column, &controller.requests()?);

    for (change, region, regions) in [("another region", "region-0", regions), ("a new region", "new", regions + 1)] {
        let (cpu, before) = (meter.cpu()?, controller.requests()?.len());
        requests.patch(&format!("{SHARDS}/shard-1"), json!({ "metadata": { "labels": { "region": region } } })).await?;
        settle(&[meter], async || check(regions).await).await?;
        let (writes, reads): (Vec<_>, Vec<_>) =
            controller.requests()?.into_iter().skip(before).partition(testkit::ApiRequest::is_write);
        column.count(format!("A Shard moves to {change}: writes"), writes.len());
        column.count(format!("A Shard moves to {change}: reads"), reads.len());
        column.seconds(format!("A Shard moves to {change}: CPU"), meter.cpu()?.saturating_sub(cpu));
    }
    column.memory("Peak memory", meter.peak_memory()?);
    bench.report.add(format!("{shards} Shards, {sets} sets of {regions} Partitions"), vec![column], Vec::new())
}
