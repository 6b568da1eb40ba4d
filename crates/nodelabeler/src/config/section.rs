//! Reads the optional sections of the file.

use serde::{Deserialize, Deserializer};

/// A heading with all its entries commented out is an empty section.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
