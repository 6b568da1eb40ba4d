//! Label keys and values that are checked as they are read, so that errors carry their line.

use reconcile_core::labels::{InvalidLabel, NODE_IDENTITY_KEYS, check_key, check_value};
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LabelError {
    #[error(transparent)]
    Syntax(#[from] InvalidLabel),
    #[error("{0} belongs to the kubelet, and scheduling relies on it; it cannot be set or removed")]
    Protected(String),
}

/// A key that may be written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LabelKey(pub(crate) String);

impl TryFrom<String> for LabelKey {
    type Error = LabelError;

    fn try_from(text: String) -> Result<Self, LabelError> {
        let key = text.trim().to_owned();
        check_key(&key)?;
        if NODE_IDENTITY_KEYS.contains(&key.as_str()) { Err(LabelError::Protected(key)) } else { Ok(Self(key)) }
    }
}

/// A value. In YAML, none at all is the empty one, as role labels have.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Option<String>")]
pub(crate) struct LabelValue(pub(crate) String);

impl LabelValue {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<Option<String>> for LabelValue {
    type Error = LabelError;

    fn try_from(text: Option<String>) -> Result<Self, LabelError> {
        let value = text.unwrap_or_default().trim().to_owned();
        check_value(&value)?;
        Ok(Self(value))
    }
}
