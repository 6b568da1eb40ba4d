//! The HTTP clients that reach destinations.

use std::{
    io,
    net::SocketAddr,
    sync::OnceLock,
    task::{Context, Poll},
    time::Duration,
    vec,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{HttpConnector, dns::Name},
    },
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore, pki_types::CertificateDer};
use tokio::sync::watch;

use crate::{
    model::{egress::EgressPolicy, endpoint::Endpoint, expiring_map::ExpiringMap},
    state::security::TrustBundles,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than that of common servers, so that no request meets a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_READ_BUFFER: usize = 128 * 1024;

type Client = legacy::Client<HttpsConnector<HttpConnector<EgressPolicy>>, Full<Bytes>>;

/// The clients that endpoints share. They follow no redirect and use no proxy.
pub(super) struct Clients {
    egress: EgressPolicy,
    plain: Client,
    /// The system's authorities are read only once something needs them.
    system_roots: OnceLock<RootCertStore>,
    secure: Mutex<SecureClients>,
}

/// The clients for https, and the trust bundles that they all have.
struct SecureClients {
    bundles: watch::Receiver<TrustBundles>,
    /// One client for each set of additional authorities, as a connection is trusted only under the set that checked it.
    by_authorities: ExpiringMap<Vec<CertificateDer<'static>>, Client>,
}

impl Clients {
    pub(super) fn new(egress: EgressPolicy, bundles: watch::Receiver<TrustBundles>) -> Self {
        let plain = client(egress, RootCertStore::empty());
        let secure = Mutex::new(SecureClients { bundles, by_authorities: ExpiringMap::default() });
        Self { egress, plain, system_roots: OnceLock::new(), secure }
    }

    /// Starts a request on the client that suits `endpoint`.
    pub(super) fn send(&self, endpoint: &Endpoint, request: http::Request<Full<Bytes>>) -> legacy::ResponseFuture {
        if endpoint.uri.scheme_str() != Some("https") {
            return self.plain.request(request);
        }
        let SecureClients { bundles, by_authorities } = &mut *self.secure.lock();
        let bundles = bundles.borrow_and_update();
        if bundles.has_changed() {
            *by_authorities = ExpiringMap::default();
        }
        let make = || {
            let mut roots = self.system_roots().clone();
            roots.add_parsable_certificates(bundles.iter().chain(&endpoint.authorities).cloned());
            client(self.egress, roots)
        };
        by_authorities.get(&endpoint.authorities, make).request(request)
    }

    fn system_roots(&self) -> &RootCertStore {
        self.system_roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        })
    }
}

fn client(egress: EgressPolicy, roots: RootCertStore) -> Client {
    let mut tcp = HttpConnector::new_with_resolver(egress);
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

/// As the HTTP client's DNS resolver, it judges the very addresses that are dialled.
impl tower::Service<Name> for EgressPolicy {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let egress = *self;
        Box::pin(async move {
            let found = reconcile_core::service::dns::lookup(name.as_str()).await?;
            egress.filter(found.collect()).map(Vec::into_iter).map_err(io::Error::other)
        })
    }
}

#[cfg(test)]
mod tests {
    use tower::ServiceExt;

    use super::*;

    const STRICT: EgressPolicy = EgressPolicy { allow_loopback: false };
    const LOCAL: EgressPolicy = EgressPolicy { allow_loopback: true };

    #[tokio::test]
    async fn a_name_is_judged_by_what_it_resolves_to() {
        let name = || "localhost".parse::<Name>().unwrap();
        assert!(STRICT.oneshot(name()).await.unwrap_err().to_string().contains("loopback"));
        assert!(LOCAL.oneshot(name()).await.unwrap().next().unwrap().ip().is_loopback());
    }
}
