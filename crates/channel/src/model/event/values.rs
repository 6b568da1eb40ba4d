//! The attribute values that subscribers' SDKs parse, and would refuse the whole event for.

use jiff::civil::{DateTime, Time};

use super::InvalidEvent;

/// Checks the value of the attribute `name`. An empty one counts as absent, as it does for the SDKs.
pub(super) fn check(name: &str, value: &str) -> Result<(), InvalidEvent> {
    let expected = match name {
        _ if value.is_empty() => return Ok(()),
        "time" if !is_rfc_3339(value) => "an RFC 3339 time, such as 2026-01-31T09:30:00Z",
        "source" | "schemaurl" if !is_uri_reference(value) => "a URI reference, such as /shop/orders",
        _ => return Ok(()),
    };
    Err(InvalidEvent::Value { name: name.to_owned(), expected })
}

/// Whether SDKs would refuse this `dataschema`, as it is no absolute URI. Azure writes `#`.
pub(super) fn is_unusable_schema(value: &str) -> bool {
    !(value.is_empty() || is_uri_reference(value) && scheme(value).is_some())
}

fn is_rfc_3339(text: &str) -> bool {
    let has_shape = |text: &str, shape: &str| {
        let shape_of = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte.to_ascii_uppercase() };
        text.bytes().map(shape_of).eq(shape.bytes())
    };
    let Some((civil, rest)) = text.split_at_checked(19) else { return false };
    let offset = match rest.strip_prefix('.') {
        Some(fraction) if fraction.starts_with(|c: char| c.is_ascii_digit()) => {
            fraction.trim_start_matches(|c: char| c.is_ascii_digit())
        }
        _ => rest,
    };
    let is_clock = |clock: &str| has_shape(clock, "00:00") && clock.parse::<Time>().is_ok();
    has_shape(civil, "0000-00-00T00:00:00")
        && civil.parse::<DateTime>().is_ok()
        && (has_shape(offset, "Z") || offset.strip_prefix(['+', '-']).is_some_and(is_clock))
}

/// Whether Go's URL parser can read `text`. Like that parser it allows spaces, and any text in the query.
fn is_uri_reference(text: &str) -> bool {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let before_query = text.split('?').next().unwrap_or_default();
    scheme(text).is_none_or(is_scheme) && before_query.split('%').skip(1).all(is_escape)
}

/// What stands before a colon in the first segment.
fn scheme(text: &str) -> Option<&str> {
    text.split(['/', '?', '#']).next()?.split_once(':').map(|(scheme, _)| scheme)
}
