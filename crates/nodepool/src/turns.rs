//! Which Nodes hold a slot of which pool's batch.
//!
//! Every replica reads this from the Nodes' notes and the pools' status, so that a new leader goes on where the last one
//! stopped. Only a turn that has been granted, and not acted on yet, is the leader's alone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::Key;

use crate::{
    api::{self, Caches, EXTRAS_ANNOTATION, NO_POOL, Node, Pool, RecentTurn, ZONE_LABEL},
    config::Config,
    record,
    rollout::{self, Budget, Candidate, PendingPods, Schedule, Settings, Slot, Wait},
    template,
};

/// The turns of all pools.
pub(crate) struct Turns {
    config: Config,
    caches: Caches,
    pools: Mutex<HashMap<String, PoolTurns>>,
    /// The Nodes whose rollout has ended, and that still carry its note.
    ended: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct PoolTurns {
    by_node: BTreeMap<String, Turn>,
    /// The controllers of all pods that the rollout has evicted.
    workloads: BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct Turn {
    phase: Phase,
    since: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Granted,
    Draining,
    /// The slot stays in use for the interval.
    Over,
}

/// A pool's request for turns.
pub(crate) struct Request<'a> {
    pub(crate) pool: &'a str,
    pub(crate) settings: &'a Settings,
    /// How many Nodes the pool has, with those that are leaving it.
    pub(crate) size: usize,
    /// How many Nodes share the flag's budget, if the pool does.
    pub(crate) shared_size: Option<usize>,
    pub(crate) waiting: Vec<Candidate<'a>>,
    /// The Pending pods, if they have just been counted.
    pub(crate) pending: Option<&'a PendingPods>,
}

/// The answer to a [`Request`].
pub(crate) enum Answer {
    /// These Nodes have their turn from now on.
    Granted(Vec<String>),
    Wait(Wait),
    /// There is room, unless these workloads have Pending pods. Count them, and ask again.
    CountPending(BTreeSet<String>),
}

impl Turns {
    /// Follows `caches`. Call it before they fill.
    pub(crate) fn follow(caches: &Caches, config: &Config) -> Arc<Self> {
        let turns = Arc::new(Self {
            config: config.clone(),
            caches: caches.clone(),
            pools: Mutex::default(),
            ended: Mutex::default(),
        });
        let this = Arc::clone(&turns);
        caches.nodes.on_change(move |old, new| this.node_changed(old, new));
        let this = Arc::clone(&turns);
        caches.pools.on_change(move |old, new| new.into_iter().for_each(|pool| this.pool_changed(old, pool)));
        turns
    }

    /// Whether `pool` has given `node` a turn that is not over.
    pub(crate) fn has_turn(&self, pool: &str, node: &str) -> bool {
        self.pools
            .lock()
            .get(pool)
            .and_then(|turns| turns.by_node.get(node))
            .is_some_and(|turn| turn.phase != Phase::Over)
    }

    /// Whether the note on `node` is of a rollout that has ended.
    pub(crate) fn has_ended(&self, node: &str) -> bool {
        self.ended.lock().contains(node)
    }

    /// The controllers of the pods that the rollout of `pool` has evicted.
    pub(crate) fn workloads(&self, pool: &str) -> BTreeSet<String> {
        self.pools.lock().get(pool).map(|turns| turns.workloads.clone()).unwrap_or_default()
    }

    /// The turns of `pool` that a new leader must know of, even if their Nodes are gone.
    pub(crate) fn recent(&self, pool: &str, settings: &Settings, now: Timestamp) -> Vec<RecentTurn> {
        let pools = self.pools.lock();
        let turns = pools.get(pool).into_iter().flat_map(|turns| &turns.by_node);
        let recent = turns
            .filter(|(_, turn)| !settings.batch.is_unlimited() && settings.interval_left(turn.since, now).is_some());
        recent.map(|(node, turn)| RecentTurn { node: node.clone(), time: turn.since }).collect()
    }

