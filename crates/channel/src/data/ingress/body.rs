//! Reads request bodies within limits on size, time and memory.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::Refusal;

const DEADLINE: Duration = Duration::from_secs(30);
/// What CloudEvents obliges us to forward. It needs no room, so large bodies cannot crowd it out.
const ALWAYS_READ: usize = 64 * 1024;
/// For all that is buffered beyond that. Room is taken as bytes arrive, not as they are announced.
const SHARED_ROOM: usize = 64 * 1024 * 1024;

pub(super) struct Bodies {
    limit: usize,
    room: Semaphore,
}

/// A body, and the room that it has taken.
pub(super) type Buffered<'a> = (Bytes, Option<SemaphorePermit<'a>>);

impl Bodies {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, room: Semaphore::new(SHARED_ROOM) }
    }

    pub(super) async fn read(&self, body: Body) -> Result<Buffered<'_>, Refusal> {
        if body.size_hint().lower() > self.limit as u64 {
            return Err(Refusal::TooLarge(self.limit));
        }
        timeout(DEADLINE, self.collect(body)).await.unwrap_or(Err(Refusal::TooSlow))
    }

    async fn collect(&self, mut body: Body) -> Result<Buffered<'_>, Refusal> {
        let mut bytes = Vec::new();
        let mut room: Option<SemaphorePermit> = None;
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(|_| Refusal::Unreadable)?.into_data() else { continue };
            let size = bytes.len() + chunk.len();
            if size > self.limit {
                return Err(Refusal::TooLarge(self.limit));
            }
            if size > ALWAYS_READ {
                let needed = u32::try_from(chunk.len().min(size - ALWAYS_READ)).ok();
                let more = needed.and_then(|needed| self.room.try_acquire_many(needed).ok()).ok_or(Refusal::Busy)?;
                match &mut room {
                    Some(room) => room.merge(more),
                    None => room = Some(more),
                }
            }
            if bytes.is_empty() && body.is_end_stream() {
                return Ok((chunk, room));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into(), room))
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
        let bodies = Bodies::new(10);
        let read = async |body| bodies.read(body).await.map(|(bytes, _)| bytes.len());
        assert_eq!(read(Body::from(vec![7; 10])).await, Ok(10));
        assert_eq!(read(Body::from_stream(chunked(&[4, 6]))).await, Ok(10));
        assert_eq!(read(Body::from(vec![7; 11])).await, Err(Refusal::TooLarge(10)));
        let endless = chunked(&[4, 7]).chain(stream::pending());
        assert_eq!(read(Body::from_stream(endless)).await, Err(Refusal::TooLarge(10)));
    }

    #[tokio::test]
    async fn large_bodies_share_their_room_and_cannot_crowd_out_small_ones() {
        let bodies = Bodies { limit: usize::MAX, room: Semaphore::new(100) };
        let of_size = |size| Body::from(vec![7; size]);

        let large = bodies.read(Body::from_stream(chunked(&[ALWAYS_READ - 1, 51, 50]))).await.unwrap();

        assert_eq!(bodies.read(of_size(ALWAYS_READ + 1)).await.err(), Some(Refusal::Busy));
        assert!(bodies.read(of_size(ALWAYS_READ)).await.is_ok());
        drop(large);
        assert!(bodies.read(of_size(ALWAYS_READ + 100)).await.is_ok());
    }
}
