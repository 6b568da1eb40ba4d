//! Advances one pool's rollout: it gives waiting Nodes their turns, and ends the rollout when none is left.

use std::collections::HashSet;

use jiff::Timestamp;
use reconcile_core::{ApiError, Key};

use super::{
    context::Context,
    survey::{self, Surveyed},
};
use crate::{
    api::{self, NO_POOL, Pool},
    drain, notices,
    progress::Standing,
    rollout::{PendingPods, Settings, Wait},
    template::Template,
    turns::{Answer, Request},
};

/// The rollout that one pool's settings govern. The pool need not exist, since Nodes may be leaving a deleted one.
pub(super) struct Rollout<'a> {
    pub(super) context: &'a Context,
    pub(super) name: &'a str,
    pub(super) pool: Option<&'a Pool>,
    /// The pool's checked spec, unless it is invalid.
    pub(super) template: Option<&'a Template>,
    pub(super) settings: &'a Settings,
}

impl Rollout<'_> {
    /// Returns the Nodes as they were found, and what the rollout waits for unless it has ended.
    pub(super) async fn advance(&self) -> (Vec<Surveyed>, Result<Option<Wait>, ApiError>) {
        let mut pending = None;
        loop {
            // Counting pods takes time, so the Nodes are surveyed again afterwards.
            let survey = survey::take(self.context, self.name, self.pool.zip(self.template));
            let wait = match self.step(&survey, pending.as_ref()) {
                None => None,
                Some(Answer::Wait(wait)) => Some(wait),
                Some(Answer::Granted(nodes)) => {
                    self.start(nodes, &survey);
                    Some(Wait::Turns)
                }
                Some(Answer::CountPending(workloads)) => match drain::pending(&self.context.client, &workloads).await {
                    Ok(found) => {
                        pending = Some(found);
                        continue;
                    }
                    Err(error) => return (survey, Err(error)),
                },
            };
            return (survey, Ok(wait));
        }
    }

    fn step(&self, survey: &[Surveyed], pending: Option<&PendingPods>) -> Option<Answer> {
        let Self { context, name, settings, .. } = *self;
        let (mut waiting, now): (Vec<_>, _) =
            (survey.iter().filter_map(Surveyed::candidate).collect(), Timestamp::now());
        let names: HashSet<_> = waiting.iter().map(|node| node.name).collect();
        context.turns.revoke(name, |node| !settings.paused && names.contains(node), now);
        if waiting.is_empty() {
            return self.end(survey, pending);
        }
        if !settings.drain {
            for node in &mut waiting {
                node.timed_out = None;
            }
        }
        let shared_size = context.turns.shares_budget(name).then(|| self.shared_size());
        Some(
            context
                .turns
                .request(Request { pool: name, settings, size: survey.len(), shared_size, waiting, pending }, now),
        )
    }

    /// Ends the rollout once its last Node is written and the evicted pods run again. Until then it can be undone.
    fn end(&self, survey: &[Surveyed], pending: Option<&PendingPods>) -> Option<Answer> {
        let Self { context, name, settings, .. } = *self;
        // The commit that mends an invalid pool may be the undo.
        if self.pool.is_some() && self.template.is_none() {
            return None;
        }
        let noted = || survey.iter().filter(|node| node.has_note);
        if noted().any(|node| node.standing == Standing::Behind || api::is_draining(&node.node)) {
            return Some(Answer::Wait(Wait::Turns));
        }
        let workloads = context.turns.workloads(name);
        match pending {
            None if settings.drain && !workloads.is_empty() => return Some(Answer::CountPending(workloads)),
            Some(pending) if settings.too_many(pending) => return Some(Answer::Wait(Wait::Pending(pending.clone()))),
            _ => {}
        }
        context.turns.end(name, noted().map(|node| node.node.meta.name.clone()));
        noted().for_each(|node| context.node_queue.add(node.node.meta.key()));
        noted().next().map(|_| Answer::Wait(Wait::Turns))
    }

    fn start(&self, nodes: Vec<String>, survey: &[Surveyed]) {
        let Context { caches, node_queue, pool_events, .. } = self.context;
        if let Some(pool) = self.pool {
            let waiting = survey.iter().filter_map(Surveyed::candidate).count();
            pool_events.publish(caches.pools.reference(&pool.meta), notices::batch_started(&nodes, waiting));
        }
        for node in nodes {
            node_queue.add(Key::cluster(node));
        }
    }

    /// How many Nodes the pools that set no batch have, with those that are leaving them.
    fn shared_size(&self) -> usize {
        let Context { caches, membership, turns, .. } = self.context;
        let sharing = caches.pools.all().into_iter().filter(|pool| turns.shares_budget(&pool.meta.name));
        let members: usize = sharing.map(|pool| caches.members.get(&pool.meta.name).len()).sum();
        let leavers = caches.members.get(NO_POOL);
        members + leavers.iter().filter(|node| turns.shares_budget(&membership.governing_pool(node))).count()
    }
}
