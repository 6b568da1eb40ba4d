//! A pool's status, and the Events about pools and Nodes. There is no I/O here.

use reconcile_core::{ApiError, Notice};

use crate::{
    api::{Node, Pool, PoolStatus, SET_ONCE_ANNOTATION, TYPE_LABEL},
    record::UnreadableAnnotation,
    template::{PoolType, Template},
};

/// The status of a pool with these members, which are sorted by name.
pub(crate) fn of_members(members: &[impl AsRef<Node>]) -> PoolStatus {
    let members = || members.iter().map(AsRef::as_ref);
    let names: Vec<_> = members().map(|node| node.meta.name.clone()).collect();
    let ready = members().filter(|node| node.status.ready).count();
    PoolStatus {
        ready_node_num: Some(ready),
        unready_node_num: Some(names.len() - ready),
        nodes: Some(names).filter(|names| !names.is_empty()),
    }
}

/// The value for the pool's type label, if it needs writing.
pub(crate) fn type_label_to_set(pool: &Pool) -> Option<&'static str> {
    let wanted = PoolType::of(pool.spec.as_ref().ok()?).ok()?.label();
    (pool.meta.label(TYPE_LABEL) != Some(wanted)).then_some(wanted)
}

/// All that is wrong with a pool.
pub(crate) fn pool_warnings(pool: &Pool) -> Vec<Notice> {
    let unused = |key| {
        let note = format!("{SET_ONCE_ANNOTATION} lists {key}, but no taint of the pool has that key");
        Notice::warning("UnusedSetOnceKey", note)
    };
    match Template::of(pool) {
        Ok(template) => template.unused_set_once_keys().map(unused).collect(),
        Err(error) => vec![Notice::warning("InvalidSpec", format!("members are left as they are: {error}"))],
    }
}

pub(crate) fn pool_not_found(pool: &str) -> Notice {
    Notice::warning("NodePoolNotFound", format!("the Node names the NodePool {pool}, which does not exist"))
}

pub(crate) fn moved(node: &str, from: &str, to: &str) -> Notice {
    Notice::warning("NodePoolChanged", format!("Node {node} moved from NodePool {from} to NodePool {to}"))
}

pub(crate) fn unreadable(cause: &UnreadableAnnotation) -> Notice {
    Notice::warning("RecordUnreadable", format!("{cause}; it is treated as empty and rewritten"))
}

pub(crate) fn contested(key: &str) -> Notice {
    Notice::warning("KeyContested", format!("another writer keeps changing {key}; repairs of it are slowed down"))
}

pub(crate) fn update_failed(error: &ApiError) -> Notice {
    Notice::warning("UpdateFailed", error.to_string())
}

#[cfg(test)]
mod tests {
    use reconcile_core::Meta;
    use serde_json::json;

    use super::*;
    use crate::api::{NodeSpec, NodeStatus};

    fn status(members: &[(&str, bool)]) -> serde_json::Value {
        let node = |&(name, ready): &(&str, bool)| {
            let meta = Meta { name: name.to_owned(), ..Meta::default() };
            Box::new(Node { meta, spec: Ok(NodeSpec::default()), status: NodeStatus { ready } })
        };
        json!(of_members(&members.iter().map(node).collect::<Vec<_>>()))
    }

    #[test]
    fn an_empty_pool_gets_zeros_and_no_list() {
        assert_eq!(status(&[]), json!({ "readyNodeNum": 0, "unreadyNodeNum": 0, "nodes": null }));
    }

    #[test]
    fn the_status_has_our_three_fields_and_names_unready_members_too() {
        assert_eq!(
            status(&[("a", true), ("b", false), ("c", true)]),
            json!({ "readyNodeNum": 2, "unreadyNodeNum": 1, "nodes": ["a", "b", "c"] })
        );
    }

    #[test]
    fn the_type_label_follows_the_type_which_defaults_to_edge() {
        for (kind, label, expected) in
            [("", "", Some("edge")), ("Cloud", "edge", Some("cloud")), ("Cloud", "cloud", None), ("Fog", "edge", None)]
        {
            let pool = json!({ "metadata": { "labels": { TYPE_LABEL: label } }, "spec": { "type": kind } });
            assert_eq!(type_label_to_set(&serde_json::from_str(&pool.to_string()).unwrap()), expected, "{pool}");
        }
    }
}
