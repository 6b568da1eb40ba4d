//! Reads the optional sections of the file.

use serde::{Deserialize, Deserializer};

/// Reads null as an empty section, since that is what a heading with all entries commented out gives.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
