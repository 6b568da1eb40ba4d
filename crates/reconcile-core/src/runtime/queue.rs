//! The keys that wait for a reconcile.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::scheduler::ScheduleRequest;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::cache::{Cache, Part};
use crate::object::{Key, Object};

type ListKeys = Box<dyn Fn() -> Vec<Key> + Send + Sync>;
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
    followed: Mutex<Vec<(ListKeys, FindSubject)>>,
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

    /// Asks for a reconcile of everything that is followed. The order is random, because two controllers that went
    /// through the same objects side by side would keep making each other's writes conflict.
    pub fn add_all(&self) {
        let mut keys: Vec<_> = self.0.followed.lock().iter().flat_map(|(keys, _)| keys()).collect();
        fastrand::shuffle(&mut keys);
        for key in keys {
            self.add(key);
        }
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
        let (queue, map) = (self.clone(), Arc::new(map));
        let (map_change, map_all) = (Arc::clone(&map), Arc::clone(&map));
        cache.on_change(move |old, new| {
            old.into_iter().chain(new).flat_map(&*map_change).for_each(|key| queue.add_after(key, delay));
        });
        let (listed, searched) = (cache.downgrade(), cache.downgrade());
        let keys = move || listed().iter().flat_map(Cache::all).flat_map(|object| map_all(&object)).collect();
        let subject = move |key: &Key| {
            let cache = searched()?;
            let object = cache.get(key)?;
            map(&object).into_iter().any(|mapped| mapped == *key).then(|| cache.reference(&object.meta))
        };
        self.0.followed.lock().push((Box::new(keys), Box::new(subject)));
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
        self.0.followed.lock().iter().find_map(|(_, subject)| subject(key))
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

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use tokio::time::sleep;

    use super::*;
    use crate::runtime::cache::tests::{offline, put};

    const SECOND: Duration = Duration::from_secs(1);

    fn drain(requests: &mut UnboundedReceiver<ScheduleRequest<Key>>) -> Vec<String> {
        std::iter::from_fn(|| requests.next().now_or_never()?).map(|request| request.message.name).collect()
    }

    fn team(object: &Object) -> Option<Key> {
        object.meta.label("team").map(Key::cluster)
    }

    #[tokio::test]
    async fn a_new_leader_starts_from_what_is_followed_and_a_change_wakes_the_old_and_the_new_key() {
        let (queue, cache) = (Queue::default(), offline());
        queue.follow_mapped(&cache, team);
        queue.add(Key::cluster("dropped on a standby"));
        put(&cache, "n", 1, Some("a"));

        let mut requests = queue.open();
        assert_eq!(drain(&mut requests), ["a"]);
        put(&cache, "n", 2, Some("b"));
        assert_eq!(drain(&mut requests), ["a", "b"]);
        put(&cache, "n", 3, None);
        assert_eq!(drain(&mut requests), ["b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn depth_and_wait_count_from_when_a_key_is_due() {
        let (queue, key) = (Queue::default(), Key::cluster("a"));
        let requests = queue.open();
        for seconds in [9, 2, 5] {
            queue.add_after(key.clone(), seconds * SECOND);
        }
        queue.add(Key::cluster("b"));
        assert_eq!(queue.depth(), 1);
        sleep(3 * SECOND).await;
        assert_eq!(queue.depth(), 2);
        assert_eq!((queue.take(&key), queue.depth()), (SECOND, 1));

        drop(requests);
        assert_eq!(queue.depth(), 0, "a standby has no queue");
    }

    #[tokio::test]
    async fn a_key_stands_for_its_own_object_and_not_for_a_namesake_and_no_cache_is_kept_alive() {
        let (queue, cache) = (Queue::default(), offline());
        queue.follow_mapped(&cache, team);
        put(&cache, "a", 1, Some("a"));
        put(&cache, "b", 2, Some("a"));
        let subject = |name| queue.subject(&Key::cluster(name)).and_then(|subject| subject.uid);
        assert_eq!([subject("a"), subject("b")], [Some("a".to_owned()), None]);

        drop(cache);
        assert_eq!(subject("a"), None);
    }
}
