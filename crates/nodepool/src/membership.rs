//! What only the watches can tell: which Nodes have just changed their pool, and from which.
//!
//! Every replica keeps this, so that a new leader knows it too. For what happened while none ran, the pools' lists of
//! members stand in for the watch.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use reconcile_core::Key;

use crate::{
    api::{self, Caches, EXTRAS_ANNOTATION, NO_POOL, Node, Pool, RECORD_ANNOTATION},
    record::{self, Record, Stored},
    template::Template,
};

/// For this long a Node counts as just registered. It leaves time for a rule to give the Node its pool label.
const JUST_REGISTERED: SignedDuration = SignedDuration::from_mins(2);

/// The by_node that the controller has not acted on yet, by Node.
#[derive(Default)]
pub(crate) struct Membership(Mutex<HashMap<String, Move>>);

/// A change of a Node's pool label, or its registration with one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub(crate) from: Option<String>,
    pub(crate) to: Option<String>,
    /// Whether the pool was there before the Node named it, and has not been edited since.
    pub(crate) enters: bool,
}

impl Move {
    /// Whether `node` has just registered, was in no pool, and enters an existing one.
    pub(crate) fn is_start(&self, node: &Node, pool: &Template, now: Timestamp) -> bool {
        let is_young =
            node.meta.creation_timestamp.as_ref().is_some_and(|time| now.duration_since(time.0) < JUST_REGISTERED);
        // The admission policy gives a new Node a record of its set-once taints. Any other is a pool's work.
        let is_set_once = |key: &str| pool.set_once.contains(key);
        let is_blank = |record: Record| record.entries().all(|(id, _)| id.taint_key().is_some_and(is_set_once));
        self.enters && self.from.is_none() && is_young && Record::from_meta(&node.meta).is_ok_and(is_blank)
    }
}

impl Membership {
    /// Follows `caches`. Call it before they fill, so that a status is read before it is rewritten.
    pub(crate) fn follow(caches: &Caches) -> Arc<Self> {
        let membership = Arc::new(Self::default());
        let (this, all) = (Arc::clone(&membership), caches.clone());
        caches.nodes.on_change(move |old, new| this.node_changed(&all, old, new));
        let (this, all) = (Arc::clone(&membership), caches.clone());
        caches.pools.on_change(move |old, new| new.into_iter().for_each(|pool| this.pool_changed(&all, old, pool)));
        membership
    }

    /// The move that brought `node` to where it is.
    pub(crate) fn move_of(&self, node: &Node) -> Option<Move> {
        self.0.lock().get(&node.meta.name).filter(|moved| moved.to.as_deref() == api::pool_name(node)).cloned()
    }

    /// The pool whose settings pace `node`: the one that it names, or else the one that it has left.
    pub(crate) fn governing_pool(&self, node: &Node) -> String {
        let left = || self.move_of(node).and_then(|moved| moved.from).or_else(|| record::former_pool(&node.meta));
        api::pool_name(node).map(str::to_owned).or_else(left).unwrap_or_else(|| NO_POOL.to_owned())
    }

    /// Forgets a move that has been acted on, unless the Node has moved again.
    pub(crate) fn settle(&self, node: &str, moved: &Move) {
        let mut by_node = self.0.lock();
        if by_node.get(node) == Some(moved) {
            by_node.remove(node);
        }
    }

    fn node_changed(&self, caches: &Caches, old: Option<&Node>, new: Option<&Node>) {
        let mut by_node = self.0.lock();
        let Some(node) = new else { return drop(old.map(|old| by_node.remove(&old.meta.name))) };
        let (name, to, old) = (&node.meta.name, api::pool_name(node), old.filter(|old| old.meta.uid == node.meta.uid));
        if let Some(old) = old.filter(|old| api::pool_name(old) == to) {
            // A standby learns from the records that the leader has acted.
            if [RECORD_ANNOTATION, EXTRAS_ANNOTATION]
                .iter()
                .any(|key| old.meta.annotation(key) != node.meta.annotation(key))
            {
                by_node.remove(name);
            }
            return;
        }

        let is_listing = caches.nodes.is_listing();
        let from = match old {
            Some(old) => api::pool_name(old).map(str::to_owned),
            None if is_listing && to.is_none() && api::is_marked(node) => {
                caches.pools.all().iter().find(|pool| pool.status.lists(name)).map(|pool| pool.meta.name.clone())
            }
            None => None,
        };
        let pool = to.and_then(|name| caches.pools.get(&Key::cluster(name)));
        let enters = pool.is_some_and(|pool| !is_listing || entered_unseen(node, &pool));
        if enters || from.is_some() {
            by_node.insert(name.clone(), Move { from, to: to.map(str::to_owned), enters });
        } else {
            by_node.remove(name);
        }
    }

    fn pool_changed(&self, caches: &Caches, old: Option<&Pool>, pool: &Pool) {
        let old = old.filter(|old| old.meta.uid == pool.meta.uid);
        if old.is_some_and(|old| old.meta.generation == pool.meta.generation) {
            return;
        }
        let (name, mut by_node) = (&pool.meta.name, self.0.lock());
        for node in caches.members.get(name) {
            let enters = old.is_none() && entered_unseen(&node, pool);
            if let Some(moved) = by_node.get_mut(&node.meta.name) {
                moved.enters = enters;
            } else if enters {
                by_node.insert(node.meta.name.clone(), Move { from: None, to: Some(name.clone()), enters });
            }
        }
        for node in
            caches.members.get(NO_POOL).iter().filter(|node| old.is_none() && pool.status.lists(&node.meta.name))
        {
            by_node.insert(node.meta.name.clone(), Move { from: Some(name.clone()), to: None, enters: false });
        }
    }
}

/// Whether a Node entered while no watch saw it. The Nodes that named a pool before it was made, or
/// made again, are existing members.
fn entered_unseen(node: &Node, pool: &Pool) -> bool {
    let is_counted = pool.status.ready_node_num.is_some();
    if is_counted {
        return !pool.status.lists(&node.meta.name);
    }
    // Creation times are whole seconds. Within one, the order of the last writes decides.
    let [node, pool] =
        [&node.meta, &pool.meta].map(|meta| (&meta.creation_timestamp, meta.resource_version.parse::<u64>().ok()));
    node > pool
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::tests::set_once_pool;

    #[test]
    fn only_a_young_node_that_enters_its_first_pool_is_starting() {
        let admitted = r#"{"taints":[{"key":"boot","effect":"NoSchedule"}]}"#;
        for (age, from, enters, record, expected) in [
            (5, None, true, "{}", true),
            (119, None, true, admitted, true),
            (120, None, true, "{}", false),
            (5, Some("b"), true, "{}", false),
            (5, None, false, "{}", false),
            (5, None, true, r#"{"labels":{"a":"1"}}"#, false),
        ] {
            let metadata =
                json!({ "creationTimestamp": Timestamp::UNIX_EPOCH, "annotations": { RECORD_ANNOTATION: record } });
            let node = serde_json::from_str(&json!({ "metadata": metadata }).to_string()).unwrap();
            let moved = Move { from: from.map(str::to_owned), to: Some("a".to_owned()), enters };
            let now = Timestamp::from_second(age).unwrap();
            assert_eq!(moved.is_start(&node, &set_once_pool("a", ""), now), expected, "{age} {moved:?} {record}");
        }
    }
}
