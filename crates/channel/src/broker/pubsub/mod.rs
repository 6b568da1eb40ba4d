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
    google::{CredentialCache, GoogleArgs, Principal, call::DEADLINE},
    model::{
        event::Event,
        expiring_map::ExpiringMap,
        storage::broker::{
            Admission, BrokerError, BrokerKind, BrokerSubscription, BrokerTopic, Provisioned, Published,
            SubscriptionSettings, Usage,
        },
    },
};

pub(crate) struct PubSubBroker {
    args: GoogleArgs,
    /// The credentials of each principal. `None` with the emulator, where all objects share one session.
    credential_cache: Option<Arc<CredentialCache>>,
    sessions: ExpiringMap<Option<Principal>, Session>,
    streams: TaskTracker,
}

/// A topic's place in Pub/Sub, and the clients that act as its user.
struct TopicClient<'a> {
    project: &'a str,
    /// The topic's resource name.
    topic: String,
    session: Arc<Session>,
}

impl TopicClient<'_> {
    fn provisioned(&self, created: bool) -> Provisioned {
        Provisioned { created, project: Some(self.project.to_owned()) }
    }

    fn name_of(&self, subscription: &BrokerSubscription) -> String {
        format!("projects/{}/subscriptions/{}", self.project, subscription.id)
    }
}

impl PubSubBroker {
    pub(crate) fn new(args: &GoogleArgs, credential_cache: Option<Arc<CredentialCache>>) -> Self {
        Self { args: args.clone(), credential_cache, sessions: ExpiringMap::default(), streams: TaskTracker::new() }
    }

    fn client<'a>(&'a self, topic: &'a BrokerTopic) -> Result<TopicClient<'a>, BrokerError> {
        let project = self.args.project(topic.access.project.as_deref())?;
        check_id(&topic.id)?;
        let principal =
            self.credential_cache.as_ref().map(|_| self.args.principal(&topic.namespace, project, &topic.access));
        let principal = principal.transpose()?;
        let session = self.sessions.get(&principal, || {
            let credential = self
                .credential_cache
                .as_ref()
                .zip(principal.as_ref())
                .map(|(credential_cache, who)| credential_cache.credential(who));
            Session::new(self.args.pubsub_endpoint(), credential)
        });
        Ok(TopicClient { project, topic: format!("projects/{project}/topics/{}", topic.id), session })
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

    async fn ensure_topic(&self, topic: &BrokerTopic, create: bool) -> Result<Provisioned, BrokerError> {
        let client = self.client(topic)?;
        client.session.confirm().await?;
        if client.find_topic().await?.is_some() {
            return Ok(client.provisioned(false));
        }
        if !create {
            return Err(BrokerError::TopicMissing);
        }
        let request = client.session.topics().await?.create_topic().set_name(in_path(&client.topic));
        match client.session.call(request.set_labels(ownership::labels(topic)).send()).await {
            Ok(_) => Ok(client.provisioned(true)),
            Err(error) if error.is(Code::AlreadyExists) => Ok(client.provisioned(false)),
            Err(error) => Err(error.doing(format_args!("create {}", client.topic))),
        }
    }

    async fn delete_topic(&self, topic: &BrokerTopic) -> Result<(), BrokerError> {
        let client = self.client(topic)?;
        client.session.check_for_cleanup().await?;
        let Some(found) = client.find_topic().await? else { return Ok(()) };
        if !ownership::is_ours(topic, &found.labels) {
            info!(topic = client.topic, "kept a topic that was not created for the object that names it");
            return Ok(());
        }
        let request = client.session.topics().await?.delete_topic().set_topic(in_path(&client.topic));
        client.session.unless_absent("delete", &client.topic, request.send()).await.map(drop)
    }

    async fn ensure_subscription(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Provisioned, BrokerError> {
        let client = self.client(&subscription.topic)?;
        client.session.confirm().await?;
        let created = client.ensure_subscription(subscription, settings, self.args.is_emulated()).await?;
        Ok(client.provisioned(created))
    }

    async fn delete_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        let client = self.client(&subscription.topic)?;
        client.session.check_for_cleanup().await?;
        client.delete_subscription(subscription).await
    }

    async fn publish_as(&self, topic: &BrokerTopic, event: &Event, _: Admission) -> Result<Published, BrokerError> {
        let (client, mut message) = (self.client(topic)?, message::encode(event)?);
        if let Some(key) = topic.order.as_ref().and_then(|order| order.key(event)) {
            message.ordering_key = message::ordering_key(&key);
        }
        client.session.check().await?;
        let Err(error) = client.session.publisher(&client.topic).await?.publish(message).await? else {
            return Ok(Published::Stored);
        };
        client.session.note(&error);
        Err(match error.code {
            Some(Code::NotFound) => BrokerError::TopicMissing,
            Some(Code::InvalidArgument) => BrokerError::InvalidEvent(error.cause),
            _ => error.doing(format_args!("publish to {}", client.topic)),
        })
    }

    async fn receive(
        &self,
        subscription: &BrokerSubscription,
        settings: SubscriptionSettings,
    ) -> Result<Box<dyn Receiver>, BrokerError> {
        let client = self.client(&subscription.topic)?;
        client.session.check().await?;
        if settings.ordered {
            client.check_ordered(subscription).await?;
        }
        let name = client.name_of(subscription);
        let origin = Origin { topic: client.topic, subscription: subscription.id.clone(), mode: settings.mode };
        Ok(Box::new(receiver::open(client.session, name, origin, settings, &self.streams).await?))
    }

    async fn check_subscription(&self, subscription: &BrokerSubscription) -> Result<(), BrokerError> {
        let client = self.client(&subscription.topic)?;
        client.session.check().await?;
        client.check_subscription(subscription).await
    }

    /// Pub/Sub sets no limit on a topic.
    async fn usage(&self, _: &BrokerTopic) -> Option<Usage> {
        None
    }

    /// Pub/Sub reports backlogs only through Cloud Monitoring.
    async fn backlog(&self, _: &BrokerSubscription) -> Option<u64> {
        None
    }

    async fn close(&self) {
        self.streams.close();
        // What is not settled by then is delivered again.
        let _ = timeout(DEADLINE / 2, self.streams.wait()).await;
    }
}

impl TopicClient<'_> {
    async fn find_topic(&self) -> Result<Option<google_cloud_pubsub::model::Topic>, BrokerError> {
        let request = self.session.topics().await?.get_topic().set_topic(in_path(&self.topic));
        self.session.unless_absent("read", &self.topic, request.send()).await
    }
}
