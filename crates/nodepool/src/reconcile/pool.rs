//! Keeps one pool's status and type label, and starts the batches of its rollout.

use std::sync::Arc;

use jiff::Timestamp;
use reconcile_core::{ApiError, Key, Next, Outcome};
use serde_json::json;

use super::context::Context;
use crate::{
    api::{self, Node, Pool, TYPE_LABEL},
    attributes::Attributes,
    notices,
    plan::{self, Stage},
    record::{Record, RecordExtras, Stored},
    rollout::{self, Settings, Step, WaitingNode},
    status::{self, Summary},
    template::Template,
};

/// How far one member has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MemberState {
    Synced,
    /// It needs a write that nothing holds back.
    Behind,
    /// It lacks a taint that the rollout governs.
    Waiting,
}

pub(crate) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { caches, pool_events, .. } = &*context;
    let Some(pool) = caches.pools.get(&key) else {
        context.progress.end_batch(&key.name);
        pool_events.forget(&key);
        return Ok(Next::OnChange);
    };

    let members = caches.members.get(&key.name);
    let summary = summarize(&context, &pool, &members);
    let next = advance_rollout(&context, &pool, &summary, members.len());

    let written = write(&context, &pool, &members, &summary).await;
    let mut warnings = notices::pool_warnings(&pool, context.rollout);
    if let Err(error) = &written
        && !error.is_stale()
    {
        warnings.push(notices::update_failed(error));
    }
    pool_events.report(&caches.pools.reference(&pool.meta), warnings);
    written?;
    Ok(next)
}

fn summarize(context: &Context, pool: &Pool, members: &[Arc<Node>]) -> Summary {
    let mut summary =
        Summary { synced: context.write_nodes.then_some(0), invalid: None, problem: None, step: Step::Done };
    let template = match Template::of(pool) {
        Ok(template) => template,
        Err(error) => return Summary { invalid: Some(notices::invalid_spec(&error)), ..summary },
    };
    summary.invalid = context.rollout.for_pool(&pool.meta).err().as_ref().map(notices::invalid_rollout);
    if !context.write_nodes {
        return summary;
    }

    let settings = context.rollout.in_force(&pool.meta);
    let (mut synced, mut waiting, mut last_batch) = (0, Vec::new(), None);
    for node in members {
        let name = node.meta.name.as_str();
        let state = member_state(context, pool, &template, settings, node);
        if state == MemberState::Waiting {
            let is_started = api::is_draining(node) || context.progress.is_in_batch(pool, name);
            waiting.push(WaitingNode { name, is_started });
        } else if settings.is_staged() {
            let last = RecordExtras::from_meta(&node.meta).ok().and_then(|extras| extras.rollout);
            last_batch = last_batch.max(last.map(|last| last.time));
        }

        if state == MemberState::Synced {
            synced += 1;
        } else if let Some(problem) = context.progress.problem(node, Some(pool))
            && summary.problem.as_ref().is_none_or(|(_, gravest)| problem.is_refusal && !gravest.is_refusal)
        {
            summary.problem = Some((name.to_owned(), problem));
        }
    }
    summary.synced = Some(synced);
    summary.step = rollout::next_step(settings, members.len(), &waiting, last_batch, Timestamp::now());
    summary
}

/// Reads a member's state from the Node. A large pool is counted every second while it changes, so
/// the two common cases are answered without planning.
fn member_state(context: &Context, pool: &Pool, template: &Template, settings: Settings, node: &Node) -> MemberState {
    let (progress, name) = (&context.progress, &node.meta.name);
    let is_known_synced = progress.synced_to(name) == Some(progress.revision(node, Some(pool), Stage::Immediate));
    if is_known_synced && progress.problem(node, Some(pool)).is_none() {
        return MemberState::Synced;
    }
    let is_governed = settings.is_staged() && !context.membership.is_joining(name);
    if !is_governed && Record::from_meta(&node.meta).is_ok_and(|record| record.labels != template.attributes.labels) {
        return MemberState::Behind;
    }

    let Ok(attributes) = Attributes::of(node) else { return MemberState::Behind };
    if is_governed && !plan::staged_taints(&attributes, template).is_empty() {
        MemberState::Waiting
    } else if plan::plan(&attributes, Some(template)).is_empty() {
        MemberState::Synced
    } else {
        MemberState::Behind
    }
}

/// Lets the Nodes of the current batch go ahead, and returns when the next batch is due.
fn advance_rollout(context: &Context, pool: &Pool, summary: &Summary, members: usize) -> Next {
    let progress = &context.progress;
    let Step::Batch(batch) = &summary.step else {
        progress.end_batch(&pool.meta.name);
        return if let Step::Wait(wait) = summary.step { Next::After(wait) } else { Next::OnChange };
    };
    if batch.iter().any(|node| !progress.is_in_batch(pool, node)) {
        progress.set_batch(pool, batch.iter().cloned().collect());
        for node in batch {
            context.node_queue.add(Key::cluster(node));
        }
        let notice = notices::batch_started(batch.len(), members - summary.synced.unwrap_or_default());
        context.pool_events.publish(context.caches.pools.reference(&pool.meta), notice);
    }
    Next::OnChange
}

/// Writes the status and the type label. The status goes first, as traffic may be routed by it. An
/// invalid spec does not stop it.
async fn write(context: &Context, pool: &Pool, members: &[Arc<Node>], summary: &Summary) -> Result<(), ApiError> {
    let pools = &context.caches.pools;
    let mut seen = pool.meta.clone();
    let wanted = status::of_pool(pool, &pools.resource().version, members, summary, Timestamp::now());
    if wanted != pool.status {
        seen = pools.patch_status(&seen, json!(wanted)).await?;
    }
    if let Some(value) = status::type_label_to_set(pool) {
        pools.patch(&seen, json!({ "metadata": { "labels": { TYPE_LABEL: value } } })).await?;
    }
    Ok(())
}
