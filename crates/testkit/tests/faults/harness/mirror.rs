//! The test's own watches, which see every version of every object of a scenario.

use std::{collections::BTreeMap, mem, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testkit::{Admin, Context, Objects, Result, eventually};
use tokio::{task::JoinSet, time::sleep};

use super::history::{Change, History};
use crate::scenario::at;

const RETRY: Duration = Duration::from_millis(100);

/// A kind, and the one namespace in which a scenario uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub(crate) api_version: &'static str,
    pub(crate) name: &'static str,
    pub(crate) namespace: Option<&'static str>,
}

pub(crate) type Key = (Kind, String);
pub(crate) type World = BTreeMap<Key, Value>;

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, self.name))
    }

    pub(crate) fn on(self, cluster: &Admin) -> Objects {
        let objects = cluster.objects(self.api_version, self.name);
        self.namespace.map_or_else(|| objects.clone(), |namespace| objects.within(namespace))
    }

    /// The name in a request about this kind, in any version. It is empty for the collection.
    pub(crate) fn name_in(self, target: &str) -> Option<&str> {
        let ApiResource { group, plural, .. } = self.resource();
        let root = if group.is_empty() { "/api/".to_owned() } else { format!("/apis/{group}/") };
        let path = target.split('?').next()?.strip_prefix(&root)?;
        let mut segments = path.split('/').skip_while(|segment| *segment != plural);
        segments.next().map(|_| segments.next().unwrap_or_default())
    }
}

pub(super) struct Mirror {
    seen: Arc<Mutex<(World, History)>>,
    _watches: JoinSet<()>,
}

impl Mirror {
    /// Waits for each first list, as an object that comes in a list is missing from the history.
    pub(super) async fn start(client: &Client, kinds: &[Kind]) -> Result<Self> {
        let (seen, mut watches) = (Arc::<Mutex<(World, History)>>::default(), JoinSet::new());
        for &kind in kinds {
            watches.spawn(follow(client.clone(), kind, Arc::clone(&seen)));
            let has_listed = || mem::take(&mut seen.lock().1.has_gaps);
            eventually(async || has_listed().then_some(()).with_context(|| format!("no list of {}", kind.name)))
                .await?;
        }
        Ok(Self { seen, _watches: watches })
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&World, &History) -> T) -> T {
        let (world, history) = &*self.seen.lock();
        read(world, history)
    }

    pub(super) fn forget_history(&self) {
        self.seen.lock().1 = History::default();
    }
}

async fn follow(client: Client, kind: Kind, seen: Arc<Mutex<(World, History)>>) {
    let api = Api::<DynamicObject>::all_with(client, &kind.resource());
    let mut events = pin!(watcher::watcher(api, watcher::Config::default()));
    let mut listed = BTreeMap::new();
    while let Some(event) = events.next().await {
        let Ok(event) = event else {
            sleep(RETRY).await;
            continue;
        };
        let (world, history) = &mut *seen.lock();
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(object) => listed.extend([entry(kind, object)]),
            Event::InitDone => {
                history.has_gaps = true;
                world.retain(|key, _| key.0 != kind);
                world.append(&mut listed);
            }
            Event::Apply(object) => {
                let (key, object) = entry(kind, object);
                world.insert(key.clone(), object.clone());
                history.changes.push(Change { key, object, exists: true });
            }
            Event::Delete(object) => {
                let (key, object) = entry(kind, object);
                world.remove(&key);
                history.changes.push(Change { key, object, exists: false });
            }
        }
    }
}

/// Lists leave out the type that events have, so neither keeps it.
fn entry(kind: Kind, mut object: DynamicObject) -> (Key, Value) {
    (object.types, object.metadata.managed_fields) = (None, None);
    let object = json!(object);
    ((kind, at(&object, "/metadata/name")), object)
}
