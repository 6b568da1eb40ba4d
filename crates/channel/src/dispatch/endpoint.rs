//! An address that has been checked, and the HTTP clients that reach it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use data_encoding::BASE64;
use http::{HeaderMap, HeaderValue, Uri, header};
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use url::Url;

use super::guard::{Forbidden, Guard};
use crate::api::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than that of common servers, so that no request meets a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_READ_BUFFER: usize = 128 * 1024;

pub(super) type Client = legacy::Client<HttpsConnector<HttpConnector<Guard>>, Full<Bytes>>;

/// Why events cannot be sent to an address. No message quotes the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Undeliverable {
    #[error("its address is no http or https URL")]
    Url,
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error("its CACerts hold no valid certificate in PEM")]
    Certificates,
    #[error("it has an OIDC audience, and this channel sends no tokens")]
    Audience,
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    /// Without credentials.
    pub(super) uri: Uri,
    /// `Host`, and `Authorization` if the URL had credentials.
    pub(super) headers: HeaderMap,
    authorities: Vec<CertificateDer<'static>>,
    /// Only for one with authorities of its own, which must not share connections.
    client: OnceLock<Client>,
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        (&self.uri, &self.headers, &self.authorities) == (&other.uri, &other.headers, &other.authorities)
    }
}

impl Guard {
    pub(crate) fn endpoint(self, address: &Address) -> Result<Endpoint, Undeliverable> {
        let url = Url::parse(&address.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(Undeliverable::Url)?;
        self.check_host(&url.host().ok_or(Undeliverable::Url)?)?;
        if address.audience.is_some() {
            return Err(Undeliverable::Audience);
        }
        let mut headers = HeaderMap::new();
        headers.extend(take_credentials(&mut url).map(|credentials| (header::AUTHORIZATION, credentials)));
        headers.insert(header::HOST, url.authority().parse().map_err(|_| Undeliverable::Url)?);
        Ok(Endpoint {
            uri: url.as_str().parse().map_err(|_| Undeliverable::Url)?,
            headers,
            authorities: address.ca_certs.as_deref().map(authorities).transpose()?.unwrap_or_default(),
            client: OnceLock::new(),
        })
    }
}

fn take_credentials(url: &mut Url) -> Option<HeaderValue> {
    url.authority().contains('@').then_some(())?;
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

/// The clients that endpoints share. They follow no redirect and use no proxy.
pub(super) struct Clients {
    guard: Guard,
    plain: Client,
    /// The system's authorities are read only once something needs them.
    system_roots: OnceLock<Arc<RootCertStore>>,
    secure: OnceLock<Client>,
}

impl Clients {
    pub(super) fn new(guard: Guard) -> Self {
        let plain = client(guard, Arc::new(RootCertStore::empty()));
        Self { guard, plain, system_roots: OnceLock::new(), secure: OnceLock::new() }
    }

    pub(super) fn of<'a>(&'a self, endpoint: &'a Endpoint) -> &'a Client {
        if endpoint.uri.scheme_str() != Some("https") {
            &self.plain
        } else if endpoint.authorities.is_empty() {
            self.secure.get_or_init(|| client(self.guard, self.system_roots()))
        } else {
            endpoint.client.get_or_init(|| {
                let mut roots = Arc::unwrap_or_clone(self.system_roots());
                roots.add_parsable_certificates(endpoint.authorities.iter().cloned());
                client(self.guard, Arc::new(roots))
            })
        }
    }

    fn system_roots(&self) -> Arc<RootCertStore> {
        Arc::clone(self.system_roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Arc::new(roots)
        }))
    }
}

fn client(guard: Guard, roots: Arc<RootCertStore>) -> Client {
    let mut tcp = HttpConnector::new_with_resolver(guard);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    #[expect(deprecated, reason = "the process has one provider, which `run_main` installs")]
    let tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
    legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http1_max_buf_size(MAX_READ_BUFFER)
        .build(connector)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str, ca_certs: Option<&str>, audience: Option<&str>) -> Result<Endpoint, Undeliverable> {
        Guard { allow_loopback: false }.endpoint(&Address::from_fields(Some(url), ca_certs, audience).unwrap())
    }

    #[test]
    fn what_cannot_work_is_refused_before_any_event_is_sent() {
        assert_eq!(endpoint("pubsub://topic", None, None), Err(Undeliverable::Url));
        assert_eq!(endpoint("https://sink", Some("junk"), None), Err(Undeliverable::Certificates));
        assert_eq!(endpoint("https://sink", None, Some("sink")), Err(Undeliverable::Audience));
        assert!(matches!(endpoint("http://127.0.0.1", None, None), Err(Undeliverable::Forbidden(_))));
    }

    #[test]
    fn credentials_move_from_the_url_to_a_header() {
        let endpoint = endpoint("http://me:p%40ss@sink:8080/a b?c=d#e", None, None).unwrap();
        assert_eq!(endpoint.uri, "http://sink:8080/a%20b?c=d");
        assert_eq!(endpoint.headers["host"], "sink:8080");
        assert_eq!(endpoint.headers["authorization"], "Basic bWU6cEBzcw==");
    }
}
