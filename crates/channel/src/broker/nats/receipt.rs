//! Settles a leased message, and reads it again from its stream.

use std::{sync::Arc, time::SystemTime};

use async_nats::jetstream::{
    self,
    stream::{RawMessageError, RawMessageErrorKind},
};
use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::{api::unavailable, connection::Connection, format, leases::AckLease, sole_reader::SoleReader};
use crate::{
    broker::Receipt,
    model::{event::Event, storage::broker::BrokerError},
};

/// The stream that a consumer reads.
pub(super) struct StreamHandle {
    pub connection: Connection,
    pub name: String,
    /// The turns to read a message again, which all streams share.
    pub rereads: Arc<Semaphore>,
    /// For an ordered receiver. It is here, so that it lasts until the last of its messages is settled.
    pub _sole_reader: Option<SoleReader>,
}

pub(super) struct StreamReceipt {
    pub lease: AckLease,
    pub stream: Arc<StreamHandle>,
    pub sequence: u64,
    /// When the message was stored. A stream that was made again has other messages under the same sequence numbers.
    pub published: SystemTime,
}

#[async_trait]
impl Receipt for StreamReceipt {
    fn ack(self: Box<Self>) {
        self.lease.ack();
    }

    fn position(&self) -> u64 {
        self.sequence
    }

    fn can_reread(&self) -> bool {
        true
    }

    async fn reread(&mut self) -> Result<Option<Event>, BrokerError> {
        let _turn = self.stream.rereads.acquire().await.map_err(unavailable)?;
        let StreamHandle { connection, name, .. } = &*self.stream;
        let stream = connection.jetstream().get_stream_no_info(name).await.map_err(unavailable)?;
        let read = async { Ok(stream.get_raw_message(self.sequence).await) };
        match connection.run(&format!("STREAM.MSG.GET.{name}"), read).await? {
            Ok(stored) if SystemTime::from(stored.time) == self.published => {
                Ok(format::event(Some(&stored.headers), &stored.payload).ok())
            }
            Ok(_) => Ok(None),
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }
}

fn is_gone(error: &RawMessageError) -> bool {
    match error.kind() {
        RawMessageErrorKind::NoMessageFound => true,
        RawMessageErrorKind::JetStream(error) => error.error_code() == jetstream::ErrorCode::STREAM_NOT_FOUND,
        _ => false,
    }
}
