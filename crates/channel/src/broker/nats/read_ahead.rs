//! Bounds the bytes that all readers together have asked for and not yet handed on.
//!
//! A reader has one pull at a time, of one of three sizes. The smallest needs no permit, and a batch is only an
//! option, so stuck subscribers can never stop another's small events.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// What each reader may hold without a permit.
pub(super) const OWN_BYTES: usize = 16 << 10;
const OWN_MESSAGES: usize = 8;
const OWN_EXPIRY: Duration = Duration::from_secs(15);

const BATCH_BYTES: usize = 512 << 10;
const BATCH_MESSAGES: usize = 256;
const BATCH_POOL_BYTES: usize = 12 << 20;
/// The pool for single large messages. It is separate, so that slow subscribers' batches cannot use it up.
const LARGE_POOL_BYTES: usize = 20 << 20;
/// How long a pull with a permit waits for messages. It is short, because other readers want the permit.
const POOLED_EXPIRY: Duration = Duration::from_millis(100);

/// What a reader expects its consumer to have next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expected {
    Little,
    Backlog,
    /// A large message. It is known to exceed `over` bytes; zero makes it a guess.
    Large {
        over: usize,
    },
}

impl Expected {
    /// What follows a pull that brought `count` messages of `bytes` in all.
    pub(super) fn after(count: usize, bytes: usize) -> Self {
        if count == 1 && bytes > BATCH_BYTES / 2 {
            Self::Large { over: 0 }
        } else if count >= OWN_MESSAGES || bytes > OWN_BYTES / 2 {
            Self::Backlog
        } else {
            Self::Little
        }
    }
}

/// The size of one pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PullSize {
    pub messages: usize,
    /// `None` for one message of any size.
    pub bytes: Option<usize>,
    pub expiry: Duration,
}

const OWN: PullSize = PullSize { messages: OWN_MESSAGES, bytes: Some(OWN_BYTES), expiry: OWN_EXPIRY };
const BATCH: PullSize = PullSize { messages: BATCH_MESSAGES, bytes: Some(BATCH_BYTES), expiry: POOLED_EXPIRY };
const LARGE: PullSize = PullSize { messages: 1, bytes: None, expiry: POOLED_EXPIRY };

/// The pools that all readers share.
#[derive(Clone)]
pub(super) struct ReadAhead {
    batches: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// The bytes that a pull has taken from a pool, until it is dropped.
#[derive(Default)]
pub(super) struct PullPermit(Option<OwnedSemaphorePermit>);

impl PullPermit {
    /// Gives back all but `bytes`.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}

impl Default for ReadAhead {
    fn default() -> Self {
        Self { batches: Arc::new(Semaphore::new(BATCH_POOL_BYTES)), large: Arc::new(Semaphore::new(LARGE_POOL_BYTES)) }
    }
}

impl ReadAhead {
    /// Chooses the next pull. It waits only if the next message is known to fit no pull that is free.
    pub(super) async fn acquire(&self, expected: Expected, max_payload: usize) -> (PullSize, PullPermit) {
        let permits = |bytes: usize| u32::try_from(bytes.min(LARGE_POOL_BYTES)).unwrap_or(u32::MAX);
        let try_take = |pool: &Arc<Semaphore>, bytes| Arc::clone(pool).try_acquire_many_owned(permits(bytes)).ok();
        let over = match expected {
            Expected::Little => return (OWN, PullPermit::default()),
            Expected::Backlog => 0,
            Expected::Large { over } => match try_take(&self.large, max_payload) {
                Some(permit) => return (LARGE, PullPermit(Some(permit))),
                None => over,
            },
        };
        if over < BATCH_BYTES
            && let Some(permit) = try_take(&self.batches, BATCH_BYTES)
        {
            return (BATCH, PullPermit(Some(permit)));
        }
        if over < OWN_BYTES {
            return (OWN, PullPermit::default());
        }
        (LARGE, PullPermit(Arc::clone(&self.large).acquire_many_owned(permits(max_payload)).await.ok()))
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use futures::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    #[test]
    fn pools_that_are_used_up_stop_only_the_messages_that_need_them() {
        let pools = ReadAhead::default();
        let acquire = |expected| unconstrained(pools.acquire(expected, 1 << 20)).now_or_never();
        let size = |expected| acquire(expected).map(|(size, _)| size);

        let mut large: Vec<_> = from_fn(|| acquire(Expected::Large { over: BATCH_BYTES })).collect();
        assert_eq!(large.len(), 20);
        assert_eq!(size(Expected::Large { over: OWN_BYTES }), Some(BATCH));

        let batches: Vec<_> = from_fn(|| acquire(Expected::Backlog).filter(|(size, _)| *size == BATCH)).collect();
        assert_eq!(batches.len(), 24);
        assert_eq!(size(Expected::Large { over: OWN_BYTES }), None);
        for expected in [Expected::Little, Expected::Backlog, Expected::Large { over: 0 }] {
            assert_eq!(size(expected), Some(OWN));
        }

        for (_, permit) in &mut large {
            permit.shrink_to(100 << 10);
        }
        assert_eq!(size(Expected::Large { over: OWN_BYTES }), Some(LARGE));
    }
}
