//! A subscriber that rejects chosen events.

use std::{future::ready, sync::Arc};

use http::StatusCode;
use parking_lot::Mutex;
use testkit::{Result, Sink, ensure, eventually};

/// A subscriber that answers 403 to some ids, and remembers in order those that it has taken.
pub(crate) struct Picky {
    pub sink: Sink,
    pub rejected: Arc<Mutex<Vec<String>>>,
    pub taken: Arc<Mutex<Vec<String>>>,
}

impl Picky {
    pub(crate) async fn rejecting(ids: &[impl ToString]) -> Result<Self> {
        let rejected = Arc::new(Mutex::new(ids.iter().map(ToString::to_string).collect()));
        let picky = Self { sink: Sink::start().await?, rejected, taken: Arc::default() };
        let (rejected, taken) = (Arc::clone(&picky.rejected), Arc::clone(&picky.taken));
        picky.sink.respond(move |request| {
            let id = request.header("ce-id").unwrap_or_default().to_owned();
            if rejected.lock().contains(&id) {
                return ready((StatusCode::FORBIDDEN, "no such \u{1b}[2Jorder"));
            }
            // An event may come twice, and only its first arrival is in order.
            if !taken.lock().contains(&id) {
                taken.lock().push(id);
            }
            ready((StatusCode::OK, ""))
        });
        Ok(picky)
    }

    pub(crate) async fn expect_taken(&self, ids: &[&str]) -> Result {
        eventually(async || {
            let taken = self.taken.lock();
            ensure!(*taken == ids, "it has taken {taken:?}");
            Ok(())
        })
        .await
    }
}
