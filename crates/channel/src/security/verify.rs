//! Checks bearer tokens against the published keys, so that checks go on while the API server is down. It is asked only
//! about a token that those cannot decide.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{HeaderMap, header::AUTHORIZATION};
use jsonwebtoken::{DecodingKey, Validation, errors::ErrorKind, get_current_timestamp};
use kube::Client;
use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use serde::Deserialize;
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::{
    keys::{Issuer, KeySet},
    provider, review,
};
use crate::model::rate_limit::RateLimit;

/// How often the keys are fetched unasked, which is how long a withdrawn key still works.
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);
/// The least time between two fetches. Anyone can cause one, with a token that names an unknown key.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
/// How long a request waits for a fetch.
const FETCH_WAIT: Duration = Duration::from_secs(3);
/// How many tokens the API server is asked about at once.
const MAX_REVIEWS: usize = 4;
/// How long a request waits for its turn and the API server's answer.
const REVIEW_WAIT: Duration = Duration::from_secs(10);
/// How far the issuer's clock may be ahead of ours, in seconds.
const CLOCK_SKEW: u64 = 60;
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// The limit on all remembered tokens together, which is about 4,000 of them.
const MAX_REMEMBERED_BYTES: u64 = 4 << 20;
const USUAL_REMEMBERED: usize = 4000;

/// Why a request proves no identity. No message quotes the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unauthenticated {
    #[error("a bearer token is required")]
    Missing,
    #[error("the token is no signed JWT with an issuer, a subject, an audience and an expiry")]
    Malformed,
    #[error("the token is not signed by a key of this cluster")]
    Signature,
    #[error("the token is not from an issuer that this cluster accepts")]
    Issuer,
    #[error("the token has expired, or is not valid yet")]
    Expired,
    #[error("the token is for another audience")]
    Audience,
    #[error("the keys to check the token with are not available")]
    KeysUnavailable,
}

/// What a token with a good signature says.
#[derive(Debug, Deserialize)]
pub(crate) struct Caller {
    /// For a ServiceAccount, `system:serviceaccount:<namespace>:<name>`.
    #[serde(rename = "sub")]
    pub subject: String,
    aud: Audiences,
    exp: u64,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Audiences {
    One(String),
    Many(Vec<String>),
}

impl Caller {
    fn check(&self, audience: &str) -> Result<(), Unauthenticated> {
        let audiences = match &self.aud {
            Audiences::One(one) => std::slice::from_ref(one),
            Audiences::Many(many) => many,
        };
        if self.exp <= get_current_timestamp() {
            Err(Unauthenticated::Expired)
        } else if audiences.iter().any(|one| one == audience) {
            Ok(())
        } else {
            Err(Unauthenticated::Audience)
        }
    }
}

/// The outcome of the fetches so far.
#[derive(Clone, Default)]
pub(crate) struct KeyState {
    /// The keys of the last fetch that worked.
    keys: Option<Arc<Keys>>,
    /// Why the last fetch failed.
    error: Option<String>,
}

impl KeyState {
    /// Whether tokens can be checked, or why not. `None` until the first fetch has ended.
    pub(crate) fn readiness(&self) -> Option<Result<(), String>> {
        if self.keys.is_some() { Some(Ok(())) } else { self.error.clone().map(Err) }
    }
}

/// A set of keys, and the tokens that they have been found to sign.
struct Keys {
    set: KeySet,
    remembered: Cache<Box<[u8]>, Arc<Caller>, TokenBytes>,
}

/// Weighs a remembered token by its length.
#[derive(Clone)]
struct TokenBytes;

impl Weighter<Box<[u8]>, Arc<Caller>> for TokenBytes {
    fn weight(&self, token: &Box<[u8]>, _: &Arc<Caller>) -> u64 {
        token.len() as u64
    }
}

/// Checks tokens while [`Self::follow`] runs.
pub(crate) struct Verifier {
    state: watch::Sender<KeyState>,
    wanted: Notify,
    /// `None` unless the keys are the API server's.
    api_server: Mutex<Option<Client>>,
    reviews: Semaphore,
    log_limit: RateLimit,
}

impl Default for Verifier {
    fn default() -> Self {
        provider::install();
        Self {
            state: watch::Sender::default(),
            wanted: Notify::new(),
            api_server: Mutex::default(),
            reviews: Semaphore::new(MAX_REVIEWS),
            log_limit: RateLimit::default(),
        }
    }
}

impl Verifier {
    /// Keeps the keys of `issuer` current. They are kept while it cannot be reached.
    pub(crate) async fn follow(&self, issuer: impl Fn() -> Issuer) -> Infallible {
        loop {
            let issuer = issuer();
            *self.api_server.lock() = if let Issuer::ApiServer(client) = &issuer { Some(client.clone()) } else { None };
            let fetched = issuer.fetch().await;
            let has_failed = fetched.is_err();
            self.record(fetched);
            sleep(FETCH_PAUSE).await;
            let _ = timeout(if has_failed { FETCH_PAUSE } else { REFRESH_INTERVAL }, self.wanted.notified()).await;
        }
    }

