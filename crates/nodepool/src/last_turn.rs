//! What a Node remembers of its turn until the rollout ends, so that any leader can go on with it or undo it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::{NO_EXECUTE, Taint},
    attributes::{AttributeId, Change},
};

/// The field `rollout` of a Node's extras.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastTurn {
    /// The pool whose settings governed the turn.
    pub(crate) pool: String,
    /// When the Node was closed, or else when its turn ended.
    pub(crate) time: Timestamp,
    /// Whether the Node is being drained.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) closed: bool,
    /// The value that each changed label and taint had before the rollout. Only notes from 0.2 lack the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before: Option<BTreeMap<String, Option<String>>>,
    /// What 0.2 noted in its place: the earlier values of `NoExecute` taints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<Taint>,
    /// The UIDs of the evicted pods' controllers, by which their replacements are found.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) workloads: BTreeSet<String>,
    /// What the last drain still waited for when it timed out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) blocked: Option<Blocker>,
}

/// Why a drain does not end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blocker {
    /// The pod as `namespace/name`. It is empty if a request has failed.
    pub(crate) pod: String,
    /// The cause, in words.
    pub(crate) cause: String,
}

impl LastTurn {
    /// The note for a turn that `pool` gives now. It keeps what `earlier` knows of the same rollout.
    pub(crate) fn begin(earlier: Option<Self>, pool: &str, time: Timestamp) -> Self {
        let mut last_turn = Self { pool: pool.to_owned(), time, closed: false, ..earlier.unwrap_or_default() };
        last_turn.before();
        last_turn
    }

    /// The note of a Node that is open, from `now` on if it was closed.
    pub(crate) fn opened(self, now: Timestamp) -> Self {
        if self.closed { Self { closed: false, time: now, ..self } } else { self }
    }

    /// The note once `changes` are made, and nothing is left to wait for.
    pub(crate) fn after(mut self, changes: &[Change]) -> Self {
        for change in changes {
            let key = change.id.to_string();
            if self.is_undone_by(change) {
                self.before().remove(&key);
            } else {
                self.before().entry(key).or_insert_with(|| change.from.as_ref().map(|from| from.value.clone()));
            }
        }
        Self { blocked: None, ..self }
    }

    /// Whether `change` returns a label or taint to what it was before the rollout.
    pub(crate) fn is_undone_by(&self, change: &Change) -> bool {
        match (&self.before, change.new_value()) {
            (Some(before), to) => before.get(&change.id.to_string()).is_some_and(|value| value.as_deref() == to),
            (None, Some(to)) => {
                self.replaced.iter().any(|old| AttributeId::of_taint(old) == change.id && old.value == to)
            }
            // 0.2 did not note a taint that was new.
            (None, None) => matches!(&change.id, AttributeId::Taint { effect, .. } if effect == NO_EXECUTE),
        }
    }

    /// The earlier values, after converting those of a note from 0.2.
    fn before(&mut self) -> &mut BTreeMap<String, Option<String>> {
        let replaced = self.replaced.drain(..).map(|old| (AttributeId::of_taint(&old).to_string(), Some(old.value)));
        self.before.get_or_insert_with(|| replaced.collect())
    }
}
