//! Keeps the webhook Secrets that subscribers name, on every replica.
//!
//! Each is read again and again, as a watch would need the right to list all Secrets of its namespace.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use parking_lot::Mutex;
use reconcile_core::{ApiError, Key, runtime::Index};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::warn;

use super::caches::Caches;
use crate::{
    api::{PullSubscriptionObject, PullSubscriptionSpec, PullSubscriptionStatus, SubscriberOptions},
    model::delivery::{
        egress::EgressPolicy,
        webhook::{SECRET_TYPE, Webhook, secret_of},
    },
};

/// The pause between reads starts here after each change, as one often follows another, and then doubles.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A Secret's content, or why it cannot be used.
type Content = Result<Arc<Webhook>, String>;
type Handler = Box<dyn Fn(Key) + Send>;

pub(crate) struct Webhooks {
    client: Client,
    egress: Arc<EgressPolicy>,
    defaults: SubscriberOptions,
    pulls_by_secret: Index<Key, PullSubscriptionSpec, PullSubscriptionStatus>,
    /// The Secrets that are being followed. Each is `None` until its first read has ended.
    secrets: Mutex<HashMap<Key, watch::Receiver<Option<Content>>>>,
    handlers: Mutex<Vec<Handler>>,
}

impl Webhooks {
    pub(crate) fn new(
        client: &Client,
        caches: &Caches,
        egress: &Arc<EgressPolicy>,
        defaults: &SubscriberOptions,
    ) -> Arc<Self> {
        let pulls_by_secret = caches.pull_subscriptions.index({
            let (egress, defaults) = (Arc::clone(egress), defaults.clone());
            move |pull| secret_of(pull, &egress, &defaults).ok().flatten()
        });
        Arc::new(Self {
            client: client.clone(),
            egress: Arc::clone(egress),
            defaults: defaults.clone(),
            pulls_by_secret,
            secrets: Mutex::default(),
            handlers: Mutex::default(),
        })
    }

    /// Calls `handler` with each PullSubscription whose Secret has been read for the first time, or has changed.
    pub(crate) fn on_change(&self, handler: impl Fn(Key) + Send + 'static) {
        self.handlers.lock().push(Box::new(handler));
    }

    /// The webhook of a subscriber at `url`, if it names one. The error says why its events must wait.
    pub(crate) fn get(
        self: &Arc<Self>,
        pull: &PullSubscriptionObject,
        url: &str,
    ) -> Result<Option<Arc<Webhook>>, String> {
        let Some(secret) = secret_of(pull, &self.egress, &self.defaults)? else { return Ok(None) };
        let content = self.subscribe(&secret).borrow().clone();
        match content.unwrap_or_else(|| Err("it has not been read yet".to_owned())) {
            Ok(webhook) if webhook.covers(url) => Ok(Some(webhook)),
            Ok(_) => Err(format!("the subscriber's URL is not at or below the url of the Secret {secret}")),
            Err(cause) => Err(format!("cannot use the Secret {secret}: {cause}")),
        }
    }

    /// Waits for the first read of a subscriber's Secret, so that a restart does not make it unready for a moment.
    pub(crate) async fn wait_until_read(self: &Arc<Self>, pull: &PullSubscriptionObject) {
        if let Ok(Some(secret)) = secret_of(pull, &self.egress, &self.defaults) {
            // The sender goes only after its first read.
            let _ = self.subscribe(&secret).wait_for(Option::is_some).await;
        }
    }

    fn subscribe(self: &Arc<Self>, secret: &Key) -> watch::Receiver<Option<Content>> {
        let start = || {
            let (sender, receiver) = watch::channel(None);
            tokio::spawn(Arc::clone(self).follow(secret.clone(), sender));
            receiver
        };
        self.secrets.lock().entry(secret.clone()).or_insert_with(start).clone()
    }

    /// Reads a Secret until no subscriber names it. While the API server gives no answer, the last content stays.
    async fn follow(self: Arc<Self>, secret: Key, content: watch::Sender<Option<Content>>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let read = self.read(&secret).await.unwrap_or_else(|cause| {
                warn!(%secret, cause, "cannot read a webhook's Secret; retrying");
                content.borrow().clone().filter(Result::is_ok).unwrap_or(Err(cause))
            });
            if content.send_replace(Some(read.clone())) != Some(read) {
                pause = SHORTEST_PAUSE;
                for pull in self.pulls_by_secret.keys(&secret) {
                    self.handlers.lock().iter().for_each(|handler| handler(pull.clone()));
                }
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            let mut secrets = self.secrets.lock();
            if !self.pulls_by_secret.any(&secret, |_| true) {
                secrets.remove(&secret);
                return;
            }
        }
    }

    /// The error is a failed read, which says nothing about the Secret.
    async fn read(&self, key: &Key) -> Result<Content, String> {
        let namespace = key.namespace.as_deref().unwrap_or_default();
        let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
        match timeout(READ_TIMEOUT, secrets.get_opt(&key.name)).await.map_err(|_| "no answer from the API server")? {
            Ok(Some(Secret { type_: Some(type_), data, .. })) if type_ == SECRET_TYPE => {
                let data = data.iter().flatten().map(|(key, value)| (key.as_str(), value.0.as_slice()));
                Ok(Webhook::parse(data).map(Arc::new))
            }
            // One message serves both cases, so that it does not tell which other Secrets there are.
            Ok(_) => Ok(Err(format!("it is missing, or its type is not {SECRET_TYPE}"))),
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(Err(format!(
                "the controller has no right to Secrets in {namespace}; list it in the chart's webhookSecretNamespaces"
            ))),
            Err(error) => Err(ApiError::new("get", "the Secret", &error).to_string()),
        }
    }
}
