//! The clients of one principal. Each is built when first needed: a standby never administers.

use std::{sync::Arc, time::Duration};

use google_cloud_auth::credentials::{Credentials, anonymous};
use google_cloud_gax::{
    error::{Error, rpc::Code},
    exponential_backoff::ExponentialBackoffBuilder,
    retry_policy::{Aip194Strict, RetryPolicyExt},
};
use google_cloud_pubsub::{
    client::{BasePublisher, Subscriber, SubscriptionAdmin, TopicAdmin},
    retry_policy::RetryableErrors,
};
use tokio::sync::{Mutex, OnceCell};

use super::publisher::TopicPublisher;
use crate::{
    google::{
        Credential,
        call::{CallError, DEADLINE, call, connect},
    },
    model::{expiring_map::ExpiringMap, storage::broker::BrokerError},
};

/// Google allows 100 streams on a connection, and acknowledgements need some of them.
const STREAMS_PER_CONNECTION: usize = 50;
/// How often an administrative call is tried. It is low, because the reconcilers retry too.
const ADMIN_ATTEMPTS: u32 = 2;
const PUBLISH_ATTEMPTS: u32 = 5;

pub(super) struct Session {
    endpoint: String,
    /// The principal's credential. `None` with the emulator.
    credential: Option<Credential>,
    topics: OnceCell<TopicAdmin>,
    subscriptions: OnceCell<SubscriptionAdmin>,
    publishing: OnceCell<BasePublisher>,
    publishers: ExpiringMap<String, TopicPublisher>,
    subscribers: Mutex<Vec<Arc<Subscriber>>>,
}

impl Session {
    pub(super) fn new(endpoint: &str, credential: Option<Credential>) -> Self {
        Self {
            endpoint: endpoint.to_owned(),
            credential,
            topics: OnceCell::new(),
            subscriptions: OnceCell::new(),
            publishing: OnceCell::new(),
            publishers: ExpiringMap::default(),
            subscribers: Mutex::default(),
        }
    }

    /// See [`Credential::check`].
    pub(super) async fn check(&self) -> Result<(), BrokerError> {
        let Some(credential) = &self.credential else { return Ok(()) };
        credential.check().await
    }

    /// See [`Credential::confirm`].
    pub(super) async fn confirm(&self) -> Result<(), BrokerError> {
        let Some(credential) = &self.credential else { return Ok(()) };
        credential.confirm().await
    }

    /// See [`Credential::check_for_cleanup`].
    pub(super) async fn check_for_cleanup(&self) -> Result<(), BrokerError> {
        let Some(credential) = &self.credential else { return Ok(()) };
        credential.check_for_cleanup().await
    }

    pub(super) async fn topics(&self) -> Result<&TopicAdmin, BrokerError> {
        let builder = || TopicAdmin::builder().with_retry_policy(Aip194Strict.with_attempt_limit(ADMIN_ATTEMPTS));
        self.topics.get_or_try_init(|| connect!(builder(), &self.endpoint, self.credentials())).await
    }

    pub(super) async fn subscriptions(&self) -> Result<&SubscriptionAdmin, BrokerError> {
        let builder =
            || SubscriptionAdmin::builder().with_retry_policy(Aip194Strict.with_attempt_limit(ADMIN_ATTEMPTS));
        self.subscriptions.get_or_try_init(|| connect!(builder(), &self.endpoint, self.credentials())).await
    }

    pub(super) async fn publisher(&self, topic: &String) -> Result<Arc<TopicPublisher>, BrokerError> {
        // The retries are limited, or the client would go on for ten minutes, long after the producer has had
        // its answer.
        let builder = || {
            let retries = RetryableErrors.with_attempt_limit(PUBLISH_ATTEMPTS).with_time_limit(DEADLINE);
            let backoff = ExponentialBackoffBuilder::new().with_initial_delay(Duration::from_millis(100)).clamp();
            BasePublisher::builder().with_retry_policy(retries).with_backoff_policy(backoff)
        };
        let client =
            self.publishing.get_or_try_init(|| connect!(builder(), &self.endpoint, self.credentials())).await?;
        Ok(self.publishers.get(topic, || TopicPublisher::new(client, topic)))
    }

    /// A connection that can take one more stream. The stream counts for as long as the result is held.
    pub(super) async fn subscriber(&self) -> Result<Arc<Subscriber>, BrokerError> {
        let mut subscribers = self.subscribers.lock().await;
        if let Some(roomy) = subscribers.iter().find(|client| Arc::strong_count(client) <= STREAMS_PER_CONNECTION) {
            return Ok(Arc::clone(roomy));
        }
        let client = Arc::new(connect!(Subscriber::builder(), &self.endpoint, self.credentials()).await?);
        subscribers.push(Arc::clone(&client));
        Ok(client)
    }

    pub(super) async fn call<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, CallError> {
        call(request).await.inspect_err(|error| self.note(error))
    }

    /// Makes a call to `verb` the resource `name`. `None` if there is no such resource.
    pub(super) async fn unless_absent<T>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, BrokerError> {
        match self.call(request).await {
            Err(error) if error.is(Code::NotFound) => Ok(None),
            answer => answer.map(Some).map_err(|error| error.doing(format_args!("{verb} {name}"))),
        }
    }

    /// Marks the credential for renewal if Pub/Sub no longer accepts it.
    pub(super) fn note(&self, error: &CallError) {
        if let Some(credential) = self.credential.as_ref().filter(|_| error.is(Code::Unauthenticated)) {
            credential.rejected(error.doing("sign in"));
        }
    }

    fn credentials(&self) -> Credentials {
        self.credential.clone().map_or_else(|| anonymous::Builder::new().build(), Credentials::from)
    }
}
