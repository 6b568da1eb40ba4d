//! Label keys, values and selectors, as the API server treats them.

use kube::core::Expression;

/// The longest label value, and the longest name part of a key.
pub const MAX_VALUE_LEN: usize = 63;

/// The longest object name, and the longest prefix of a key.
pub const MAX_NAME_LEN: usize = 253;

/// Labels that the kubelet sets and the scheduler relies on. No controller may overwrite them.
pub const NODE_IDENTITY_KEYS: [&str; 5] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
];

/// Text that the API server would refuse as a label.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidLabel {
    /// The part of a key before the slash is no DNS subdomain.
    #[error("{0:?} is not a valid key: the part before '/' must be a lower-case DNS name of at most 253 characters")]
    Prefix(String),
    /// The name part of a key is malformed.
    #[error(
        "{0:?} is not a valid key: its name must be 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
    )]
    Name(String),
    /// A value is malformed.
    #[error(
        "{0:?} is not a valid value: use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
    )]
    Value(String),
}

/// Checks the key of a label or taint.
pub fn check_key(key: &str) -> Result<(), InvalidLabel> {
    let name = match key.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return Err(InvalidLabel::Prefix(key.to_owned())),
        None => key,
    };
    if is_name(name) { Ok(()) } else { Err(InvalidLabel::Name(key.to_owned())) }
}

/// Checks the value of a label or taint. It may be empty.
pub fn check_value(value: &str) -> Result<(), InvalidLabel> {
    if value.is_empty() || is_name(value) { Ok(()) } else { Err(InvalidLabel::Value(value.to_owned())) }
}

/// The label key that a selector's requirement is about.
pub fn key_of(requirement: &Expression) -> &str {
    match requirement {
        Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    }
}

/// Whether a requirement holds for the labels that `value_of` gives. kube's own matching takes only
/// a `BTreeMap`, which would have to be built for each object.
pub fn holds<'a>(requirement: &Expression, value_of: impl FnOnce(&str) -> Option<&'a str>) -> bool {
    let actual = value_of(key_of(requirement));
    match requirement {
        Expression::Equal(_, value) => actual == Some(value),
        Expression::NotEqual(_, value) => actual != Some(value),
        Expression::In(_, values) => actual.is_some_and(|actual| values.contains(actual)),
        Expression::NotIn(_, values) => actual.is_none_or(|actual| !values.contains(actual)),
        Expression::Exists(_) => actual.is_some(),
        Expression::DoesNotExist(_) => actual.is_none(),
    }
}

/// Whether `name` can name most kinds of object.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= MAX_NAME_LEN
        && name.split('.').all(|part| is_word(part, "-") && !part.contains(|c: char| c.is_ascii_uppercase()))
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_VALUE_LEN && is_word(text, "-_.")
}

fn is_word(text: &str, inner: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || inner.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_api_servers_syntax() {
        let longest = format!("{}/{}", "p".repeat(253), "n".repeat(63));
        for key in ["a", "A_b.c-9", "topology.kubernetes.io/region", &longest] {
            assert_eq!(check_key(key), Ok(()), "{key}");
        }
        for key in ["", "-a", "a.", "a b", "ä", "%%", "a/", "a/b/c", &"n".repeat(64)] {
            assert_eq!(check_key(key), Err(InvalidLabel::Name(key.to_owned())));
        }
        for key in ["/a", "Example.com/a", "a..b/c", "a_b/c", &format!("p{longest}")] {
            assert_eq!(check_key(key), Err(InvalidLabel::Prefix(key.to_owned())));
        }
    }

    #[test]
    fn values_may_be_empty_but_not_malformed() {
        for value in ["", "a", "eu_west..1", &"v".repeat(63)] {
            assert_eq!(check_value(value), Ok(()), "{value}");
        }
        for value in [" ", "_a", "a/b", &"v".repeat(64)] {
            assert_eq!(check_value(value), Err(InvalidLabel::Value(value.to_owned())));
        }
    }
}
