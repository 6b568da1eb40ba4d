//! Brings one Node in line with its pool.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use reconcile_core::{ApiError, Failure, Key, Meta, Next, Outcome, runtime::Notice};
use tracing::info;

use super::{
    confirm,
    context::Context,
    turn::{Decision, Entry, Step},
};
use crate::{
    api::{self, NO_POOL, Node, Pool},
    attributes::{Attributes, Change},
    membership::Move,
    notices,
    plan::{self, Known, Plan, Target},
    progress::Revision,
    queues::STATUS_BATCH,
    record,
    status::Problem,
    template::Template,
};

pub(crate) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { caches, membership, progress, contests, node_events, .. } = &*context;
    let Some(node) = caches.nodes.get(&key) else {
        progress.forget(&key.name);
        contests.forget(&key);
        node_events.forget(&key);
        return Ok(Next::OnChange);
    };
    let (name, moved, governing) = (api::pool_name(&node), membership.move_of(&node), membership.governing_pool(&node));
    let pool = name.and_then(|name| caches.pools.get(&Key::cluster(name)));

    let mut pass = Pass { context: &context, node: &node, pool: pool.as_deref(), warnings: Vec::new(), problem: None };
    if let Some(Move { from: Some(from), to: Some(to), .. }) = &moved {
        pass.warnings.push(notices::moved(&key.name, from, to));
    }
    pass.warnings.extend(name.filter(|_| pool.is_none()).map(notices::pool_not_found));

    let state = || (progress.synced_to(&key.name), progress.problem(&node, pool.as_deref()));
    let before = state();
    let outcome =
        if context.config.write_nodes { pass.sync(moved.as_ref(), &governing).await } else { Ok(Next::OnChange) };
    if let (Some(moved), Ok(_)) = (&moved, &outcome) {
        membership.settle(&key.name, moved);
    }

    // Warnings that rest on an outdated read may be wrong, so the next pass reports instead.
    if !matches!(outcome, Err(Failure::Stale(_))) {
        let Pass { mut warnings, problem, .. } = pass;
        progress.set_problem(&node, pool.as_deref(), problem);
        warnings.extend(contests.contested(&key, Instant::now()).keys().map(|key| notices::contested(key)));
        node_events.report(&caches.nodes.reference(&node.meta), warnings);
    }
    if (name.is_some() || api::is_marked(&node)) && (moved.is_some() || state() != before) {
        context.pool_queue.add_after(Key::cluster(governing), STATUS_BATCH);
    }
    outcome
}

/// One reconcile of one Node, with what it has found to report.
struct Pass<'a> {
    context: &'a Context,
    node: &'a Node,
    /// The pool that the Node names, if it exists.
    pool: Option<&'a Pool>,
    warnings: Vec<Notice>,
    /// What keeps the Node from being synced, for its pool's status.
    problem: Option<Problem>,
}

