//! The publisher's own tokens, one for each channel that has an audience.

use std::time::Duration;

use anyhow::{Context, ensure};
use http::HeaderValue;
use k8s_openapi::api::{
    authentication::v1::{SelfSubjectReview, TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, Client, api::PostParams};
use quick_cache::sync::Cache;
use reconcile_core::{ApiError, Key};
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};

/// A token is renewed halfway through its life, so that the second half carries it through an outage of the API server.
const LIFETIME_SECONDS: u32 = 3600;
/// How long the outcome of a request stands, whatever it was. A refused token that is this new is not outdated.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(3);
const MAX_TOKENS: usize = 16 << 10;

#[derive(Clone)]
struct Entry {
    /// The value of `Authorization`, or why there is none.
    token: Result<HeaderValue, String>,
    requested: Instant,
    renew_at: Instant,
}

pub(super) struct Tokens {
    client: Client,
    account: OnceCell<Key>,
    by_audience: Cache<String, Entry>,
}

impl Tokens {
    /// `account` is in the client's own namespace. Without it the API server is asked who we are.
    pub(super) fn new(client: &Client, account: Option<&str>) -> Self {
        let account = OnceCell::new_with(account.map(|name| Key::namespaced(client.default_namespace(), name)));
        Self { client: client.clone(), account, by_audience: Cache::new(MAX_TOKENS) }
    }

    /// The token for `channel`. While a renewal is under way or fails, the old one serves.
    pub(super) async fn get(&self, channel: &str, audience: &str) -> Result<HeaderValue, String> {
        let now = Instant::now();
        let entry = match self.by_audience.get_value_or_guard_async(audience).await {
            Ok(entry) if now < entry.renew_at => entry,
            Ok(old) => {
                self.by_audience.insert(audience.to_owned(), Entry { renew_at: now + 2 * DEADLINE, ..old.clone() });
                let new = Box::pin(self.renew(channel, audience)).await;
                let new = Entry { token: new.token.or_else(|cause| old.token.or(Err(cause))), ..new };
                self.by_audience.insert(audience.to_owned(), new.clone());
                new
            }
            Err(vacancy) => {
                let new = Box::pin(self.renew(channel, audience)).await;
                // This fails if the entry was removed meanwhile, and the next request then asks again.
                let _ = vacancy.insert(new.clone());
                new
            }
        };
        entry.token
    }

    /// Drops a token that its channel has refused, if a new one may fare better.
    pub(super) fn discard(&self, audience: &str) {
        self.by_audience.remove_if(audience, |entry| entry.requested.elapsed() >= RETRY_PAUSE);
    }

    async fn renew(&self, channel: &str, audience: &str) -> Entry {
        let answer = timeout(DEADLINE, self.request(channel, audience)).await.context("no answer from the API server");
        let now = Instant::now();
        match answer.flatten() {
            Ok((token, lifetime)) => Entry { token: Ok(token), requested: now, renew_at: now + lifetime / 2 },
            Err(error) => Entry { token: Err(format!("{error:#}")), requested: now, renew_at: now + RETRY_PAUSE },
        }
    }

    async fn request(&self, channel: &str, audience: &str) -> anyhow::Result<(HeaderValue, Duration)> {
        // A status that named the API server's audience would be sent our own credentials.
        ensure!(audience.ends_with(&format!("/{channel}")), "the audience {audience:?} does not name the channel");
        let account = self.account.get_or_try_init(|| self.own_account()).await?;
        let (audiences, expiration_seconds) = (vec![audience.to_owned()], Some(LIFETIME_SECONDS.into()));
        let spec = TokenRequestSpec { audiences, expiration_seconds, bound_object_ref: None };
        let accounts =
            Api::<ServiceAccount>::namespaced(self.client.clone(), account.namespace.as_deref().unwrap_or_default());
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let answer = accounts.create_token_request(&account.name, &PostParams::default(), &request).await;
        let answer = answer.map_err(|error| ApiError::new("request", format!("a token for {account}"), &error))?;
        let mut token = HeaderValue::try_from(format!("Bearer {}", answer.status.context("no token came")?.token))?;
        token.set_sensitive(true);
        // The server may grant less than it was asked for, and says so in the spec.
        let granted = answer.spec.expiration_seconds.and_then(|seconds| u32::try_from(seconds).ok());
        Ok((token, Duration::from_secs(granted.unwrap_or(LIFETIME_SECONDS).into())))
    }

    async fn own_account(&self) -> anyhow::Result<Key> {
        let reviewed =
            Api::all(self.client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await;
        let status = reviewed.map_err(|error| ApiError::new("create", "a SelfSubjectReview", &error))?.status;
        let user = status.and_then(|status| status.user_info?.username).unwrap_or_default();
        let account = user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
        let (namespace, name) = account.context("the publisher runs as no ServiceAccount; set --service-account")?;
        Ok(Key::namespaced(namespace, name))
    }
}
