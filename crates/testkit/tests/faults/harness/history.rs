//! What happened in a run, in a form that can be compared with another run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use testkit::{Result, ensure};

use super::{Key, World};
use crate::scenario::{BYSTANDER, Move, Scenario, at, readiness};

/// The key of the label and the taint that a fault adds as another writer.
pub(crate) const FOREIGN_KEY: &str = "example.com/foreign";
const VOLATILE: [&str; 6] =
    ["uid", "resourceVersion", "creationTimestamp", "lastTransitionTime", "last_transition_time", "removedAt"];

/// One watch event.
pub(super) struct Change {
    pub(super) key: Key,
    pub(super) object: Value,
    pub(super) exists: bool,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) changes: Vec<Change>,
    /// Whether a watch had to list again, and so missed changes.
    pub(super) has_gaps: bool,
}

/// Every object without what differs between two runs, by its kind and name.
pub(super) type Snapshot = BTreeMap<String, Value>;
/// How often each object was created, and how often deleted.
pub(super) type Lives = BTreeMap<String, [usize; 2]>;

impl History {
    pub(super) fn snapshot(&self, world: &World) -> Result<Snapshot> {
        let aliases = self.aliases(world);
        let comparable = |(key, object): (&Key, &Value)| {
            let mut object = without_foreign_edit(object);
            let generation = object["metadata"]["generation"].take();
            if let Some(observed) = object.pointer_mut("/status/observedGeneration") {
                *observed = (*observed == generation).into();
            }
            // This annotation holds JSON, whose keys are UIDs and so come in any order.
            if let Some(record) = object.pointer_mut("/metadata/annotations/quintet.internal~1backlogs") {
                *record = serde_json::from_str(record.as_str().unwrap_or_default())?;
            }
            drop_volatile(&mut object);
            Ok((title(key, &aliases), serde_json::from_str(&aliased(object.to_string(), &aliases))?))
        };
        world.iter().map(comparable).collect()
    }

    pub(super) fn lives(&self) -> Lives {
        let (aliases, mut born, mut lives) = (self.aliases(&World::new()), BTreeSet::new(), Lives::new());
        for Change { key, object, exists } in &self.changes {
            let [creates, deletes] = lives.entry(title(key, &aliases)).or_default();
            *creates += usize::from(born.insert(at(object, "/metadata/uid")));
            *deletes += usize::from(!exists);
        }
        lives
    }

    /// Replays the run in etcd's order, and tests each claim of readiness at the moment it was made.
    pub(super) fn check_honesty(&self, scenario: &Scenario) -> Result {
        let mut changes: Vec<_> = self.changes.iter().collect();
        changes.sort_by_cached_key(|change| at(&change.object, "/metadata/resourceVersion").parse::<u64>().ok());
        let mut world = World::new();
        for Change { key, object, exists } in changes {
            if !exists {
                world.remove(key);
                continue;
            }
            let was_ready = world.insert(key.clone(), object.clone()).is_some_and(|old| readiness(&old) == "ready");
            let claims = !was_ready && readiness(object) == "ready";
            ensure!(
                !claims || (scenario.is_honest)(key.0, object, &world),
                "{} claimed to be ready among {:#?}",
                key.1,
                lines(scenario, &world)
            );
        }
        Ok(())
    }

    pub(super) fn check_bystanders(&self, scenario: &Scenario) -> Result {
        let mut counts = BTreeMap::<_, usize>::new();
        for Change { key, object, .. } in self.changes.iter().filter(|change| change.key.1.starts_with(BYSTANDER)) {
            // The scenario creates each, and may then write the status that its own controller would.
            let has_status =
                scenario.bystanders.iter().any(|one| matches!(one, Move::PatchStatus(kind, ..) if *kind == key.0));
            let count = counts.entry(key).and_modify(|count| *count += 1).or_insert(1);
            ensure!(
                *count <= 1 + usize::from(has_status),
                "someone else's {} was changed or deleted: {object}",
                key.0.name
            );
        }
        Ok(())
    }

    /// Each UID, with the name of its object. Names and specs can hold UIDs, and the name of a Subscription's
    /// account ends in the first group of one.
    fn aliases(&self, world: &World) -> BTreeMap<String, String> {
        let objects = self.changes.iter().map(|change| (&change.key, &change.object)).chain(world);
        let plain: BTreeMap<_, _> =
            objects.map(|((_, name), object)| (at(object, "/metadata/uid"), format!("uid-of-{name}"))).collect();
        let spellings = |(uid, alias): (&String, &String)| {
            let (alias, first_group) = (aliased(alias.clone(), &plain), uid.split('-').next().unwrap_or_default());
            [(format!("-oidc-{first_group}"), format!("-oidc-{alias}")), (uid.clone(), alias)]
        };
        plain.iter().flat_map(spellings).collect()
    }
}

/// The scenario's line for each object that is no bystander, sorted.
pub(crate) fn lines(scenario: &Scenario, world: &World) -> Vec<String> {
    let ours = world.iter().filter(|((_, name), _)| !name.starts_with(BYSTANDER));
    let described: Vec<_> = ours.map(|((kind, _), it)| (scenario.describe)(*kind, &without_foreign_edit(it))).collect();
    split_lines(&described.join("\n"))
}

pub(super) fn split_lines(text: &str) -> Vec<String> {
    let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines: Vec<_> = text.split(['\n', ';']).map(tidy).filter(|line| !line.is_empty()).collect();
    lines.sort();
    lines
}

fn title((kind, name): &Key, aliases: &BTreeMap<String, String>) -> String {
    aliased(format!("{} {} {name}", kind.api_version, kind.name), aliases)
}

fn aliased(text: String, aliases: &BTreeMap<String, String>) -> String {
    aliases.iter().fold(text, |text, (uid, alias)| if text.contains(uid) { text.replace(uid, alias) } else { text })
}

/// The order of taints means nothing, so they are sorted too.
fn without_foreign_edit(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels") {
        labels.remove(FOREIGN_KEY);
    }
    if let Some(Value::Array(taints)) = object.pointer_mut("/spec/taints") {
        taints.retain(|taint| taint["key"] != FOREIGN_KEY);
        taints.sort_by_key(|taint| at(taint, "/key"));
    }
    object
}

/// Empty maps and lists go too, as they mean the same as none. No list here has a meaningful order.
fn drop_volatile(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            drop_volatile(field);
            let is_empty =
                field.as_object().is_some_and(serde_json::Map::is_empty) || field.as_array().is_some_and(Vec::is_empty);
            !is_empty && !VOLATILE.contains(&name.as_str())
        }),
        Value::Array(items) => {
            items.iter_mut().for_each(drop_volatile);
            items.sort_by_cached_key(Value::to_string);
        }
        _ => {}
    }
}
