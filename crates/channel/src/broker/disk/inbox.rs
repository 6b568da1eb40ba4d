//! What waits for the writer's next commit.

use std::{
    collections::VecDeque,
    mem,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::{sync::oneshot, time::timeout};

use super::topic::Settlement;
use crate::{
    broker::limits::Limits,
    model::{
        event::Event,
        storage::broker::{Admission, BrokerError, TopicName},
    },
};

/// One commit takes events until it has this many bytes.
pub(super) const BATCH_BYTES: usize = 4 << 20;
/// The most that waits. Requests that were given up stay until their commit, so a stalled disk needs this bound.
const QUEUED_BYTES: usize = 64 << 20;
/// What a request costs beyond its event.
const REQUEST_BYTES: usize = 256;
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a settlement waits for a request whose commit it can share.
const SETTLEMENT_DELAY: Duration = Duration::from_millis(50);
/// While several producers are at work, a commit waits in such steps for as long as more events arrive.
const GATHER_STEP: Duration = Duration::from_micros(250);
const GATHER_STEPS: usize = 12;

pub(super) enum Request {
    Publish {
        topic: u64,
        limits: Limits,
        event: Event,
        admission: Admission,
    },
    /// Makes a topic, or sets the length of its replay window.
    EnsureTopic(TopicName, Option<Duration>),
    DeleteTopic(TopicName),
    Subscribe(TopicName, String),
    Unsubscribe(TopicName, String),
    Seek(TopicName, String, SystemTime),
}

impl Request {
    fn bytes(&self) -> usize {
        REQUEST_BYTES + if let Self::Publish { event, .. } = self { event.size() } else { 0 }
    }
}

/// Whether a request made a topic or a subscription, or had an event that is no repeat.
pub(super) type Reply = Result<bool, BrokerError>;

/// One event of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LeaseId {
    pub topic: u64,
    pub subscription: u64,
    pub sequence: u64,
}

#[derive(Default)]
pub(super) struct Inbox {
    queued: Mutex<Queued>,
    arrived: Condvar,
}

#[derive(Default)]
struct Queued {
    requests: VecDeque<(Request, oneshot::Sender<Reply>)>,
    bytes: usize,
    settlements: Vec<(LeaseId, Settlement)>,
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    pub requests: Vec<Request>,
    /// Where the reply to each request goes.
    pub senders: Vec<oneshot::Sender<Reply>>,
    pub settlements: Vec<(LeaseId, Settlement)>,
    pub is_last: bool,
}

impl Inbox {
    /// Returns once the request's commit is synced.
    pub(super) async fn request(&self, request: Request) -> Reply {
        let unavailable = |cause: &str| BrokerError::Unavailable(cause.to_owned());
        let (sender, reply) = oneshot::channel();
        {
            let mut queued = self.queued.lock();
            if queued.is_closed {
                return Err(unavailable("the disk broker has stopped"));
            }
            if queued.bytes > QUEUED_BYTES {
                return Err(unavailable("the disk does not keep up"));
            }
            queued.bytes += request.bytes();
            queued.requests.push_back((request, sender));
            if queued.requests.len() == 1 {
                self.arrived.notify_one();
            }
        }
        let reply = timeout(REPLY_TIMEOUT, reply).await.map_err(|_| unavailable("the disk did not answer in time"))?;
        reply.map_err(|_| unavailable("the disk broker has stopped"))?
    }

    /// Adds a settlement to a coming commit. Losing it costs a duplicate.
    pub(super) fn settle(&self, lease: LeaseId, settlement: Settlement) {
        let mut queued = self.queued.lock();
        queued.settlements.push((lease, settlement));
        if queued.settlements.len() == 1 && queued.requests.is_empty() {
            self.arrived.notify_one();
        }
    }

    pub(super) fn close(&self) {
        self.queued.lock().is_closed = true;
        self.arrived.notify_one();
    }

    /// Blocks until there is something to commit, or until `deadline`.
    ///
    /// With `gather`, it lets a stream of requests run on briefly, as a commit costs as much CPU as a hundred events.
    pub(super) fn take(&self, mut deadline: Instant, gather: bool) -> Batch {
        let mut queued = self.queued.lock();
        while queued.requests.is_empty() && !queued.is_closed {
            if !queued.settlements.is_empty() {
                deadline = deadline.min(Instant::now() + SETTLEMENT_DELAY);
            }
            if self.arrived.wait_until(&mut queued, deadline).timed_out() {
                break;
            }
        }
        let mut seen = 0;
        for _ in 0..GATHER_STEPS {
            if !gather || queued.requests.len() == seen || queued.bytes >= BATCH_BYTES {
                break;
            }
            seen = queued.requests.len();
            MutexGuard::unlocked(&mut queued, || std::thread::sleep(GATHER_STEP));
        }

        let (mut batch, mut bytes) = (Batch { settlements: mem::take(&mut queued.settlements), ..Batch::default() }, 0);
        while bytes < BATCH_BYTES
            && let Some((request, sender)) = queued.requests.pop_front()
        {
            bytes += request.bytes();
            batch.requests.push(request);
            batch.senders.push(sender);
        }
        queued.bytes -= bytes;
        batch.is_last = queued.is_closed && queued.requests.is_empty();
        batch
    }
}
