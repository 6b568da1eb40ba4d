//! Fetches an issuer's name and public keys by OIDC discovery.

use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, JwkSet};
use kube::Client;
use reconcile_core::ApiError;
use rustls::pki_types::CertificateDer;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";
/// Where the API server has its keys. The `jwks_uri` that it names may be out of a pod's reach.
const API_SERVER_KEYS_PATH: &str = "/openid/v1/jwks";
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// Where the keys that sign tokens are published.
pub(crate) enum Issuer {
    /// On the API server, which is asked with the client's credentials.
    ApiServer(Client),
    /// Below a URL, which is asked with no credentials.
    Url {
        /// The URL without the well-known path.
        base: String,
        /// The authorities to trust besides the system's.
        authorities: Vec<CertificateDer<'static>>,
    },
}

/// What tokens are checked against. It is empty for an API server that publishes no keys.
#[derive(Debug, Default, PartialEq)]
pub(super) struct KeySet {
    pub issuer: String,
    pub keys: Vec<Jwk>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

impl Issuer {
    pub(super) async fn fetch(&self) -> Result<KeySet, String> {
        let fetched = timeout(DEADLINE, self.discover()).await;
        let Some((issuer, JwkSet { keys })) = fetched.map_err(|_| format!("no answer within {DEADLINE:?}"))?? else {
            return Ok(KeySet::default());
        };
        if keys.is_empty() { Err(format!("{issuer} publishes no key")) } else { Ok(KeySet { issuer, keys }) }
    }

    async fn discover(&self) -> Result<Option<(String, JwkSet)>, String> {
        match self {
            Self::ApiServer(client) => {
                let Some(Discovery { issuer, .. }) = from_api_server(client, DISCOVERY_PATH).await? else {
                    return Ok(None);
                };
                Ok(from_api_server(client, API_SERVER_KEYS_PATH).await?.map(|keys| (issuer, keys)))
            }
            Self::Url { base, authorities } => {
                let client = http_client(authorities).map_err(failed)?;
                let url = format!("{}{DISCOVERY_PATH}", base.trim_end_matches('/'));
                let Discovery { issuer, jwks_uri } = from_url(&client, &url).await?;
                Ok(Some((issuer, from_url(&client, &jwks_uri).await?)))
            }
        }
    }
}

/// `None` if the path is not served, as when the issuer is no https URL.
async fn from_api_server<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>, String> {
    let request = http::Request::get(path).body(Vec::new()).map_err(|error| error.to_string())?;
    match client.request(request).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some).map_err(|error| ApiError::new("get", path, &error).to_string()),
    }
}

fn http_client(authorities: &[CertificateDer<'static>]) -> reqwest::Result<reqwest::Client> {
    let system = rustls_native_certs::load_native_certs().certs;
    let is_usable = |one: &&CertificateDer| rustls::RootCertStore::empty().add((*one).clone()).is_ok();
    let roots = system.iter().chain(authorities).filter(is_usable);
    let roots = roots.filter_map(|certificate| reqwest::Certificate::from_der(certificate).ok());
    reqwest::Client::builder().tls_certs_only(roots).build()
}

async fn from_url<T: DeserializeOwned>(client: &reqwest::Client, url: &str) -> Result<T, String> {
    let mut response = client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("{url} is over the limit of {MAX_DOCUMENT_BYTES} bytes"));
        }
    }
    serde_json::from_slice(&body).map_err(|error| format!("{url} cannot be read: {error}"))
}

fn failed(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error))
}
