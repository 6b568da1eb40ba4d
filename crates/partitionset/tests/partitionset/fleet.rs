//! The three kinds, in the words that the tests use.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testkit::{ApiRequest, Cluster, Context, Controller, Objects, Result, ensure, eventually};

pub(crate) const TOPOLOGY: &str = "topology.kcp.io/v1alpha1";

pub(crate) struct Fleet {
    pub(crate) sets: Objects,
    pub(crate) partitions: Objects,
    pub(crate) shards: Objects,
}

impl Fleet {
    pub(crate) fn on(cluster: &Cluster) -> Self {
        Self {
            sets: cluster.objects(TOPOLOGY, "PartitionSet"),
            partitions: cluster.objects(TOPOLOGY, "Partition"),
            shards: cluster.objects("core.kcp.io/v1alpha1", "Shard"),
        }
    }

    pub(crate) async fn add_shard(&self, name: &str, labels: Value) -> Result {
        self.shards.create(json!({ "metadata": { "name": name, "labels": labels } })).await.map(drop)
    }

    /// Adds a Shard for each region, named after it.
    pub(crate) async fn add_regions(&self, regions: &[&str]) -> Result {
        for region in regions {
            self.add_shard(region, json!({ "region": region })).await?;
        }
        Ok(())
    }

    pub(crate) async fn move_shard(&self, name: &str, region: &str) -> Result {
        self.shards.patch(name, json!({ "metadata": { "labels": { "region": region } } })).await.map(drop)
    }

    pub(crate) async fn add_set(&self, name: &str, spec: Value) -> Result<Value> {
        self.sets.create(json!({ "metadata": { "name": name }, "spec": spec })).await
    }

    pub(crate) async fn add_set_by_region(&self, name: &str) -> Result<Value> {
        self.add_set(name, json!({ "dimensions": ["region"] })).await
    }

    /// Adds a Partition as another controller would have, or as a person would if there is no `owner`.
    pub(crate) async fn add_partition(&self, name: &str, region: &str, owner: Option<&Value>) -> Result<Value> {
        let owners = owner.map(|set| {
            let meta = &set["metadata"];
            json!([{ "apiVersion": TOPOLOGY, "kind": "PartitionSet", "name": meta["name"], "uid": meta["uid"] }])
        });
        let spec = json!({ "selector": { "matchLabels": { "region": region } } });
        self.partitions.create(json!({ "metadata": { "name": name, "ownerReferences": owners }, "spec": spec })).await
    }

    /// Waits until the set is ready with one Partition for each region, and gives their names by region.
    pub(crate) async fn expect_regions(&self, set: &str, regions: &[&str]) -> Result<BTreeMap<String, String>> {
        let uid = self.sets.get(set).await?["metadata"]["uid"].clone();
        let names = eventually(async || {
            let mut found = Vec::new();
            for partition in self.partitions.list().await? {
                let meta = &partition["metadata"];
                if meta["ownerReferences"][0]["uid"] == uid && meta["deletionTimestamp"].is_null() {
                    found.push((text(&partition["spec"]["selector"]["matchLabels"]["region"])?, text(&meta["name"])?));
                }
            }
            found.sort();
            ensure!(found.iter().map(|(region, _)| region).eq(regions), "{set} has {found:?}, not {regions:?}");
            Ok(found.into_iter().collect())
        })
        .await?;
        self.sets.expect(set, "/status/count", (!regions.is_empty()).then_some(regions.len())).await?;
        self.sets.expect_condition(set, "PartitionsReady", "True").await?;
        Ok(names)
    }

    /// Waits until the set is not ready, with a message that holds each of `parts`.
    pub(crate) async fn expect_failure(&self, set: &str, parts: &[&str]) -> Result<String> {
        eventually(async || {
            let message = text(&self.sets.expect_condition(set, "PartitionsReady", "False").await?["message"])?;
            ensure!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks some of {parts:?}");
            Ok(message)
        })
        .await
    }
}

pub(crate) fn text(value: &Value) -> Result<String> {
    value.as_str().map(str::to_owned).with_context(|| format!("{value} is no string"))
}

/// The requests that the controller makes from the start of `change` until it has settled again.
pub(crate) async fn requests_during(
    controller: &Controller,
    change: impl Future<Output = Result>,
) -> Result<Vec<ApiRequest>> {
    controller.settle().await?;
    let before = controller.requests()?.len();
    change.await?;
    controller.settle().await?;
    Ok(controller.requests()?.split_off(before))
}

/// The writes among `requests`, such as `create partitions`.
pub(crate) fn writes(requests: &[ApiRequest]) -> Vec<String> {
    let writes = requests.iter().filter(|request| request.is_write());
    writes.map(|request| format!("{} {}", request.verb, request.resource)).collect()
}
