//! Label keys and values that are checked as they are read, so that errors carry their line.

use reconcile_core::labels::{InvalidLabel, NODE_IDENTITY_KEYS, check_key, check_value};
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LabelError {
    #[error(transparent)]
    Syntax(#[from] InvalidLabel),
    #[error("{0} belongs to the kubelet, and scheduling relies on it; it cannot be set or removed")]
    Protected(String),
    #[error("{0} has no value; write \"\" for an empty one")]
    NoValue(String),
}

/// A key that may be written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LabelKey(pub(crate) String);

impl LabelKey {
    /// The value that the file gives this key. Only a role may have none, since roles are blank by
    /// custom. For any other key, a missing value is a mistake or a variable that was not filled in.
    pub(crate) fn value_or_blank<'a>(&self, value: Option<&'a str>) -> Result<&'a str, LabelError> {
        match value {
            Some(value) => Ok(value),
            None if self.0.starts_with("node-role.kubernetes.io/") => Ok(""),
            None => Err(LabelError::NoValue(self.0.clone())),
        }
    }
}

impl TryFrom<String> for LabelKey {
    type Error = LabelError;

    fn try_from(text: String) -> Result<Self, LabelError> {
        let key = text.trim().to_owned();
        check_key(&key)?;
        if NODE_IDENTITY_KEYS.contains(&key.as_str()) { Err(LabelError::Protected(key)) } else { Ok(Self(key)) }
    }
}

/// A label's value, which may be empty.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LabelValue(pub(crate) String);

impl LabelValue {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for LabelValue {
    type Error = LabelError;

    fn try_from(text: String) -> Result<Self, LabelError> {
        let value = text.trim().to_owned();
        check_value(&value)?;
        Ok(Self(value))
    }
}
