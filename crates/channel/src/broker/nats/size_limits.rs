//! Holds each stream to its size limit.
//!
//! JetStream's own `max_bytes` reserves the whole size for every stream, however empty, and deletes events when it is
//! lowered. So a replica asks how much a stream holds, allows itself a part of what is left, and asks again when it
//! has used that. One replica never exceeds the limit, and each further one can exceed it by one such part.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::{expiring_map::ExpiringMap, storage::broker::BrokerError};

/// A replica allows itself one in this many bytes of the limit at a time.
const PARTS: u64 = 16;
/// How long a full stream is taken to stay full, so that waiting producers do not flood the server with questions.
const FULL_FOR: Duration = Duration::from_millis(20);

/// This replica's allowance for each stream, by subject.
#[derive(Default)]
pub(super) struct SizeLimits(ExpiringMap<String, Allowance>);

#[derive(Default)]
struct Allowance {
    bytes: Mutex<Bytes>,
    /// When the stream was last found full, and for what size. The lock is held while the server is asked.
    found_full: tokio::sync::Mutex<Option<(Instant, u64)>>,
}

#[derive(Default)]
struct Bytes {
    /// The limit from which `left` was worked out.
    limit: u64,
    left: u64,
    /// What is on its way to the stream, and so may be missing from the server's figure.
    in_flight: u64,
}

/// The room for one message. It must be held until the server has answered.
pub(super) struct SizePermit {
    allowance: Arc<Allowance>,
    size: u64,
}

impl Drop for SizePermit {
    fn drop(&mut self) {
        self.allowance.bytes.lock().in_flight -= self.size;
    }
}

impl Bytes {
    fn take(&mut self, size: u64, limit: u64) -> bool {
        let fits = self.limit == limit && size <= self.left;
        if fits {
            self.left -= size;
            self.in_flight += size;
        }
        fits
    }
}

impl SizeLimits {
    /// Takes room for a message of `size`. `used` asks the server how much the stream holds.
    pub(super) async fn acquire<Used: Future<Output = Result<u64, BrokerError>>>(
        &self,
        subject: &String,
        size: u64,
        limit: u64,
        used: impl FnOnce() -> Used,
    ) -> Result<SizePermit, BrokerError> {
        if size > limit {
            return Err(BrokerError::TooLarge);
        }
        let allowance = self.0.get(subject, Allowance::default);
        if !allowance.bytes.lock().take(size, limit) {
            Box::pin(allowance.renew_and_take(size, limit, used())).await?;
        }
        Ok(SizePermit { allowance, size })
    }
}

impl Allowance {
    async fn renew_and_take(
        &self,
        size: u64,
        limit: u64,
        used: impl Future<Output = Result<u64, BrokerError>>,
    ) -> Result<(), BrokerError> {
        let mut found_full = self.found_full.lock().await;
        let in_flight = {
            let mut bytes = self.bytes.lock();
            // Another producer may have renewed it meanwhile.
            if bytes.take(size, limit) {
                return Ok(());
            }
            if bytes.limit == limit
                && found_full.is_some_and(|(at, refused)| size >= refused && at.elapsed() < FULL_FOR)
            {
                return Err(BrokerError::Full);
            }
            bytes.left = 0;
            bytes.in_flight
        };
        let free = limit.saturating_sub(used.await?).saturating_sub(in_flight);
        let mut bytes = self.bytes.lock();
        (bytes.limit, bytes.left) = (limit, free.min(size.max(limit / PARTS)));
        *found_full = (!bytes.take(size, limit)).then(|| (Instant::now(), size));
        found_full.map_or(Ok(()), |_| Err(BrokerError::Full))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn replicas_seldom_ask_and_each_further_one_exceeds_the_limit_by_one_part_at_most() {
        for count in 1..=3 {
            let replicas: Vec<_> = (0..count).map(|_| SizeLimits::default()).collect();
            let (subject, stored, questions) = (String::new(), Cell::new(0), Cell::new(0));
            let used = || async {
                questions.update(|count| count + 1);
                Ok(stored.get())
            };
            for replica in replicas.iter().cycle().take(2000) {
                if replica.acquire(&subject, 10, 16_000, used).await.is_ok() {
                    stored.update(|bytes| bytes + 10);
                }
            }
            assert!((16_000..=16_000 + (count - 1) * 1000).contains(&stored.get()), "{count}: {stored:?}");
            assert!(questions.get() < 40, "{count}: {questions:?}");
        }
    }

    #[tokio::test]
    async fn what_is_on_its_way_counts() {
        let (limits, subject) = (SizeLimits::default(), String::new());
        let acquire = |size| limits.acquire(&subject, size, 100, || async { Ok(0) });
        let _on_its_way = acquire(60).await.unwrap();
        assert_eq!(acquire(60).await.err(), Some(BrokerError::Full));
        assert!(acquire(40).await.is_ok());
    }
}
