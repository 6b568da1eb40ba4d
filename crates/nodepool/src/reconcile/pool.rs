//! Keeps one pool's status and type label, and advances its rollout.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use reconcile_core::{ApiError, Key, Next, Outcome};
use serde_json::json;

use super::{context::Context, rollout::Rollout, survey::Surveyed};
use crate::{
    api::{self, Pool, TYPE_LABEL},
    notices,
    progress::Standing,
    rollout::Wait,
    status::{self, Problem, Summary},
    template::Template,
};

/// How often a rollout looks at what wakes no watch of its own: other pools' turns, Pending pods and the clock.
const POLL: Duration = Duration::from_secs(1);
const PENDING_POLL: Duration = Duration::from_secs(5);
const WINDOW_POLL: Duration = Duration::from_secs(20);

pub(crate) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { config, caches, turns, pool_events, .. } = &*context;
    let pool = caches.pools.get(&key);
    let (pool, name) = (pool.as_deref(), key.name.as_str());
    let (template, settings) = (pool.map(|pool| Template::of(pool, &config.reserved)), config.settings(pool));

    let (survey, wait) = if config.write_nodes {
        let template = template.as_ref().and_then(|checked| checked.as_ref().ok());
        Rollout { context: &context, name, pool, template, settings: &settings }.advance().await
    } else {
        (Vec::new(), Ok(None))
    };
    let Some(pool) = pool else {
        pool_events.forget(&key);
        return Ok(wait?.as_ref().and_then(recheck).map_or(Next::OnChange, Next::After));
    };

    let now = Timestamp::now();
    let mut summary = summarize(&context, pool, &survey, &wait);
    summary.recent_turns = turns.recent(name, &settings, now);
    summary.invalid = match &template {
        Some(Err(error)) => Some(notices::invalid_spec(error)),
        _ => config.rollout.for_pool(&pool.meta).err().as_ref().map(notices::invalid_rollout),
    };
    let written = write(&context, pool, &summary).await;
    let mut warnings = notices::pool_warnings(pool, config);
    if let Err(error) = &written
        && !error.is_stale()
    {
        warnings.push(notices::update_failed(error));
    }
    pool_events.report(&caches.pools.reference(&pool.meta), warnings);
    written?;

    let expiries = summary.recent_turns.iter().filter_map(|turn| settings.interval_left(turn.time, now));
    Ok(wait?.as_ref().and_then(recheck).into_iter().chain(expiries.max()).min().map_or(Next::OnChange, Next::After))
}

/// When a wait may be over without any change of the pool or its Nodes.
fn recheck(wait: &Wait) -> Option<Duration> {
    match wait {
        Wait::Paused => None,
        Wait::Window(_) => Some(WINDOW_POLL),
        Wait::Pending(_) => Some(PENDING_POLL),
        Wait::Turns | Wait::SharedBudget => Some(POLL),
        Wait::Interval(left) | Wait::Retry(left) => Some(*left),
    }
}

fn summarize(context: &Context, pool: &Pool, survey: &[Surveyed], wait: &Result<Option<Wait>, ApiError>) -> Summary {
    let members_that_are =
        |standing| survey.iter().filter(|node| node.is_member() && node.standing == standing).count();
    let unsynced = || survey.iter().filter(|node| node.standing != Standing::Synced);
    let problems = unsynced().filter_map(|Surveyed { node, standing, timed_out, .. }| {
        let timed_out = timed_out.as_ref().filter(|_| *standing != Standing::Skipped);
        let timed_out =
            timed_out.map(|(_, blocker)| Problem { notice: notices::drain_timed_out(blocker), is_refusal: false });
        let current = context.progress.problem(node, api::pool_name(node).and(Some(pool)));
        let problem = current.into_iter().chain(timed_out).max_by_key(|problem| problem.is_refusal)?;
        Some(problem.on_node(&node.meta.name))
    });
    let failure = wait.as_ref().err().map(|error| Problem::of_request(notices::drain_failed(error), error));
    Summary {
        synced: context.config.write_nodes.then(|| members_that_are(Standing::Synced)),
        skipped: members_that_are(Standing::Skipped),
        leaving: unsynced().filter(|node| !node.is_member() && node.standing != Standing::Skipped).count(),
        problem: problems.chain(failure).min_by_key(|problem| !problem.is_refusal),
        wait: wait.clone().ok().flatten(),
        ..Summary::default()
    }
}

/// Writes the status and the type label. The status goes first, as traffic may be routed by it. An
/// invalid spec does not stop it.
async fn write(context: &Context, pool: &Pool, summary: &Summary) -> Result<(), ApiError> {
    let (pools, members) = (&context.caches.pools, context.caches.members.get(&pool.meta.name));
    let mut seen = pool.meta.clone();
    let wanted = status::of_pool(pool, &pools.resource().version, &members, summary, Timestamp::now());
    if wanted != pool.status {
        seen = pools.patch_status(&seen, json!(wanted)).await?;
    }
    if let Some(value) = status::type_label_to_set(pool) {
        pools.patch(&seen, json!({ "metadata": { "labels": { TYPE_LABEL: value } } })).await?;
    }
    Ok(())
}
