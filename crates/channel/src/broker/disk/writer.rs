//! The one thread that writes. It commits all that is queued together, and only then replies.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use tracing::{error, info};

use super::{
    cache::{Chunk, ChunkCache},
    catalog::Catalog,
    error::DiskError,
    inbox::{Inbox, LeaseId, Reply, Request},
    queue::Queue,
    store::Store,
    topic::Settlement,
    view::View,
    volume::{RESERVE_BYTES, Volume, surely_held},
};
use crate::model::{event::filter::Outline, storage::broker::BrokerError};

/// How often the writer looks for work that no request brings, and how long it pauses after a failure.
const TICK: Duration = Duration::from_secs(1);
/// A full volume counts as able to store once it has room for this much, which is the default limit of an event.
const USEFUL_ROOM: u64 = 1 << 20;

pub(super) struct Writer {
    volume: Volume,
    store: Arc<Store>,
    inbox: Arc<Inbox>,
    cache: Arc<ChunkCache>,
    view: Arc<View>,
    catalog: Catalog,
    /// The settlements that are not committed yet. Deliveries go on while commits fail.
    settlements: BTreeMap<LeaseId, Settlement>,
    /// The queues that have got events, and whose readers do not know yet.
    grown: Vec<Arc<Queue>>,
    failure: Option<Failure>,
    next_tick: Instant,
    /// The size of the events when the file was last compacted, if the volume has been full ever since.
    compacted_at: Option<u64>,
}

/// The last commit failed.
struct Failure {
    error: BrokerError,
    /// Whether the file has been opened and read again since.
    is_reloaded: bool,
}

impl Writer {
    /// Opens the store, and shows its topics in `view`.
    pub(super) fn open(
        mut volume: Volume,
        store: Arc<Store>,
        inbox: Arc<Inbox>,
        cache: Arc<ChunkCache>,
        view: Arc<View>,
    ) -> Result<Self, DiskError> {
        match store.open() {
            Err(DiskError::VolumeFull) => {
                volume.note_full(0, 0);
                store.open()?;
            }
            result => result?,
        }
        let catalog = Catalog::load(&store)?;
        if !volume.try_reserve() {
            volume.note_full(catalog.bytes, store.disk_usage()?);
        }
        view.replace(&catalog);
        view.volume_bytes.store(volume.size()?, Relaxed);
        let (settlements, grown, failure, next_tick) = (BTreeMap::new(), Vec::new(), None, Instant::now());
        Ok(Self {
            volume,
            store,
            inbox,
            cache,
            view,
            catalog,
            settlements,
            grown,
            failure,
            next_tick,
            compacted_at: None,
        })
    }

    /// Runs until the inbox is closed and empty.
    pub(super) fn run(mut self) {
        let mut last_batch_len = 0;
        loop {
            let has_work = self.failure.is_none() && self.catalog.has_work();
            let batch = self.inbox.take(if has_work { Instant::now() } else { self.next_tick }, last_batch_len > 1);
            last_batch_len = batch.requests.len();
            self.settlements.extend(batch.settlements);

            let is_tick = Instant::now() >= self.next_tick;
            if is_tick {
                self.next_tick = Instant::now() + TICK;
                self.catalog.note_time_passed();
            }
            let replies = match &self.failure {
                Some(failure) if !is_tick && !batch.is_last => Err(failure.error.clone()),
                _ => self.commit(batch.requests, is_tick).map_err(|error| self.fail(&error)),
            };
            if is_tick {
                self.report_state();
            }
            let replies = replies.unwrap_or_else(|error| vec![Err(error); last_batch_len]);
            for queue in self.grown.drain(..) {
                queue.changed.notify_waiters();
            }
            for (sender, reply) in batch.senders.into_iter().zip(replies) {
                // The caller may have given up.
                let _ = sender.send(reply);
            }
            if batch.is_last {
                break;
            }
        }
        if let Err(error) = self.store.close() {
            error!(%error, "cannot close the disk broker's file");
        }
    }

