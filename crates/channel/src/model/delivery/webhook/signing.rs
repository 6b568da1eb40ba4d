//! The symmetric signatures of [Standard Webhooks](https://www.standardwebhooks.com).

use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER};
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use ring::{
    digest::{SHA256, digest},
    hmac,
};

use crate::model::event::Event;

pub(super) const HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("webhook-id"),
    HeaderName::from_static("webhook-timestamp"),
    HeaderName::from_static("webhook-signature"),
];
/// Each key costs every request a pass over its body.
const MAX_KEYS: usize = 8;
const MIN_KEY_BYTES: usize = 16;

/// A request is signed with every key, so that its receiver can change over at any time.
#[derive(PartialEq)]
pub(super) struct SigningKeys(Vec<Vec<u8>>);

impl SigningKeys {
    /// Reads keys that are separated by blanks or commas. The error continues a sentence that names the text.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let decode = |key: &str| {
            let decoded = BASE64_NOPAD.decode(key.strip_prefix("whsec_")?.trim_end_matches('=').as_bytes()).ok()?;
            (decoded.len() >= MIN_KEY_BYTES).then_some(decoded)
        };
        let keys = text.split(|it: char| it == ',' || it.is_whitespace()).filter(|key| !key.is_empty());
        match keys.map(decode).collect::<Option<Vec<_>>>() {
            Some(keys) if (1..=MAX_KEYS).contains(&keys.len()) => Ok(Self(keys)),
            Some(_) => Err(format!("must hold 1 to {MAX_KEYS} keys")),
            None => Err(format!("must hold keys of the form whsec_ and {MIN_KEY_BYTES} or more bytes in base64")),
        }
    }

    pub(super) fn sign(&self, event: &Event, now: Timestamp, headers: &mut HeaderMap) {
        let (id, time) = (message_id(event), now.as_second().to_string());
        let signature = |key: &Vec<u8>| {
            let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
            mac.update(format!("{id}.{time}.").as_bytes());
            mac.update(event.body());
            format!("v1,{}", BASE64.encode(mac.sign().as_ref()))
        };
        let signatures = self.0.iter().map(signature).collect::<Vec<_>>().join(" ");
        let values = HEADERS.into_iter().zip([id, time, signatures]);
        headers.extend(values.filter_map(|(name, value)| Some((name, value.try_into().ok()?))));
    }
}

/// An id that is the same for every retry, on every replica. It is a hash, as the event's own may hold a full stop, and
/// is unique only within its source.
fn message_id(event: &Event) -> String {
    let identity = ["source", "id"].map(|name| event.attribute(name).unwrap_or_default()).join("\n");
    format!("msg_{:.32}", HEXLOWER.encode(digest(&SHA256, identity.as_bytes()).as_ref()))
}
