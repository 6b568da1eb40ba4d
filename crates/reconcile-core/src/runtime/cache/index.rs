//! Look-ups by something other than the name, so that no change scans every object.

use std::{borrow::Borrow, collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::RwLock;

use super::{Cache, Entry, Part};
use crate::object::{Ignored, Key, Object};

/// Each group is sorted by key. Most have one member, for which a tree would take many times the memory of a list.
type Groups<By, Spec, Status> = HashMap<By, Vec<Entry<Spec, Status>>>;

/// A cache's objects, grouped. Clones share their contents.
#[derive(Clone)]
pub struct Index<By, Spec = Ignored, Status = Ignored>(Arc<RwLock<Groups<By, Spec, Status>>>);

impl<By: Eq + Hash, Spec, Status> Index<By, Spec, Status> {
    /// The objects of one group, in the order of their keys.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, group: &Q) -> Vec<Entry<Spec, Status>>
    where
        By: Borrow<Q>,
    {
        self.0.read().get(group).cloned().unwrap_or_default()
    }

    /// Whether an object of one group passes `test`, which may read other indexes but no cache.
    pub fn any<Q: Eq + Hash + ?Sized>(&self, group: &Q, test: impl Fn(&Object<Spec, Status>) -> bool) -> bool
    where
        By: Borrow<Q>,
    {
        self.0.read().get(group).is_some_and(|members| members.iter().any(|object| test(object)))
    }

    /// The keys of one group, in order.
    pub fn keys<Q: Eq + Hash + ?Sized>(&self, group: &Q) -> Vec<Key>
    where
        By: Borrow<Q>,
    {
        self.0.read().get(group).into_iter().flatten().map(|object| object.meta.key()).collect()
    }
}

impl<Spec: Part, Status: Part + Default> Cache<Spec, Status> {
    /// Keeps the objects grouped by what `groups_of` gives. It must depend on the object alone.
    pub fn index<By, Groups>(
        &self,
        groups_of: impl Fn(&Object<Spec, Status>) -> Groups + Send + Sync + 'static,
    ) -> Index<By, Spec, Status>
    where
        By: Eq + Hash + Send + Sync + 'static,
        Groups: IntoIterator<Item = By>,
    {
        let index = Index(Arc::default());
        let shared = Arc::clone(&index.0);
        let regroup = move |old: Option<&Entry<Spec, Status>>, new: Option<&Entry<Spec, Status>>| {
            let mut groups = shared.write();
            if let Some(old) = old {
                for group in groups_of(old) {
                    let Some(members) = groups.get_mut(&group) else { continue };
                    if let Ok(found) = position(members, old) {
                        members.remove(found);
                    }
                    if members.is_empty() {
                        groups.remove(&group);
                    }
                }
            }
            if let Some(new) = new {
                for group in groups_of(new) {
                    let members = groups.entry(group).or_insert_with(|| Vec::with_capacity(1));
                    if let Err(free) = position(members, new) {
                        members.insert(free, Arc::clone(new));
                    }
                }
            }
        };
        let _updates = self.0.handlers.lock();
        self.all().iter().for_each(|object| regroup(None, Some(object)));
        self.0.indexes.lock().push(Box::new(regroup));
        index
    }
}

fn position<Spec, Status>(members: &[Entry<Spec, Status>], object: &Object<Spec, Status>) -> Result<usize, usize> {
    members.binary_search_by_key(&(&object.meta.namespace, &object.meta.name), |it| (&it.meta.namespace, &it.meta.name))
}
