//! Gauges for each set, read from the caches at each scrape.

use reconcile_core::{
    Cache, Key, condition,
    service::{Labels, Metrics},
};

use crate::{
    api::{PartitionSetSpec, PartitionSetStatus},
    grouping::Grouping,
    grouping_index::GroupingIndex,
    status::READY,
};

pub(crate) fn register(
    metrics: &Metrics,
    sets: &Cache<PartitionSetSpec, PartitionSetStatus>,
    groupings: &GroupingIndex,
) {
    let sets = sets.clone();
    metrics.gauge("partitionset_ready", "Whether the set's PartitionsReady condition is True", move || {
        let sets = sets.all().into_iter();
        sets.map(|set| (of(&set.meta.key()), condition::is_true(&set.status.conditions, READY).into())).collect()
    });

    let gauge = |name, help, read: fn(Labels, &Grouping) -> Vec<(Labels, usize)>| {
        let groupings = groupings.clone();
        metrics.gauge(name, help, move || {
            let mut series = Vec::new();
            groupings.for_each(|set, grouping| series.extend(read(of(set), grouping)));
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
        let with = |label: &String| set.iter().cloned().chain([("label", label.clone())]).collect();
        grouping.missing_labels().iter().map(|(label, &count)| (with(label), count)).collect()
    });
}

fn of(set: &Key) -> Labels {
    vec![("set", set.name.clone())]
}
