//! Reads the optional sections of the file.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};

/// The message for a condition that is there but empty.
pub(super) const EMPTY_CONDITION: &str = "an empty condition would match every Node; complete it, or leave it out";

/// Reads null as an empty section, since that is what a heading with all entries commented out gives.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads a map of conditions, and refuses one without entries.
pub(super) fn not_empty<'de, D: Deserializer<'de>, K: Deserialize<'de> + Ord, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<K, V>, D::Error> {
    let map: BTreeMap<K, V> = or_empty(deserializer)?;
    if map.is_empty() { Err(D::Error::custom(EMPTY_CONDITION)) } else { Ok(map) }
}
