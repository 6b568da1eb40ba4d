//! Requests ServiceAccount tokens to send, and keeps them fresh.

use std::time::Duration;

use http::HeaderValue;
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use reconcile_core::{ApiError, Key};
use tokio::time::{Instant, timeout};

const LIFETIME_SECONDS: i64 = 3600;
/// The shortest life that the API server grants.
const SHORTEST_SECONDS: i64 = 600;
/// How long before its expiry a token is no longer sent.
const EXPIRY_MARGIN: Duration = Duration::from_mins(1);
/// A token that is refused at this age has not been outdated by anything, such as a new signing key.
const JUST_ISSUED: Duration = Duration::from_secs(10);
/// How long the API server's audiences are believed.
const AUDIENCES_KEPT: Duration = Duration::from_mins(10);
const DEADLINE: Duration = Duration::from_secs(5);
/// How long a failure is repeated without a new request.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Why there is no token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum MintError {
    /// The token must not be made.
    #[error("{0}")]
    Denied(String),
    /// The API server has refused or failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The API server has given no usable answer.
    #[error("the API server has issued no token in time")]
    NoAnswer,
}

/// A token to send.
#[derive(Clone, Debug)]
pub(crate) struct Token {
    authorization: HeaderValue,
    issued: Instant,
    lifetime: Duration,
}

impl Token {
    /// The value of the `Authorization` header. It is marked as sensitive, so `Debug` hides it.
    pub(crate) fn authorization(&self) -> &HeaderValue {
        &self.authorization
    }

    fn age(&self) -> Duration {
        self.issued.elapsed()
    }

    /// Whether it is in the first half of its life. The second half carries it through an outage of the API server.
    fn is_fresh(&self) -> bool {
        self.age() < self.lifetime / 2
    }

    fn is_usable(&self) -> bool {
        self.age() + EXPIRY_MARGIN < self.lifetime
    }
}

/// Makes TokenRequests, but never gives out a token that the API server would accept.
pub(crate) struct Minter {
    client: Client,
    api_audiences: Mutex<Option<(Instant, Vec<String>)>>,
}

impl Minter {
    /// `client` needs the right to create `serviceaccounts/token`.
    pub(crate) fn new(client: Client) -> Self {
        Self { client, api_audiences: Mutex::default() }
    }

    /// A token of `account` for `audience`.
    pub(crate) async fn mint(&self, account: &Key, audience: &str) -> Result<Token, MintError> {
        if audience.is_empty() || self.api_audiences(account).await?.iter().any(|own| own == audience) {
            return Err(MintError::Denied(format!("{audience:?} is an audience of the API server")));
        }
        let issued = Instant::now();
        let answer = self.request(account, vec![audience.to_owned()], LIFETIME_SECONDS).await?;
        let token = answer.status.ok_or(MintError::NoAnswer)?.token;
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| MintError::NoAnswer)?;
        authorization.set_sensitive(true);
        // The server may grant less than it was asked for, and says so in the spec.
        let seconds = answer.spec.expiration_seconds.unwrap_or(SHORTEST_SECONDS);
        Ok(Token { authorization, issued, lifetime: Duration::from_secs(seconds.unsigned_abs()) })
    }

    /// The API server tells its audiences only by filling them into a request that names none. That request's token is
    /// dropped unread.
    async fn api_audiences(&self, account: &Key) -> Result<Vec<String>, MintError> {
        if let Some((asked, audiences)) = &*self.api_audiences.lock()
            && asked.elapsed() < AUDIENCES_KEPT
        {
            return Ok(audiences.clone());
        }
        let audiences = self.request(account, Vec::new(), SHORTEST_SECONDS).await?.spec.audiences;
        if audiences.is_empty() {
            return Err(MintError::Denied("the API server does not tell its own audiences".to_owned()));
        }
        *self.api_audiences.lock() = Some((Instant::now(), audiences.clone()));
        Ok(audiences)
    }

    async fn request(&self, account: &Key, audiences: Vec<String>, seconds: i64) -> Result<TokenRequest, ApiError> {
        let namespace = account.namespace.as_deref().unwrap_or(self.client.default_namespace());
        let spec = TokenRequestSpec { audiences, expiration_seconds: Some(seconds), bound_object_ref: None };
        let (accounts, request) = (
            Api::<ServiceAccount>::namespaced(self.client.clone(), namespace),
            TokenRequest { spec, ..TokenRequest::default() },
        );
        let answer = accounts.create_token_request(&account.name, &PostParams::default(), &request).await;
        answer.map_err(|error| ApiError::new("request", format!("a token for ServiceAccount {account}"), &error))
    }
}

