//! Resolves destinations. A kind is watched from the first time that a destination refers to it.

use std::{collections::HashMap, sync::Arc};

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
    core::{ApiResource, GroupVersionKind},
    discovery::{self, Scope},
};
use parking_lot::{Mutex, RwLock};
use reconcile_core::{
    ApiError, Cache, Ignored, Index, Key, Meta, Object, Queue, Service, Source, cache::Part, service::Tasks,
};

use crate::{
    api::{Address, Destination, NotReady, Reference, Requeue},
    model::destination::{self, Addressable, Unresolved, direct},
};

/// An object that a destination refers to, in whichever version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Referent {
    kind: Kind,
    key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Kind {
    group: String,
    name: String,
}

impl Referent {
    /// What `destination` refers to, when it is part of `owner`.
    pub(crate) fn of(destination: &Destination, owner: &Meta) -> Option<Self> {
        let reference = destination.reference.as_ref()?;
        let namespace = reference.namespace.clone().filter(|namespace| !namespace.is_empty());
        Some(Self {
            kind: Kind { group: reference.group_and_version().0.to_owned(), name: reference.kind.clone() },
            key: Key { namespace: namespace.or_else(|| owner.namespace.clone()), name: reference.name.clone() },
        })
    }
}

impl Kind {
    fn is_service(&self) -> bool {
        self.group.is_empty() && self.name == "Service"
    }
}

impl Unresolved {
    /// The error as a condition about the destination in `field`.
    pub(crate) fn not_ready(&self, reason: &str, field: &str) -> NotReady {
        let requeue = match self {
            Self::Empty | Self::NotAbsolute | Self::NotRelative => Requeue::OnEdit,
            Self::Absent(_) | Self::NoAddress(_) => Requeue::OnChange,
            Self::Unreadable(_) => Requeue::WithBackoff,
        };
        NotReady::new(requeue, reason, format!("cannot resolve {field}: {self}"))
    }
}

type Listener = Box<dyn Fn(&Referent) + Send + Sync>;

pub(crate) struct Resolver {
    client: Client,
    tasks: Tasks,
    cluster_domain: String,
    caches: Mutex<HashMap<Kind, Cache<Ignored, Addressable>>>,
    listeners: Arc<RwLock<Vec<Listener>>>,
}

impl Resolver {
    pub(crate) fn new(service: &Service, cluster_domain: &str) -> Self {
        Self {
            client: service.client().clone(),
            tasks: service.tasks().clone(),
            cluster_domain: cluster_domain.to_owned(),
            caches: Mutex::default(),
            listeners: Arc::default(),
        }
    }

    /// When an object comes, goes or changes its address, queues the key of each that refers to it.
    pub(crate) fn wake<Spec: Part, Status: Part>(
        &self,
        queue: &Queue,
        referring: Index<Referent, Spec, Status>,
        key_of: fn(&Object<Spec, Status>) -> Option<Key>,
    ) {
        let queue = queue.clone();
        self.listeners.write().push(Box::new(move |referent| {
            referring.get(referent).iter().filter_map(|object| key_of(object)).for_each(|key| queue.add(key));
        }));
    }

    /// The address of a `destination` that is part of `owner`.
    pub(crate) async fn resolve(&self, destination: &Destination, owner: &Meta) -> Result<Address, Unresolved> {
        let (Some(reference), Some(Referent { kind, key })) =
            (&destination.reference, Referent::of(destination, owner))
        else {
            return direct(destination);
        };
        let described = || format!("{} {key}", kind.name);
        let cache = self.cache(&kind, reference).await?;
        let target = cache.get(&key).ok_or_else(|| match cache.error() {
            Some(error) => Unresolved::Unreadable(error.to_string()),
            None => Unresolved::Absent(described()),
        })?;
        let base = if kind.is_service() {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            destination::of_service(destination, &key.name, namespace, &self.cluster_domain)
        } else {
            destination::of_addressable(reference, &target.status).ok_or_else(|| Unresolved::NoAddress(described()))?
        };
        destination::relative_to(base, destination)
    }

    async fn cache(&self, kind: &Kind, reference: &Reference) -> Result<Cache<Ignored, Addressable>, Unresolved> {
        let is_served = |cache: &&Cache<_, _>| cache.error().is_none_or(|error| !error.is_not_found());
        let known = self.caches.lock().get(kind).filter(is_served).cloned();
        let cache = if let Some(cache) = known {
            cache
        } else {
            let resource = self.probe(kind, reference.group_and_version().1).await?;
            let mut caches = self.caches.lock();
            // The version that was first watched may have been retired.
            if caches.get(kind).is_some_and(|old| !is_served(&old) && old.resource().version != resource.version) {
                caches.remove(kind);
            }
            caches.entry(kind.clone()).or_insert_with(|| self.watch(kind, &resource)).clone()
        };
        cache.filled().await.map_err(|error| Unresolved::Unreadable(error.to_string()))?;
        Ok(cache)
    }

    /// Checks that a kind is served and may be listed, so that a tenant's typo starts no watch.
    async fn probe(&self, kind: &Kind, version: Option<&str>) -> Result<ApiResource, Unresolved> {
        let subject = format!("the kind {} of the API group {:?}", kind.name, kind.group);
        let failed = |error| Unresolved::Unreadable(ApiError::new("read", &subject, &error).to_string());
        let group = discovery::group(&self.client, &kind.group).await.map_err(failed)?;
        let resources = version.map_or_else(|| group.resources_by_stability(), |v| group.versioned_resources(v));
        let (resource, _) = resources
            .into_iter()
            .find(|(resource, capabilities)| resource.kind == kind.name && capabilities.scope == Scope::Namespaced)
            .ok_or_else(|| {
                Unresolved::Unreadable(format!("the API server does not serve {subject} in that version"))
            })?;
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        api.list_metadata(&ListParams::default().limit(1)).await.map_err(failed)?;
        Ok(resource)
    }

    fn watch(&self, kind: &Kind, resource: &ApiResource) -> Cache<Ignored, Addressable> {
        let named = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
        let source = Source::named(&self.client, named).trimmed(|meta| {
            let Meta { name, namespace, resource_version, .. } = std::mem::take(meta);
            *meta = Meta { name, namespace, resource_version, ..Meta::default() };
        });
        let cache = self.tasks.watch(if kind.is_service() { source.metadata_only() } else { source });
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