    /// Ends the turns that `pool` has granted to Nodes which no longer `need` one.
    pub(crate) fn revoke(&self, pool: &str, need: impl Fn(&str) -> bool, now: Timestamp) {
        for (node, turn) in self.pools.lock().get_mut(pool).into_iter().flat_map(|turns| &mut turns.by_node) {
            // The slot stays in use, since the Node may have been written.
            if turn.phase == Phase::Granted && !need(node) {
                *turn = Turn { phase: Phase::Over, since: now };
            }
        }
    }

    /// Ends the rollout of `pool`, whose notes are on `nodes`.
    pub(crate) fn end(&self, pool: &str, nodes: impl IntoIterator<Item = String>) {
        self.pools.lock().get_mut(pool).into_iter().for_each(|turns| turns.workloads.clear());
        self.ended.lock().extend(nodes);
    }

    /// Gives turns to as many waiting Nodes as the budgets allow. One lock covers the count and the grant.
    pub(crate) fn request(&self, request: Request, now: Timestamp) -> Answer {
        let Request { pool, settings, size, shared_size, waiting: mut candidates, pending } = request;
        let mut pools = self.pools.lock();
        pools.retain(|name, turns| turns.expire(&self.config.settings(self.pool(name).as_deref()), now));
        let is_related = |name: &str| name == pool || (shared_size.is_some() && self.shares_budget(name));
        let related: Vec<_> = pools.iter().filter(|(name, _)| is_related(name)).map(|(_, turns)| turns).collect();
        let used = related.iter().map(|turns| turns.by_node.len()).sum();
        let shared = shared_size.map(|size| Budget { limit: settings.batch.of(size), used });

        let own = pools.get(pool).map(|turns| &turns.by_node);
        candidates.retain(|node| own.and_then(|own| own.get(node.name)).is_none_or(|turn| turn.phase == Phase::Over));
        if candidates.is_empty() {
            return Answer::Wait(if settings.paused { Wait::Paused } else { Wait::Turns });
        }
        let must_count = pending.is_none() && settings.drain && candidates.iter().any(|node| !node.lifts_taint);
        let slots = own.into_iter().flatten().map(|(node, turn)| self.slot(node, *turn, settings, now)).collect();
        let pending = pending.cloned().unwrap_or_default();
        let granted: Vec<_> =
            match (Schedule { settings, size, candidates, slots, shared, pending: &pending }).next(now) {
                Ok(names) => names.into_iter().map(str::to_owned).collect(),
                Err(wait) => return Answer::Wait(wait),
            };
        if must_count && related.iter().any(|turns| !turns.workloads.is_empty()) {
            return Answer::CountPending(related.iter().flat_map(|turns| &turns.workloads).cloned().collect());
        }
        let turns = granted.iter().map(|node| (node.clone(), Turn { phase: Phase::Granted, since: now }));
        pools.entry(pool.to_owned()).or_default().by_node.extend(turns);
        Answer::Granted(granted)
    }

    /// Whether the turns of `pool` count against the flag's budget. Those of a pool that is gone do.
    pub(crate) fn shares_budget(&self, pool: &str) -> bool {
        self.pool(pool).is_none_or(|pool| !rollout::has_own_batch(&pool.meta))
    }

