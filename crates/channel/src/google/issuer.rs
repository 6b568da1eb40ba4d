//! Gets a fresh credential for a principal.

use std::time::Duration;

use google_cloud_auth::credentials::{self, Credentials, service_account::AccessSpecifier};
use http::Extensions;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use reconcile_core::Key;
use tokio::{sync::OnceCell, time::Instant};

use super::{
    GoogleArgs, Principal,
    call::{from_cluster, unavailable},
    key::signer,
};
use crate::model::storage::broker::BrokerError;

pub(super) const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const PUBSUB_AUDIENCE: &str = "https://pubsub.googleapis.com/";

pub(super) struct Issuer {
    pub args: GoogleArgs,
    pub cluster: Client,
    pub http: OnceCell<reqwest::Client>,
}

pub(super) struct Issued {
    pub credentials: Credentials,
    pub renew_after: Duration,
    /// A key has no end: it signs new tokens by itself.
    pub expires: Option<Instant>,
}

impl Issuer {
    pub(super) async fn issue(&self, principal: &Principal) -> Result<Issued, BrokerError> {
        let credentials = match principal {
            Principal::Workload { namespace, account } => return self.impersonate(namespace, account).await,
            Principal::Controller => self.own().await?,
            Principal::Key { secret, key, or_controller } => match self.read(secret, key).await {
                Ok(file) => signer(&file, AccessSpecifier::from_audience(PUBSUB_AUDIENCE)).await.map_err(|cause| {
                    BrokerError::Refused(format!("cannot use {key} of the Secret {secret}: {cause}"))
                })?,
                Err(BrokerError::Refused(_)) if *or_controller => self.own().await?,
                Err(error) => return Err(error),
            },
        };
        Ok(Issued { credentials, renew_after: self.args.key_refresh_interval, expires: None })
    }

    async fn read(&self, secret: &Key, key: &str) -> Result<Vec<u8>, BrokerError> {
        let secrets = Api::<Secret>::namespaced(self.cluster.clone(), secret.namespace.as_deref().unwrap_or_default());
        let found = secrets.get(&secret.name).await;
        let found = found.map_err(|error| from_cluster("read", format!("the Secret {secret}"), &error))?;
        let file = found.data.and_then(|mut data| data.remove(key));
        file.map(|file| file.0)
            .ok_or_else(|| BrokerError::Refused(format!("the Secret {secret} has no key {key:.253}")))
    }

    /// The only place that looks for default credentials.
    async fn own(&self) -> Result<Credentials, BrokerError> {
        let Some(path) = &self.args.controller_key_file else {
            let what = "get the controller's own Google credentials";
            let found = credentials::Builder::default().build().map_err(|error| unavailable(what, &error))?;
            found.headers(Extensions::new()).await.map_err(|error| unavailable(what, &error))?;
            return Ok(found);
        };
        let refused = |cause: &str| BrokerError::Refused(format!("cannot use --controller-key-file: {cause}"));
        let file = tokio::fs::read(path).await.map_err(|error| refused(&error.to_string()))?;
        signer(&file, AccessSpecifier::from_scopes([SCOPE])).await.map_err(refused)
    }
}
