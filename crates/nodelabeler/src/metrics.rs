//! Metrics about labels. The gauges are worked out from the cache at each scrape.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use reconcile_core::runtime::{Labels, Metrics};

use crate::{
    distribution,
    plan::{self, Plan},
    reconcile::Context,
};

pub(crate) fn register_gauges(metrics: &Metrics, context: &Arc<Context>) {
    let gauge = |name, help, label, values: fn(&Context) -> Vec<String>| {
        let context = Arc::clone(context);
        metrics.gauge(name, help, move || count_by(label, values(&context)));
    };
    gauge("nodelabeler_nodes", "Nodes, by the distribution label that they have", "distribution", |context| {
        let nodes = context.nodes.all();
        nodes.iter().map(|node| node.meta.label(distribution::LABEL).unwrap_or_default().to_owned()).collect()
    });
    gauge("nodelabeler_unknown_image_nodes", "Nodes whose image gives no distribution", "os_image", |context| {
        plans(context).filter_map(|plan| plan.desired.unknown_image).collect()
    });
    gauge(
        "nodelabeler_contested_nodes",
        "Nodes on which another writer holds or keeps changing a key",
        "key",
        |context| {
            let slowed =
                context.brakes.contests.totals(Instant::now()).into_iter().flat_map(|(key, nodes)| vec![key; nodes]);
            plans(context).flat_map(|plan| plan.conflicts.into_keys()).chain(slowed).collect()
        },
    );
    let context = Arc::clone(context);
    metrics.gauge("nodelabeler_waiting_nodes", "Nodes on which a label waits to be removed or changed", move || {
        vec![(Labels::new(), context.rollout.lock().waiting())]
    });
}

fn plans(context: &Context) -> impl Iterator<Item = Plan> {
    let config = context.config();
    context.nodes.all().into_iter().map(move |node| plan::labels(&config, &node))
}

fn count_by(label: &'static str, values: Vec<String>) -> Vec<(Labels, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts.into_iter().map(|(value, count)| (vec![(label, value)], count)).collect()
}