    fn slot<'a>(&self, node: &'a str, turn: Turn, settings: &Settings, now: Timestamp) -> Slot<'a> {
        let zone = self.caches.nodes.get(&Key::cluster(node)).map(|node| zone(&node).to_owned());
        Slot { node, zone, free_in: settings.interval_left(turn.since, now).filter(|_| turn.phase == Phase::Over) }
    }

    fn pool(&self, name: &str) -> Option<Arc<Pool>> {
        self.caches.pools.get(&Key::cluster(name))
    }

    fn node_changed(&self, old: Option<&Node>, new: Option<&Node>) {
        let Some(node) = new.or(old).filter(|_| old.map(marks) != new.map(marks)) else { return };
        let (before, after) = (old.and_then(turn_of), new.and_then(turn_of));
        let (name, mut pools) = (&node.meta.name, self.pools.lock());

        if before.as_ref().map(|(_, turn, _)| turn.since) != after.as_ref().map(|(_, turn, _)| turn.since) {
            self.ended.lock().remove(name);
        }
        if let Some((pool, turn, _)) = &before {
            let turns = pools.entry(pool.clone()).or_default();
            if turn.phase == Phase::Draining {
                turns.by_node.insert(name.clone(), Turn { phase: Phase::Over, since: Timestamp::now() });
            }
            // A standby learns from the removal of a note that the rollout has ended.
            if new.is_some() && after.is_none() && api::pool_name(node).is_none_or(|named| named == pool) {
                turns.workloads.clear();
            }
        }
        if let Some((pool, turn, workloads)) = after {
            let turns = pools.entry(pool).or_default();
            turns.observe(name, turn);
            if !self.has_ended(name) {
                turns.workloads.extend(workloads);
            }
        }
    }

    fn pool_changed(&self, old: Option<&Pool>, pool: &Pool) {
        // A turn is granted for one change under one set of settings. The edit may be meant to slow the rollout down.
        if old.is_some_and(|old| template::inputs(old) != template::inputs(pool)) {
            self.revoke(&pool.meta.name, |_| false, Timestamp::now());
        }
        let (name, mut pools) = (&pool.meta.name, self.pools.lock());
        let mut turns = pools.remove(name).unwrap_or_default();
        for RecentTurn { node, time } in pool.status.recent_turns.iter().flatten() {
            if turns.by_node.get(node).is_none_or(|known| known.phase == Phase::Over) {
                turns.observe(node, Turn { phase: Phase::Over, since: *time });
            }
        }
        if turns.expire(&self.config.settings(Some(pool)), Timestamp::now()) {
            pools.insert(name.clone(), turns);
        }
    }
}

impl PoolTurns {
    /// Takes in a turn that was read from the cluster, unless a later one is known.
    fn observe(&mut self, node: &str, turn: Turn) {
        if turn.phase == Phase::Draining || self.by_node.get(node).is_none_or(|known| known.since <= turn.since) {
            self.by_node.insert(node.to_owned(), turn);
        }
    }

    /// Frees the slots whose interval has passed, and returns whether anything is left.
    fn expire(&mut self, settings: &Settings, now: Timestamp) -> bool {
        self.by_node.retain(|_, turn| turn.phase != Phase::Over || settings.interval_left(turn.since, now).is_some());
        !self.by_node.is_empty() || !self.workloads.is_empty()
    }
}

/// A Node's zone. Those without one make up a zone of their own.
pub(crate) fn zone(node: &Node) -> &str {
    node.meta.label(ZONE_LABEL).unwrap_or_default()
}

/// All on a Node that tells of a turn.
fn marks(node: &Node) -> (Option<&str>, bool) {
    (node.meta.annotation(EXTRAS_ANNOTATION), api::is_draining(node))
}

/// The turn that a Node tells of, with its pool and the workloads that it has evicted.
fn turn_of(node: &Node) -> Option<(String, Turn, BTreeSet<String>)> {
    let phase = if api::is_draining(node) { Phase::Draining } else { Phase::Over };
    match record::last_turn(&node.meta) {
        Some(last_turn) => Some((last_turn.pool, Turn { phase, since: last_turn.time }, last_turn.workloads)),
        // 0.2 closed a Node without a note.
        None if phase == Phase::Draining => Some((
            api::pool_name(node).unwrap_or(NO_POOL).to_owned(),
            Turn { phase, since: Timestamp::now() },
            BTreeSet::new(),
        )),
        None => None,
    }
}
