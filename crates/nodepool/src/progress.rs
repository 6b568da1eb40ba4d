//! What this process knows of each Node's progress, shared by the two reconcilers.
//!
//! None of it is needed after a restart: what a rollout has done is read from the Nodes.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use parking_lot::Mutex;

use crate::{
    api::{Node, Pool},
    last_turn::LastTurn,
    status::Problem,
    template,
};

/// The state of all Nodes.
#[derive(Default)]
pub(crate) struct Progress {
    /// What each Node was last brought in line with. While that stands, a write is a repair. Every Node has an entry,
    /// so the key is only a hash of its name.
    synced_to: Mutex<HashMap<u64, Revision>>,
    problems: Mutex<HashMap<String, (Revision, Problem)>>,
    /// For each pool, the standings that were last planned. A rollout asks for them every second.
    standings: Mutex<HashMap<String, Standings>>,
    hasher: RandomState,
}

/// A hash of all that a Node's desired state depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Revision(u64);

/// How far a Node has come towards its pool's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Synced,
    /// It needs a write that takes no turn.
    Behind,
    /// It needs a turn, and is annotated to get none.
    Skipped,
    /// It needs a turn, or is having it.
    Waiting {
        lifts_taint: bool,
        may_remove_pods: bool,
    },
}

/// Standings by a hash of the Node's version and revision.
pub(crate) type Standings = HashMap<u64, Standing>;

impl Progress {
    /// The revision that `node` has once it is written with `last_turn`, in its old state if it `is_held`.
    pub(crate) fn revision(
        &self,
        node: &Node,
        pool: Option<&Pool>,
        is_held: bool,
        last_turn: Option<&LastTurn>,
    ) -> Revision {
        let last_turn = last_turn.map(|it| (it.time, it.workloads.len(), it.blocked.is_some()));
        Revision(self.hasher.hash_one((&node.meta.uid, pool.map(template::inputs), is_held, last_turn)))
    }

    pub(crate) fn synced_to(&self, node: &str) -> Option<Revision> {
        self.synced_to.lock().get(&self.hasher.hash_one(node)).copied()
    }

    pub(crate) fn set_synced_to(&self, node: &str, revision: Option<Revision>) {
        let (key, mut synced_to) = (self.hasher.hash_one(node), self.synced_to.lock());
        match revision {
            Some(revision) => synced_to.insert(key, revision),
            None => synced_to.remove(&key),
        };
    }

    /// The problem that a Node has with its pool as it is now. An edit of the pool may have mended an older one.
    pub(crate) fn problem(&self, node: &Node, pool: Option<&Pool>) -> Option<Problem> {
        let (revision, problem) = self.problems.lock().get(&node.meta.name).cloned()?;
        (revision == self.revision(node, pool, false, None)).then_some(problem)
    }

    pub(crate) fn set_problem(&self, node: &Node, pool: Option<&Pool>, problem: Option<Problem>) {
        let (name, mut problems) = (&node.meta.name, self.problems.lock());
        match problem {
            Some(problem) => problems.insert(name.clone(), (self.revision(node, pool, false, None), problem)),
            None => problems.remove(name),
        };
    }

    /// The key under which the standing of `node` holds, for as long as neither it nor `revision` changes.
    pub(crate) fn standing_key(&self, node: &Node, revision: Revision) -> u64 {
        self.hasher.hash_one((&node.meta.resource_version, revision))
    }

    pub(crate) fn take_standings(&self, pool: &str) -> Standings {
        self.standings.lock().remove(pool).unwrap_or_default()
    }

    pub(crate) fn keep_standings(&self, pool: &str, standings: Standings) {
        if !standings.is_empty() {
            self.standings.lock().insert(pool.to_owned(), standings);
        }
    }

    /// Drops what is known of a Node that is gone.
    pub(crate) fn forget(&self, node: &str) {
        self.set_synced_to(node, None);
        self.problems.lock().remove(node);
    }
}
