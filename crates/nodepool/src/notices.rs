//! The Events about pools and Nodes. There is no I/O here.

use reconcile_core::{ApiError, runtime::Notice};

use crate::{
    api::{Pool, SET_ONCE_ANNOTATION},
    attributes::AttributeId,
    config::Config,
    last_turn::Blocker,
    plan::Plan,
    record::UnreadableAnnotation,
    rollout::InvalidSetting,
    template::{InvalidPool, Template},
};

const DRAIN_RIGHTS: &str = "the chart's value rollout.allowDrain grants the rights";

/// All that is wrong with a pool.
pub(crate) fn pool_warnings(pool: &Pool, config: &Config) -> Vec<Notice> {
    let unused = |key| {
        let note = format!("{SET_ONCE_ANNOTATION} lists {key}, but no taint of the pool has that key");
        Notice::warning("UnusedSetOnceKey", note)
    };
    let mut warnings = match Template::of(pool, &config.reserved) {
        Ok(template) => template.unused_set_once_keys().map(unused).collect(),
        Err(error) => vec![invalid_spec(&error)],
    };
    warnings.extend(config.rollout.for_pool(&pool.meta).err().as_ref().map(invalid_rollout));
    warnings
}

/// What a user should know of a Node's plan.
pub(crate) fn plan_warnings(plan: &Plan) -> Vec<Notice> {
    plan.unreadable.iter().map(unreadable).chain(plan.not_restored.iter().map(not_restored)).collect()
}

pub(crate) fn invalid_spec(error: &InvalidPool) -> Notice {
    Notice::warning("InvalidSpec", format!("members are left as they are: {error}"))
}

pub(crate) fn invalid_rollout(error: &InvalidSetting) -> Notice {
    Notice::warning("InvalidRollout", format!("the rollout is paused: {error}"))
}

pub(crate) fn batch_started(nodes: &[String], waiting: usize) -> Notice {
    Notice::normal(
        "BatchStarted",
        format!("{} of {waiting} waiting Nodes get their turn: {}", nodes.len(), nodes.join(", ")),
    )
}

pub(crate) fn drain_blocked(cause: &str) -> Notice {
    Notice::warning("DrainBlocked", cause)
}

pub(crate) fn drain_timed_out(blocker: &Blocker) -> Notice {
    Notice::warning(
        "DrainTimedOut",
        format!("the drain timed out, and is tried again after the others: {}", blocker.cause),
    )
}

pub(crate) fn drain_not_allowed() -> Notice {
    Notice::warning("DrainFailed", format!("the controller may not evict pods; {DRAIN_RIGHTS}"))
}

pub(crate) fn drain_failed(error: &ApiError) -> Notice {
    let is_forbidden = error.code().is_some_and(|code| code == 403);
    Notice::warning("DrainFailed", if is_forbidden { format!("{error}; {DRAIN_RIGHTS}") } else { error.to_string() })
}

fn not_restored(taint: &AttributeId) -> Notice {
    let note = format!("the taint {taint} is removed, because the value that the Node had before would evict pods");
    Notice::warning("TaintNotRestored", note)
}

pub(crate) fn pool_not_found(pool: &str) -> Notice {
    let release = format!("remove its pool label, or run `nodepool cleanup --pool {pool}`, to release it");
    let note = format!("the Node names the NodePool {pool}, which does not exist, and keeps what it has; {release}");
    Notice::warning("NodePoolNotFound", note)
}

pub(crate) fn moved(node: &str, from: &str, to: &str) -> Notice {
    Notice::warning("NodePoolChanged", format!("Node {node} moved from NodePool {from} to NodePool {to}"))
}

fn unreadable(cause: &UnreadableAnnotation) -> Notice {
    Notice::warning("RecordUnreadable", format!("{cause}; it is treated as empty and rewritten"))
}

pub(crate) fn contested(key: &str) -> Notice {
    Notice::warning("KeyContested", format!("another writer keeps changing {key}; repairs of it are slowed down"))
}

pub(crate) fn update_failed(error: &ApiError) -> Notice {
    Notice::warning("UpdateFailed", error.to_string())
}
