//! Makes an event of a message's attributes.

use std::{borrow::Cow, collections::BTreeMap};

use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::model::event::{Event, InvalidEvent};

/// Header values by name, with the names in lower case.
pub(super) type Headers<'a> = BTreeMap<Cow<'a, str>, Cow<'a, str>>;

/// Makes an event of headers and a body. Control characters, which an attribute can hold but a header cannot,
/// are escaped.
pub(super) fn event(headers: &Headers, body: &[u8]) -> Result<Event, InvalidEvent> {
    let escaped = |value| -> Cow<str> {
        let carried = !str::bytes(value).any(|byte| byte.is_ascii_control() && byte != b'\t');
        if carried { value.into() } else { utf8_percent_encode(value, CONTROLS).into() }
    };
    let named = headers.iter().filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':'));
    let headers: Vec<_> = named.map(|(name, value)| (&**name, escaped(value))).collect();
    Event::new(headers.iter().map(|(name, value)| (*name, value.as_bytes())), body)
}