    /// Drops the keys, so that no token passes until another issuer is followed.
    pub(crate) fn forget_keys(&self) {
        self.state.send_replace(KeyState::default());
    }

    /// Tells of each fetch.
    pub(crate) fn key_state(&self) -> watch::Receiver<KeyState> {
        self.state.subscribe()
    }

    /// Who sent a request, if its token is valid and for `audience`.
    pub(crate) async fn verify(&self, headers: &HeaderMap, audience: &str) -> Result<Arc<Caller>, Unauthenticated> {
        let token = bearer(headers)?;
        let keys = self.state.borrow().keys.clone();
        let checked = match keys.and_then(|keys| keys.caller(token).transpose()) {
            Some(checked) => checked,
            None => Box::pin(self.verify_after_fetch(token)).await,
        };
        let caller = match checked {
            Err(Unauthenticated::Issuer) => {
                let reviewed = timeout(REVIEW_WAIT, Box::pin(self.review(token, audience))).await;
                reviewed.map_err(|_| Unauthenticated::KeysUnavailable)??
            }
            checked => checked?,
        };
        caller.check(audience).map(|()| caller)
    }

    /// Checks a token of an issuer that the API server does not name, but may accept.
    async fn review(&self, token: &[u8], audience: &str) -> Result<Arc<Caller>, Unauthenticated> {
        let (client, keys) = (self.api_server.lock().clone(), self.state.borrow().keys.clone());
        let (client, keys) = client.zip(keys).ok_or(Unauthenticated::Issuer)?;
        let claimed = jsonwebtoken::dangerous::insecure_decode::<Caller>(token);
        let claimed = claimed.map_err(|_| Unauthenticated::Malformed)?.claims;
        claimed.check(audience)?;
        let _turn = self.reviews.acquire().await;
        // A burst of requests has one token, which an earlier turn may have checked.
        if let Some(caller) = keys.remembered.get(token) {
            return Ok(caller);
        }
        let user = review::user(client, &String::from_utf8_lossy(token), audience).await.map_err(|error| {
            if self.log_limit.allows() {
                warn!(%error, "cannot ask the API server about a token");
            }
            Unauthenticated::KeysUnavailable
        })?;
        if user.as_ref() != Some(&claimed.subject) {
            return Err(Unauthenticated::Issuer);
        }
        let caller = Arc::new(claimed);
        keys.remembered.insert(token.into(), Arc::clone(&caller));
        Ok(caller)
    }

    /// Checks a token whose key is not known, and may be new.
    async fn verify_after_fetch(&self, token: &[u8]) -> Result<Arc<Caller>, Unauthenticated> {
        let mut fetches = self.state.subscribe();
        self.wanted.notify_one();
        let has_fetched = timeout(FETCH_WAIT, fetches.changed()).await.is_ok();
        let KeyState { keys, error } = fetches.borrow().clone();
        let unknown =
            if has_fetched && error.is_none() { Unauthenticated::Signature } else { Unauthenticated::KeysUnavailable };
        keys.ok_or(Unauthenticated::KeysUnavailable)?.caller(token)?.ok_or(unknown)
    }

