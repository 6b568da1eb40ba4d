//! Watch-fed copies of a kind's objects, and the writes that go with them.

mod index;
mod request;
mod source;
mod watch;

use std::sync::{Arc, OnceLock};
use std::{collections::BTreeMap, fmt::Debug};

use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::core::ApiResource;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio::{sync::watch::Sender, task::AbortHandle};

pub(crate) use self::watch::{MAX_SILENCE, WatchState};
pub use self::{index::Index, source::Source};
use crate::object::{Ignored, Key, Meta, Object};

/// What a cached spec or status must be.
pub trait Part: DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static {}

impl<T: DeserializeOwned + Clone + Debug + PartialEq + Send + Sync + 'static> Part for T {}

type Entry<Spec, Status> = Arc<Object<Spec, Status>>;
type Handler<T> = Box<dyn Fn(Option<&T>, Option<&T>) + Send + Sync>;

/// The objects of one kind. Clones share their contents.
#[derive(Clone)]
pub struct Cache<Spec = Ignored, Status = Ignored>(Arc<Shared<Spec, Status>>);

struct Shared<Spec, Status> {
    source: Source,
    resource: RwLock<ApiResource>,
    objects: RwLock<BTreeMap<Key, Entry<Spec, Status>>>,
    indexes: Mutex<Vec<Handler<Entry<Spec, Status>>>>,
    /// The handlers stay locked for a whole update, so that a new handler or index neither misses nor repeats it.
    handlers: Mutex<Vec<Handler<Object<Spec, Status>>>>,
    state: Sender<WatchState>,
    task: OnceLock<AbortHandle>,
}

impl<Spec: Part, Status: Part + Default> Cache<Spec, Status> {
    pub(crate) fn new(source: Source) -> Self {
        Self(Arc::new(Shared {
            resource: RwLock::new(source.resource.clone()),
            source,
            objects: RwLock::default(),
            indexes: Mutex::default(),
            handlers: Mutex::default(),
            state: Sender::default(),
            task: OnceLock::new(),
        }))
    }

    /// The object of that name.
    pub fn get(&self, key: &Key) -> Option<Entry<Spec, Status>> {
        self.0.objects.read().get(key).cloned()
    }

    /// Every object, in the order of their keys.
    pub fn all(&self) -> Vec<Entry<Spec, Status>> {
        self.0.objects.read().values().cloned().collect()
    }

    /// Calls `handler` with the old and the new object on every change, starting with the objects
    /// that are there now. A new resource version alone is no change. The handler may read caches
    /// and indexes, but must not add handlers or indexes to this one.
    pub fn on_change(
        &self,
        handler: impl Fn(Option<&Object<Spec, Status>>, Option<&Object<Spec, Status>>) + Send + Sync + 'static,
    ) {
        let mut handlers = self.0.handlers.lock();
        self.all().iter().for_each(|object| handler(None, Some(object)));
        handlers.push(Box::new(handler));
    }

    /// Calls `read` with every object while no change is being applied, so that state built here
    /// and kept up by a handler counts each change once. This cache's own handlers must not call it.
    pub fn between_changes(&self, read: impl FnOnce(&[Entry<Spec, Status>])) {
        let _updates = self.0.handlers.lock();
        read(&self.all());
    }

    /// The group, version and kind in use. Discovery may change them until the cache has filled.
    pub fn resource(&self) -> ApiResource {
        self.0.resource.read().clone()
    }

    /// How an Event refers to `object`.
    pub fn reference(&self, object: &Meta) -> ObjectReference {
        let ApiResource { api_version, kind, .. } = self.resource();
        ObjectReference {
            api_version: Some(api_version),
            kind: Some(kind),
            namespace: object.namespace.clone(),
            name: Some(object.name.clone()),
            uid: Some(object.uid.clone()),
            ..ObjectReference::default()
        }
    }

    /// The owner reference that makes `owner` a child's controller.
    pub fn controller_reference(&self, owner: &Meta) -> OwnerReference {
        let ApiResource { api_version, kind, .. } = self.resource();
        let (name, uid) = (owner.name.clone(), owner.uid.clone());
        OwnerReference { api_version, kind, name, uid, controller: Some(true), block_owner_deletion: Some(true) }
    }

    /// A function that gives this cache for as long as something else keeps it alive.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + use<Spec, Status> {
        let weak = Arc::downgrade(&self.0);
        move || weak.upgrade().map(Self)
    }

    /// Stores `new` under `key`, or removes the entry, and tells the indexes and handlers.
    fn update(&self, key: Key, mut new: Option<Object<Spec, Status>>) {
        let handlers = self.0.handlers.lock();
        let old = self.get(&key);
        let changed = match (&old, &mut new) {
            (Some(old), Some(new)) => differs_beyond_version(old, new),
            (old, new) => old.is_some() || new.is_some(),
        };
        // A clone is stored, because decoding leaves spare capacity in every list.
        let new = new.clone().map(Arc::new);
        {
            // Indexes change under the same lock, so that no reader finds them behind.
            let mut objects = self.0.objects.write();
            self.0.indexes.lock().iter().for_each(|index| index(old.as_ref(), new.as_ref()));
            match &new {
                Some(new) => objects.insert(key, Arc::clone(new)),
                None => objects.remove(&key),
            };
        }
        if changed {
            handlers.iter().for_each(|handler| handler(old.as_deref(), new.as_deref()));
        }
    }
}

fn differs_beyond_version<Spec: Part, Status: Part>(old: &Entry<Spec, Status>, new: &mut Object<Spec, Status>) -> bool {
    let version = std::mem::replace(&mut new.meta.resource_version, old.meta.resource_version.clone());
    let differs = **old != *new;
    new.meta.resource_version = version;
    differs
}

#[cfg(test)]
pub(crate) mod tests;
