//! An address that has been checked.

use std::sync::Arc;

use data_encoding::BASE64;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use url::Url;

use super::{
    egress::{EgressPolicy, Forbidden, Found, Scope},
    webhook::Webhook,
};
use crate::{api::Address, model::access::ingress_url::IngressTarget};

/// Why events cannot be sent to an address. No message quotes the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Undeliverable {
    #[error("its address is no http or https URL")]
    Url,
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error("its CACerts hold no valid certificate in PEM")]
    Certificates,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Endpoint {
    /// The URL, without its credentials.
    pub(crate) uri: Uri,
    /// The URL as the user wrote it, without its credentials.
    pub(crate) written: Arc<str>,
    pub(crate) host: HeaderValue,
    /// The value of `Authorization`, if the URL had credentials.
    pub(crate) credentials: Option<HeaderValue>,
    pub(crate) authorities: Vec<CertificateDer<'static>>,
    /// The address as it was given, if it needs a token.
    pub(crate) token_for: Option<Address>,
    /// What the `webhookSecret` adds to its requests. A reply URL or a dead-letter sink never has one.
    pub(crate) webhook: Option<Arc<Webhook>>,
    pub(crate) scope: Scope,
    /// The Channel or Topic of ours that it stands for. Events for that are stored directly.
    pub(crate) own_target: Option<IngressTarget>,
}

impl EgressPolicy {
    pub(crate) fn endpoint(&self, address: &Address, scope: Scope) -> Result<Endpoint, Undeliverable> {
        let url = Url::parse(&address.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(Undeliverable::Url)?;
        let own_target = self.own_target(&address.url);
        if own_target.is_none() {
            self.check(&scope, &url, |_| Found::Nothing)?;
        }
        let credentials = take_credentials(&mut url);
        let written = match credentials {
            None => address.url.trim(),
            Some(_) if url.path() == "/" && !address.url.ends_with('/') => url.as_str().trim_end_matches('/'),
            Some(_) => url.as_str(),
        };
        Ok(Endpoint {
            written: written.into(),
            uri: url.as_str().parse().map_err(|_| Undeliverable::Url)?,
            host: url.authority().parse().map_err(|_| Undeliverable::Url)?,
            credentials,
            token_for: (address.audience.is_some() && own_target.is_none()).then(|| address.clone()),
            webhook: None,
            scope,
            own_target,
            authorities: address.ca_certs.as_deref().map(authorities).transpose()?.unwrap_or_default(),
        })
    }
}

fn take_credentials(url: &mut Url) -> Option<HeaderValue> {
    if !url.authority().contains('@') {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok()?;
    let pair: Vec<_> = percent_decode_str(&pair).collect();
    let mut credentials = HeaderValue::try_from(format!("Basic {}", BASE64.encode(&pair))).ok()?;
    credentials.set_sensitive(true);
    Some(credentials)
}

fn authorities(pem: &str) -> Result<Vec<CertificateDer<'static>>, Undeliverable> {
    let certificates: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    let usable = |all: &Vec<CertificateDer>| RootCertStore::empty().add_parsable_certificates(all.clone()).0 > 0;
    certificates.filter(usable).ok_or(Undeliverable::Certificates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::delivery::egress::tests::policy;

    fn endpoint(url: &str, ca_certs: Option<&str>) -> Result<Endpoint, Undeliverable> {
        policy(&[]).endpoint(&Address::from_fields(Some(url), ca_certs, None).unwrap(), Scope::Namespace("shop".into()))
    }

    #[test]
    fn what_cannot_work_is_refused_before_any_event_is_sent() {
        assert_eq!(endpoint("pubsub://topic", None), Err(Undeliverable::Url));
        assert_eq!(endpoint("https://sink", Some("junk")), Err(Undeliverable::Certificates));
        assert!(matches!(endpoint("http://127.0.0.1", None), Err(Undeliverable::Forbidden(_))));
    }

    #[test]
    fn credentials_move_from_the_url_to_a_header() {
        let endpoint = endpoint("http://me:p%40ss@sink:8080/a b?c=d#e", None).unwrap();
        assert_eq!(endpoint.uri, "http://sink:8080/a%20b?c=d");
        assert_eq!(endpoint.host, "sink:8080");
        assert_eq!(endpoint.credentials.unwrap(), "Basic bWU6cEBzcw==");
    }

    #[test]
    fn the_written_url_gains_no_slash_and_keeps_no_credentials() {
        for (url, written) in [
            ("http://sink", "http://sink"),
            ("http://Sink:80/", "http://Sink:80/"),
            ("http://me:secret@sink", "http://sink"),
            ("http://me:secret@sink/", "http://sink/"),
            ("http://secret@sink/a?b", "http://sink/a?b"),
        ] {
            assert_eq!(&*endpoint(url, None).unwrap().written, written);
        }
    }
}
