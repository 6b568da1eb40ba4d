//! The `explain` subcommand: where each of a Node's attributes came from, and what the Node waits for.

use anyhow::{Context, bail};
use jiff::Timestamp;
use reconcile_core::{cli::print, condition};

use super::snapshot::Snapshot;
use crate::{
    api::{self, DRAINING_TAINT, HOST_NETWORK_KEY, Node, SKIP_ANNOTATION},
    attributes::{AttributeId, AttributeValue, Attributes},
    config::Config,
    plan::{self, Known, Need, Target},
    record::{self, Record, RecordExtras, Stored},
    rollout::Wait,
    template::Template,
};

pub(crate) fn run(snapshot: &Snapshot, config: &Config, name: &str) -> anyhow::Result<()> {
    let Some(node) = snapshot.nodes.iter().find(|node| node.meta.name == name) else {
        bail!("there is no Node {name}");
    };
    let attributes = Attributes::of(node).map_err(Clone::clone).with_context(|| format!("Node {name}"))?;
    let template = snapshot.pool_of(node).map(|pool| Template::of(pool, &config.reserved));
    let heading = match (api::pool_name(node), &template) {
        (None, _) => "is in no pool".to_owned(),
        (Some(pool), None) => format!("names the NodePool {pool}, which was not found, and keeps what it has"),
        (Some(pool), Some(Err(error))) => format!("is in NodePool {pool}, which is invalid: {error}"),
        (Some(pool), Some(Ok(_))) => format!("is in NodePool {pool}"),
    };
    print(&format!("Node {name} {heading}.\n"))?;
    let template = template.and_then(Result::ok);
    lines(&attributes, api::pool_name(node), template.as_ref())
        .iter()
        .try_for_each(|line| print(&format!("  {line}\n")))?;

    let is_frozen = api::pool_name(node).is_some() && template.is_none();
    let transition = Target::new(&attributes, template.as_ref(), Known::default()).transition();
    if !is_frozen && (transition.need(record::last_turn(&node.meta).as_ref()) == Need::Turn || api::is_draining(node)) {
        print(&format!("{}.\n", wait(snapshot, config, node, transition.lifts_taint())))?;
    }
    Ok(())
}

/// What a Node that needs a turn waits for. What only the controller knows comes from the pool's condition.
fn wait(snapshot: &Snapshot, config: &Config, node: &Node, lifts_taint: bool) -> String {
    let name = api::pool_name(node).map(str::to_owned).or_else(|| record::former_pool(&node.meta)).unwrap_or_default();
    let pool = snapshot.pools.get(&name).map(AsRef::as_ref);
    let (settings, last_turn) = (config.settings(pool), record::last_turn(&node.meta).unwrap_or_default());
    let current = pool.filter(|pool| pool.status.observed_generation.is_none_or(|seen| seen == pool.meta.generation));
    let ready = current
        .and_then(|pool| condition::find(&pool.status.conditions, "Ready"))
        .filter(|ready| ready.status == "False");
    let report = ready.map(|ready| format!(". NodePool {name} reports: {}", ready.message)).unwrap_or_default();

    if api::is_switched_on(&node.meta, SKIP_ANNOTATION) {
        format!("It gets no turn while it has the annotation {SKIP_ANNOTATION}")
    } else if api::is_draining(node) {
        format!("It is closed, and waits for its pods to go{report}")
    } else if let Some(blocker) = last_turn.blocked {
        format!("Its drain timed out at {:.0}, and is tried again after the others: {}", last_turn.time, blocker.cause)
    } else if settings.paused {
        format!("It waits for its turn, and {}", Wait::Paused)
    } else if !lifts_taint && !settings.window.is_open(Timestamp::now()) {
        format!("It waits for its turn, and {}", Wait::Window(settings.window.to_string()))
    } else {
        format!("It waits for its turn, {settings}{report}")
    }
}

/// One line for each attribute that a pool has set on the Node, or has yet to set.
fn lines(node: &Attributes, pool: Option<&str>, template: Option<&Template>) -> Vec<String> {
    let (record, extras) = (Record::read(node), RecordExtras::read(node));
    let mut lines: Vec<_> =
        [record.as_ref().err(), extras.as_ref().err()].into_iter().flatten().map(ToString::to_string).collect();
    let (mut record, extras) = (record.unwrap_or_default(), extras.unwrap_or_default());
    let mut wanted = template.map(|template| template.attributes.clone());
    if extras.host_network {
        for attributes in wanted.iter_mut().chain([&mut record]) {
            attributes.labels.insert(HOST_NETWORK_KEY.to_owned(), "true".to_owned());
        }
    }
    let owner = pool.map_or("its former NodePool".to_owned(), |pool| format!("NodePool {pool}"));
    let mut say = |id: &AttributeId, value: &AttributeValue, text: String| {
        lines.push(format!("{} {id}={}: {text}", id.kind(), value.value));
    };

    for (id, value) in record.entries() {
        let is_outdated = wanted.as_ref().is_some_and(|wanted| !wanted.holds(&id, &value));
        let source = if is_outdated { "an earlier spec or pool" } else { &owner };
        let is_set_once =
            extras.set_once.iter().any(|noted| id.taint_key().is_some_and(|key| noted.keys.contains(key)));
        let state = match (node.get(&id), extras.earlier.get(&id)) {
            (None, _) if is_set_once => "it is set once, and only a Node that starts gets it".to_owned(),
            (None, _) => "another writer has removed it".to_owned(),
            (Some(now), _) if now.value != value.value => format!("another writer has changed it to {:?}", now.value),
            (Some(_), None) => "it replaced nothing".to_owned(),
            (Some(_), Some(earlier)) if earlier.value == value.value => "the Node had it before".to_owned(),
            (Some(_), Some(earlier)) => format!("it replaced {:?}", earlier.value),
        };
        say(&id, &value, format!("set by {source}; {state}"));
    }
    for taint in node.taints.iter().filter(|taint| taint.key == DRAINING_TAINT) {
        say(
            &AttributeId::of_taint(taint),
            &AttributeValue::of_taint(taint),
            format!("set by {owner} while the Node is drained"),
        );
    }
    let pending = template.map(|template| plan::plan(node, Some(template)).changes).unwrap_or_default();
    for change in pending {
        if let Some(value) = &change.to
            && wanted.as_ref().is_some_and(|wanted| wanted.holds(&change.id, value))
            && !record.holds(&change.id, value)
        {
            say(&change.id, value, format!("wanted by {owner}, and not set yet"));
        }
    }
    lines
}
