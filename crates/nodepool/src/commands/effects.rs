//! What the changes of Nodes do to pods, and how long they take. `plan` prints both.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use reconcile_core::{
    PackedMap,
    cli::{
        preview::{Effect, Preview},
        workloads::Workloads,
    },
};

use super::snapshot::Snapshot;
use crate::{
    api::{self, NO_EXECUTE, NO_POOL, NO_SCHEDULE, Node},
    attributes::{AttributeId, Attributes, Change},
    config::Config,
    drain::tolerates,
    record, rollout, turns,
};

/// Adds the effects of a Node's `changes`. `before` holds its labels as they are in the cluster.
pub(super) fn add(preview: &mut Preview, workloads: &Workloads, node: &Node, before: &PackedMap, changes: &[Change]) {
    let mut after = Attributes { labels: node.meta.labels.unpack(), ..Attributes::default() };
    let mut taints = Vec::new();
    for change in changes {
        match &change.id {
            AttributeId::Label(_) => after.set(&change.id, change.to.clone()),
            AttributeId::Taint { key, effect } if key != api::DRAINING_TAINT => {
                let closes = [NO_SCHEDULE, NO_EXECUTE].contains(&effect.as_str());
                taints.extend(change.new_value().filter(|_| closes).map(|value| [key, value, effect]));
                if change.from.is_some() {
                    preview.add_effect(Effect::Remove);
                }
            }
            _ => {}
        }
    }
    let after = PackedMap::from(after.labels);
    for (effect, holds) in [
        (Effect::Evict, taints.iter().any(|&[_, _, effect]| effect == NO_EXECUTE)),
        (Effect::Close, !taints.is_empty()),
        (Effect::Remove, before.iter().any(|(key, value)| after.get(key) != Some(value))),
    ] {
        if holds {
            preview.add_effect(effect);
        }
    }
    workloads.add_touched(preview, &node.meta.name, [before, &after], |tolerations| {
        let untolerated = taints.iter().filter(|&&taint| !tolerates(tolerations, taint));
        untolerated.map(|&[_, _, effect]| if effect == NO_EXECUTE { Effect::Evict } else { Effect::Close }).min()
    });
}

/// Says for each pool how the Nodes in `waiting` get their turns, and the least time that takes.
pub(super) fn describe_rollouts(snapshot: &Snapshot, waiting: &[&Node], config: &Config) -> Vec<String> {
    let (mut sizes, mut zones) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, BTreeMap<_, usize>>::new());
    // A Node that leaves its pool goes at that pool's pace.
    let pool_of = |node: &Node| {
        api::pool_name(node).map(str::to_owned).or_else(|| record::former_pool(&node.meta)).unwrap_or_default()
    };
    for node in snapshot.nodes.iter().filter(|node| api::pool_name(node).is_some() || api::is_marked(node)) {
        *sizes.entry(pool_of(node)).or_default() += 1;
    }
    for node in waiting {
        *zones.entry(pool_of(node)).or_default().entry(turns::zone(node)).or_default() += 1;
    }
    let pool = |name: &str| snapshot.pools.get(name).map(AsRef::as_ref);
    let shares_budget = |name: &str| pool(name).is_none_or(|pool: &api::Pool| !rollout::has_own_batch(&pool.meta));
    let least_time = |batches: usize, settings: &rollout::Settings| {
        let pauses = if settings.batch.is_unlimited() { 0 } else { u32::try_from(batches - 1).unwrap_or(u32::MAX) };
        format!("that takes at least {:#}", SignedDuration::try_from(settings.interval * pauses).unwrap_or_default())
    };

    let (mut lines, mut sharing) = (Vec::new(), Vec::new());
    for (name, zones) in &zones {
        let (settings, nodes) = (config.settings(pool(name)), zones.values().sum::<usize>());
        let batch = settings.batch.of(sizes.get(name).copied().unwrap_or(nodes));
        let time = least_time(zones.values().map(|nodes| nodes.div_ceil(batch)).sum(), &settings);
        lines.push(match name.as_str() {
            NO_POOL => format!("{nodes} of the Nodes would leave their pool {settings}; {time}"),
            _ => format!("NodePool {name}: {nodes} of its members would change {settings}; {time}"),
        });
        sharing.extend(shares_budget(name).then_some(nodes));
    }
    if sharing.len() > 1 {
        let batch =
            config.rollout.batch.of(sizes.iter().filter(|(name, _)| shares_budget(name)).map(|(_, size)| size).sum());
        let time = least_time(sharing.iter().sum::<usize>().div_ceil(batch), &config.rollout);
        lines.push(format!("the pools that set no batch change {batch} Nodes at a time in all; {time}"));
    }
    lines
}
