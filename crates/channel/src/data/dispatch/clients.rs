//! Chooses the connections by which a destination is reached.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::Duration,
    vec,
};

use futures::future::BoxFuture;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore, pki_types::CertificateDer};
use tokio::sync::watch;

use super::pool::{Connector, Pool};
use crate::{
    model::{
        delivery::{egress::EgressPolicy, endpoint::Endpoint},
        expiring_map::ExpiringMap,
    },
    security::{TrustBundles, dns},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The pools that endpoints share.
pub(super) struct Clients {
    egress: EgressPolicy,
    plain: Arc<Pool>,
    /// The system's authorities are read only once something needs them.
    system_roots: OnceLock<RootCertStore>,
    secure: Mutex<SecureClients>,
}

/// The pools for https, and the trust bundles that they all have.
struct SecureClients {
    bundles: watch::Receiver<TrustBundles>,
    /// One pool for each set of additional authorities, as a connection is trusted only under the set that checked it.
    by_authorities: ExpiringMap<Vec<CertificateDer<'static>>, Pool>,
}

impl Clients {
    pub(super) fn new(egress: EgressPolicy, bundles: watch::Receiver<TrustBundles>) -> Self {
        let plain = Arc::new(Pool::new(connector(egress, RootCertStore::empty())));
        let secure = Mutex::new(SecureClients { bundles, by_authorities: ExpiringMap::default() });
        Self { egress, plain, system_roots: OnceLock::new(), secure }
    }

    pub(super) fn pool_for(&self, endpoint: &Endpoint) -> Arc<Pool> {
        if endpoint.uri.scheme_str() != Some("https") {
            return Arc::clone(&self.plain);
        }
        let SecureClients { bundles, by_authorities } = &mut *self.secure.lock();
        let bundles = bundles.borrow_and_update();
        if bundles.has_changed() {
            *by_authorities = ExpiringMap::default();
        }
        let make = || {
            let mut roots = self.system_roots().clone();
            roots.add_parsable_certificates(bundles.iter().chain(&endpoint.authorities).cloned());
            Pool::new(connector(self.egress, roots))
        };
        by_authorities.get(&endpoint.authorities, make)
    }

    fn system_roots(&self) -> &RootCertStore {
        self.system_roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        })
    }
}

pub(super) fn connector(egress: EgressPolicy, roots: RootCertStore) -> Connector {
    let mut tcp = HttpConnector::new_with_resolver(egress);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    #[expect(deprecated, reason = "the process has one provider, which `run_main` installs")]
    let tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp)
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
            let found = dns::lookup(name.as_str()).await?;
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
