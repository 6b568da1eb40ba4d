//! Keeps a cache in step with the API server.

use std::{borrow::Cow, collections::HashSet, mem, pin::pin, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer};
use tokio::{
    sync::watch::{Receiver, Sender},
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info, warn};

use super::{Cache, Part, Source};
use crate::{backoff::Backoff, error::ApiError, object::Object, runtime::tasks::Tasks};

/// The delay between lists. It is capped low, so that a cache is back within seconds of its API server or CRD.
const RETRY: Backoff = Backoff { min: Duration::from_millis(200), max: Duration::from_secs(4) };
/// How often in a row a watch may be throttled before its cache counts as out of date.
const MAX_THROTTLED: u32 = 8;
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);

/// How far a watch has come.
#[derive(Clone, Debug, Default)]
pub(crate) struct WatchState {
    /// Whether a list has ever been read to its end.
    pub(crate) filled: bool,
    /// Why the watch is not running, until a list succeeds again.
    pub(crate) error: Option<ApiError>,
    /// Whether a list has been begun and not read to its end.
    pub(super) listing: bool,
    /// The highest resource version seen. `None` if nothing is watching.
    pub(super) version: Option<u64>,
}

impl Tasks {
    /// Starts a cache that readiness does not depend on, and that runs until [`Cache::stop`].
    /// Ask [`Cache::filled`] before concluding anything from it.
    pub fn watch<Spec: Part, Status: Part + Default>(&self, source: Source) -> Cache<Spec, Status> {
        Cache::start(source, self, Sender::default())
    }
}

impl<Spec: Part, Status: Part + Default> Cache<Spec, Status> {
    /// Lists once and does not watch, for commands that run to an end.
    pub async fn snapshot(source: Source) -> Result<Self, ApiError> {
        let cache = Self::new(source);
        drop(cache.list().await?);
        cache.0.state.send_modify(|state| state.version = None);
        Ok(cache)
    }

