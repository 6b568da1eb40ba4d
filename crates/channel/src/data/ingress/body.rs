//! Reads request bodies within limits on size, time and memory.

use std::{future::ready, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures::TryStreamExt;
use http::{HeaderMap, header::EXPECT};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body as _;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::Rejection;

const DEADLINE: Duration = Duration::from_secs(30);
/// The first 64 KiB of a body do not count against the memory limit, so large uploads cannot block small events.
const ALWAYS_READ: usize = 64 * 1024;
/// The limit on all bodies together, beyond their first 64 KiB. Bytes count as they arrive, not as they are announced.
const POOL_BYTES: usize = 64 * 1024 * 1024;
const MAX_DISCARDED_BYTES: usize = 64 * 1024 * 1024;

pub(super) struct BodyReader {
    limit: usize,
    memory: Semaphore,
}

/// A body, and the permit for the memory that it uses.
pub(super) type Buffered<'a> = (Bytes, Option<SemaphorePermit<'a>>);

impl BodyReader {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, memory: Semaphore::new(POOL_BYTES) }
    }

    pub(super) async fn read(&self, body: &mut Body) -> Result<Buffered<'_>, Rejection> {
        if body.size_hint().lower() > self.limit as u64 {
            return Err(Rejection::TooLarge(self.limit));
        }
        timeout(DEADLINE, self.collect(body)).await.unwrap_or(Err(Rejection::TooSlow))
    }

    /// Counts the events of a batch against the memory limit. Many small ones take far more than their body.
    pub(super) fn reserve(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Rejection> {
        let counted = u32::try_from(bytes.saturating_sub(ALWAYS_READ)).ok().filter(|_| bytes <= POOL_BYTES / 2);
        let counted = counted.ok_or(Rejection::TooLarge(POOL_BYTES / 2))?;
        self.memory.try_acquire_many(counted).map_err(|_| Rejection::Busy)
    }

    async fn collect(&self, body: &mut Body) -> Result<Buffered<'_>, Rejection> {
        let mut bytes = Vec::new();
        let mut memory: Option<SemaphorePermit> = None;
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(|_| Rejection::Unreadable)?.into_data() else { continue };
            let size = bytes.len() + chunk.len();
            if size > self.limit {
                return Err(Rejection::TooLarge(self.limit));
            }
            if size > ALWAYS_READ {
                let needed = u32::try_from(chunk.len().min(size - ALWAYS_READ)).ok();
                let more =
                    needed.and_then(|needed| self.memory.try_acquire_many(needed).ok()).ok_or(Rejection::Busy)?;
                match &mut memory {
                    Some(memory) => memory.merge(more),
                    None => memory = Some(more),
                }
            }
            if bytes.is_empty() && body.is_end_stream() {
                return Ok((chunk, memory));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into(), memory))
    }
}

/// Reads and drops what is left of a refused body. Many clients read the answer only once they have sent everything, and
/// would see a broken pipe in its place. One that has sent `Expect` waits, and sends nothing.
pub(super) fn discard(headers: &HeaderMap, body: Body) {
    if !body.is_end_stream() && !headers.contains_key(EXPECT) {
        let chunks = Limited::new(body, MAX_DISCARDED_BYTES).into_data_stream();
        tokio::spawn(timeout(DEADLINE, chunks.try_for_each(|_| ready(Ok(())))));
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{StreamExt, stream};

    use super::*;

    fn chunked(sizes: &'static [usize]) -> impl futures::Stream<Item = Result<Vec<u8>, Infallible>> {
        stream::iter(sizes).map(|&size| Ok(vec![7; size]))
    }

    #[tokio::test]
    async fn the_limit_holds_whether_or_not_the_length_is_announced() {
        let body_reader = BodyReader::new(10);
        let read = async |mut body| body_reader.read(&mut body).await.map(|(bytes, _)| bytes.len());
        assert_eq!(read(Body::from(vec![7; 10])).await, Ok(10));
        assert_eq!(read(Body::from_stream(chunked(&[4, 6]))).await, Ok(10));
        assert_eq!(read(Body::from(vec![7; 11])).await, Err(Rejection::TooLarge(10)));
        let endless = chunked(&[4, 7]).chain(stream::pending());
        assert_eq!(read(Body::from_stream(endless)).await, Err(Rejection::TooLarge(10)));
    }

    #[tokio::test]
    async fn large_bodies_share_their_room_and_cannot_crowd_out_small_ones() {
        let body_reader = BodyReader { limit: usize::MAX, memory: Semaphore::new(100) };
        let of_size = |size| Body::from(vec![7; size]);

        let large = body_reader.read(&mut Body::from_stream(chunked(&[ALWAYS_READ - 1, 51, 50]))).await.unwrap();

        assert_eq!(body_reader.read(&mut of_size(ALWAYS_READ + 1)).await.err(), Some(Rejection::Busy));
        assert!(body_reader.read(&mut of_size(ALWAYS_READ)).await.is_ok());
        drop(large);
        assert!(body_reader.read(&mut of_size(ALWAYS_READ + 100)).await.is_ok());
    }
}
