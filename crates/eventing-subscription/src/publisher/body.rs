//! Reads request bodies within bounds on size, time and memory.

use std::{future::ready, time::Duration};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::TryStreamExt;
use http::{HeaderMap, StatusCode, header::EXPECT};
use http_body_util::{BodyExt, Limited};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::reply::Problem;

/// The first 64 KiB of a body do not count against the memory limit, so large uploads cannot block small events.
const ALWAYS_READ: usize = 64 << 10;
const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;
const MAX_DISCARDED_BYTES: usize = 64 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// The bytes that all requests together may hold, beyond the first 64 KiB of each.
pub(super) struct MemoryLimit(Semaphore);

impl Default for MemoryLimit {
    fn default() -> Self {
        Self(Semaphore::new(MAX_BYTES_IN_FLIGHT))
    }
}

impl MemoryLimit {
    /// Reads a body, and returns it with the permit for its memory. Bytes are counted as they come, so
    /// announcing a large body and then stalling takes nothing from others.
    pub(super) async fn read(&self, body: &mut Body, limit: usize) -> Result<(Bytes, SemaphorePermit<'_>), Problem> {
        let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {limit} bytes"));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let read = async {
            let (mut bytes, mut reserved) = (Vec::new(), self.reserve(0)?);
            while let Some(frame) = body.frame().await {
                let frame = frame
                    .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")))?;
                let Some(data) = frame.data_ref() else { continue };
                if bytes.len() + data.len() > limit {
                    return Err(too_large());
                }
                let counted = (bytes.len() + data.len()).saturating_sub(ALWAYS_READ);
                reserved.merge(self.reserve(counted - reserved.num_permits())?);
                bytes.extend_from_slice(data);
            }
            Ok((bytes.into(), reserved))
        };
        let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {READ_TIMEOUT:?}"));
        timeout(READ_TIMEOUT, read).await.map_err(late)?
    }

    pub(super) fn reserve(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Problem> {
        let permit = u32::try_from(bytes).ok().and_then(|bytes| self.0.try_acquire_many(bytes).ok());
        permit.ok_or_else(|| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many events are on their way"))
    }
}

/// Reads and drops what is left of a refused body. Many clients read the answer only once they have sent everything, and
/// would see a broken pipe in its place. One that has sent `Expect` waits, and sends nothing.
pub(super) fn discard(headers: &HeaderMap, body: Body) {
    if !body.is_end_stream() && !headers.contains_key(EXPECT) {
        let chunks = Limited::new(body, MAX_DISCARDED_BYTES).into_data_stream();
        tokio::spawn(timeout(READ_TIMEOUT, chunks.try_for_each(|_| ready(Ok(())))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_bodies_share_the_limit_and_cannot_shut_out_small_ones() {
        let memory = MemoryLimit(Semaphore::new(100));
        let read = async |size| memory.read(&mut vec![7; size].into(), usize::MAX).await;

        let large = read(ALWAYS_READ + 100).await.unwrap();

        assert_eq!(read(ALWAYS_READ + 1).await.unwrap_err().status, StatusCode::TOO_MANY_REQUESTS);
        assert_eq!(read(ALWAYS_READ).await.unwrap().0.len(), ALWAYS_READ);
        drop(large);
        assert!(read(ALWAYS_READ + 100).await.is_ok());
    }

    #[tokio::test]
    async fn a_body_of_unannounced_length_is_held_to_the_limit() {
        let mut unannounced = Body::from_stream(Body::from("12345").into_data_stream());
        let status = MemoryLimit::default().read(&mut unannounced, 4).await.unwrap_err().status;
        assert_eq!(status, StatusCode::PAYLOAD_TOO_LARGE);
    }
}