impl Pass<'_> {
    /// `governing` names the pool whose settings pace the Node.
    async fn sync(&mut self, moved: Option<&Move>, governing: &str) -> Outcome {
        let Self { context, node, pool, .. } = *self;
        let (mut attributes, now) = (Attributes::of(node)?, Timestamp::now());
        let stored = record::last_turn(&node.meta);
        let was_synced = context.progress.synced_to(&node.meta.name)
            == Some(context.progress.revision(node, pool, false, stored.as_ref()));
        let last_turn = stored.filter(|_| !context.turns.has_ended(&node.meta.name));

        let template = match (api::pool_name(node), pool.map(|pool| Template::of(pool, &context.config.reserved))) {
            (None, _) => None,
            (Some(_), Some(Ok(template))) => Some(template),
            // The cause is reported elsewhere. Neither a typo nor a prune may take anything from the Node.
            (Some(_), _) => {
                let last_turn = last_turn.filter(|_| pool.is_some()).map(|it| it.opened(now));
                context.progress.set_synced_to(&node.meta.name, None);
                let changes = plan::freeze(&attributes, last_turn).changes;
                self.write(&node.meta, &mut attributes, &changes).await?;
                return Ok(Next::OnChange);
            }
        };
        let entry = match moved.zip(template.as_ref()) {
            Some((moved, template)) if moved.is_start(node, template, now) => Entry::Starting,
            Some((moved, _)) if moved.enters => Entry::Entering,
            _ => Entry::Member,
        };
        let target =
            Target::new(&attributes, template.as_ref(), Known { is_starting: entry == Entry::Starting, was_synced });
        let decision = Decision { context, node, pool: governing, transition: &target.transition(), last_turn };
        let Step { is_held, last_turn, problem, outcome } = decision.step(entry).await?;
        self.warnings.extend(last_turn.iter().flat_map(|it| &it.blocked).map(notices::drain_timed_out));
        if let Some(problem) = problem {
            self.report(problem);
        }

        let revision = context.progress.revision(node, pool, is_held, last_turn.as_ref());
        let leaving = Some(governing).filter(|&left| template.is_none() && left != NO_POOL);
        let plan = if is_held { target.hold(last_turn, leaving) } else { target.finish(last_turn) };
        let pause = self.apply(attributes, plan, revision).await?;
        match (outcome?, pause) {
            (Next::OnChange, Some(pause)) => Ok(Next::After(pause)),
            (next, _) => Ok(next),
        }
    }

    /// Writes `plan`. Returns the time until a deferred repair is due, if there is one.
    async fn apply(
        &mut self,
        mut attributes: Attributes,
        plan: Plan,
        revision: Revision,
    ) -> Result<Option<Duration>, Failure> {
        let (progress, meta) = (&self.context.progress, &self.node.meta);
        let is_repair = progress.synced_to(&meta.name) == Some(revision);
        if !is_repair {
            // The coming write may be applied without a reply, so the old revision no longer holds.
            progress.set_synced_to(&meta.name, None);
        }

        self.confirm(&plan).await?;
        self.warnings.extend(notices::plan_warnings(&plan));
        let Plan { mut changes, second_patch, .. } = plan;
        let pause = if is_repair { self.defer_contested(&mut changes) } else { None };

        let written = self.write(meta, &mut attributes, &changes).await?;
        if is_repair {
            self.count_repairs(&changes);
        }
        progress.set_synced_to(&meta.name, Some(revision));
        self.write(written.as_ref().unwrap_or(meta), &mut attributes, &second_patch).await?;
        Ok(pause)
    }

    /// Fails unless the cached pool can be trusted for this plan. The graver the plan, the surer the check.
    async fn confirm(&self, plan: &Plan) -> Result<(), Failure> {
        let Some(pool) = self.pool.filter(|_| !plan.is_empty()) else { return Ok(()) };
        confirm::watch_is_running(self.context)?;
        if plan.changes.iter().any(Change::evicts) {
            confirm::pool_is_current(self.context, pool).await?;
        }
        Ok(())
    }

    /// Takes out the repairs that are not due yet, and returns the time until the first is.
    fn defer_contested(&mut self, changes: &mut Vec<Change>) -> Option<Duration> {
        let mut pauses = self.context.contests.contested(&self.node.meta.key(), Instant::now());
        pauses.retain(|key, left| !left.is_zero() && changes.iter().any(|change| change.id.to_string() == *key));
        changes.retain(|change| !pauses.contains_key(&change.id.to_string()));

        let (key, &pause) = pauses.iter().min_by_key(|&(_, left)| left)?;
        self.problem = Some(Problem { notice: notices::contested(key), is_refusal: false });
        Some(pause)
    }

    fn count_repairs(&self, changes: &[Change]) {
        // A label and an annotation can share a key.
        for key in changes.iter().map(|change| change.id.to_string()).collect::<BTreeSet<_>>() {
            self.context.contests.repaired(&self.node.meta.key(), &key, Instant::now());
            self.context.repairs.inc();
        }
    }

    /// Patches the Node if there are `changes`, and then returns its new metadata.
    async fn write(
        &mut self,
        seen: &Meta,
        node: &mut Attributes,
        changes: &[Change],
    ) -> Result<Option<Meta>, ApiError> {
        if changes.is_empty() {
            return Ok(None);
        }
        let written = self.context.caches.nodes.patch(seen, node.apply(changes)).await;
        match &written {
            Ok(_) => {
                let keys: Vec<_> = changes.iter().map(|change| change.id.to_string()).collect();
                info!(keys = keys.join(", "), "updated Node");
            }
            Err(error) => self.report(Problem::of_request(notices::update_failed(error), error)),
        }
        written.map(Some)
    }

    fn report(&mut self, problem: Problem) {
        self.warnings.push(problem.notice.clone());
        self.problem = Some(problem);
    }
}
