//! Keeps a cache in step with the API server.
//!
//! kube's watcher is not used, because it begins a list again when any of its pages fails.

use std::{collections::HashSet, pin::pin, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use futures::StreamExt;
use kube::api::{ListParams, ObjectList, WatchEvent, WatchParams};
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::{Cache, Part, Source};
use crate::{
    backoff::Backoff,
    error::ApiError,
    object::Object,
    runtime::{tasks::Tasks, within},
};

/// The delay between lists. It is capped low, so that a cache is back within seconds of its API server or CRD.
const RETRY: Backoff = Backoff { min: Duration::from_millis(200), max: Duration::from_secs(4) };
/// Objects in a page of a list. A page is held whole while it is decoded, so this sets the peak memory.
const PAGE_SIZE: u32 = 50;
/// The deadline of a page or of the start of a watch, with the waits that the server asks for.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
/// The server ends each watch after this long, so a connection that is silent for longer is dead.
const WATCH_SECONDS: u32 = 15;
/// How long a connection may be silent, or a watch be throttled, before it is given up.
pub(crate) const MAX_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// The annotation in which kubectl keeps a copy of the whole object. No controller reads it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// How far a watch has come.
#[derive(Clone, Debug, Default)]
pub(crate) struct WatchState {
    /// Whether a list has ever been read to its end.
    pub(crate) filled: bool,
    /// Why the watch is not running, until a list succeeds again.
    pub(crate) error: Option<ApiError>,
    /// Whether a list is due or under way.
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
        cache.list().await?;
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

    /// Whether a new list is due or partly read. The cache is then old, or mixes old and new objects
    /// in a state that the cluster may never have had.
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
        cache.0.task.get_or_init(|| tasks.abortable("watch", cache.clone().run(recovered)));
        cache
    }

    async fn run(self, recovered: Sender<()>) {
        let kind = self.0.source.to_string();
        let mut failures = 0;
        loop {
            let was_failing = self.error().is_some();
            let listed = self.list().await;
            if listed.is_ok() && was_failing {
                info!(kind, "watch recovered");
                recovered.send_replace(());
            }
            let since = Instant::now();
            if let Err(error) = async { self.follow(listed?).await }.await {
                if self.error().as_ref() != Some(&error) {
                    warn!(kind, %error, remedy = error.remedy(), "watch failed; retrying");
                }
                self.0.state.send_modify(|state| state.error = Some(error));
            }
            if since.elapsed() > RETRY.max {
                failures = 0;
            }
            sleep(RETRY.jittered(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Reads a full list into the cache, in place, and returns its resource version.
    async fn list(&self) -> Result<String, ApiError> {
        let resource = self.0.source.discover().await?;
        *self.0.resource.write() = resource;
        self.0.state.send_modify(|state| state.listing = true);

        let mut unseen: HashSet<_> = self.0.objects.read().keys().cloned().collect();
        let field_selector = self.0.source.field_selector.clone();
        let mut params = ListParams { field_selector, ..ListParams::default() }.limit(PAGE_SIZE);
        let version = loop {
            let page = self.page(&params).await.map_err(|error| self.0.source.list_error(&error))?;
            for object in page.items {
                unseen.remove(&object.meta.key());
                self.observe(object, true);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version.unwrap_or_default();
            }
        };
        // Objects that the list lacks were deleted while nothing was watching.
        for key in unseen {
            self.update(key, None);
        }
        self.0.state.send_modify(|state| {
            *state = WatchState { filled: true, error: None, listing: false, version: state.version.or(Some(0)) };
        });
        Ok(version)
    }

    /// Reads one page. A later page is retried, or a long list might never get past a flaky server.
    async fn page(&self, params: &ListParams) -> kube::Result<ObjectList<Object<Spec, Status>>> {
        let (source, url) = (&self.0.source, self.url(None));
        let read = || async {
            let request = if source.metadata_only { url.list_metadata(params) } else { url.list(params) };
            within(REQUEST_TIMEOUT, source.client.request(request.map_err(kube::Error::BuildRequest)?)).await
        };
        let delays = ExponentialBuilder::new().with_min_delay(RETRY.min).with_max_times(3);
        read.retry(delays).when(|error| params.continue_token.is_some() && !is_expired(error)).await
    }

    /// Watches from `version` until a new list is needed. An expired version is routine, and gives no error.
    async fn follow(&self, mut version: String) -> Result<(), ApiError> {
        let mut last_current = Instant::now();
        loop {
            let started = Instant::now();
            match self.watch(&mut version).await {
                Ok(()) => last_current = Instant::now(),
                Err(error) if is_expired(&error) => break,
                // A throttled watch is resumed, because a new list would add to the server's load.
                Err(kube::Error::Api(status)) if status.code == 429 && last_current.elapsed() < MAX_SILENCE => {
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return Err(ApiError::new("watch", self.0.source.to_string(), &error)),
            }
            sleep_until(started + RETRY.min).await;
        }
        self.0.state.send_modify(|state| state.listing = true);
        Ok(())
    }

    /// Applies the events of one watch request, and advances `version` with them.
    async fn watch(&self, version: &mut String) -> kube::Result<()> {
        let (source, url) = (&self.0.source, self.url(None));
        let field_selector = source.field_selector.clone();
        let params = WatchParams { field_selector, ..WatchParams::default() }.timeout(WATCH_SECONDS);
        let request =
            if source.metadata_only { url.watch_metadata(&params, version) } else { url.watch(&params, version) };
        let events = source.client.request_events(request.map_err(kube::Error::BuildRequest)?);
        let mut events = pin!(within(REQUEST_TIMEOUT, events).await?.take_until(sleep(MAX_SILENCE)));
        while let Some(event) = events.next().await {
            *version = match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => self.observe(object, true),
                Ok(WatchEvent::Deleted(object)) => self.observe(object, false),
                Ok(WatchEvent::Bookmark(bookmark)) => bookmark.metadata.resource_version,
                Ok(WatchEvent::Error(status)) => return Err(kube::Error::Api(status)),
                // The connection was cut. The next request resumes from `version`.
                Err(kube::Error::ReadEvents(_)) => break,
                Err(error) => return Err(error),
            };
        }
        Ok(())
    }

    /// Stores or removes `object`, and returns its resource version.
    fn observe(&self, mut object: Object<Spec, Status>, exists: bool) -> String {
        let version = object.meta.resource_version.clone();
        object.meta.annotations.retain(|key, _| key != LAST_APPLIED);
        (self.0.source.trim)(&mut object.meta);
        self.update(object.meta.key(), exists.then_some(object));
        self.0.state.send_modify(|state| state.version = state.version.max(version.parse().ok()));
        version
    }
}

fn is_expired(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 410)
}
