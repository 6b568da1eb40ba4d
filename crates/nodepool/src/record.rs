//! The two annotations in which a Node remembers what its pool did.
//!
//! The record is OpenYurt's, and stays in its format so that OpenYurt can take a Node back. All
//! else goes in the extras, which most Nodes do not need.

use std::{collections::BTreeSet, ops::Not};

use reconcile_core::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Error;

use crate::{
    api::{EXTRAS_ANNOTATION, RECORD_ANNOTATION},
    attributes::{AttributeId, AttributeValue, Attributes, Change},
    last_turn::LastTurn,
};

/// What a Node must remember and OpenYurt's record has no field for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RecordExtras {
    /// The values that the Node had before the pool overwrote them.
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub(crate) earlier: Attributes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) set_once: Option<SetOnce>,
    /// Whether the hostnetwork label is the pool's.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) host_network: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rollout: Option<LastTurn>,
    /// The pool that the Node has left, until its turn to be released comes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leaving: Option<String>,
}

/// The keys of the recorded taints that are set-once. The record alone would make their absence look like drift.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SetOnce {
    pub(crate) pool: String,
    pub(crate) keys: BTreeSet<String>,
}

/// An annotation that does not hold what it should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {annotation} cannot be read: {cause}")]
pub(crate) struct UnreadableAnnotation {
    annotation: &'static str,
    cause: String,
}

/// A value that is kept as JSON in an annotation. The default value needs no annotation.
pub(crate) trait Stored: Default + PartialEq + Serialize + for<'de> Deserialize<'de> {
    const ANNOTATION: &'static str;

    fn read(node: &Attributes) -> Result<Self, UnreadableAnnotation> {
        Self::parse(node.annotations.get(Self::ANNOTATION).map(String::as_str))
    }

    /// As [`Self::read`], from a cached Node's metadata.
    fn from_meta(node: &Meta) -> Result<Self, UnreadableAnnotation> {
        Self::parse(node.annotation(Self::ANNOTATION))
    }

    fn parse(text: Option<&str>) -> Result<Self, UnreadableAnnotation> {
        let stored = text.map(serde_json::from_str);
        let unreadable = |error: Error| UnreadableAnnotation { annotation: Self::ANNOTATION, cause: error.to_string() };
        stored.transpose().map(Option::unwrap_or_default).map_err(unreadable)
    }

    /// The annotation's value, if one is needed.
    fn encode(&self) -> Option<String> {
        // Maps with string keys cannot fail to serialize.
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }

    /// The change that stores this on `node`, unless the annotation means the same already. Go
    /// spells some characters differently, and that is no reason to write.
    fn store(&self, node: &Attributes) -> Option<Change> {
        let text = self.encode();
        if Self::read(node).is_ok_and(|stored| stored.encode() == text) {
            return None;
        }
        node.change(Self::id(), text.map(AttributeValue::new))
    }

    fn id() -> AttributeId {
        AttributeId::Annotation(Self::ANNOTATION.to_owned())
    }
}

/// What the pool last applied.
pub(crate) type Record = Attributes;

impl Stored for Record {
    const ANNOTATION: &'static str = RECORD_ANNOTATION;
}

impl Stored for RecordExtras {
    const ANNOTATION: &'static str = EXTRAS_ANNOTATION;
}

/// The note of a cached Node's turn, if its rollout has not ended.
pub(crate) fn last_turn(node: &Meta) -> Option<LastTurn> {
    RecordExtras::from_meta(node).ok()?.rollout
}

/// The pool that a cached Node has left, as far as its extras tell.
pub(crate) fn former_pool(node: &Meta) -> Option<String> {
    let extras = RecordExtras::from_meta(node).ok()?;
    extras.leaving.or(extras.rollout.map(|it| it.pool))
}
