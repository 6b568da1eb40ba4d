//! Chooses the connections by which a destination is reached.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustls::{RootCertStore, pki_types::CertificateDer};
use tokio::sync::{Semaphore, watch};

use super::{
    connector::Connector,
    pool::{MAX_IDLE, Pool},
};
use crate::{
    model::{
        delivery::{egress::EgressPolicy, endpoint::Endpoint},
        expiring_map::ExpiringMap,
    },
    security::{TrustBundles, trust::Trust},
};

/// The pools that endpoints share.
pub(super) struct Clients {
    egress: Arc<EgressPolicy>,
    plain: Arc<Pool>,
    idle_permits: Arc<Semaphore>,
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
    pub(super) fn new(egress: Arc<EgressPolicy>, bundles: watch::Receiver<TrustBundles>) -> Self {
        let idle_permits = Arc::new(Semaphore::new(MAX_IDLE));
        let plain = Arc::new(Pool::new(Connector::new(&egress, Trust::default()), &idle_permits));
        let secure = Mutex::new(SecureClients { bundles, by_authorities: ExpiringMap::default() });
        Self { egress, plain, idle_permits, system_roots: OnceLock::new(), secure }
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
            let given = bundles.iter().chain(&endpoint.authorities).cloned().collect();
            Pool::new(Connector::new(&self.egress, Trust::new(self.system_roots().clone(), given)), &self.idle_permits)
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
