//! Workload identity's three steps: a ServiceAccount's token, a federated token, the Google account's token.

use std::time::{Duration, SystemTime};

use google_cloud_auth::{
    credentials::{CacheableResource, Credentials, CredentialsProvider, EntityTag},
    errors::CredentialsError,
};
use google_cloud_gax::error::rpc::Code;
use google_cloud_iam_credentials_v1::client::IAMCredentials;
use http::{Extensions, HeaderMap, HeaderValue, StatusCode, header::AUTHORIZATION};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, ResourceExt, api::PostParams};
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    Account, Pool,
    call::{call, connect, from_cluster, unavailable},
    issuer::{Issued, Issuer, SCOPE},
};
use crate::model::storage::broker::BrokerError;

/// The lifetime of a ServiceAccount token. It is the least that the API server allows, as the token is used once.
const SUBJECT_TOKEN_SECONDS: i64 = 600;
const USUAL_LIFETIME: Duration = Duration::from_hours(1);

/// An answer of the Security Token Service.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Exchanged {
    access_token: Option<String>,
    error_description: String,
}

impl Issuer {
    pub(super) async fn impersonate(&self, namespace: &str, account: &Account) -> Result<Issued, BrokerError> {
        let pool = self.args.workload_identity_provider.as_ref();
        let pool = pool.ok_or_else(|| BrokerError::Refused("--workload-identity-provider is not set".to_owned()))?;
        let federated = self.federate(&self.subject_token(namespace, account, pool).await?, pool).await?;

        let client = connect!(IAMCredentials::builder(), &self.args.iam_credentials_endpoint, federated).await?;
        let request = client.generate_access_token().set_name(account.resource_name()).set_scope([SCOPE]);
        let token = call(request.send()).await.map_err(|error| {
            let hint =
                if error.is(Code::PermissionDenied) { " (a new grant takes a minute or so to work)" } else { "" };
            error.doing(format_args!("act as {account}{hint}"))
        })?;
        let end = token.expire_time.and_then(|end| SystemTime::try_from(end).ok());
        let lifetime = end.and_then(|end| end.duration_since(SystemTime::now()).ok()).unwrap_or(USUAL_LIFETIME);
        Ok(Issued {
            credentials: Bearer::credentials(&token.access_token)?,
            // The token is renewed early, so that it outlasts most outages of the API server.
            renew_after: lifetime / 4,
            expires: Some(Instant::now() + lifetime),
        })
    }

    /// A token of the ServiceAccount that stands for `account`. None is made for any other.
    async fn subject_token(&self, namespace: &str, account: &Account, pool: &Pool) -> Result<String, BrokerError> {
        let name = account.service_account_name();
        let subject = format!("the ServiceAccount {namespace}/{name}");
        let api = Api::<ServiceAccount>::namespaced(self.cluster.clone(), namespace);
        let found = api.get(name).await.map_err(|error| from_cluster("read", subject.clone(), &error))?;
        if found.annotations().get(Account::ANNOTATION).map(String::as_str) != Some(account.as_str()) {
            return Err(BrokerError::Refused(format!("{subject} does not stand for {account}")));
        }
        let spec = TokenRequestSpec {
            audiences: vec![pool.token_audience()],
            expiration_seconds: Some(SUBJECT_TOKEN_SECONDS),
            bound_object_ref: None,
        };
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let issued = api.create_token_request(name, &PostParams::default(), &request).await;
        let issued = issued.map_err(|error| from_cluster("get a token of", subject, &error))?;
        Ok(issued.status.map(|status| status.token).unwrap_or_default())
    }

    /// Calls the Security Token Service, for which Google's crates have no client.
    async fn federate(&self, subject_token: &str, pool: &Pool) -> Result<Credentials, BrokerError> {
        const WHAT: &str = "exchange the ServiceAccount's token";

        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", subject_token),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", SCOPE),
            ("audience", &pool.exchange_audience()),
        ];
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let failed = |error: reqwest::Error| unavailable(WHAT, &error);
        let build = async || reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build();
        let request = self.http.get_or_try_init(build).await.map_err(failed)?;
        let request = request.post(format!("{}/v1/token", self.args.sts_endpoint));
        let request = request.header("content-type", "application/x-www-form-urlencoded").body(form);
        let response = request.send().await.map_err(failed)?;

        let status = response.status();
        let Exchanged { access_token, error_description } = response.json().await.unwrap_or_default();
        let message = format!("cannot {WHAT}: {status}: {error_description:.300}");
        match (access_token, status) {
            (Some(token), StatusCode::OK) => Bearer::credentials(&token),
            (_, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                Err(BrokerError::Refused(message))
            }
            _ => Err(BrokerError::Unavailable(message)),
        }
    }
}

/// One token. Being marked sensitive, it stays out of `Debug` output.
#[derive(Debug)]
struct Bearer(HeaderValue);

impl Bearer {
    fn credentials(token: &str) -> Result<Credentials, BrokerError> {
        let value = HeaderValue::try_from(format!("Bearer {token}"));
        let mut value = value.map_err(|error| unavailable("use Google's token", &error))?;
        value.set_sensitive(true);
        Ok(Self(value).into())
    }
}

impl CredentialsProvider for Bearer {
    async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data = HeaderMap::from_iter([(AUTHORIZATION, self.0.clone())]);
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}
