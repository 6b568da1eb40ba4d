//! The names of new Partitions.
//!
//! They have the shape that kcp's get from `generateName`: a readable prefix of at most 58 characters,
//! and five more. Ours derives those five, so that a repeated create finds its first attempt and a
//! restored set gets its old names back. Users rely on these names: the derivation must not change.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::api::Labels;

const MAX_PREFIX_LEN: usize = 58;
const SUFFIX_LEN: usize = 5;
/// The characters of a suffix. They are the API server's own, and spell no words.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PartitionName {
    /// The readable part of the name, before it is cut to length.
    prefix: String,
    digest: [u8; 32],
    /// A name to try before the derived ones.
    literal: Option<String>,
}

impl PartitionName {
    /// The first choice for the Partition of `set` with these dimension values.
    pub(crate) fn new(set: &str, dimensions: &Labels) -> Self {
        let mut prefix = format!("{set}-");
        let mut digest = Sha256::new_with_prefix(set);
        for (key, value) in dimensions {
            prefix.extend(value.chars().chain(['-']).map(|c| c.to_ascii_lowercase()));
            digest.update(format!(",{key}={value}"));
        }
        Self { prefix: sanitize(&prefix), digest: digest.finalize().into(), literal: None }
    }

    /// Makes `name` the first choice, and this one the next.
    pub(crate) fn preceded_by(self, name: &str) -> Self {
        Self { literal: Some(name.to_owned()), ..self }
    }

    /// The choice to try when this one is taken.
    pub(crate) fn next(&self) -> Self {
        let digest = if self.literal.is_some() { self.digest } else { Sha256::digest(self.digest).into() };
        Self { prefix: self.prefix.clone(), digest, literal: None }
    }

    /// Whether this controller or kcp's could have generated `name` for the same set and values.
    pub(crate) fn could_be(&self, name: &str) -> bool {
        generated_prefix(name) == Some(truncate(&self.prefix))
    }

    /// Whether `name` spells out the same set and values in full, whatever its suffix.
    pub(crate) fn has_prefix_of(&self, name: &str) -> bool {
        name.strip_prefix(&self.prefix).is_some_and(|suffix| suffix.len() == SUFFIX_LEN && !suffix.contains('-'))
    }
}

impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.literal {
            return f.write_str(name);
        }
        let suffix: String = self.digest[..SUFFIX_LEN]
            .iter()
            .map(|&byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]))
            .collect();
        write!(f, "{}{suffix}", truncate(&self.prefix))
    }
}

/// As much of `prefix` as a Partition's name has room for.
pub(crate) fn truncate(prefix: &str) -> &str {
    &prefix[..prefix.floor_char_boundary(MAX_PREFIX_LEN)]
}

/// The names, cut to length, of the sets from which a Partition could have got `name`.
pub(crate) fn possible_set_names(name: &str) -> Vec<&str> {
    let Some(prefix) = generated_prefix(name) else { return Vec::new() };
    let mut sets: Vec<_> = prefix.match_indices('-').map(|(end, _)| &prefix[..end]).collect();
    if prefix.len() == MAX_PREFIX_LEN {
        sets.push(prefix);
    }
    sets
}

/// What comes before the suffix, if `name` ends in a generated one.
fn generated_prefix(name: &str) -> Option<&str> {
    let (prefix, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX_LEN)?)?;
    suffix.bytes().all(|byte| ALPHABET.contains(&byte)).then_some(prefix)
}

/// Replaces what a label value may hold but a name may not: `_`, and a dot that is not between
/// letters or digits.
fn sanitize(prefix: &str) -> String {
    let is_alphanumeric = |index: usize| prefix.as_bytes().get(index).is_some_and(u8::is_ascii_alphanumeric);
    let is_legal = |index: usize, c: char| {
        c.is_ascii_alphanumeric() || (c == '.' && is_alphanumeric(index.wrapping_sub(1)) && is_alphanumeric(index + 1))
    };
    prefix.char_indices().map(|(index, c)| if is_legal(index, c) { c } else { '-' }).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};
    use reconcile_core::labels::is_dns_subdomain;

    use super::*;
    use crate::fixtures::labels;

    fn name(set: &str, dimensions: &str) -> String {
        PartitionName::new(set, &labels(dimensions)).to_string()
    }

    fn prefix(set: &str, dimensions: &str) -> String {
        let mut name = name(set, dimensions);
        name.truncate(name.len() - SUFFIX_LEN);
        name
    }

    #[test]
    fn names_keep_kcps_shape() {
        assert_eq!(prefix("fleet", "region=Europe cloud=gcp"), "fleet-gcp-europe-");
        assert_eq!(prefix("fleet", ""), "fleet-");
        assert_eq!(prefix("fleet", "region="), "fleet--");
        assert_eq!(prefix("fleet", "type=m5.large"), "fleet-m5.large-");
        assert_eq!(prefix("fleet", &format!("a={}", "x".repeat(63))), format!("fleet-{}", "x".repeat(52)));
    }

    #[test]
    fn the_suffix_is_the_same_in_every_release() {
        let first = PartitionName::new("fleet", &labels("region=Europe cloud=gcp"));
        assert_eq!([first.to_string(), first.next().to_string()], ["fleet-gcp-europe-8568q", "fleet-gcp-europe-kbpml"]);
    }

    #[test]
    fn illegal_characters_are_replaced_and_the_names_still_differ() {
        assert_eq!(prefix("fleet", "a=eu_west b=1..2 c=3.-4 d=5_.6"), "fleet-eu-west-1--2-3--4-5--6-");
        assert_ne!(name("fleet", "region=eu_west"), name("fleet", "region=eu-west"));
        assert_ne!(name("fleet", "region=EU"), name("fleet", "region=eu"));
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn every_legal_set_name_and_label_value_gives_a_legal_name(
            set in "[a-z]([a-z0-9]|[.-][a-z]){0,40}",
            dimensions in btree_map("[a-c]", "([aZ1]([aZ1._-]{0,30}[aZ1])?)?", 0..4),
        ) {
            let name = PartitionName::new(&set, &dimensions).to_string();
            prop_assert!(is_dns_subdomain(&name) && name.len() <= 63, "{name}");
        }
    }
}
