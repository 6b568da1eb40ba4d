//! Brings one Node in line with its pool.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use reconcile_core::{ApiError, Failure, Key, Meta, Next, Outcome, runtime::Notice};
use tracing::info;

use super::{confirm, context::Context};
use crate::{
    api::{self, Node, Pool},
    attributes::{Attributes, Change},
    drain::{self, Drain},
    notices,
    plan::{self, Plan, Stage},
    queues::STATUS_BATCH,
    status::Problem,
    template::Template,
};

/// The wait after a round of evictions, before the Node's pods are listed again.
const DRAIN_RECHECK: Duration = Duration::from_secs(1);
/// The wait before a refused eviction is tried again. `kubectl drain` waits as long.
const DRAIN_RETRY: Duration = Duration::from_secs(5);

pub(crate) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { caches, progress, contests, node_events, .. } = &*context;
    let Some(node) = caches.nodes.get(&key) else {
        progress.forget(&key.name);
        contests.forget(&key);
        node_events.forget(&key);
        return Ok(Next::OnChange);
    };
    let name = api::pool_name(&node);
    let pool = name.and_then(|name| caches.pools.get(&Key::cluster(name)));

    let mut pass = Pass { context: &context, node: &node, pool: pool.as_deref(), warnings: Vec::new(), problem: None };
    if let (Some(from), Some(to)) = (progress.replace_pool(&key.name, name), name)
        && *from != *to
    {
        node_events.publish(caches.nodes.reference(&node.meta), notices::moved(&key.name, &from, to));
    }
    if let Some(name) = name
        && pool.is_none()
    {
        pass.warnings.push(notices::pool_not_found(name));
    }

    let state = || (progress.synced_to(&key.name), progress.problem(&node, pool.as_deref()));
    let before = state();
    let outcome = if context.write_nodes { pass.sync().await } else { Ok(Next::OnChange) };

    // Warnings that rest on an outdated read may be wrong, so the next pass reports instead.
    if !matches!(outcome, Err(Failure::Stale(_))) {
        let Pass { mut warnings, problem, .. } = pass;
        progress.set_problem(&node, pool.as_deref(), problem);
        warnings.extend(contests.contested(&key, Instant::now()).keys().map(|key| notices::contested(key)));
        node_events.report(&caches.nodes.reference(&node.meta), warnings);
    }
    if let Some(pool) = &pool
        && state() != before
    {
        context.pool_queue.add_after(pool.meta.key(), STATUS_BATCH);
    }
    outcome
}

/// One reconcile of one Node, with what it has found to report.
struct Pass<'a> {
    context: &'a Context,
    node: &'a Node,
    pool: Option<&'a Pool>,
    warnings: Vec<Notice>,
    /// What keeps the Node from being synced, for its pool's status.
    problem: Option<Problem>,
}

impl Pass<'_> {
    async fn sync(&mut self) -> Outcome {
        // The cause is reported on the pool. Applying the valid part could drop a taint over a typo.
        let Ok(template) = self.pool.map(Template::of).transpose() else {
            return Ok(Next::OnChange);
        };
        let attributes = Attributes::of(self.node)?;
        let (stage, drain_outcome) = match self.pool.zip(template.as_ref()) {
            Some((pool, template)) => self.stage(pool, template, &attributes).await,
            None => (Stage::Immediate, Ok(Next::OnChange)),
        };
        let pause = self.apply(attributes, template.as_ref(), stage).await?;
        match (drain_outcome?, pause) {
            (Next::OnChange, Some(pause)) => Ok(Next::After(pause)),
            (next, _) => Ok(next),
        }
    }

    /// How far the Node may go in its pool's rollout. A drain is advanced here, and its outcome returned.
    async fn stage(&mut self, pool: &Pool, template: &Template, attributes: &Attributes) -> (Stage, Outcome) {
        let Context { rollout, membership, progress, .. } = self.context;
        let (name, settings) = (&self.node.meta.name, rollout.in_force(&pool.meta));
        let is_governed = settings.is_staged() && !membership.is_joining(name);
        let taints = if is_governed { plan::staged_taints(attributes, template) } else { Vec::new() };
        let is_draining = api::is_draining(self.node);

        let stage = if taints.is_empty() {
            Stage::Immediate
        } else if settings.paused || !(is_draining || progress.is_in_batch(pool, name)) {
            Stage::Hold
        } else if !settings.drain {
            Stage::Apply(Timestamp::now())
        } else if !is_draining {
            // The write of the draining taint sets off the next pass, which evicts.
            Stage::Drain
        } else {
            match self.drain(pool, &taints).await {
                Ok(None) => Stage::Apply(Timestamp::now()),
                Ok(Some(wait)) => return (Stage::Drain, Ok(Next::After(wait))),
                Err(failure) => return (Stage::Drain, Err(failure)),
            }
        };
        (stage, Ok(Next::OnChange))
    }

    /// Makes one round of evictions. Returns the wait until the next, unless the Node is drained.
    async fn drain(&mut self, pool: &Pool, taints: &[api::Taint]) -> Result<Option<Duration>, Failure> {
        confirm::pool_is_current(self.context, pool).await?;
        match drain::evict_pods(&self.context.client, &self.node.meta.name, taints).await {
            Ok(Drain::Done) => Ok(None),
            Ok(Drain::Evicted) => Ok(Some(DRAIN_RECHECK)),
            Ok(Drain::Blocked(cause)) => {
                self.report(notices::drain_blocked(&cause), false);
                Ok(Some(DRAIN_RETRY))
            }
            Err(error) => {
                self.report(notices::drain_failed(&error), is_refusal(&error));
                Err(error.into())
            }
        }
    }

    /// Plans and writes. Returns the time until a deferred repair is due, if there is one.
    async fn apply(
        &mut self,
        mut attributes: Attributes,
        template: Option<&Template>,
        stage: Stage,
    ) -> Result<Option<Duration>, Failure> {
        let (progress, meta) = (&self.context.progress, &self.node.meta);
        let revision = progress.revision(self.node, self.pool, stage);
        let is_repair = progress.synced_to(&meta.name) == Some(revision);
        if !is_repair {
            // The coming write may be applied without a reply, so the old revision no longer holds.
            progress.set_synced_to(&meta.name, None);
        }

        let plan = plan::plan_stage(&attributes, template, stage, is_repair);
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
        let Some(name) = api::pool_name(self.node) else { return Ok(()) };
        if plan.is_empty() {
            return Ok(());
        }
        let Some(pool) = self.pool else { return confirm::pool_is_absent(self.context, name).await };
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
            Err(error) => self.report(notices::update_failed(error), is_refusal(error)),
        }
        written.map(Some)
    }

    fn report(&mut self, notice: Notice, is_refusal: bool) {
        self.warnings.push(notice.clone());
        self.problem = Some(Problem { notice, is_refusal });
    }
}

/// Whether RBAC, validation or admission said no, which a retry does not change.
fn is_refusal(error: &ApiError) -> bool {
    error.code().is_some_and(|code| matches!(code.as_u16(), 400 | 403 | 413 | 422))
}
