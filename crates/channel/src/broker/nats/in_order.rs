//! Reads a consumer in the order of its stream.
//!
//! JetStream hands a new reader newer messages while those of the last reader are still leased, and then returns those
//! unsorted. So a new reader first collects every message that awaits an acknowledgement, and sorts them. From then on
//! it follows the consumer's count of deliveries, and a gap in that ends it.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::{api::unavailable, puller::Puller, streams::duration};
use crate::{
    broker::{Message, Receipt, Receiver},
    model::{event::InvalidEvent, storage::broker::BrokerError},
};

/// The pause after a pull that brought no returned message. Each such pull can bring a newer one, which must be held.
const PAUSE: Duration = Duration::from_millis(250);

struct InOrder {
    /// The messages that were collected at the start, by their sequence in the stream.
    collected: BTreeMap<u64, Collected>,
    later: Box<dyn Receiver>,
}

/// A message without its bytes, as there can be many thousands.
struct Collected {
    invalid: Option<InvalidEvent>,
    published: SystemTime,
    receipt: Box<dyn Receipt>,
}

/// After a crash of the last reader, this takes as long as the consumer's ack wait.
pub(super) async fn open(mut puller: Puller) -> Result<Box<dyn Receiver>, BrokerError> {
    let mut info = puller.consumer_info().await?;
    let (last_handed_out, mut collected) = (info.delivered.stream_seq, BTreeMap::new());
    let deadline = Instant::now() + duration(info.config.ack_wait) * 3;
    puller.follow_deliveries_after(info.delivered.consumer_seq);
    while (collected.len() as u64) < info.num_ack_pending {
        let next = puller.pull_one().await?;
        let was_returned = next.as_ref().is_some_and(|&(sequence, _)| sequence <= last_handed_out);
        if let Some((sequence, Message { event, published, receipt })) = next {
            collected.insert(sequence, Collected { invalid: event.err(), published, receipt });
        }
        if !was_returned {
            if Instant::now() > deadline {
                return Err(unavailable("another reader holds earlier events"));
            }
            sleep(PAUSE).await;
        }
        if !was_returned || collected.len() as u64 >= info.num_ack_pending {
            info = puller.consumer_info().await?;
        }
    }
    Ok(Box::new(InOrder { collected, later: puller.start() }))
}

#[async_trait]
impl Receiver for InOrder {
    async fn next(&mut self) -> Result<Message, BrokerError> {
        while let Some(mut first) = self.collected.first_entry() {
            let event = match first.get().invalid.clone() {
                Some(error) => Some(Err(error)),
                None => first.get_mut().receipt.reread().await?.map(Ok),
            };
            let Collected { published, receipt, .. } = first.remove();
            match event {
                Some(event) => return Ok(Message { event, published, receipt }),
                None => receipt.ack(),
            }
        }
        self.later.next().await
    }
}
