//! What this process knows of each Node's progress, shared by the two reconcilers.
//!
//! None of it is needed after a restart: what a rollout has done is read from the Nodes.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    mem,
    num::NonZeroU64,
};

use parking_lot::Mutex;

use crate::{
    api::{Node, Pool},
    plan::Stage,
    status::Problem,
    template,
};

/// The state of all Nodes, by name.
#[derive(Default)]
pub(crate) struct Progress {
    last_seen: Mutex<HashMap<Box<str>, LastSeen>>,
    problems: Mutex<HashMap<String, (Revision, Problem)>>,
    /// The current batch of each pool.
    batches: Mutex<HashMap<String, Batch>>,
    hasher: RandomState,
}

/// What was last seen of a Node. It is used to recognise a move and a repair.
#[derive(Default)]
struct LastSeen {
    pool: Option<Box<str>>,
    /// What the Node was last brought in line with. While that stands, a write is a repair.
    synced_to: Option<Revision>,
}

/// A hash of all that a Node's desired state depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Revision(NonZeroU64);

/// The members that may get the staged taints of one generation of a pool.
struct Batch {
    uid: String,
    generation: i64,
    nodes: HashSet<String>,
}

impl Progress {
    /// The revision that `node` has once `stage` is written.
    pub(crate) fn revision(&self, node: &Node, pool: Option<&Pool>, stage: Stage) -> Revision {
        let held_back = (stage == Stage::Hold, stage == Stage::Drain);
        Revision(NonZeroU64::MIN | self.hasher.hash_one((&node.meta.uid, pool.map(template::inputs), held_back)))
    }

    pub(crate) fn synced_to(&self, node: &str) -> Option<Revision> {
        self.last_seen.lock().get(node)?.synced_to
    }

    pub(crate) fn set_synced_to(&self, node: &str, revision: Option<Revision>) {
        self.last_seen.lock().entry(node.into()).or_default().synced_to = revision;
    }

    /// Notes the pool that a Node names, and returns the one that it named before.
    pub(crate) fn replace_pool(&self, node: &str, pool: Option<&str>) -> Option<Box<str>> {
        mem::replace(&mut self.last_seen.lock().entry(node.into()).or_default().pool, pool.map(Box::from))
    }

    /// The problem that a Node has with its pool as it is now. An edit of the pool may have mended an older one.
    pub(crate) fn problem(&self, node: &Node, pool: Option<&Pool>) -> Option<Problem> {
        let (revision, problem) = self.problems.lock().get(&node.meta.name).cloned()?;
        (revision == self.revision(node, pool, Stage::Immediate)).then_some(problem)
    }

    pub(crate) fn set_problem(&self, node: &Node, pool: Option<&Pool>, problem: Option<Problem>) {
        let (name, mut problems) = (&node.meta.name, self.problems.lock());
        match problem {
            Some(problem) => problems.insert(name.clone(), (self.revision(node, pool, Stage::Immediate), problem)),
            None => problems.remove(name),
        };
    }

    /// Whether `node` is in the current batch. An edit of the pool's spec ends a batch.
    pub(crate) fn is_in_batch(&self, pool: &Pool, node: &str) -> bool {
        self.batches.lock().get(&pool.meta.name).is_some_and(|batch| {
            batch.uid == pool.meta.uid && batch.generation == pool.meta.generation && batch.nodes.contains(node)
        })
    }

    pub(crate) fn set_batch(&self, pool: &Pool, nodes: HashSet<String>) {
        let batch = Batch { uid: pool.meta.uid.clone(), generation: pool.meta.generation, nodes };
        self.batches.lock().insert(pool.meta.name.clone(), batch);
    }

    pub(crate) fn end_batch(&self, pool: &str) {
        self.batches.lock().remove(pool);
    }

    /// Drops what is known of a Node that is gone.
    pub(crate) fn forget(&self, node: &str) {
        self.last_seen.lock().remove(node);
        self.problems.lock().remove(node);
    }
}
