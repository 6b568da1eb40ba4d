//! What tells a producer's repeat from a new event.

use ring::digest::{Context, SHA256};

use super::{ATTRIBUTE_PREFIX, Event, Format, hops, json};

/// The attribute that marks a dead letter, whether we or Knative have sent it.
const DEAD_LETTER: &str = "knativeerrordest";

/// A hash of an event's `source` and `id`. It is cryptographic, so that no producer can make one that hides another's event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    /// `None` for an event that a dispatcher has passed on, as two subscribers' replies or dead letters may share a
    /// `source` and an `id`. Fingerprints with different `salt` never match.
    ///
    /// The values are not percent-decoded, since two ids that differ must never count as one.
    pub(crate) fn of(event: &Event, salt: &str) -> Option<Self> {
        let (mut source, mut id) = (None, None);
        for (name, value) in event.headers() {
            match name.strip_prefix(ATTRIBUTE_PREFIX) {
                Some("source") => source = Some(value.into()),
                Some("id") => id = Some(value.into()),
                Some(DEAD_LETTER) => return None,
                None if name == hops::HEADER => return None,
                _ => {}
            }
        }
        if event.format == Format::Structured {
            let envelope = json::Envelope::parse(&event.body).ok().filter(|it| it.attribute(DEAD_LETTER).is_none())?;
            (source, id) = (envelope.attribute("source"), envelope.attribute("id"));
        }
        let mut hash = Context::new(&SHA256);
        for part in [salt, &source?, &id?] {
            hash.update(part.as_bytes());
            // No UTF-8 text has this byte.
            hash.update(&[0xff]);
        }
        hash.finish().as_ref().first_chunk().copied().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashSet};

    use super::*;
    use crate::model::event::sample;

    fn of(event: &Event) -> Option<Fingerprint> {
        Fingerprint::of(event, "")
    }

    #[test]
    fn only_the_source_and_the_id_count_in_either_format() {
        let event = |(source, id): (&str, &str)| {
            let headers = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", source), ("ce-type", "other")];
            of(&Event::new(headers.map(|(name, value)| (name, value.as_bytes())), b"").unwrap()).unwrap()
        };
        assert_eq!(of(&sample("1", b"data").in_format(Format::Structured)), Some(event(("/tests", "1"))));
        let different = [("a", "bc"), ("ab", "c"), ("bc", "a"), ("a", "Bc"), ("a", "%42c"), ("a", "\"bc\"")];
        assert_eq!(HashSet::from(different.map(event)).len(), different.len());
        assert_ne!(Fingerprint::of(&sample("1", b""), "salt"), of(&sample("1", b"")));
    }

    #[test]
    fn a_reply_and_a_dead_letter_have_none() {
        let cause = BTreeMap::from([(DEAD_LETTER.to_owned(), "http://sink".to_owned())]);
        for format in [Format::Binary, Format::Structured] {
            let event = sample("1", b"").in_format(format).into_owned();
            assert_eq!(of(&event.with_header(hops::HEADER, Some("1"))), None);
            assert_eq!(of(&event.with_extensions(&cause)), None);
        }
    }
}
