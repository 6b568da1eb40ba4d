//! Makes an event of a message's attributes.

use std::{borrow::Cow, collections::BTreeMap};

use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::model::event::{Event, InvalidEvent};

/// By name, in lower case.
pub(super) type Headers<'a> = BTreeMap<Cow<'a, str>, Cow<'a, str>>;

/// An attribute can hold what a header cannot, such as a line break. That alone is escaped.
pub(super) fn event(headers: &Headers, body: &[u8]) -> Result<Event, InvalidEvent> {
    let escaped = |value| -> Cow<str> {
        let carried = !str::bytes(value).any(|byte| byte.is_ascii_control() && byte != b'\t');
        if carried { value.into() } else { utf8_percent_encode(value, CONTROLS).into() }
    };
    let named = headers.iter().filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':'));
    let headers: Vec<_> = named.map(|(name, value)| (&**name, escaped(value))).collect();
    Event::new(headers.iter().map(|(name, value)| (*name, value.as_bytes())), body)
}
