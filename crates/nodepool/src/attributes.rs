//! Labels, annotations and taints as one collection, so that each rule about them is written once.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use reconcile_core::{
    Undecodable,
    labels::{self, InvalidLabel},
    reserved::{Access, ReservedKeys},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{
    DRAINING_TAINT, INTERNAL_DOMAIN, NO_EXECUTE, Node, RECORD_ANNOTATION, TAINT_EFFECTS, Taint, reserved_labels,
};

/// What a Node has, or what a pool gives. Serialized, it is OpenYurt's record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) taints: Vec<Taint>,
}

/// Identifies one label, annotation or taint of a Node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AttributeId {
    Label(String),
    Annotation(String),
    Taint { key: String, effect: String },
}

/// The value of a label, annotation or taint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AttributeValue {
    pub(crate) value: String,
    /// A taint's `timeAdded`. It is copied with the value, but a difference in it never causes a write.
    time_added: Option<Time>,
}

/// One attribute that is added, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub(crate) id: AttributeId,
    pub(crate) from: Option<AttributeValue>,
    pub(crate) to: Option<AttributeValue>,
}

/// Something that a pool must not put on a Node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {id}: {problem}", id.kind())]
pub(crate) struct InvalidAttribute {
    id: AttributeId,
    problem: InvalidCause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum InvalidCause {
    #[error(transparent)]
    Syntax(#[from] InvalidLabel),
    #[error("the effect must be NoSchedule, PreferNoSchedule or NoExecute")]
    Effect,
    #[error("the key is reserved")]
    Reserved,
    #[error("the key belongs to Kubernetes; name it in --allow-reserved-keys to set it all the same")]
    Refused,
}

impl Attributes {
    /// The attributes of a cached Node.
    pub(crate) fn of(node: &Node) -> Result<Self, &Undecodable> {
        Ok(Self {
            labels: node.meta.labels.unpack(),
            annotations: node.meta.annotations.unpack(),
            taints: node.spec.as_ref()?.taints.to_vec(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty() && self.taints.is_empty()
    }

    pub(crate) fn get(&self, id: &AttributeId) -> Option<AttributeValue> {
        match id {
            AttributeId::Label(key) => self.labels.get(key).map(AttributeValue::new),
            AttributeId::Annotation(key) => self.annotations.get(key).map(AttributeValue::new),
            AttributeId::Taint { .. } => {
                self.taints.iter().find(|taint| id.is_for(taint)).map(AttributeValue::of_taint)
            }
        }
    }

    /// Whether `id` has the value of `content`.
    pub(crate) fn holds(&self, id: &AttributeId, content: &AttributeValue) -> bool {
        self.get(id).is_some_and(|present| present.value == content.value)
    }

    /// Sets or removes an attribute. A taint keeps its place in the list, and a new one goes last.
    pub(crate) fn set(&mut self, id: &AttributeId, content: Option<AttributeValue>) {
        match (id.clone(), content) {
            (AttributeId::Label(key), Some(content)) => drop(self.labels.insert(key, content.value)),
            (AttributeId::Label(key), None) => drop(self.labels.remove(&key)),
            (AttributeId::Annotation(key), Some(content)) => drop(self.annotations.insert(key, content.value)),
            (AttributeId::Annotation(key), None) => drop(self.annotations.remove(&key)),
            (AttributeId::Taint { key, effect }, Some(AttributeValue { value, time_added })) => {
                let taint = Taint { key, value, effect, time_added };
                match self.taints.iter_mut().find(|taint| id.is_for(taint)) {
                    Some(present) => *present = taint,
                    None => self.taints.push(taint),
                }
            }
            (AttributeId::Taint { .. }, None) => self.taints.retain(|taint| !id.is_for(taint)),
        }
    }

    /// Every attribute. Of two taints with the same key and effect, the first counts.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (AttributeId, AttributeValue)> {
        let labels =
            self.labels.iter().map(|(key, value)| (AttributeId::Label(key.clone()), AttributeValue::new(value)));
        let annotations = self
            .annotations
            .iter()
            .map(|(key, value)| (AttributeId::Annotation(key.clone()), AttributeValue::new(value)));
        let taints = self.taints.iter().enumerate().filter_map(|(index, taint)| {
            let id = AttributeId::of_taint(taint);
            let is_first = !self.taints.iter().take(index).any(|earlier| id.is_for(earlier));
            is_first.then(|| (id, AttributeValue::of_taint(taint)))
        });
        labels.chain(annotations).chain(taints)
    }

    /// Checks that the API server would take each entry, and that a pool may set it.
    pub(crate) fn check(&self, reserved: &ReservedKeys) -> Result<(), InvalidAttribute> {
        self.entries().try_for_each(|(id, content)| {
            id.check(&content, reserved).map_err(|problem| InvalidAttribute { id, problem })
        })
    }

    /// The change that gives `id` the value of `to`, unless it has that already.
    pub(crate) fn change(&self, id: AttributeId, to: Option<AttributeValue>) -> Option<Change> {
        let from = self.get(&id);
        let differs = from.as_ref().map(|from| &from.value) != to.as_ref().map(|to| &to.value);
        differs.then_some(Change { id, from, to })
    }

    /// Makes `changes`, and returns the merge patch that does the same to the Node.
    ///
    /// Taints can only be sent as a whole list, so the patch needs a resource version as its guard.
    pub(crate) fn apply(&mut self, changes: &[Change]) -> Value {
        for change in changes {
            self.set(&change.id, change.to.clone());
        }
        let mut patch = json!({});
        for Change { id, to, .. } in changes {
            let value = json!(to.as_ref().map(|to| &to.value));
            match id {
                AttributeId::Label(key) => patch["metadata"]["labels"][key] = value,
                AttributeId::Annotation(key) => patch["metadata"]["annotations"][key] = value,
                AttributeId::Taint { .. } => patch["spec"]["taints"] = json!(self.taints),
            }
        }
        patch
    }
}

impl AttributeId {
    pub(crate) fn of_taint(taint: &Taint) -> Self {
        Self::Taint { key: taint.key.clone(), effect: taint.effect.clone() }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Label(_) => "label",
            Self::Annotation(_) => "annotation",
            Self::Taint { .. } => "taint",
        }
    }

    pub(crate) fn taint_key(&self) -> Option<&str> {
        match self {
            Self::Taint { key, .. } => Some(key),
            Self::Label(_) | Self::Annotation(_) => None,
        }
    }

    /// Whether a pool's spec is forbidden to set this attribute.
    pub(crate) fn is_reserved(&self) -> bool {
        match self {
            Self::Label(key) => reserved_labels().any(|reserved| reserved == key),
            Self::Annotation(key) => key == RECORD_ANNOTATION || format!(".{key}").contains(INTERNAL_DOMAIN),
            Self::Taint { key, .. } => key == DRAINING_TAINT,
        }
    }

    /// How far a pool may use a key that Kubernetes, a cloud or an autoscaler also writes.
    pub(crate) fn access(&self, reserved: &ReservedKeys) -> Access {
        match self {
            Self::Label(key) => reserved.label(key),
            Self::Taint { key, .. } => reserved.taint(key),
            Self::Annotation(_) => Access::Free,
        }
    }

    fn is_for(&self, taint: &Taint) -> bool {
        matches!(self, Self::Taint { key, effect } if *key == taint.key && *effect == taint.effect)
    }

    fn check(&self, content: &AttributeValue, reserved: &ReservedKeys) -> Result<(), InvalidCause> {
        if self.is_reserved() {
            return Err(InvalidCause::Reserved);
        }
        if self.access(reserved) == Access::Refused {
            return Err(InvalidCause::Refused);
        }
        match self {
            Self::Taint { effect, .. } if !TAINT_EFFECTS.contains(&effect.as_str()) => Err(InvalidCause::Effect),
            Self::Label(key) | Self::Taint { key, .. } => {
                Ok(labels::check_key(key).and_then(|()| labels::check_value(&content.value))?)
            }
            Self::Annotation(key) => Ok(labels::check_key(&key.to_ascii_lowercase())?),
        }
    }
}

/// The key, and for a taint `key:Effect`, as kubectl writes it.
impl fmt::Display for AttributeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) | Self::Annotation(key) => f.write_str(key),
            Self::Taint { key, effect } => write!(f, "{key}:{effect}"),
        }
    }
}

impl AttributeValue {
    pub(crate) fn new(value: impl Into<String>) -> Self {
        Self { value: value.into(), time_added: None }
    }

    pub(crate) fn of_taint(taint: &Taint) -> Self {
        Self { value: taint.value.clone(), time_added: taint.time_added.clone() }
    }
}

impl Change {
    /// The new value, unless the attribute is removed.
    pub(crate) fn new_value(&self) -> Option<&str> {
        self.to.as_ref().map(|to| to.value.as_str())
    }

    /// Whether a label is removed or gets another value. A DaemonSet that selects on it then loses its pod.
    pub(crate) fn withdraws_label(&self) -> bool {
        self.from.is_some() && matches!(self.id, AttributeId::Label(_))
    }

    /// Whether running pods may be evicted. A new value is enough, since tolerations can match on it.
    pub(crate) fn evicts(&self) -> bool {
        self.to.is_some() && matches!(&self.id, AttributeId::Taint { effect, .. } if effect == NO_EXECUTE)
    }
}
