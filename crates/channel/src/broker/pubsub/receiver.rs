//! A streaming pull. Google's client extends the lease of each message that it has handed out.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::{
    model,
    subscriber::{MessageStream, handler::Handler},
};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::task::TaskTracker;

use super::{message, plain::Origin, session::Session, subscription};
use crate::{
    broker::{Message, Receipt, Receiver},
    google::call::CallError,
    model::storage::broker::{BrokerError, SubscriptionSettings},
};

/// How much Pub/Sub hands one replica before it waits for acknowledgements.
const OUTSTANDING_MESSAGES: u16 = 5_000;
const OUTSTANDING_BYTES: u32 = 16 << 20;
/// Pub/Sub looks at a stream's credentials only when it opens.
const CREDENTIAL_CHECK: Duration = Duration::from_secs(5);

type Pulled = Result<(model::Message, Handler), BrokerError>;

pub(super) struct Pull {
    pulled: mpsc::Receiver<Pulled>,
    origin: Origin,
}

/// Starts a task in `streams` that reads the subscription `name` until the result is dropped.
///
/// It reads ahead of the dispatcher, because a message that is left in the connection's buffer has
/// no one to extend its lease, and would be delivered twice.
pub(super) async fn open(
    session: Arc<Session>,
    name: String,
    origin: Origin,
    settings: SubscriptionSettings,
    streams: &TaskTracker,
) -> Result<Pull, BrokerError> {
    let connection = session.subscriber().await?;
    let mut stream = connection
        .subscribe(&name)
        .set_max_lease(Duration::MAX)
        .set_max_lease_extension(settings.ack_deadline)
        .set_max_outstanding_messages(OUTSTANDING_MESSAGES)
        .set_max_outstanding_bytes(OUTSTANDING_BYTES)
        .build();
    let (sender, pulled) = mpsc::channel(OUTSTANDING_MESSAGES.into());
    streams.spawn(async move {
        let ended = tokio::select! {
            () = sender.closed() => None,
            Err(error) = forward(&mut stream, &name, &session, &sender) => Some(error),
            Err(error) = watch_credential(&session) => Some(error),
        };
        let settled = stream.shutdown_token();
        drop((stream, connection));
        if let Some(error) = ended {
            let _ = sender.send(Err(error)).await;
        }
        settled.shutdown().await;
    });
    Ok(Pull { pulled, origin })
}

async fn forward(
    stream: &mut MessageStream,
    name: &str,
    session: &Session,
    sender: &mpsc::Sender<Pulled>,
) -> Result<Infallible, BrokerError> {
    loop {
        match stream.next().await.ok_or_else(ended)? {
            Ok(pulled) => sender.send(Ok(pulled)).await.map_err(|_| ended())?,
            Err(error) => return Err(explain(CallError::from(&error), name, session).await),
        }
    }
}

/// What a failed pull from the subscription `name` means.
async fn explain(error: CallError, name: &str, session: &Session) -> BrokerError {
    session.note(&error);
    let is_missing = match error.code {
        Some(Code::NotFound) => true,
        // A detached subscription has this code, but so have a push subscription and a disabled encryption key.
        Some(Code::FailedPrecondition) => is_detached(name, session).await == Ok(true),
        _ => false,
    };
    if is_missing { BrokerError::SubscriptionMissing } else { error.doing(format_args!("pull from {name}")) }
}

async fn is_detached(name: &str, session: &Session) -> Result<bool, BrokerError> {
    let request = session.subscriptions().await?.get_subscription().set_subscription(name);
    let found = session.unless_absent("read", name, request.send()).await?;
    Ok(found.as_ref().is_none_or(subscription::is_detached))
}

async fn watch_credential(session: &Session) -> Result<Infallible, BrokerError> {
    loop {
        sleep(CREDENTIAL_CHECK).await;
        session.check().await?;
    }
}

fn ended() -> BrokerError {
    BrokerError::Unavailable("the stream from Pub/Sub has ended".to_owned())
}

#[async_trait]
impl Receiver for Pull {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        let (message, handler) = self.pulled.recv().await.ok_or_else(ended)??;
        let published = message.publish_time.and_then(|time| time.try_into().ok()).unwrap_or_else(SystemTime::now);
        Ok(Message { event: message::decode(&message, &self.origin), published, receipt: Box::new(handler) })
    }
}

impl Receipt for Handler {
    fn ack(self: Box<Self>) {
        Handler::ack(*self);
    }
}
