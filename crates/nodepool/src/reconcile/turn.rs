//! One Node's way through a rollout: whether it may go ahead, and its drain.

use std::time::Duration;

use jiff::Timestamp;
use reconcile_core::{ApiError, Failure, Key, Next, Outcome};

use super::{confirm, context::Context};
use crate::{
    api::{self, Node, SKIP_ANNOTATION},
    drain,
    last_turn::{Blocker, LastTurn},
    notices,
    plan::{Need, Transition},
    rollout::Settings,
    status::Problem,
};

/// The wait after a round of evictions, before the Node's pods are listed again.
const DRAIN_RECHECK: Duration = Duration::from_secs(1);
/// The wait before a refused eviction is tried again. `kubectl drain` waits as long.
const DRAIN_RETRY: Duration = Duration::from_secs(5);

/// How a Node comes to be in its pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// It has just registered, and was in no pool.
    Starting,
    /// It enters an existing pool in another way.
    Entering,
    /// It has been in the pool, or is leaving.
    Member,
}

/// What becomes of a Node in this pass.
pub(super) struct Step {
    /// Whether it keeps its old labels and taints.
    pub(super) is_held: bool,
    pub(super) last_turn: Option<LastTurn>,
    pub(super) problem: Option<Problem>,
    /// When to look again, once the step is written.
    pub(super) outcome: Outcome,
}

/// All that decides the next step of a Node.
pub(super) struct Decision<'a> {
    pub(super) context: &'a Context,
    pub(super) node: &'a Node,
    /// The name of the pool whose settings govern the Node.
    pub(super) pool: &'a str,
    pub(super) transition: &'a Transition,
    /// The Node's note of a rollout that has not ended.
    pub(super) last_turn: Option<LastTurn>,
}

impl Step {
    fn finish(last_turn: Option<LastTurn>) -> Self {
        Self { is_held: false, last_turn, problem: None, outcome: Ok(Next::OnChange) }
    }

    fn hold(last_turn: Option<LastTurn>) -> Self {
        Self { is_held: true, ..Self::finish(last_turn) }
    }
}

impl Decision<'_> {
    /// Applies the rollout rule, and advances the Node's drain if it has one.
    pub(super) async fn step(&self, entry: Entry) -> Result<Step, Failure> {
        let Self { context, node, transition, .. } = *self;
        let need = transition.need(self.last_turn.as_ref());
        if need == Need::Nothing || entry == Entry::Starting {
            return Ok(Step::finish(self.opened().map(|it| it.after(&[]))));
        }
        let pool = context.caches.pools.get(&Key::cluster(self.pool));
        let settings = context.config.settings(pool.as_deref());
        let may_have_turn = !settings.paused && !api::is_switched_on(&node.meta, SKIP_ANNOTATION);
        let has_turn = may_have_turn && context.turns.has_turn(self.pool, &node.meta.name);
        // Without the right to list pods, a Node that enters waits for its turn.
        let is_idle = async || {
            drain::list(&context.client, &node.meta.name).await.is_ok_and(|pods| !pods.iter().any(drain::is_ordinary))
        };
        let enters_idle = entry == Entry::Entering && is_idle().await;
        if !(has_turn || enters_idle || need == Need::Undo) {
            return Ok(Step::hold(self.opened()));
        }

        if let Some(pool) = &pool {
            confirm::pool_is_current(context, pool).await?;
        }
        if enters_idle {
            Ok(Step::finish(self.opened().map(|it| it.after(&[]))))
        } else if need == Need::Undo && !(settings.drain && transition.evicts()) {
            Ok(Step::finish(self.opened().map(|it| it.after(&transition.changes))))
        } else if settings.drain && transition.may_remove_pods() {
            Ok(self.drain(&settings).await.unwrap_or_else(|error| self.failed(&settings, error)))
        } else {
            Ok(self.finish_turn(&settings))
        }
    }

    /// The note with which the Node is open.
    fn opened(&self) -> Option<LastTurn> {
        self.last_turn.clone().map(|it| it.opened(Timestamp::now()))
    }

    /// The note, if the Node has been closed for this turn.
    fn closed(&self) -> Option<LastTurn> {
        self.last_turn.clone().filter(|it| it.closed && it.pool == self.pool && api::is_draining(self.node))
    }

    fn finish_turn(&self, settings: &Settings) -> Step {
        // A change that reaches all Nodes at once leaves nothing to pace or undo, and so needs only the one write.
        let needs_note = self.last_turn.is_some() || !settings.batch.is_unlimited();
        let last_turn =
            LastTurn::begin(self.last_turn.clone(), self.pool, Timestamp::now()).after(&self.transition.changes);
        Step::finish(needs_note.then_some(last_turn))
    }

    /// Closes the Node, or makes one round of evictions, or ends the turn if no pod is in the way.
    async fn drain(&self, settings: &Settings) -> Result<Step, ApiError> {
        let client = &self.context.client;
        let pods = drain::list(client, &self.node.meta.name).await?;
        let pods = drain::next_to_go(&pods, &self.transition.changes, Timestamp::now());
        let Some(&first) = pods.first() else { return Ok(self.finish_turn(settings)) };
        let workloads = pods.iter().filter_map(|pod| drain::workload(pod)).map(str::to_owned);

        let Some(mut last_turn) = self.closed() else {
            if !drain::is_allowed(client).await? {
                let notice = notices::drain_not_allowed();
                let outcome = Err(Failure::Transient(notice.note.clone()));
                return Ok(Step {
                    problem: Some(Problem { notice, is_refusal: true }),
                    outcome,
                    ..Step::hold(self.opened())
                });
            }
            // The write that closes the Node sets off the next pass, which evicts.
            let mut last_turn = LastTurn::begin(self.last_turn.clone(), self.pool, Timestamp::now());
            last_turn.closed = true;
            last_turn.workloads.extend(workloads);
            return Ok(Step::hold(Some(last_turn)));
        };
        last_turn.workloads.extend(workloads);
        let refused = drain::evict_all(client, &self.node.meta, &pods, last_turn.time).await?;
        let (problem, wait) = match &refused {
            Some(blocker) => {
                (Some(Problem { notice: notices::drain_blocked(&blocker.cause), is_refusal: false }), DRAIN_RETRY)
            }
            None => (None, DRAIN_RECHECK),
        };
        let blocker = refused.unwrap_or_else(|| drain::shutting_down(first));
        Ok(Self::go_on(settings, last_turn, blocker, problem, wait))
    }

    /// A closed Node is retried at the drain's own pace, so that the timeout also ends a drain that keeps failing.
    fn failed(&self, settings: &Settings, error: ApiError) -> Step {
        let problem = Some(Problem::of_request(notices::drain_failed(&error), &error));
        let Some(last_turn) = self.closed() else {
            return Step { problem, outcome: Err(error.into()), ..Step::hold(self.opened()) };
        };
        let blocker = Blocker { pod: String::new(), cause: error.to_string() };
        Self::go_on(settings, last_turn, blocker, problem, DRAIN_RETRY)
    }

    /// Keeps the Node closed for another `wait`, or opens it if the drain has timed out.
    fn go_on(
        settings: &Settings,
        mut last_turn: LastTurn,
        blocker: Blocker,
        problem: Option<Problem>,
        wait: Duration,
    ) -> Step {
        let now = Timestamp::now();
        if settings.has_timed_out(last_turn.time, now) {
            last_turn.blocked = Some(blocker);
            return Step::hold(Some(last_turn.opened(now)));
        }
        Step { problem, outcome: Ok(Next::After(wait)), ..Step::hold(Some(last_turn)) }
    }
}
