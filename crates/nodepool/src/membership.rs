//! What only the watches can tell: which Nodes have just joined a pool, and which pools were deleted.
//!
//! Every replica keeps this, so that a new leader knows it too.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use reconcile_core::Key;

use crate::api::{self, Caches, Node, Pool, Taint};

/// Recent changes of who is in which pool.
#[derive(Default)]
pub(crate) struct Membership {
    /// The Nodes that joined since their pool's spec was last edited, if it has a `NoExecute` taint.
    joining: Mutex<HashSet<String>>,
    /// The pools whose deletion the watch has reported.
    deleted: Mutex<HashSet<String>>,
}

impl Membership {
    /// Follows `caches`. Call it before they fill, so that a status is read before it is rewritten.
    pub(crate) fn follow(caches: &Caches) -> Arc<Self> {
        let membership = Arc::new(Self::default());
        let (this, all) = (Arc::clone(&membership), caches.clone());
        caches.nodes.on_change(move |old, new| this.node_changed(&all, old, new));
        let (this, all) = (Arc::clone(&membership), caches.clone());
        caches.pools.on_change(move |old, new| this.pool_changed(&all, old, new));
        membership
    }

    /// Whether a Node is new in its pool, and so gets the pool's taints outside any rollout.
    pub(crate) fn is_joining(&self, node: &str) -> bool {
        self.joining.lock().contains(node)
    }

    /// Whether the watch has reported the deletion of this pool.
    pub(crate) fn was_deleted(&self, pool: &str) -> bool {
        self.deleted.lock().contains(pool)
    }

    fn node_changed(&self, caches: &Caches, old: Option<&Node>, new: Option<&Node>) {
        if old.map(identity_and_pool) == new.map(identity_and_pool) {
            return;
        }
        if let Some(old) = old {
            self.joining.lock().remove(&old.meta.name);
        }
        let Some(node) = new else { return };
        let Some(pool) = api::pool_name(node).and_then(|name| caches.pools.get(&Key::cluster(name))) else { return };
        // A list shows old members as new, so there the pool's status decides.
        if has_evicting_taint(&pool) && (!caches.nodes.is_listing() || joined_unseen(node, &pool)) {
            self.joining.lock().insert(node.meta.name.clone());
        }
    }

    fn pool_changed(&self, caches: &Caches, old: Option<&Pool>, new: Option<&Pool>) {
        let Some(pool) = new else {
            self.deleted.lock().extend(old.map(|pool| pool.meta.name.clone()));
            return;
        };
        self.deleted.lock().remove(&pool.meta.name);
        let is_new = old.is_none_or(|old| old.meta.uid != pool.meta.uid);
        if !is_new && old.is_some_and(|old| old.meta.generation == pool.meta.generation) {
            return;
        }
        let members = caches.members.get(&pool.meta.name);
        let mut joining = self.joining.lock();
        for node in members {
            if is_new && has_evicting_taint(pool) && joined_unseen(&node, pool) {
                joining.insert(node.meta.name.clone());
            } else {
                joining.remove(&node.meta.name);
            }
        }
    }
}

fn identity_and_pool(node: &Node) -> (&str, Option<&str>) {
    (&node.meta.uid, api::pool_name(node))
}

fn has_evicting_taint(pool: &Pool) -> bool {
    pool.spec.as_ref().is_ok_and(|spec| spec.taints.iter().any(Taint::evicts))
}

/// Whether a Node joined while no controller ran. The Nodes that named a pool before it was made, or
/// made again, are existing members: they may be running pods.
fn joined_unseen(node: &Node, pool: &Pool) -> bool {
    let is_counted = pool.status.ready_node_num.is_some();
    if is_counted {
        !pool.status.nodes.iter().flatten().any(|member| *member == node.meta.name)
    } else {
        node.meta.creation_timestamp > pool.meta.creation_timestamp
    }
}
