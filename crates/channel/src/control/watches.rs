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
    ApiError, Key, Meta, Object,
    runtime::{Cache, Part, Queue, Source, Tasks},
    service::Service,
};
use serde::Deserialize;

use crate::{
    api::{
        BUS_SUBSCRIPTION_ANNOTATION, Destination, OPTIONS_ANNOTATION, Reference, SubscriptionStatus, SubscriptionView,
    },
    model::delivery::destination::Addressable,
};

/// The annotations that are read of a Subscription.
pub(super) const SUBSCRIPTION_ANNOTATIONS: [&str; 2] = [OPTIONS_ANNOTATION, BUS_SUBSCRIPTION_ANNOTATION];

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
        Some(Self::named(destination.reference.as_ref()?, owner.namespace.as_deref().unwrap_or_default()))
    }

    /// What `reference` refers to, from an object in `namespace`.
    pub(super) fn named(reference: &Reference, namespace: &str) -> Self {
        let namespace = reference.namespace.as_deref().filter(|other| !other.is_empty()).unwrap_or(namespace);
        Self {
            kind: Kind { group: reference.group_and_version().0.to_owned(), name: reference.kind.clone() },
            key: Key::namespaced(namespace, &reference.name),
        }
    }
}

impl Kind {
    pub(super) fn subscription() -> Self {
        Self { group: "messaging.knative.dev".to_owned(), name: "Subscription".to_owned() }
    }

    pub(super) fn service() -> Self {
        Self { group: String::new(), name: "Service".to_owned() }
    }

    /// Knative Serving's Route, which publishes the address of the ExternalName Service of its name.
    pub(super) fn route() -> Self {
        Self { group: "serving.knative.dev".to_owned(), name: "Route".to_owned() }
    }

    pub(super) fn is_service(&self) -> bool {
        self.group.is_empty() && self.name == "Service"
    }
}

/// Why a kind cannot be watched.
#[derive(Debug, thiserror::Error)]
pub(super) enum WatchError {
    /// The kind is not served.
    #[error("{0}")]
    Unavailable(String),
    /// A request failed or was refused, which says nothing about the kind.
    #[error("{0}")]
    Failed(String),
}

/// What is read of the spec of a Service or a Subscription. Other kinds have none of it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReferentSpec {
    pub external_name: Option<String>,
    pub channel: Option<Box<Reference>>,
    subscriber: Option<OnlyReference>,
    reply: Option<OnlyReference>,
    delivery: Option<OnlyDeadLetterSink>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct OnlyReference {
    #[serde(rename = "ref")]
    reference: Option<Box<Reference>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnlyDeadLetterSink {
    dead_letter_sink: Option<OnlyReference>,
}

impl ReferentSpec {
    /// The objects that a Subscription's destinations refer to.
    pub(super) fn references(&self) -> impl Iterator<Item = &Reference> {
        let dead_letter_sink = self.delivery.iter().flat_map(|delivery| &delivery.dead_letter_sink);
        self.subscriber.iter().chain(&self.reply).chain(dead_letter_sink).filter_map(|it| it.reference.as_deref())
    }
}

pub(super) type ReferentCache = Cache<ReferentSpec, Addressable>;
/// The binder's cache, which holds Subscriptions whole.
pub(super) type SubscriptionCache = Cache<SubscriptionView, SubscriptionStatus>;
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
        referents: impl Fn(&Object<Spec, Status>) -> Vec<Referent> + Clone + Send + Sync + 'static,
        key_of: fn(&Object<Spec, Status>) -> Option<Key>,
    ) {
        let (queue, referrers) = (queue.clone(), cache.index(referents.clone()));
        self.listeners.write().push(Box::new(move |referent| {
            referrers.get(referent).iter().filter_map(|object| key_of(object)).for_each(|key| queue.add(key));
        }));
        let kinds = Arc::clone(&self.kinds);
        cache.on_change(move |old, new| {
            let mut kinds = kinds.lock();
            for referent in new.into_iter().flat_map(&referents) {
                kinds.entry(referent.kind).or_default().references += 1;
            }
            for referent in old.into_iter().flat_map(&referents) {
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
                kube::Error::Api(status) if status.code == 404 => WatchError::Unavailable(message),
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
            annotations.retain(|key, _| SUBSCRIPTION_ANNOTATIONS.contains(&key));
            *meta = Meta { name, namespace, uid, resource_version, annotations, ..Meta::default() };
        });
        let cache = self.tasks.watch(source);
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
