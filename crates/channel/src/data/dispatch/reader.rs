//! Reads one subscription, as far as its events are wanted.

use std::{future::pending, sync::Arc};

use futures::{StreamExt, stream, stream::BoxStream};
use tokio::sync::OwnedMutexGuard;

use super::subscriber::DispatchContext;
use crate::{
    broker::{Message, Sieve},
    model::storage::broker::{BrokerError, BrokerSubscription, SubscriptionSettings},
};

pub(super) enum Read {
    Opened,
    Message(Message),
    Failed(BrokerError),
}

enum Item {
    Opened(Option<OwnedMutexGuard<()>>),
    Next(Result<Message, BrokerError>),
}

/// An ordered one must outlive the receipts of its messages, as its lock keeps the next from opening.
pub(super) struct Reader {
    items: BoxStream<'static, Item>,
    pub is_open: bool,
    /// Whether a call to the broker has begun. It is seen through, as it may hold something that others wait for.
    is_busy: bool,
    lock: Option<OwnedMutexGuard<()>>,
    /// The broker may use it until the receiver ends.
    pub sieve: Option<Arc<Sieve>>,
}

impl Reader {
    /// Opens `subscription` once `delay` has ended.
    pub(super) fn new(
        dispatch: &Arc<DispatchContext>,
        subscription: BrokerSubscription,
        settings: SubscriptionSettings,
        delay: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let dispatch = Arc::clone(dispatch);
        let open = async move {
            delay.await;
            let lock = if settings.ordered { Some(dispatch.lock_for_reading(&subscription).await) } else { None };
            match dispatch.context.state.broker.receive(&subscription, settings).await {
                Ok(receiver) => {
                    let messages = stream::unfold(receiver, |mut receiver| async move {
                        Some((Item::Next(receiver.next().await), receiver))
                    });
                    stream::iter([Item::Opened(lock)]).chain(messages).boxed()
                }
                Err(error) => stream::iter([Item::Next(Err(error))]).boxed(),
            }
        };
        Self {
            items: stream::once(Box::pin(open)).flatten().boxed(),
            is_open: false,
            is_busy: true,
            lock: None,
            sieve: None,
        }
    }

    /// Ends the receiver, and keeps the lock.
    pub(super) fn close(&mut self) {
        (self.items, self.sieve) = (stream::pending().boxed(), None);
    }

    /// What happens next, if there is a reader. It may be cancelled.
    pub(super) async fn next(reader: Option<&mut Self>, is_wanted: bool) -> Read {
        let Some(reader) = reader.filter(|reader| is_wanted || reader.is_busy) else { return pending().await };
        reader.is_busy = true;
        let item = reader.items.next().await;
        reader.is_busy = false;
        match item {
            Some(Item::Opened(lock)) => {
                (reader.is_open, reader.lock) = (true, lock);
                Read::Opened
            }
            Some(Item::Next(message)) => message.map_or_else(Read::Failed, Read::Message),
            None => pending().await,
        }
    }
}
