//! The `explain` subcommand: where each of a Node's labels came from.

use anyhow::bail;
use reconcile_core::cli::print;

use super::snapshot::Snapshot;
use crate::{
    api::Node,
    desired::{Assignment, Desired},
    plan,
    record::{Owner, Record},
    status,
};

pub(crate) fn run(Snapshot { config, nodes, warnings, .. }: &Snapshot, name: &str) -> anyhow::Result<()> {
    let Some(node) = nodes.iter().find(|node| node.meta.name == name) else {
        bail!("there is no Node {name}");
    };
    let plan = plan::labels(config, node);
    let ours = config.installation.record(&node.meta).unwrap_or_default();
    let mut text = format!("Node {name}, as installation {} sees it:\n", config.installation.name());
    let mut say = |key: &str, value: &str, what: String| text.extend(["  label ", key, "=", value, ": ", &what, "\n"]);

    for (key, value) in &ours.labels {
        let source = source(&plan.desired, key, value).unwrap_or_else(|| "an earlier configuration".to_owned());
        say(key, value, format!("set by {source}; {}", state(node, &ours, key, value)));
    }
    for (key, value) in plan.desired.labels.iter().filter(|&(key, value)| ours.labels.get(key) != Some(value)) {
        let source = source(&plan.desired, key, value).unwrap_or_default();
        let state = if node.meta.label(key) == Some(value) { "the Node has it already" } else { "it is not set yet" };
        say(key, value, format!("wanted by {source}; {state}"));
    }
    for (owner, record) in config.installation.others(&node.meta) {
        for (key, value) in &record.labels {
            let state = match owner {
                Owner::Installation(_) => state(node, &record, key, value),
                Owner::Pool(_) | Owner::FormerPool => "`nodepool explain` says more".to_owned(),
            };
            say(key, value, format!("set by {owner}; {state}"));
        }
    }
    for key in &plan.disruptive {
        let change = plan.changes[key].as_ref().map_or_else(|| "removed".to_owned(), |to| format!("changed to {to:?}"));
        let what = format!("it will be {change}, after --removal-grace and in the Node's turn");
        say(key, node.meta.label(key).unwrap_or_default(), what);
    }
    for warning in warnings.iter().cloned().chain(status::warnings(&plan).into_iter().map(|it| it.note)) {
        text.extend(["warning: ", &warning, "\n"]);
    }
    print(&text)
}

/// The part of the configuration that gives this label, and the parts that it overrides.
fn source(desired: &Desired, key: &str, value: &str) -> Option<String> {
    let mut strongest_first = desired.assignments.iter().rev().filter(|assignment| assignment.key == key);
    let winner = strongest_first.next().filter(|winner| winner.value == value)?;
    let overridden = strongest_first.map(|Assignment { value, source, .. }| format!(", over {value:?} from {source}"));
    Some(winner.source.to_string() + &overridden.collect::<String>())
}

/// What a recorded label replaced, or what has become of it.
fn state(node: &Node, record: &Record, key: &str, value: &str) -> String {
    match (node.meta.label(key), record.earlier.get(key)) {
        (None, _) => "another writer has removed it".to_owned(),
        (Some(now), _) if now != value => format!("another writer has changed it to {now:?}"),
        (Some(_), None) => "it replaced nothing".to_owned(),
        (Some(_), Some(earlier)) if earlier == value => "the Node had it before".to_owned(),
        (Some(_), Some(earlier)) => format!("it replaced {earlier:?}"),
    }
}
