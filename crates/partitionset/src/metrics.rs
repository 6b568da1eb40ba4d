//! Gauges for each set and each shard, read from the caches at each scrape.

use std::sync::Arc;

use reconcile_core::{
    Key, condition,
    runtime::{Labels, Metrics},
};

use crate::{
    endpoint::Endpoints,
    grouping::Grouping,
    status::{CONTESTED, PARTITIONS_READY},
};

pub(crate) fn register_sets(metrics: &Metrics, endpoints: &Arc<Endpoints>) {
    for (name, help, type_) in [
        ("partitionset_ready", "Whether the set's PartitionsReady condition is True", PARTITIONS_READY),
        ("partitionset_contested", "Whether another writer keeps undoing the set's writes", CONTESTED),
    ] {
        let endpoints = Arc::clone(endpoints);
        metrics.gauge(name, help, move || {
            let mut series = Vec::new();
            for (_, set) in endpoints.set_keys().iter().filter_map(|key| endpoints.find(key)) {
                series.push((labels(&set.meta.key()), condition::is_true(&set.status.conditions, type_).into()));
            }
            series
        });
    }

    let gauge = |name, help, read: fn(Labels, &Grouping) -> Vec<(Labels, usize)>| {
        let endpoints = Arc::clone(endpoints);
        metrics.gauge(name, help, move || {
            let mut series = Vec::new();
            for key in endpoints.set_keys() {
                let Some((endpoint, _)) = endpoints.find(&key) else { continue };
                series
                    .extend(endpoint.groupings.read(&key, |grouping| read(labels(&key), grouping)).unwrap_or_default());
            }
            series
        });
    };
    gauge("partitionset_wanted_partitions", "Partitions that the set should have", |set, grouping| {
        vec![(set, grouping.combinations().len())]
    });
    gauge("partitionset_grouped_shards", "Shards that fall in one of the set's Partitions", |set, grouping| {
        vec![(set, grouping.grouped())]
    });
    gauge("partitionset_skipped_shards", "Selected Shards that lack this dimension's label", |set, grouping| {
        grouping.missing_labels().iter().map(|(label, &count)| (with(&set, "label", label.clone()), count)).collect()
    });
    gauge("partitionset_no_partitions", "1 while the set yields nothing, with the reason", |set, grouping| {
        grouping.empty_reason().iter().map(|reason| (with(&set, "reason", format!("{reason:?}")), 1)).collect()
    });
}

pub(crate) fn register_endpoints(metrics: &Metrics, endpoints: &Arc<Endpoints>) {
    let endpoints = Arc::clone(endpoints);
    metrics.gauge(
        "partitionset_endpoint_up",
        "Whether this shard's sets and Partitions are being watched",
        move || {
            endpoints.all().into_iter().map(|(url, endpoint)| (vec![("url", url)], endpoint.is_up().into())).collect()
        },
    );
}

fn labels(set: &Key) -> Labels {
    let mut labels = vec![("set", set.name.clone())];
    labels.extend(set.namespace.clone().map(|workspace| ("workspace", workspace)));
    labels
}

fn with(labels: &Labels, name: &'static str, value: String) -> Labels {
    labels.iter().cloned().chain([(name, value)]).collect()
}
