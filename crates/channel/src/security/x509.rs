//! Reads the fields of a certificate that rustls does not show.

use der::{
    Decode, Reader, SliceReader, Tag, Tagged,
    asn1::{AnyRef, GeneralizedTime, UtcTime},
};
use jiff::Timestamp;

/// The encoding of the object identifier 2.5.4.3.
const COMMON_NAME: [u8; 3] = [0x55, 0x04, 0x03];

#[derive(Debug)]
pub(super) struct Fields<'a> {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub common_name: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    /// Reads a certificate as section 4.1 of RFC 5280 lays it out. It checks no signature.
    pub(super) fn of(certificate: &'a [u8]) -> Option<Self> {
        let signed = children(AnyRef::from_der(certificate).ok()?).next()?;
        // The optional version comes first, and then the serial number, the algorithm and the issuer.
        let mut fields = children(signed).skip_while(|field| field.tag().is_context_specific()).skip(3);
        let (mut validity, subject) = (children(fields.next()?), fields.next()?);
        let common_name = children(subject).flat_map(children).find_map(|attribute| {
            let mut parts = children(attribute);
            (parts.next()?.value() == COMMON_NAME).then_some(parts.next()?.value())
        });
        Some(Self { not_before: time(validity.next()?)?, not_after: time(validity.next()?)?, common_name })
    }
}

fn children(parent: AnyRef<'_>) -> impl Iterator<Item = AnyRef<'_>> {
    let mut reader = SliceReader::new(parent.value()).ok();
    std::iter::from_fn(move || reader.as_mut()?.decode().ok())
}

fn time(value: AnyRef) -> Option<Timestamp> {
    let since_epoch = match value.tag() {
        Tag::UtcTime => value.decode_as::<UtcTime>().ok()?.to_unix_duration(),
        _ => value.decode_as::<GeneralizedTime>().ok()?.to_unix_duration(),
    };
    // A certificate that never expires says 9999-12-31, which is a day beyond jiff's range.
    Some(Timestamp::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(Timestamp::MAX))
}
