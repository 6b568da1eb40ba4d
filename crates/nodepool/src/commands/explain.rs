//! The `explain` subcommand: where each of a Node's attributes came from.

use anyhow::{anyhow, bail};
use reconcile_core::cli::print;

use super::snapshot::Snapshot;
use crate::{
    api::{self, HOST_NETWORK_KEY, Taint},
    attributes::{AttributeId, AttributeValue, Attributes},
    plan,
    record::{Record, RecordExtras, Stored},
    template::Template,
};

pub(crate) fn run(snapshot: &Snapshot, name: &str) -> anyhow::Result<()> {
    let Some(node) = snapshot.nodes.iter().find(|node| node.meta.name == name) else {
        bail!("there is no Node {name}");
    };
    let attributes = Attributes::of(node).map_err(|error| anyhow!("Node {name}: {error}"))?;
    let template = snapshot.pool_of(node).map(Template::of);
    let heading = match (api::pool_name(node), &template) {
        (None, _) => "is in no pool".to_owned(),
        (Some(pool), None) => format!("names the NodePool {pool}, which was not found"),
        (Some(pool), Some(Err(error))) => format!("is in NodePool {pool}, which is invalid: {error}"),
        (Some(pool), Some(Ok(_))) => format!("is in NodePool {pool}"),
    };
    print(&format!("Node {name} {heading}.\n"))?;
    let lines = lines(&attributes, api::pool_name(node), template.and_then(Result::ok).as_ref());
    lines.iter().try_for_each(|line| print(&format!("  {line}\n")))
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
            (None, _) if is_set_once => "it is set once, and has been removed".to_owned(),
            (None, _) => "another writer has removed it".to_owned(),
            (Some(now), _) if now.value != value.value => format!("another writer has changed it to {:?}", now.value),
            (Some(_), None) => "it replaced nothing".to_owned(),
            (Some(_), Some(earlier)) if earlier.value == value.value => "the Node had it before".to_owned(),
            (Some(_), Some(earlier)) => format!("it replaced {:?}", earlier.value),
        };
        say(&id, &value, format!("set by {source}; {state}"));
    }
    if node.has_taint(&Taint::draining()) {
        let text = format!("set by {owner} while the Node is drained");
        say(&AttributeId::of_taint(&Taint::draining()), &AttributeValue::new(""), text);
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
