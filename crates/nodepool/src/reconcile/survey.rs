//! How far each Node of one pool's rollout has come, read from the Nodes.

use std::sync::Arc;

use jiff::Timestamp;

use super::context::Context;
use crate::{
    api::{self, NO_POOL, Node, Pool, SKIP_ANNOTATION},
    attributes::Attributes,
    last_turn::Blocker,
    plan::{Known, Need, Target},
    progress::{Standing, Standings},
    record,
    rollout::Candidate,
    template::Template,
    turns,
};

/// A member of the pool, or a Node that is leaving it.
pub(super) struct Surveyed {
    pub(super) node: Arc<Node>,
    pub(super) standing: Standing,
    /// Whether it carries the note of a turn.
    pub(super) has_note: bool,
    /// When its last drain timed out, and why.
    pub(super) timed_out: Option<(Timestamp, Blocker)>,
}

impl Surveyed {
    pub(super) fn is_member(&self) -> bool {
        api::pool_name(&self.node).is_some()
    }

    pub(super) fn candidate(&self) -> Option<Candidate<'_>> {
        let Standing::Waiting { lifts_taint, may_remove_pods } = self.standing else { return None };
        let timed_out = self.timed_out.as_ref().map(|(time, _)| *time).filter(|_| may_remove_pods);
        Some(Candidate { name: &self.node.meta.name, zone: turns::zone(&self.node), lifts_taint, timed_out })
    }
}

/// The Nodes that the pool `name` governs. Its members count only if it has a `template`, as they are frozen otherwise.
pub(super) fn take(context: &Context, name: &str, pool: Option<(&Pool, &Template)>) -> Vec<Surveyed> {
    let members = if pool.is_some() { context.caches.members.get(name) } else { Vec::new() };
    let mut leavers = context.caches.members.get(NO_POOL);
    leavers.retain(|node| context.membership.governing_pool(node) == name);

    let (planned, mut standings) = (context.progress.take_standings(name), Standings::new());
    let nodes = members.into_iter().map(|node| (node, pool)).chain(leavers.into_iter().map(|node| (node, None)));
    let survey = nodes.map(|(node, pool)| survey_node(context, node, pool, &planned, &mut standings)).collect();
    context.progress.keep_standings(name, standings);
    survey
}

/// A large pool is surveyed every second while it changes, so a Node is planned only if nothing is known of it.
fn survey_node(
    context: &Context,
    node: Arc<Node>,
    pool: Option<(&Pool, &Template)>,
    planned: &Standings,
    standings: &mut Standings,
) -> Surveyed {
    let (Context { progress, membership, turns, .. }, (pool, template)) = (context, pool.unzip());
    let stored = record::last_turn(&node.meta);
    let has_note = stored.is_some();
    let last_turn = stored.filter(|_| !turns.has_ended(&node.meta.name));
    let revision = progress.revision(&node, pool, false, last_turn.as_ref());

    let plan = || {
        let Ok(attributes) = Attributes::of(&node) else { return Standing::Behind };
        let target = Target::new(&attributes, template, Known::default());
        let transition = target.transition();
        match transition.need(last_turn.as_ref()) {
            Need::Turn if api::is_switched_on(&node.meta, SKIP_ANNOTATION) => Standing::Skipped,
            Need::Turn => Standing::Waiting {
                lifts_taint: transition.lifts_taint(),
                may_remove_pods: transition.may_remove_pods(),
            },
            Need::Nothing if target.finish(record::last_turn(&node.meta)).is_empty() => Standing::Synced,
            Need::Nothing | Need::Undo => Standing::Behind,
        }
    };
    let standing = if progress.synced_to(&node.meta.name) == Some(revision) && progress.problem(&node, pool).is_none() {
        Standing::Synced
    } else if membership.move_of(&node).is_some_and(|moved| moved.enters) {
        // The Node's own reconcile finds out whether it needs a turn.
        Standing::Behind
    } else {
        let key = progress.standing_key(&node, revision);
        *standings.entry(key).or_insert_with(|| planned.get(&key).copied().unwrap_or_else(plan))
    };
    let timed_out = last_turn.and_then(|it| Some((it.time, it.blocked?)));
    Surveyed { node, standing, has_note, timed_out }
}
