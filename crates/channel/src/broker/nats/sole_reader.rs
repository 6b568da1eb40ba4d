//! Lets one replica at a time read an ordered consumer.
//!
//! The reader answers requests on a subject of its own, and the others wait until nobody does. That needs neither the
//! API server nor anything stored. It is no strict lock, and order does not rest on it: a reader that finds a gap in its
//! deliveries starts again. It only keeps two readers from making each other do so for ever.

use std::time::Duration;

use async_nats::{Request, RequestErrorKind};
use bytes::Bytes;
use futures::StreamExt;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{api::unavailable, connection::Connection};
use crate::model::storage::broker::BrokerError;

/// The start of the subjects for requests and answers. With two more tokens, none is the subject of a stream.
const PREFIX: &str = "quintet.reader";
const POLL: Duration = Duration::from_secs(1);
/// After this many requests without an answer the reader counts as gone, though its connection is still open.
const MAX_SILENT_POLLS: u32 = 3;

/// Keeps other replicas from reading, until it is dropped.
pub(super) struct SoleReader {
    _answering: AbortOnDropHandle<()>,
}

enum Answer {
    Given,
    Late,
    NobodyListens,
}

impl SoleReader {
    /// Waits until the consumer has no reader.
    pub(super) async fn acquire(connection: &Connection, stream: &str, consumer: &str) -> Result<Self, BrokerError> {
        let subject = format!("{PREFIX}.{stream}.{consumer}");
        let mut silent = 0;
        while silent < MAX_SILENT_POLLS {
            match connection.run(PREFIX, ask(connection, &subject)).await? {
                Answer::NobodyListens => break,
                Answer::Late => silent += 1,
                Answer::Given => {
                    silent = 0;
                    sleep(POLL).await;
                }
            }
        }
        let client = connection.client().clone();
        let mut requests = client.subscribe(subject).await.map_err(unavailable)?;
        let answering = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(request) = requests.next().await {
                if let Some(reply) = request.reply {
                    let _asked_again_if_lost = client.publish(reply, Bytes::new()).await;
                }
            }
        }));
        Ok(Self { _answering: answering })
    }
}

async fn ask(connection: &Connection, subject: &str) -> Result<Answer, BrokerError> {
    // The answer has a subject of the same kind, as the reader may not be allowed to publish to inboxes.
    let request = Request::new().inbox(format!("{PREFIX}.answer.{}", fastrand::u64(..))).timeout(Some(POLL));
    match connection.client().send_request(subject.to_owned(), request).await {
        Ok(_) => Ok(Answer::Given),
        Err(error) => match error.kind() {
            RequestErrorKind::NoResponders => Ok(Answer::NobodyListens),
            RequestErrorKind::TimedOut => Ok(Answer::Late),
            _ => Err(unavailable(error)),
        },
    }
}
