//! Reads a whole stream through a consumer of its own, which the server removes once it is no longer read.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::{NatsBroker, api::stream_name, connection::Connection, consumers, streams};
use crate::{
    broker::{
        Broker, Message, Receiver,
        contents::{Contents, Cursor, StoredEvent},
    },
    model::storage::broker::{BrokerError, BrokerSubscription, BrokerTopic, SubscriptionSettings},
};

/// The start of the names of those consumers.
pub(super) const BROWSE_PREFIX: &str = "browse-";
/// After this long without a message, the server is asked whether any is left. The last may have gone meanwhile.
const SILENCE: Duration = Duration::from_millis(500);

struct Browser {
    connection: Connection,
    subscription: BrokerSubscription,
    receiver: Box<dyn Receiver>,
    /// The sequence of the last message that has been read, and of the last that is to be.
    position: u64,
    last: u64,
}

impl NatsBroker {
    pub(super) async fn contents(&self, topic: &BrokerTopic) -> Result<Contents, BrokerError> {
        let state = streams::info(&self.writer, topic).await?.state;
        let mut cursors = HashMap::new();
        if state.messages == 0 {
            return Ok(Contents { cursors, events: stream::empty().boxed() });
        }
        let ids = self.list_subscriptions(topic).await?;
        // A stream keeps only what some consumer has not acknowledged.
        let keeps_only_waiting = ids.len() == 1 && topic.replay_window.is_none();
        for id in ids {
            let cursor = if keeps_only_waiting { Cursor::default() } else { self.cursor(topic, &id).await? };
            cursors.insert(id, cursor);
        }

        let id = format!("{BROWSE_PREFIX}{:016x}", fastrand::u64(..));
        let subscription = BrokerSubscription { topic: topic.clone(), id };
        consumers::create_temporary(&self.writer, &subscription).await?;
        let receiver = self.receive(&subscription, SubscriptionSettings::default()).await?;
        let browser =
            Browser { connection: self.writer.clone(), subscription, receiver, position: 0, last: state.last_seq };
        let events = stream::try_unfold(browser, async |mut browser| Ok(browser.next().await?.zip(Some(browser))));
        Ok(Contents { cursors, events: events.boxed() })
    }

    /// JetStream tells only how many messages await an acknowledgement. They are known if this process holds them all.
    async fn cursor(&self, topic: &BrokerTopic, id: &str) -> Result<Cursor, BrokerError> {
        let stream = stream_name(topic);
        let held = self.leases.held(&stream, id).await;
        let info = consumers::info(&self.writer, &stream, id).await?;
        Ok(Cursor {
            unread_from: info.delivered.stream_seq + 1,
            uncertain_from: info.first_unacknowledged().filter(|_| (held.len() as u64) < info.num_ack_pending),
            pending: held.into_iter().map(|sequence| (sequence, None)).collect(),
        })
    }
}

impl Browser {
    async fn next(&mut self) -> Result<Option<StoredEvent>, BrokerError> {
        while self.position < self.last {
            let Ok(message) = timeout(SILENCE, self.receiver.next()).await else {
                let BrokerSubscription { topic, id } = &self.subscription;
                match consumers::info(&self.connection, &stream_name(topic), id).await?.first_unacknowledged() {
                    Some(_) => continue,
                    None => break,
                }
            };
            let Message { event, published, receipt } = message?;
            let position = receipt.position();
            receipt.ack();
            self.position = self.position.max(position);
            if position <= self.last {
                return Ok(Some(StoredEvent { position, published, event }));
            }
        }
        Ok(None)
    }
}

/// The consumer keeps every new message in the stream for as long as it exists, so it does not wait for its time-out.
impl Drop for Browser {
    fn drop(&mut self) {
        let (connection, BrokerSubscription { topic, id }) = (self.connection.clone(), self.subscription.clone());
        tokio::spawn(async move { consumers::delete(&connection, &topic, &id).await });
    }
}
