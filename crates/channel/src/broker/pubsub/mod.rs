//! Google Pub/Sub, with knative-gcp v0.14's ids and message format.

mod headers;
mod message;
mod ownership;
mod plain;
mod publisher;
mod receiver;
mod session;
mod subscription;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use google_cloud_gax::error::rpc::Code;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tracing::info;

use self::{plain::Origin, session::Session};
use super::{Broker, Receiver};
use crate::{
    google::{GoogleArgs, Keyring, Principal, call::DEADLINE},
    model::{
        broker::{BrokerError, BrokerKind, Provisioned, Subscription, SubscriptionSettings, Topic, Usage},
        event::Event,
        expiring_map::Recent,
    },
};

pub(crate) struct PubSubBroker {
    args: GoogleArgs,
    /// `None` with the emulator, where all share one session.
    keyring: Option<Arc<Keyring>>,
    sessions: Recent<Option<Principal>, Session>,
    streams: TaskTracker,
}

/// A topic's place in Pub/Sub, and the clients that act as its user.
struct Site<'a> {
    project: &'a str,
    /// The topic's resource name.
    topic: String,
    session: Arc<Session>,
}

impl Site<'_> {
    fn provisioned(&self, created: bool) -> Provisioned {
        Provisioned { created, project: Some(self.project.to_owned()) }
    }

    fn name_of(&self, subscription: &Subscription) -> String {
        format!("projects/{}/subscriptions/{}", self.project, subscription.id)
    }
}

impl PubSubBroker {
    pub(crate) fn new(args: &GoogleArgs, keyring: Option<Arc<Keyring>>) -> Self {
        Self { args: args.clone(), keyring, sessions: Recent::default(), streams: TaskTracker::new() }
    }

    fn site<'a>(&'a self, topic: &'a Topic) -> Result<Site<'a>, BrokerError> {
        let project = self.args.project(topic.access.project.as_deref())?;
        check_id(&topic.id)?;
        let principal = self.keyring.as_ref().map(|_| self.args.principal(&topic.namespace, project, &topic.access));
        let principal = principal.transpose()?;
        let session = self.sessions.get(&principal, || {
            let credential =
                self.keyring.as_ref().zip(principal.as_ref()).map(|(keyring, who)| keyring.credential(who));
            Session::new(self.args.pubsub_endpoint(), credential)
        });
        Ok(Site { project, topic: format!("projects/{project}/topics/{}", topic.id), session })
    }
}

fn check_id(id: &str) -> Result<(), BrokerError> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~+%".contains(&byte);
    let starts_well = id.starts_with(|first: char| first.is_ascii_alphabetic()) && !id.starts_with("goog");
    if starts_well && (3..=255).contains(&id.len()) && id.bytes().all(legal) {
        return Ok(());
    }
    Err(BrokerError::Refused(format!(
        "\"{id:.64}\" is no id of a Pub/Sub topic: use 3 to 255 letters, digits and -_.~+%, \
         and start with a letter but not with goog"
    )))
}

/// A resource name as part of a URL. Google's client does not escape it, and an id may hold a `%`.
fn in_path(name: &str) -> String {
    name.replace('%', "%25")
}

#[async_trait]
impl Broker for PubSubBroker {
    fn kind(&self) -> BrokerKind {
        BrokerKind::PubSub
    }

    async fn ensure_topic(&self, topic: &Topic, create: bool) -> Result<Provisioned, BrokerError> {
        let site = self.site(topic)?;
        site.session.confirm().await?;
        if site.find_topic().await?.is_some() {
            return Ok(site.provisioned(false));
        }
        if !create {
            return Err(BrokerError::TopicMissing);
        }
        let request = site.session.topics().await?.create_topic().set_name(in_path(&site.topic));
        match site.session.call(request.set_labels(ownership::labels(topic)).send()).await {
            Ok(_) => Ok(site.provisioned(true)),
            Err(error) if error.is(Code::AlreadyExists) => Ok(site.provisioned(false)),
            Err(error) => Err(error.doing(format_args!("create {}", site.topic))),
        }
    }

    async fn delete_topic(&self, topic: &Topic) -> Result<(), BrokerError> {
        let site = self.site(topic)?;
        site.session.last_resort().await?;
        let Some(found) = site.find_topic().await? else { return Ok(()) };
        if !ownership::is_ours(topic, &found.labels) {
            info!(topic = site.topic, "kept a topic that was not created for the object that names it");
            return Ok(());
        }
        let request = site.session.topics().await?.delete_topic().set_topic(in_path(&site.topic));
        site.session.unless_absent("delete", &site.topic, request.send()).await.map(drop)
    }

    async fn ensure_subscription(
        &self,
        subscription: &Subscription,
        settings: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        let site = self.site(&subscription.topic)?;
        site.session.confirm().await?;
        let created = site.ensure_subscription(subscription, settings, self.args.is_emulated()).await?;
        Ok(site.provisioned(created))
    }

    async fn delete_subscription(&self, subscription: &Subscription) -> Result<(), BrokerError> {
        let site = self.site(&subscription.topic)?;
        site.session.last_resort().await?;
        site.delete_subscription(&site.name_of(subscription)).await
    }

    async fn publish(&self, topic: &Topic, event: &Event) -> Result<(), BrokerError> {
        let (site, message) = (self.site(topic)?, message::encode(event)?);
        site.session.check().await?;
        let Err(error) = site.session.publisher(&site.topic).await?.publish(message).await? else { return Ok(()) };
        site.session.note(&error);
        Err(match error.code {
            Some(Code::NotFound) => BrokerError::TopicMissing,
            _ => error.doing(format_args!("publish to {}", site.topic)),
        })
    }

    async fn receive(
        &self,
        subscription: &Subscription,
        settings: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        let site = self.site(&subscription.topic)?;
        site.session.check().await?;
        let name = site.name_of(subscription);
        let origin = Origin { topic: site.topic, subscription: subscription.id.clone(), mode: settings.mode };
        Ok(Box::new(receiver::open(site.session, name, origin, settings, &self.streams).await?))
    }

    /// A topic has no limit.
    async fn usage(&self, _: &Topic) -> Option<Usage> {
        None
    }

    /// Only Cloud Monitoring knows.
    async fn backlog(&self, _: &Subscription) -> Option<u64> {
        None
    }

    async fn close(&self) {
        self.streams.close();
        // What is not settled by then is delivered again.
        let _ = timeout(DEADLINE / 2, self.streams.wait()).await;
    }
}

impl Site<'_> {
    async fn find_topic(&self) -> Result<Option<google_cloud_pubsub::model::Topic>, BrokerError> {
        let request = self.session.topics().await?.get_topic().set_topic(in_path(&self.topic));
        self.session.unless_absent("read", &self.topic, request.send()).await
    }
}
