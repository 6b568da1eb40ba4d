//! What a subscriber's `webhookSecret` adds to its requests, and where that may go. All of it is pure.
//!
//! Whoever writes a Subscription chooses the Secret and the URL, and may have no right to read that Secret. So only
//! Secrets of our own type count, each names the URLs that may get it, and no error quotes a value.

mod signing;
#[cfg(test)]
mod tests;

use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use reconcile_core::{Key, labels::is_dns_subdomain};
use url::Url;

use self::signing::SigningKeys;
use super::egress::{EgressPolicy, is_at_or_below};
use crate::{
    api::{PullSubscriptionObject, SubscriberOptions},
    model::event::Event,
};

pub(crate) const SECRET_TYPE: &str = "quintet.internal/webhook";
const MAX_HEADERS: usize = 32;
const MAX_VALUE_BYTES: usize = 8 << 10;
/// The headers that frame a request or describe its body.
const RESERVED_HEADERS: [&str; 9] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The content of a valid Secret.
#[derive(PartialEq)]
pub(crate) struct Webhook {
    url: Url,
    headers: HeaderMap,
    keys: Option<SigningKeys>,
}

impl Webhook {
    /// Reads the keys and values of a Secret.
    pub(crate) fn parse<'a>(data: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self, String> {
        let (mut url, mut headers, mut keys) = (None, HeaderMap::new(), None);
        for (key, value) in data {
            let read = text(value).and_then(|text| match (key, key.strip_prefix("header.")) {
                ("url", _) => parse_url(text).map(|parsed| url = Some(parsed)),
                ("signingKeys", _) => SigningKeys::parse(text).map(|parsed| keys = Some(parsed)),
                (_, Some(name)) => add_header(&mut headers, name, text),
                _ => Err("is unknown; use url, signingKeys or header.<Name>".to_owned()),
            });
            read.map_err(|cause| format!("its key {key:.64} {cause}"))?;
        }
        Ok(Self { url: url.ok_or("it has no key url")?, headers, keys })
    }

    /// Whether a request to `url` may carry it.
    pub(crate) fn covers(&self, url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| is_at_or_below(&url, self.url.as_str()))
    }

    /// Adds the headers and the signature to a request for `event`. They replace those of the same name.
    pub(crate) fn write_headers(&self, event: &Event, now: Timestamp, headers: &mut HeaderMap) {
        headers.extend(self.headers.clone());
        if let Some(keys) = &self.keys {
            keys.sign(event, now, headers);
        }
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Webhook").finish_non_exhaustive()
    }
}

/// The Secret that a subscriber names, if it names one. On the bus it is in the Kyma Subscription's namespace.
pub(crate) fn secret_of(
    pull: &PullSubscriptionObject,
    egress: &EgressPolicy,
    defaults: &SubscriberOptions,
) -> Result<Option<Key>, String> {
    let Ok(spec) = &pull.spec else { return Ok(None) };
    let own = spec.options.as_ref().and_then(|options| options.webhook_secret.as_deref());
    let name = own.or(defaults.webhook_secret.as_deref()).unwrap_or_default().trim();
    let namespace = pull.meta.namespace.as_deref().unwrap_or_default();
    if name.is_empty() {
        Ok(None)
    } else if !is_dns_subdomain(name) {
        Err("it must be the name of a Secret, without a namespace".to_owned())
    } else if spec.on_behalf_of.is_some() && !egress.bus_namespaces.iter().any(|bus| bus == namespace) {
        Err(format!("an administrator must add {namespace} to --bus-namespaces, if it holds the event bus's channels"))
    } else {
        let tenant = Some(egress.tenant_of(pull)).filter(|tenant| is_dns_subdomain(tenant));
        Ok(Some(Key::namespaced(tenant.ok_or("onBehalfOf names no namespace")?, name)))
    }
}

/// A value without what editors and `echo` put around it.
fn text(value: &[u8]) -> Result<&str, String> {
    if value.len() > MAX_VALUE_BYTES {
        return Err(format!("has more than {MAX_VALUE_BYTES} bytes"));
    }
    match str::from_utf8(value).map(|text| text.trim_start_matches('\u{feff}').trim()) {
        Ok("") => Err("is empty".to_owned()),
        Ok(text) => Ok(text),
        Err(_) => Err("is no UTF-8 text".to_owned()),
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if url.authority().contains('@') => Err("has credentials; put them in header.Authorization".to_owned()),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("is no http or https URL".to_owned()),
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, text: &str) -> Result<(), String> {
    let name = HeaderName::try_from(name).map_err(|_| "names no valid header")?;
    if RESERVED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("ce-") || signing::HEADERS.contains(&name)
    {
        return Err("names a header that cannot be replaced".to_owned());
    }
    let mut value = HeaderValue::try_from(text).map_err(|_| "must be one line, without control characters")?;
    value.set_sensitive(true);
    match headers.insert(name, value) {
        Some(_) => Err("names the same header as another key".to_owned()),
        None if headers.len() > MAX_HEADERS => Err(format!("is beyond the limit of {MAX_HEADERS} headers")),
        None => Ok(()),
    }
}
