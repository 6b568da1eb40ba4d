//! The keys that wait for a reconcile.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::scheduler::ScheduleRequest;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::cache::{Cache, Part};
use crate::object::{Key, Object};

type Resync = Box<dyn Fn(&Queue) + Send + Sync>;
type FindSubject = Box<dyn Fn(&Key) -> Option<ObjectReference> + Send + Sync>;

/// Feeds one reconciler. A key that is added twice runs once, and never beside itself.
///
/// On a standby, additions are dropped: a new leader starts from everything that is followed.
#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    sender: Mutex<Option<UnboundedSender<ScheduleRequest<Key>>>>,
    /// When each waiting key is due, for the metrics. kube's scheduler knows, but does not tell.
    due: Mutex<BTreeMap<Key, Instant>>,
    resyncs: Mutex<Vec<Resync>>,
    subjects: Mutex<Vec<FindSubject>>,
}

impl Queue {
    /// Asks for a reconcile.
    pub fn add(&self, key: Key) {
        self.add_after(key, Duration::ZERO);
    }

    /// Asks for a reconcile within `delay`. The earliest request wins, so this batches bursts.
    pub fn add_after(&self, key: Key, delay: Duration) {
        if let (Some(sender), Some(run_at)) = (&*self.0.sender.lock(), Instant::now().checked_add(delay))
            && sender.unbounded_send(ScheduleRequest { message: key.clone(), run_at }).is_ok()
        {
            self.0.due.lock().entry(key).and_modify(|due| *due = run_at.min(*due)).or_insert(run_at);
        }
    }

    /// Asks for a reconcile of everything that is followed.
    pub fn add_all(&self) {
        self.0.resyncs.lock().iter().for_each(|resync| resync(self));
    }

    /// Reconciles each object of `cache` when it changes, and once more when it is gone.
    pub fn follow<Spec: Part, Status: Part + Default>(&self, cache: &Cache<Spec, Status>) {
        self.follow_mapped(cache, |object| [object.meta.key()]);
    }

    /// As [`Self::follow`], but changes are gathered for `delay`.
    pub fn follow_after<Spec: Part, Status: Part + Default>(&self, cache: &Cache<Spec, Status>, delay: Duration) {
        self.follow_mapped_after(cache, delay, |object| [object.meta.key()]);
    }

    /// Reconciles the keys that `map` gives for a changed object, both as it was and as it is.
    pub fn follow_mapped<Spec: Part, Status: Part + Default, Keys: IntoIterator<Item = Key>>(
        &self,
        cache: &Cache<Spec, Status>,
        map: impl Fn(&Object<Spec, Status>) -> Keys + Send + Sync + 'static,
    ) {
        self.follow_mapped_after(cache, Duration::ZERO, map);
    }

    /// As [`Self::follow_mapped`], but changes are gathered for `delay`.
    pub fn follow_mapped_after<Spec: Part, Status: Part + Default, Keys: IntoIterator<Item = Key>>(
        &self,
        cache: &Cache<Spec, Status>,
        delay: Duration,
        map: impl Fn(&Object<Spec, Status>) -> Keys + Send + Sync + 'static,
    ) {
        let map = Arc::new(map);
        cache.on_change({
            let (queue, map) = (self.clone(), Arc::clone(&map));
            move |old, new| old.into_iter().chain(new).flat_map(&*map).for_each(|key| queue.add_after(key, delay))
        });
        let cache = cache.downgrade();
        self.0.subjects.lock().push(Box::new({
            let (cache, map) = (cache.clone(), Arc::clone(&map));
            move |key| {
                let cache = cache()?;
                let object = cache.get(key)?;
                map(&object).into_iter().any(|mapped| mapped == *key).then(|| cache.reference(&object.meta))
            }
        }));
        self.0.resyncs.lock().push(Box::new(move |queue| {
            cache().iter().flat_map(Cache::all).flat_map(|object| map(&object)).for_each(|key| queue.add(key));
        }));
    }

    /// Starts a term as leader, which lasts until the receiver is dropped.
    pub(super) fn open(&self) -> UnboundedReceiver<ScheduleRequest<Key>> {
        let (sender, receiver) = mpsc::unbounded();
        *self.0.sender.lock() = Some(sender);
        self.0.due.lock().clear();
        self.add_all();
        receiver
    }

    /// The object that `key` stands for: the first of that name that is followed to it.
    pub(super) fn subject(&self, key: &Key) -> Option<ObjectReference> {
        self.0.subjects.lock().iter().find_map(|find| find(key))
    }

    /// Notes that a worker has taken `key`, and returns how long that was overdue.
    pub(super) fn take(&self, key: &Key) -> Duration {
        self.0.due.lock().remove(key).map_or(Duration::ZERO, |due| due.elapsed())
    }

    /// How many keys are due and wait for a worker.
    pub(super) fn depth(&self) -> usize {
        let (is_open, now) = (self.0.sender.lock().as_ref().is_some_and(|sender| !sender.is_closed()), Instant::now());
        if is_open { self.0.due.lock().values().filter(|&&due| due <= now).count() } else { 0 }
    }
}
