//! Watches the kinds that our objects refer to, each for as long as something refers to it.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
    core::{ApiResource, GroupVersionKind},
    discovery::{self, Scope},
    error::DiscoveryError,
};
use parking_lot::{Mutex, RwLock};
use reconcile_core::{
    ApiError, Ignored, Key, Meta, Object,
    runtime::{Cache, Part, Queue, Source, Tasks},
    service::Service,
};

use crate::{
    api::{Destination, OPTIONS_ANNOTATION},
    model::delivery::destination::Addressable,
};

/// An object that another refers to, in whichever version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Referent {
    pub kind: Kind,
    pub key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    group: String,
    pub name: String,
}

impl Referent {
    /// What `destination` refers to, when it is part of `owner`.
    pub(super) fn of(destination: &Destination, owner: &Meta) -> Option<Self> {
        let reference = destination.reference.as_ref()?;
        let namespace = reference.namespace.clone().filter(|namespace| !namespace.is_empty());
        Some(Self {
            kind: Kind { group: reference.group_and_version().0.to_owned(), name: reference.kind.clone() },
            key: Key { namespace: namespace.or_else(|| owner.namespace.clone()), name: reference.name.clone() },
        })
    }
}

impl Kind {
    pub(super) fn subscription() -> Self {
        Self { group: "messaging.knative.dev".to_owned(), name: "Subscription".to_owned() }
    }

    pub(super) fn is_service(&self) -> bool {
        self.group.is_empty() && self.name == "Service"
    }
}

/// Why a kind cannot be watched.
#[derive(Debug, thiserror::Error)]
pub(super) enum WatchError {
    /// The kind is not served, or may not be read.
    #[error("{0}")]
    Unavailable(String),
    /// A request failed, which says nothing about the kind.
    #[error("{0}")]
    Failed(String),
}

pub(super) type ReferentCache = Cache<Ignored, Addressable>;
type Listener = Box<dyn Fn(&Referent) + Send + Sync>;

/// Clones share their watches.
#[derive(Clone)]
pub(super) struct Watches {
    client: Client,
    tasks: Tasks,
    kinds: Arc<Mutex<HashMap<Kind, Watch>>>,
    listeners: Arc<RwLock<Vec<Listener>>>,
}

#[derive(Default)]
struct Watch {
    references: usize,
    /// `None` until a reconciler asks, so that a standby watches nothing.
    cache: Option<ReferentCache>,
}

impl Watch {
    fn stop(&mut self) {
        if let Some(cache) = self.cache.take() {
            cache.stop();
        }
    }
}

impl Watches {
    pub(super) fn new(service: &Service) -> Self {
        Self {
            client: service.client().clone(),
            tasks: service.tasks().clone(),
            kinds: Arc::default(),
            listeners: Arc::default(),
        }
    }

    /// Lets the objects of `cache` refer to their `referents`. When one of those changes, the referrer's key is queued.
    pub(super) fn follow<Spec: Part, Status: Part + Default>(
        &self,
        queue: &Queue,
        cache: &Cache<Spec, Status>,
        referents: fn(&Object<Spec, Status>) -> Vec<Referent>,
        key_of: fn(&Object<Spec, Status>) -> Option<Key>,
    ) {
        let (queue, referrers) = (queue.clone(), cache.index(referents));
        self.listeners.write().push(Box::new(move |referent| {
            referrers.get(referent).iter().filter_map(|object| key_of(object)).for_each(|key| queue.add(key));
        }));
        let kinds = Arc::clone(&self.kinds);
        cache.on_change(move |old, new| {
            let mut kinds = kinds.lock();
            for referent in new.into_iter().flat_map(referents) {
                kinds.entry(referent.kind).or_default().references += 1;
            }
            for referent in old.into_iter().flat_map(referents) {
                if let Entry::Occupied(mut watch) = kinds.entry(referent.kind) {
                    watch.get_mut().references -= 1;
                    if watch.get().references == 0 {
                        watch.remove().stop();
                    }
                }
            }
        });
    }

    /// The filled cache of a kind that a followed object refers to. The first call starts its watch.
    pub(super) async fn cache(&self, kind: &Kind, version: Option<&str>) -> Result<ReferentCache, WatchError> {
        let cache = if let Some(cache) = self.running(kind) {
            cache
        } else {
            let resource = self.probe(kind, version).await?;
            let mut kinds = self.kinds.lock();
            let watch =
                kinds.get_mut(kind).ok_or_else(|| WatchError::Failed("the reference has been removed".to_owned()))?;
            watch.cache.get_or_insert_with(|| self.start(kind, &resource)).clone()
        };
        cache.filled().await.map_err(|error| WatchError::Failed(error.to_string()))?;
        Ok(cache)
    }

    /// The kind's cache. One whose kind or version is no longer served is stopped.
    fn running(&self, kind: &Kind) -> Option<ReferentCache> {
        let mut kinds = self.kinds.lock();
        let watch = kinds.get_mut(kind)?;
        if watch.cache.as_ref()?.error().is_some_and(|error| error.is_not_found()) {
            watch.stop();
        }
        watch.cache.clone()
    }

    /// Checks that a kind is served and may be listed, so that a tenant's typo starts no watch.
    async fn probe(&self, kind: &Kind, version: Option<&str>) -> Result<ApiResource, WatchError> {
        let subject = format!("the kind {} of the API group {:?}", kind.name, kind.group);
        let failed = |error: kube::Error| {
            let message = ApiError::new("read", &subject, &error).to_string();
            match error {
                kube::Error::Api(status) if matches!(status.code, 403 | 404) => WatchError::Unavailable(message),
                kube::Error::Discovery(DiscoveryError::MissingApiGroup(_)) => WatchError::Unavailable(message),
                _ => WatchError::Failed(message),
            }
        };
        let group = discovery::group(&self.client, &kind.group).await.map_err(failed)?;
        let resources = version.map_or_else(|| group.resources_by_stability(), |v| group.versioned_resources(v));
        let (resource, _) = resources
            .into_iter()
            .find(|(resource, capabilities)| resource.kind == kind.name && capabilities.scope == Scope::Namespaced)
            .ok_or_else(|| {
                WatchError::Unavailable(format!("the API server does not serve {subject} in that version"))
            })?;
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        api.list_metadata(&ListParams::default().limit(1)).await.map_err(failed)?;
        Ok(resource)
    }

    fn start(&self, kind: &Kind, resource: &ApiResource) -> ReferentCache {
        let named = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
        let source = Source::named(&self.client, &named).trimmed(|meta| {
            let Meta { name, namespace, uid, resource_version, mut annotations, .. } = std::mem::take(meta);
            annotations.retain(|key, _| key == OPTIONS_ANNOTATION);
            *meta = Meta { name, namespace, uid, resource_version, annotations, ..Meta::default() };
        });
        let has_no_address = kind.is_service() || *kind == Kind::subscription();
        let cache = self.tasks.watch(if has_no_address { source.metadata_only() } else { source });
        let (kind, listeners) = (kind.clone(), Arc::clone(&self.listeners));
        cache.on_change(move |old, new| {
            if let Some(object) = new.or(old) {
                let referent = Referent { kind: kind.clone(), key: object.meta.key() };
                listeners.read().iter().for_each(|listener| listener(&referent));
            }
        });
        cache
    }
}
