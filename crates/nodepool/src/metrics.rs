//! The metrics that are this controller's own.

use std::{sync::Arc, time::Instant};

use prometheus_client::metrics::counter::Counter;
use reconcile_core::{
    Key,
    runtime::{Metrics, contest::Contests},
};

use crate::{
    api::{self, Caches, Pool},
    config::Config,
    record,
    template::Template,
};

/// Serves the gauges, and returns the counter of repairs.
pub(crate) fn register(metrics: &Metrics, caches: &Caches, config: &Config, contests: &Arc<Contests>) -> Counter {
    let Caches { pools, members, .. } = caches.clone();
    metrics.gauge("nodepool_members", "Nodes in each pool, by readiness", move || {
        let mut series = Vec::new();
        for pool in pools.all() {
            let members = members.get(&pool.meta.name);
            for ready in [true, false] {
                let count = members.iter().filter(|node| node.status.ready == ready).count();
                series.push((vec![("pool", pool.meta.name.clone()), ("ready", ready.to_string())], count));
            }
        }
        series
    });

    let (pools, Config { reserved, rollout, .. }) = (caches.pools.clone(), config.clone());
    metrics.gauge("nodepool_invalid_pools", "Pools whose spec or rollout settings cannot be used", move || {
        let is_invalid = |pool: &Pool| Template::of(pool, &reserved).is_err() || rollout.for_pool(&pool.meta).is_err();
        vec![(Vec::new(), pools.all().iter().filter(|pool| is_invalid(pool)).count())]
    });

    let Caches { nodes, pools, .. } = caches.clone();
    metrics.gauge("nodepool_orphaned_nodes", "Nodes that name a pool that does not exist", move || {
        let nodes = nodes.all();
        let named = nodes.iter().filter_map(|node| api::pool_name(node));
        vec![(Vec::new(), named.filter(|&name| pools.get(&Key::cluster(name)).is_none()).count())]
    });

    let nodes = caches.nodes.clone();
    metrics.gauge(
        "nodepool_timed_out_drains",
        "Drains that have timed out, with the pod that each waits for",
        move || {
            let series = |node: &Arc<api::Node>| {
                let last_turn = record::last_turn(&node.meta)?;
                Some((
                    vec![
                        ("pool", last_turn.pool),
                        ("node", node.meta.name.clone()),
                        ("blocking_pod", last_turn.blocked?.pod),
                    ],
                    1,
                ))
            };
            nodes.all().iter().filter_map(series).collect()
        },
    );

    let contests = Arc::clone(contests);
    metrics.gauge("nodepool_contested_nodes", "Nodes on which another writer keeps changing a key", move || {
        contests.totals(Instant::now()).into_iter().map(|(key, nodes)| (vec![("key", key)], nodes)).collect()
    });

    metrics.register("nodepool_repairs", "Keys put back after another writer changed them", Counter::default())
}
