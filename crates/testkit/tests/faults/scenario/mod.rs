//! What users do to each controller, and what must come of it.

pub(crate) mod channel;
pub(crate) mod eventing_subscription;
pub(crate) mod nodelabeler;
pub(crate) mod nodepool;
pub(crate) mod partitionset;

use serde_json::Value;

use crate::harness::{Kind, World};

/// Objects whose names start with this are someone else's, and must never change.
pub(crate) const BYSTANDER: &str = "bystander";
/// The namespace of users' objects.
pub(crate) const TEAM: &str = "team";
/// The namespace of the release.
pub(crate) const HOME: &str = "quintet";

const NODE: Kind = Kind { api_version: "v1", name: "Node", namespace: None };

#[derive(Clone)]
pub(crate) struct Scenario {
    pub(crate) controller: &'static str,
    pub(crate) helm: &'static [&'static str],
    pub(crate) flags: &'static [&'static str],
    /// Whether the controller is given a NATS server as its broker.
    pub(crate) on_jetstream: bool,
    /// The CRDs that something else would install.
    pub(crate) foreign_crds: Option<&'static str>,
    /// All that the controller watches.
    pub(crate) kinds: &'static [Kind],
    /// Those of them that it creates.
    pub(crate) children: &'static [Kind],
    pub(crate) bystanders: Vec<Move>,
    /// The first creates, and the last deletes.
    pub(crate) steps: Vec<Step>,
    /// Edits, after the first step, that the controller must undo.
    pub(crate) drift: Vec<Drift>,
    pub(crate) siblings: Siblings,
    pub(crate) variants: Option<Variants>,
    /// Names in the steps, each with the greatest length that it may have.
    pub(crate) longest_names: &'static [(&'static str, usize)],
    /// What matters of an object, in one line. It leaves out the names that the controller picks.
    pub(crate) describe: fn(Kind, &Value) -> String,
    /// Whether an object that has just said it is ready is right, in the world of that moment.
    pub(crate) is_honest: fn(Kind, &Value, &World) -> bool,
    /// The status that another project's controller would now give an object.
    pub(crate) neighbour: fn(Kind, &Value) -> Option<Value>,
}

/// Whenever the controller looks between the moves of a step, it must make and delete the same objects.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) moves: Vec<Move>,
    /// Every object afterwards, bystanders aside, as [`Scenario::describe`] gives it.
    pub(crate) outcome: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) enum Move {
    Create(Kind, String, Value),
    Patch(Kind, String, Value),
    PatchStatus(Kind, String, Value),
    Delete(Kind, String),
}

/// A merge patch for the first object of a kind.
#[derive(Clone)]
pub(crate) struct Drift(pub(crate) Kind, pub(crate) Value);

/// Two objects of the first step that do not depend on each other.
#[derive(Clone, Copy)]
pub(crate) struct Siblings {
    pub(crate) kind: Kind,
    /// The name of the one that cannot be written.
    pub(crate) stuck: &'static str,
    /// The other's line in the step's outcome.
    pub(crate) other: &'static str,
}

/// Other specs for an object of the first step.
#[derive(Clone)]
pub(crate) struct Variants {
    pub(crate) kind: Kind,
    pub(crate) name: &'static str,
    pub(crate) valid: Vec<Value>,
    /// One that the CRD or else the controller refuses.
    pub(crate) invalid: Value,
    /// One with a field of the wrong type.
    pub(crate) undecodable: Value,
}

impl Scenario {
    /// A start for a controller that makes no objects and says nothing of readiness.
    fn of(
        controller: &'static str,
        kinds: &'static [Kind],
        siblings: Siblings,
        describe: fn(Kind, &Value) -> String,
    ) -> Self {
        Self {
            controller,
            helm: &[],
            flags: &[],
            on_jetstream: false,
            foreign_crds: None,
            kinds,
            children: &[],
            bystanders: Vec::new(),
            steps: Vec::new(),
            drift: Vec::new(),
            siblings,
            variants: None,
            longest_names: &[],
            describe,
            is_honest: |_, _, _| true,
            neighbour: |_, _| None,
        }
    }
}

impl Move {
    pub(crate) fn name_mut(&mut self) -> (&mut String, Option<&mut Value>) {
        match self {
            Self::Create(_, name, body) | Self::Patch(_, name, body) | Self::PatchStatus(_, name, body) => {
                (name, Some(body))
            }
            Self::Delete(_, name) => (name, None),
        }
    }
}

fn create(kind: Kind, name: &str, object: Value) -> Move {
    Move::Create(kind, name.to_owned(), object)
}

fn patch(kind: Kind, name: &str, patch: Value) -> Move {
    Move::Patch(kind, name.to_owned(), patch)
}

fn relabel(kind: Kind, name: &str, key: &str, value: Option<&str>) -> Move {
    patch(kind, name, serde_json::json!({ "metadata": { "labels": { key: value } } }))
}

fn delete(kind: Kind, name: &str) -> Move {
    Move::Delete(kind, name.to_owned())
}

/// The value at a JSON pointer, without quotes. Nothing if it is absent.
pub(crate) fn at(object: &Value, pointer: &str) -> String {
    match object.pointer(pointer) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A map as `a=1 b=2`.
fn pairs(map: &Value) -> String {
    let mut pairs: Vec<_> =
        map.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", at(value, ""))).collect();
    pairs.sort();
    pairs.join(" ")
}

/// What an object's status says of its present generation: `ready`, `unready` or `pending`.
pub(crate) fn readiness(object: &Value) -> &'static str {
    let status = &object["status"];
    let is_readiness =
        |condition: &&Value| ["Ready", "PartitionsReady", "is-ready"].iter().any(|type_| condition["type"] == *type_);
    let is_current = status["observedGeneration"] == object["metadata"]["generation"];
    match items(&status["conditions"]).find(is_readiness).and_then(|condition| condition["status"].as_str()) {
        Some("True") if is_current => "ready",
        Some("False") if is_current => "unready",
        _ => "pending",
    }
}

/// The objects of a kind that `owner` owns.
fn owned<'a>(world: &'a World, kind: Kind, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
    let is_owned = |child: &&Value| {
        items(&child["metadata"]["ownerReferences"]).any(|reference| reference["uid"] == owner["metadata"]["uid"])
    };
    world.iter().filter(move |((of, _), _)| *of == kind).map(|(_, object)| object).filter(is_owned)
}
