//! URI references as Go's parser reads them, since Kyma and most subscribers' SDKs use that one.

/// Whether `text` is a URI reference. Spaces are allowed, and any text in the query.
pub(crate) fn is_reference(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()));
    !text.contains(|c: char| c.is_ascii_control())
        && scheme(text).is_none_or(is_scheme)
        && text.split('?').next().unwrap_or_default().split('%').skip(1).all(is_escape)
}

/// What stands before a colon in the first segment.
fn scheme(text: &str) -> Option<&str> {
    text.split(['/', '?', '#']).next()?.split_once(':').map(|(scheme, _)| scheme)
}