/// Holds the token of one account for one audience.
#[derive(Default)]
pub(crate) struct TokenSlot {
    token: Mutex<Option<Token>>,
    /// The last failure. The lock is held during a request, so that there is one at a time.
    failure: tokio::sync::Mutex<Option<(Instant, MintError)>>,
}

impl TokenSlot {
    /// The token, unless it is due to be renewed.
    pub(crate) fn fresh(&self) -> Option<Token> {
        self.token.lock().clone().filter(Token::is_fresh)
    }

    /// The token, which `mint` renews if it is due. While that takes time or fails, the old one serves.
    pub(crate) async fn get(&self, mint: impl Future<Output = Result<Token, MintError>>) -> Result<Token, MintError> {
        let held = || self.token.lock().clone().filter(Token::is_usable);
        let mut failure = match (held(), self.failure.try_lock()) {
            (Some(token), Err(_)) => return Ok(token),
            (_, Ok(failure)) => failure,
            (None, Err(_)) => self.failure.lock().await,
        };
        if let Some(token) = self.fresh() {
            return Ok(token);
        }
        let error = match &*failure {
            Some((at, error)) if at.elapsed() < RETRY_PAUSE => error.clone(),
            _ => match timeout(DEADLINE, mint).await.unwrap_or(Err(MintError::NoAnswer)) {
                Ok(token) => return Ok(self.token.lock().insert(token).clone()),
                Err(error) => failure.insert((Instant::now(), error)).1.clone(),
            },
        };
        held().ok_or(error)
    }

    /// Returns whether a new token may fare better than `refused`, and if so drops that.
    pub(crate) fn discard(&self, refused: &Token) -> bool {
        let may_be_outdated = refused.age() > JUST_ISSUED;
        self.token.lock().take_if(|token| may_be_outdated && token.issued == refused.issued);
        may_be_outdated
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// The text of the slot's token, when a request for a new one would give `offered`.
    async fn get(slot: &TokenSlot, offered: Option<&'static str>) -> Option<String> {
        let mint = async {
            let authorization = HeaderValue::from_static(offered.ok_or(MintError::NoAnswer)?);
            Ok(Token { authorization, issued: Instant::now(), lifetime: Duration::from_hours(1) })
        };
        slot.get(mint).await.ok().map(|token| token.authorization.to_str().unwrap().to_owned())
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_at_half_its_life_and_serves_on_while_that_fails() {
        let slot = TokenSlot::default();
        let steps = [
            (0, Some("a"), Some("a")),
            (29, Some("b"), Some("a")),
            (2, Some("b"), Some("b")),
            (58, None, Some("b")),
            (1, None, None),
            // A failure is not followed by a request at once.
            (0, Some("c"), None),
            (1, Some("c"), Some("c")),
        ];
        for (step, (minutes, offered, expected)) in steps.into_iter().enumerate() {
            advance(Duration::from_mins(minutes)).await;
            assert_eq!(get(&slot, offered).await.as_deref(), expected, "step {step}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_token_is_replaced_once_unless_it_is_new() {
        let slot = TokenSlot::default();
        get(&slot, Some("a")).await;
        let refused = slot.fresh().unwrap();
        assert!(!slot.discard(&refused) && slot.fresh().is_some());
        advance(2 * JUST_ISSUED).await;
        for offered in ["b", "c"] {
            assert!(slot.discard(&refused));
            assert_eq!(get(&slot, Some(offered)).await.as_deref(), Some("b"));
        }
    }
}