    fn commit(&mut self, requests: Vec<Request>, is_tick: bool) -> Result<Vec<Reply>, DiskError> {
        // A reader may have met damage.
        self.store.check_undamaged()?;
        if self.failure.as_ref().is_some_and(|failure| !failure.is_reloaded) {
            self.reload()?;
        }
        if is_tick && self.volume.is_full() {
            self.find_space()?;
        }
        // Only a sync of the file shows that a failure is over.
        let is_checkpoint = self.failure.is_some() || (is_tick && self.store.has_journaled());
        if requests.is_empty() && self.settlements.is_empty() && !self.catalog.has_work() && !is_checkpoint {
            return Ok(Vec::new());
        }
        let (catalog, ceiling) = (&mut self.catalog, self.volume.ceiling());
        let applied = self.store.write(|transaction| {
            let applied = catalog.apply(transaction, &self.settlements, requests, ceiling)?;
            // The journal must not take what a full volume has no room for in the file.
            let commit = &mut transaction.commit;
            commit.is_checkpoint |= is_checkpoint || (self.volume.is_full() && !commit.changes.is_empty());
            Ok(applied)
        })?;
        self.settlements.clear();
        if self.failure.take().is_some() {
            info!("the disk broker's file can be written again");
        }
        for chunk in &applied.written {
            self.cache.insert(Arc::clone(chunk));
        }
        let grown = self.view.update(&self.catalog, applied.changed_topics.iter());
        self.sift(&grown, &applied.written);
        Ok(applied.replies)
    }

    /// Notes the `grown` queues whose subscribers may want some of the `written` events.
    fn sift(&mut self, grown: &[Arc<Queue>], written: &[Arc<Chunk>]) {
        for queues in grown.chunk_by(|one, other| one.topic == other.topic) {
            let topic = queues[0].topic;
            let chunks = written[written.partition_point(|chunk| chunk.key.0 < topic)..].iter();
            let events = chunks.take_while(|chunk| chunk.key.0 == topic).flat_map(|chunk| &chunk.events);
            let latest: Vec<_> = events.flat_map(|stored| &stored.event).map(Outline::of).collect();
            self.grown.extend(queues.iter().filter(|queue| queue.sift(&latest, &self.inbox)).cloned());
        }
    }

    /// Shows the size of the volume, which can grow, and whether events can be stored.
    fn report_state(&self) {
        if let Ok(bytes) = self.volume.size() {
            self.view.volume_bytes.store(bytes, Relaxed);
        }
        let failure = self.failure.as_ref().map(|failure| failure.error.clone());
        self.view.set_fault(failure.or_else(|| (!self.has_room()).then(|| (&DiskError::VolumeFull).into())));
    }

    fn has_room(&self) -> bool {
        self.catalog.bytes + USEFUL_ROOM <= self.volume.ceiling()
    }

    /// Ends the state of a full volume if it can. A file that has emptied may itself be what fills the volume.
    fn find_space(&mut self) -> Result<(), DiskError> {
        if self.volume.try_reserve() {
            self.compacted_at = None;
            return Ok(());
        }
        let stored = self.catalog.bytes;
        let frees_space = stored + USEFUL_ROOM < surely_held(self.store.disk_usage()?)
            && self.compacted_at.is_none_or(|before| stored < before / 2);
        // Deliveries wait for a compaction, so a long one is made only if events are refused without it.
        if frees_space && (stored <= RESERVE_BYTES || !self.has_room()) {
            // It is noted first, so that a compaction that fails does not keep acknowledgements from being written.
            self.compacted_at = Some(stored);
            self.store.compact()?;
        }
        Ok(())
    }

    /// Handles a failed commit. It is never tried again as it was: the kernel may have dropped what it could not sync.
    fn fail(&mut self, cause: &DiskError) -> BrokerError {
        let error = BrokerError::from(cause);
        if matches!(cause, DiskError::VolumeFull) {
            self.volume.note_full(self.catalog.bytes, self.store.disk_usage().unwrap_or_default());
        } else if self.failure.as_ref().is_none_or(|failure| failure.error != error) {
            error!(error = %cause, "cannot write the disk broker's file; refusing events");
        }
        // Readers need the file too, so it is opened again at once.
        self.failure = Some(Failure { error: error.clone(), is_reloaded: self.reload().is_ok() });
        self.next_tick = Instant::now() + TICK;
        error
    }

    /// Takes the file's word for what is stored, as a failed commit may or may not have reached it.
    fn reload(&mut self) -> Result<(), DiskError> {
        self.store.reopen()?;
        self.catalog = Catalog::load(&self.store)?;
        self.grown.extend(self.view.replace(&self.catalog));
        Ok(())
    }
}
