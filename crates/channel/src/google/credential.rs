//! Credentials that renew themselves while they are in use, and only then.

use std::{fmt, sync::Arc, time::Duration};

use google_cloud_auth::{
    credentials::{CacheableResource, Credentials, CredentialsProvider},
    errors::CredentialsError,
};
use http::{Extensions, HeaderMap};
use kube::Client;
use parking_lot::Mutex;
use tokio::{
    sync::{self, OnceCell, OwnedMutexGuard},
    time::{Instant, timeout},
};
use tracing::warn;

use super::{
    GoogleArgs, Principal,
    call::{CallError, DEADLINE},
    issuer::{Issued, Issuer},
};
use crate::model::{expiring_map::ExpiringMap, storage::broker::BrokerError};

/// The least time between two attempts, however many requests fail meanwhile.
const PAUSE: Duration = Duration::from_secs(2);

/// One credential for each principal.
pub(crate) struct CredentialCache {
    issuer: Arc<Issuer>,
    credentials: ExpiringMap<Principal, Renewing>,
}

impl CredentialCache {
    /// Makes the cache. `None` with the emulator, which takes no credentials.
    pub(crate) fn new(args: &GoogleArgs, cluster: &Client) -> Option<Arc<Self>> {
        let issuer = Arc::new(Issuer { args: args.clone(), cluster: cluster.clone(), http: OnceCell::new() });
        (!args.is_emulated()).then(|| Arc::new(Self { issuer, credentials: ExpiringMap::default() }))
    }

    pub(crate) fn credential(&self, principal: &Principal) -> Credential {
        Credential(self.credentials.get(principal, || Renewing {
            issuer: Arc::clone(&self.issuer),
            principal: principal.clone(),
            state: Mutex::new(State::new(Instant::now())),
            renewal: Arc::default(),
        }))
    }
}

/// What a principal signs its calls with. A client that holds one follows its renewals.
#[derive(Clone)]
pub(crate) struct Credential(Arc<Renewing>);

struct Renewing {
    issuer: Arc<Issuer>,
    principal: Principal,
    state: Mutex<State>,
    /// The lock that is held during a renewal.
    renewal: Arc<sync::Mutex<()>>,
}

struct State {
    /// The last credentials that were issued. They are kept when a renewal fails.
    held: Option<Issued>,
    fault: Option<BrokerError>,
    attempted: Instant,
    due: Instant,
}

impl State {
    fn new(now: Instant) -> Self {
        Self { held: None, fault: None, attempted: now, due: now }
    }

    fn record(&mut self, outcome: Result<Issued, BrokerError>, now: Instant) {
        (self.attempted, self.due) = (now, now + outcome.as_ref().map_or(PAUSE, |issued| issued.renew_after));
        match outcome {
            Ok(issued) => (self.held, self.fault) = (Some(issued), None),
            // An outage does not lift a refusal.
            Err(BrokerError::Unavailable(_)) if matches!(self.fault, Some(BrokerError::Refused(_))) => {}
            Err(error) => self.fault = Some(error),
        }
    }

    /// The credentials in hand if they have not expired, even when their source is gone.
    fn last(&self, now: Instant) -> Result<&Credentials, BrokerError> {
        let held = self.held.as_ref().filter(|held| held.expires.is_none_or(|end| now < end));
        let expired = || BrokerError::Unavailable("the Google credentials have expired".to_owned());
        held.map(|held| &held.credentials).ok_or_else(|| self.fault.clone().unwrap_or_else(expired))
    }

    /// Whether the credentials may be used. They stay in use during an outage, but not after a refusal such
    /// as a deleted Secret.
    fn usable(&self, now: Instant) -> Result<(), BrokerError> {
        match &self.fault {
            Some(refusal @ BrokerError::Refused(_)) => Err(refusal.clone()),
            _ => self.last(now).map(drop),
        }
    }
}

impl Credential {
    /// Checks that the credential may be used. A renewal that is due runs in the background.
    pub(crate) async fn check(&self) -> Result<(), BrokerError> {
        if self.0.state.lock().usable(Instant::now()).is_err() {
            return self.confirm().await;
        }
        if self.is_due()
            && let Ok(renewal) = Arc::clone(&self.0.renewal).try_lock_owned()
        {
            tokio::spawn(self.clone().renew(renewal));
        }
        Ok(())
    }

    /// As [`Self::check`], but after a renewal if one is due.
    pub(crate) async fn confirm(&self) -> Result<(), BrokerError> {
        if self.is_due() {
            Box::pin(self.clone().renew(Arc::clone(&self.0.renewal).lock_owned().await)).await;
        }
        self.0.state.lock().usable(Instant::now())
    }

    /// Checks that some credentials remain for deleting resources. A namespace's Secrets are deleted before
    /// its Channels.
    pub(crate) async fn check_for_cleanup(&self) -> Result<(), BrokerError> {
        self.confirm().await.or_else(|_| self.0.state.lock().last(Instant::now()).map(drop))
    }

    /// Records that Google refused the credential, and brings the next renewal forward, as a newer key may be waiting.
    pub(crate) fn rejected(&self, refusal: BrokerError) {
        let mut state = self.0.state.lock();
        (state.fault, state.due) = (Some(refusal), state.due.min(state.attempted + PAUSE));
    }

    fn is_due(&self) -> bool {
        self.0.state.lock().due <= Instant::now()
    }

    async fn renew(self, _renewal: OwnedMutexGuard<()>) {
        if !self.is_due() {
            return;
        }
        let outcome = timeout(DEADLINE, self.0.issuer.issue(&self.0.principal)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(CallError::timed_out().doing("get Google credentials")));
        let mut state = self.0.state.lock();
        if let (Err(error), None, Some(_)) = (&outcome, &state.fault, &state.held) {
            warn!(%error, "cannot renew Google credentials");
        }
        state.record(outcome, Instant::now());
    }
}

impl CredentialsProvider for Credential {
    async fn headers(&self, extensions: Extensions) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        // Callers check the credential first. Only the client's own lease renewals arrive here without that check.
        if self.0.state.lock().last(Instant::now()).is_err() {
            let _seen_below = self.confirm().await;
        }
        let held = self.0.state.lock().last(Instant::now()).cloned();
        held.map_err(|error| CredentialsError::from_msg(false, error.to_string()))?.headers(extensions).await
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.principal.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use google_cloud_auth::credentials::anonymous;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    /// The state after a token for an hour, and then these failures.
    fn after(failures: &[&BrokerError], now: Instant) -> State {
        let mut state = State::new(now);
        let credentials = anonymous::Builder::new().build();
        state.record(Ok(Issued { credentials, renew_after: HOUR / 4, expires: Some(now + HOUR) }), now);
        for &failure in failures {
            state.record(Err(failure.clone()), now);
        }
        state
    }

    #[test]
    fn an_outage_leaves_a_token_in_use_until_it_expires() {
        let (now, outage) = (Instant::now(), BrokerError::Unavailable("down".to_owned()));
        let state = after(&[&outage], now);
        assert_eq!((state.usable(now), state.usable(now + HOUR), state.due), (Ok(()), Err(outage), now + PAUSE));
    }

    #[test]
    fn a_refusal_stops_all_but_cleaning_up_even_through_an_outage() {
        let (now, refusal) = (Instant::now(), BrokerError::Refused("no Secret".to_owned()));
        let state = after(&[&refusal, &BrokerError::Unavailable("down".to_owned())], now);
        assert_eq!((state.usable(now), state.last(now).is_ok()), (Err(refusal), true));
    }
}