    /// Waits for the first attempt at a list. Until this is `Ok`, absence from the cache means
    /// nothing. Only a cache made after the service has started needs to ask.
    pub async fn filled(&self) -> Result<(), ApiError> {
        let mut receiver = self.state();
        match receiver.wait_for(|state| state.filled || state.error.is_some()).await.as_deref() {
            Ok(WatchState { filled: false, error: Some(error), .. }) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Why the cache is not being updated, if it is not.
    pub fn error(&self) -> Option<ApiError> {
        self.0.state.borrow().error.clone()
    }

    /// Whether a new list is partly read. The cache then mixes old and new objects, in a state that
    /// the cluster may never have had.
    pub fn is_listing(&self) -> bool {
        self.0.state.borrow().listing
    }

    /// Ends the watch for good. The objects stay, so nothing looks deleted, and [`Self::error`] says
    /// that they are out of date. Their memory is freed with the last clone of the cache.
    pub fn stop(&self) {
        self.0.task.get().inspect(|task| task.abort());
        let error = Some(ApiError::stopped(self.0.source.to_string()));
        self.0.state.send_modify(|state| *state = WatchState { error, version: None, ..*state });
    }

    pub(crate) fn state(&self) -> Receiver<WatchState> {
        self.0.state.subscribe()
    }

    /// Lists and watches until [`Self::stop`], and signals `recovered` when a list succeeds after a failure.
    pub(crate) fn start(source: Source, tasks: &Tasks, recovered: Sender<()>) -> Self {
        let cache = Self::new(source);
        cache.0.task.get_or_init(|| tasks.spawn_abortable("watch", cache.clone().run(recovered)));
        cache
    }

    async fn run(self, recovered: Sender<()>) {
        let kind = self.0.source.to_string();
        let mut failures = 0;
        loop {
            let was_failing = self.error().is_some();
            let error = match self.list().await {
                Ok(events) => {
                    if was_failing {
                        info!(kind, "watch recovered");
                        recovered.send_replace(());
                    }
                    let since = Instant::now();
                    let error = self.follow(events).await;
                    if since.elapsed() > RETRY.max {
                        failures = 0;
                    }
                    error
                }
                Err(error) => Some(error),
            };
            if let Some(error) = error {
                if self.error().as_ref() != Some(&error) {
                    warn!(kind, %error, remedy = error.remedy(), "watch failed; retrying");
                }
                self.0.state.send_modify(|state| state.error = Some(error));
            }
            sleep(RETRY.jittered(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Reads a full list into the cache, in place, and returns the watch that continues from it.
    async fn list(&self) -> Result<Events<Spec, Status>, ApiError> {
        let source = &self.0.source;
        let resource = source.discover().await?;
        let mut events = if source.metadata_only {
            events::<Spec, Status, true>(source, &resource)
        } else {
            events::<Spec, Status, false>(source, &resource)
        };
        *self.0.resource.write() = resource;

        self.0.state.send_modify(|state| state.listing = true);
        let mut unseen: HashSet<_> = self.0.objects.read().keys().cloned().collect();
        loop {
            match timeout(PAGE_TIMEOUT, events.next()).await {
                Ok(Some(Ok(Event::InitApply(object)))) => {
                    unseen.remove(&object.meta.key());
                    self.observe(object, true);
                }
                Ok(Some(Ok(Event::InitDone))) => break,
                Ok(Some(Ok(_))) => {}
                Ok(Some(Err(error))) => return Err(source.list_error(&client_error(error))),
                Ok(None) | Err(_) => return Err(source.list_error(&kube::Error::Service("the list stalled".into()))),
            }
        }
        // Objects that the list lacks were deleted while nothing was watching.
        for key in unseen {
            self.update(key, None);
        }
        self.0.state.send_modify(|state| {
            *state = WatchState { filled: true, error: None, listing: false, version: state.version.or(Some(0)) };
        });
        Ok(events)
    }

    /// Applies events until a new list is needed. An expired watch is routine, and gives no error.
    async fn follow(&self, events: Events<Spec, Status>) -> Option<ApiError> {
        let mut events = pin!(events);
        let mut throttled = 0;
        loop {
            let event = events.next().await?;
            let earlier = mem::take(&mut throttled);
            match event {
                Ok(Event::Apply(object)) => self.observe(object, true),
                Ok(Event::Delete(object)) => self.observe(object, false),
                Ok(Event::Init | Event::InitApply(_) | Event::InitDone) => return None,
                Err(watcher::Error::WatchError(status)) if status.code == 410 => return None,
                Err(watcher::Error::WatchFailed(error @ kube::Error::ReadEvents(_))) => {
                    debug!(%error, "watch was cut; resuming");
                    sleep(RETRY.min).await;
                }
                // A new list is the last thing that an overloaded server needs.
                Err(watcher::Error::WatchStartFailed(kube::Error::Api(status)))
                    if status.code == 429 && earlier < MAX_THROTTLED =>
                {
                    throttled = earlier + 1;
                    sleep(RETRY.jittered(earlier)).await;
                }
                Err(error) => return Some(ApiError::new("watch", self.0.source.to_string(), &client_error(error))),
            }
        }
    }

    fn observe(&self, mut object: Object<Spec, Status>, exists: bool) {
        self.0.source.trim(&mut object.meta);
        let version = object.meta.resource_version.parse().ok();
        self.update(object.meta.key(), exists.then_some(object));
        self.0.state.send_modify(|state| state.version = state.version.max(version));
    }
}

type Events<Spec, Status> = BoxStream<'static, watcher::Result<Event<Object<Spec, Status>>>>;

fn events<Spec: Part, Status: Part + Default, const METADATA_ONLY: bool>(
    source: &Source,
    resource: &ApiResource,
) -> Events<Spec, Status> {
    let client = source.client.clone();
    let api: Api<Watched<Spec, Status, METADATA_ONLY>> = match &source.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, resource),
        None => Api::all_with(client, resource),
    };
    let unwrap = |event: Event<Watched<Spec, Status, METADATA_ONLY>>| match event {
        Event::Init => Event::Init,
        Event::InitApply(watched) => Event::InitApply(watched.object),
        Event::InitDone => Event::InitDone,
        Event::Apply(watched) => Event::Apply(watched.object),
        Event::Delete(watched) => Event::Delete(watched.object),
    };
    watcher::watcher(api, source.config.clone()).map(move |event| event.map(unwrap)).boxed()
}

fn client_error(error: watcher::Error) -> kube::Error {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error,
        watcher::Error::WatchError(status) => kube::Error::Api(status),
        error @ watcher::Error::NoResourceVersion => kube::Error::Service(error.into()),
    }
}

/// An [`Object`] as kube's watcher needs it, which reads only the resource version.
#[derive(Clone, Debug)]
struct Watched<Spec, Status, const METADATA_ONLY: bool> {
    position: ObjectMeta,
    object: Object<Spec, Status>,
}

impl<'de, Spec: Part, Status: Part + Default, const METADATA_ONLY: bool> Deserialize<'de>
    for Watched<Spec, Status, METADATA_ONLY>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Object::deserialize(deserializer)?;
        let resource_version = Some(object.meta.resource_version.clone());
        Ok(Self { position: ObjectMeta { resource_version, ..ObjectMeta::default() }, object })
    }
}

impl<Spec, Status, const METADATA_ONLY: bool> Resource for Watched<Spec, Status, METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }
    fn metadata_api() -> bool {
        METADATA_ONLY
    }
    fn meta(&self) -> &ObjectMeta {
        &self.position
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.position
    }
}
