//! The slim form in which caches hold an object.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::packed::PackedMap;

/// Names an object within its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
}

impl Key {
    /// The key of a cluster-scoped object.
    pub fn cluster(name: impl Into<String>) -> Self {
        Self { namespace: None, name: name.into() }
    }

    /// The key of a namespaced object.
    pub fn namespaced(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), name: name.into() }
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The part of `metadata` that controllers read. Managed fields are never decoded.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are Kubernetes' own")]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub labels: PackedMap,
    pub annotations: PackedMap,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl Meta {
    /// The object's namespace and name.
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Whether deletion has been asked for.
    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether `finalizer` is set.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
    }

    /// Whether `owner` is among the owners. Names can be reused, so only the UID counts.
    pub fn is_owned_by(&self, owner: &Meta) -> bool {
        self.owner_references.iter().any(|reference| reference.uid == owner.uid)
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }
}

/// An object as a controller sees it. Decoding one cannot fail on its spec or status, so one bad
/// object never fails the list that holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Object<Spec = Ignored, Status = Ignored> {
    /// The object's metadata.
    pub meta: Meta,
    /// The spec, or why it cannot be read. An absent or null spec reads as `{}`.
    pub spec: Result<Spec, Undecodable>,
    /// The status. An unreadable one reads as the default, which its writer then repairs.
    pub status: Status,
}

/// Why a spec could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the spec cannot be read: {0}")]
pub struct Undecodable(pub String);

/// Stands for a spec or status that is not read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ignored;

impl<'de> Deserialize<'de> for Ignored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl<'de, Spec, Status> Deserialize<'de> for Object<Spec, Status>
where
    Spec: DeserializeOwned,
    Status: DeserializeOwned + Default,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Parts {
            #[serde(default)]
            metadata: Meta,
            spec: Option<Box<RawValue>>,
            status: Option<Box<RawValue>>,
        }

        let Parts { metadata, spec, status } = Parts::deserialize(deserializer)?;
        Ok(Self {
            meta: metadata,
            spec: serde_json::from_str(spec.as_deref().map_or("{}", RawValue::get))
                .map_err(|error| Undecodable(error.to_string())),
            status: status.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    struct Sized {
        #[serde(default)]
        size: u8,
    }

    fn decode(json: &str) -> Object<Sized, Sized> {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn an_absent_or_null_spec_reads_as_empty() {
        for json in [r#"{"metadata":{}}"#, r#"{"metadata":{},"spec":null}"#] {
            assert_eq!(decode(json).spec, Ok(Sized { size: 0 }), "{json}");
        }
    }

    #[test]
    fn a_bad_spec_keeps_the_metadata_and_status_and_names_its_cause() {
        let object = decode(r#"{"metadata":{"name":"a"},"spec":{"size":"big"},"status":{"size":2}}"#);
        assert_eq!((object.meta.name.as_str(), object.status.size), ("a", 2));
        assert!(object.spec.unwrap_err().to_string().contains(r#"string "big""#));
    }

    #[test]
    fn a_bad_status_reads_as_the_default() {
        let object = decode(r#"{"metadata":{},"spec":{"size":1},"status":{"size":-1}}"#);
        assert_eq!((object.spec, object.status), (Ok(Sized { size: 1 }), Sized::default()));
    }
}