    fn record(&self, fetched: Result<KeySet, String>) {
        self.state.send_modify(|state| match fetched {
            Ok(set) => {
                state.error = None;
                if state.keys.as_ref().is_none_or(|keys| keys.set != set) {
                    info!(issuer = set.issuer, keys = set.keys.len(), "loaded the keys that sign tokens");
                    state.keys = Some(Arc::new(Keys::new(set)));
                }
            }
            Err(error) => {
                if state.error.is_none() {
                    warn!(error, "cannot fetch the keys that sign tokens; retrying");
                }
                state.error = Some(error);
            }
        });
    }
}

impl Keys {
    fn new(set: KeySet) -> Self {
        Self { set, remembered: Cache::with_weighter(USUAL_REMEMBERED, MAX_REMEMBERED_BYTES, TokenBytes) }
    }

    /// What `token` says, if one of the keys has signed it. `None` if it names another key.
    fn caller(&self, token: &[u8]) -> Result<Option<Arc<Caller>>, Unauthenticated> {
        if let Some(caller) = self.remembered.get(token) {
            return Ok(Some(caller));
        }
        let caller = decode(&self.set, token)?.map(Arc::new);
        Ok(caller.inspect(|caller| self.remembered.insert(token.into(), Arc::clone(caller))))
    }
}

fn bearer(headers: &HeaderMap) -> Result<&[u8], Unauthenticated> {
    let value = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    match value {
        Some((_, token)) if token.len() > MAX_TOKEN_BYTES => Err(Unauthenticated::Malformed),
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => Ok(token.trim_ascii()),
        _ => Err(Unauthenticated::Missing),
    }
}

/// Checks all but the audience and the exact expiry, which [`Caller::check`] judges for each request.
fn decode(set: &KeySet, token: &[u8]) -> Result<Option<Caller>, Unauthenticated> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| Unauthenticated::Malformed)?;
    if set.keys.is_empty() {
        return Err(Unauthenticated::Issuer);
    }
    let key_id = header.kid.ok_or(Unauthenticated::Signature)?;
    let Some(key) = set.keys.iter().find(|key| key.common.key_id.as_ref() == Some(&key_id)) else { return Ok(None) };
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&set.issuer]);
    validation.set_required_spec_claims(&["iss", "exp"]);
    (validation.validate_aud, validation.validate_nbf, validation.leeway) = (false, true, CLOCK_SKEW);
    match DecodingKey::from_jwk(key).and_then(|key| jsonwebtoken::decode(token, &key, &validation)) {
        Ok(decoded) => Ok(Some(decoded.claims)),
        Err(error) => Err(match error.kind() {
            ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => Unauthenticated::Expired,
            ErrorKind::InvalidIssuer => Unauthenticated::Issuer,
            ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => Unauthenticated::Signature,
            _ => Unauthenticated::Malformed,
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use testkit::TokenSigner;

    use super::*;

    fn claims(changes: &[(&str, Value)]) -> Value {
        let mut claims =
            json!({ "iss": "here", "sub": "me", "aud": ["other", "you"], "exp": get_current_timestamp() + 600 });
        for (name, value) in changes {
            claims[name] = value.clone();
        }
        claims
    }

    fn set_of(signer: &TokenSigner) -> KeySet {
        KeySet { issuer: "here".to_owned(), keys: vec![serde_json::from_value(signer.jwk()).unwrap()] }
    }

    async fn subject(verifier: &Verifier, authorization: &str) -> Result<String, Unauthenticated> {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization.parse().unwrap())]);
        verifier.verify(&headers, "you").await.map(|caller| caller.subject.clone())
    }

    #[tokio::test]
    async fn only_a_current_token_of_the_issuer_for_this_audience_passes() {
        let (signer, verifier, now) =
            (TokenSigner::generate("a").unwrap(), Verifier::default(), get_current_timestamp());
        verifier.record(Ok(set_of(&signer)));
        let with = |name, value| signer.sign(&claims(&[(name, value)])).unwrap();
        let under = |algorithm| signer.sign_as(algorithm, &claims(&[])).unwrap();
        let cases = [
            (with("aud", json!("you")), Ok(())),
            (with("nbf", json!(now + 5)), Ok(())),
            (with("nbf", json!(now + 300)), Err(Unauthenticated::Expired)),
            (with("exp", json!(now - 1)), Err(Unauthenticated::Expired)),
            (with("exp", Value::Null), Err(Unauthenticated::Malformed)),
            (with("sub", Value::Null), Err(Unauthenticated::Malformed)),
            (with("iss", Value::Null), Err(Unauthenticated::Malformed)),
            (with("iss", json!("there")), Err(Unauthenticated::Issuer)),
            (with("aud", json!(["You"])), Err(Unauthenticated::Audience)),
            (with("aud", json!([])), Err(Unauthenticated::Audience)),
            (TokenSigner::generate("a").unwrap().sign(&claims(&[])).unwrap(), Err(Unauthenticated::Signature)),
            (under("HS256"), Err(Unauthenticated::Signature)),
            (under("RS256"), Err(Unauthenticated::Signature)),
            (under("none"), Err(Unauthenticated::Malformed)),
            ("x".repeat(MAX_TOKEN_BYTES + 1), Err(Unauthenticated::Malformed)),
        ];
        for (number, (token, expected)) in cases.into_iter().enumerate() {
            // The second answer comes from memory.
            for scheme in ["Bearer ", "bearer  "] {
                let expected = expected.map(|()| "me".to_owned());
                assert_eq!(subject(&verifier, &format!("{scheme}{token}")).await, expected, "case {number}");
            }
        }
        assert_eq!(subject(&verifier, "Basic bWU6eW91").await, Err(Unauthenticated::Missing));
    }

    #[tokio::test]
    async fn keys_outlast_a_failed_fetch_and_a_withdrawn_key_takes_its_tokens_with_it() {
        let [old, new] = ["a", "b"].map(|id| TokenSigner::generate(id).unwrap());
        let (verifier, token) = (Verifier::default(), format!("Bearer {}", old.sign(&claims(&[])).unwrap()));
        verifier.record(Ok(set_of(&old)));
        verifier.record(Err("down".to_owned()));
        assert!(subject(&verifier, &token).await.is_ok());

        verifier.record(Ok(set_of(&new)));
        for (fetched, expected) in
            [(Ok(set_of(&new)), Unauthenticated::Signature), (Err("down".to_owned()), Unauthenticated::KeysUnavailable)]
        {
            let fetch = async {
                verifier.wanted.notified().await;
                verifier.record(fetched);
            };
            assert_eq!(tokio::join!(subject(&verifier, &token), fetch).0, Err(expected));
        }
    }

    #[test]
    fn remembered_tokens_are_bounded() {
        provider::install();
        let signer = TokenSigner::generate("a").unwrap();
        let keys = Keys::new(set_of(&signer));
        for number in 0..400 {
            let token = signer.sign(&claims(&[("padding", json!(format!("{number:10000}")))])).unwrap();
            assert!(keys.caller(token.as_bytes()).unwrap().is_some());
        }
        let held: u64 = keys.remembered.iter().map(|(token, _)| token.len() as u64).sum();
        assert!((1..=MAX_REMEMBERED_BYTES).contains(&held), "{held}");
    }

    mod fuzz {
        use testkit::{Result, fuzz};

        use super::*;

        #[test]
        fn a_token_passes_only_with_the_claims_that_were_signed() -> Result {
            provider::install();
            let signer = TokenSigner::generate("a")?;
            let (set, original) = (set_of(&signer), signer.sign(&claims(&[("exp", json!(u32::MAX))]))?);
            let content = original.rsplit_once('.').unwrap().0;
            fuzz(&[format!("Bearer {original}")], |input| {
                let headers = HeaderMap::from_iter([(AUTHORIZATION, input.try_into().ok()?)]);
                let token = bearer(&headers).ok()?;
                decode(&set, token).ok()??;
                assert!(token.starts_with(format!("{content}.").as_bytes()));
                Some(())
            })
        }

        #[test]
        fn a_signed_token_passes_only_with_our_issuer_and_audience() -> Result {
            provider::install();
            let signer = TokenSigner::generate("a")?;
            let set = set_of(&signer);
            fuzz(&[claims(&[("exp", json!(u32::MAX)), ("nbf", json!(1))]).to_string()], |input| {
                let claims: Value = serde_json::from_slice(input).ok()?;
                decode(&set, signer.sign(&claims).unwrap().as_bytes()).ok()??.check("you").ok()?;
                for (name, wanted) in [("iss", json!("here")), ("aud", json!("you"))] {
                    assert!(claims[name] == wanted || claims[name].as_array().is_some_and(|all| all.contains(&wanted)));
                }
                Some(())
            })
        }
    }
}
