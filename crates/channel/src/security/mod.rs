//! TLS, tokens and policies as they are now. Flags fix some of it, and the rest follows Knative.

mod args;
pub(crate) mod dns;
mod expiry;
mod keys;
mod knative;
pub(crate) mod mint;
mod p521;
pub(crate) mod policies;
mod provider;
mod review;
pub(crate) mod tokens;
pub(crate) mod trust;
pub(crate) mod verify;
mod x509;

use std::{future::pending, sync::Arc};

use kube::Client;
use reconcile_core::service::Service;
use reconcile_core::service::tls::ServerCertificate;
use tokio::sync::watch;
use tracing::{info, warn};

pub(crate) use self::{args::SecurityArgs, knative::TrustBundles};
use self::{
    expiry::Expiry,
    keys::Issuer,
    policies::Policies,
    tokens::Tokens,
    verify::{KeyState, Verifier},
};
use crate::{
    api::{Check, NotReady},
    model::access::features::{Features, KnativeFeatures},
};

pub(crate) struct Security {
    /// `None` until Knative has been looked for.
    features: watch::Sender<Option<Arc<Features>>>,
    pub trust_bundles: watch::Sender<TrustBundles>,
    pub certificate: Option<ServerCertificate>,
    expiry: watch::Sender<Option<Expiry>>,
    pub verifier: Verifier,
    pub policies: Policies,
    pub tokens: Tokens,
}

/// All that the statuses of Channels and Topics depend on, single policies aside.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SecurityStatus {
    pub features: Arc<Features>,
    /// The authority behind the ingress's certificate, in PEM.
    pub authority: Option<String>,
    /// Whether that certificate has long enough to live.
    pub certificate_valid: Option<Check>,
    /// Whether the keys and the policies to check callers with are at hand.
    pub can_check: Check,
}

impl Security {
    /// With the binder there is no Knative to follow.
    pub(crate) fn start(
        service: &Service,
        args: &SecurityArgs,
        certificate: Option<ServerCertificate>,
        has_binder: bool,
    ) -> Arc<Self> {
        let (client, tasks) = (service.client(), service.tasks());
        let security = Arc::new(Self {
            features: watch::Sender::default(),
            trust_bundles: watch::Sender::default(),
            certificate,
            expiry: watch::Sender::default(),
            verifier: Verifier::default(),
            policies: Policies::new(service),
            tokens: Tokens::new(client, has_binder),
        });
        let publish = {
            let (security, overrides) = (Arc::clone(&security), args.overrides());
            move |knative: &_| security.set(Features::of(&overrides, knative, security.certificate.is_some()))
        };
        if has_binder || args.knative_namespace.is_empty() {
            publish(&KnativeFeatures::Absent);
        } else {
            let (namespace, trust) = (args.knative_namespace.clone(), security.trust_bundles.clone());
            tasks.spawn("knative", knative::follow(client.clone(), namespace, publish, trust));
        }
        if let Some(certificate) = &security.certificate {
            tasks.spawn("certificate", certificate.clone().follow());
        }
        if let Some(directory) = &args.ingress_tls_directory {
            expiry::follow(service, directory.clone(), security.expiry.clone());
        }
        tasks.spawn("signing keys", Arc::clone(&security).follow_keys(client.clone()));
        security
    }

    /// The features, if they are known yet.
    pub(crate) fn known_features(&self) -> Option<Arc<Features>> {
        self.features.borrow().clone()
    }

    /// Waits until the features are known.
    pub(crate) async fn features(&self) -> Arc<Features> {
        first(self.features.subscribe(), Option::clone).await
    }

    /// Waits until the first list of policies has ended, and tells whether they can be read.
    pub(crate) async fn can_read_policies(&self) -> Result<(), String> {
        first(self.policies.readable().subscribe(), Option::clone).await
    }

    /// Waits for the first answer about each part, so that a restart does not make a Channel unready for a moment.
    pub(crate) async fn status(&self) -> SecurityStatus {
        let (features, mut can_check) = (self.features().await, Ok(()));
        if features.uses_tokens() {
            let keys = first(self.verifier.key_state(), KeyState::readiness).await;
            let no_keys = |cause| NotReady::blocked("SigningKeysUnavailable", format!("cannot check tokens: {cause}"));
            let no_policies = |cause| NotReady::blocked("EventPoliciesUnreadable", cause);
            can_check = keys.map_err(no_keys).and(self.can_read_policies().await.map_err(no_policies));
        }
        let authority = self.certificate.as_ref().and_then(|certificate| certificate.authority().borrow().clone());
        let certificate_valid = self.expiry.borrow().as_ref().map(|expiry| expiry.check.clone());
        SecurityStatus { features, authority, certificate_valid, can_check }
    }

    /// Calls `changed` for each new [`Self::status`], for ever.
    pub(crate) async fn watch_status(&self, changed: impl Fn()) {
        let (mut features, mut keys) = (self.features.subscribe(), self.verifier.key_state());
        let mut policies = self.policies.readable().subscribe();
        let mut authority = self.certificate.as_ref().map(ServerCertificate::authority);
        let (mut expiry, mut last) = (self.expiry.subscribe(), None);
        loop {
            let status = Some(self.status().await);
            if status != last {
                changed();
            }
            last = status;
            tokio::select! {
                _ = features.changed() => {}
                _ = keys.changed() => {}
                _ = policies.changed() => {}
                _ = expiry.changed() => {}
                Some(()) = async { authority.as_mut()?.changed().await.ok() } => {}
            }
        }
    }

    fn set(&self, features: Features) {
        if self.known_features().as_deref() == Some(&features) {
            return;
        }
        if features.uses_tokens() {
            self.policies.cache();
        }
        let Features { authentication, default_authorization, transport_encryption, .. } = features;
        if let Some(fault) = &features.fault {
            warn!(cause = fault.message, "refusing all events");
        } else {
            info!(?authentication, ?default_authorization, ?transport_encryption, "security settings in force");
        }
        self.features.send_replace(Some(Arc::new(features)));
    }

    /// Keeps the keys of the issuer that the features name, once tokens are in use.
    async fn follow_keys(self: Arc<Self>, client: Client) {
        let url_in_use = |features: &Option<Arc<Features>>| {
            features.as_ref().filter(|features| features.uses_tokens()).map(|features| features.discovery_url.clone())
        };
        let mut url = first(self.features.subscribe(), url_in_use).await;
        loop {
            let issuer = || match &url {
                Some(base) => Issuer::Url { base: base.clone(), authorities: self.trust_bundles.borrow().to_vec() },
                None => Issuer::ApiServer(client.clone()),
            };
            let other = first(self.features.subscribe(), |features| url_in_use(features).filter(|new| *new != url));
            url = tokio::select! {
                never = self.verifier.follow(issuer) => match never {},
                other = other => other,
            };
            self.verifier.forget_keys();
        }
    }
}

/// Waits for the first value of which `pick` makes something.
async fn first<T, Picked>(mut values: watch::Receiver<T>, pick: impl Fn(&T) -> Option<Picked>) -> Picked {
    loop {
        if let Some(picked) = pick(&values.borrow_and_update()) {
            return picked;
        }
        if values.changed().await.is_err() {
            return pending().await;
        }
    }
}
