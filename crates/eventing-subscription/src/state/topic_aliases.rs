//! The topics that the caches know, grouped by what they match.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::RwLock;
use reconcile_core::{
    Object,
    runtime::{Cache, Part},
};

use crate::topic::{Topic, subject};

/// For each canonical topic, its spellings and how many objects use each. Clones share their contents.
///
/// An index would list the objects, and the publisher would then scan a topic's Subscriptions for every event.
#[derive(Clone, Default)]
pub(crate) struct TopicAliases(Arc<RwLock<HashMap<Topic, UserCounts>>>);

type UserCounts = BTreeMap<Arc<Topic>, usize>;

impl TopicAliases {
    /// Counts the topics that `topics_of` gives for the objects of `cache`.
    pub(crate) fn track<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        topics_of: fn(&Object<Spec, Status>) -> Vec<Topic>,
    ) {
        let spellings = self.clone();
        cache.on_change(move |old, new| {
            spellings.replace(&old.map(topics_of).unwrap_or_default(), new.map(topics_of).unwrap_or_default());
        });
    }

    fn replace(&self, old: &[Topic], new: Vec<Topic>) {
        if old == new {
            return;
        }
        let mut groups = self.0.write();
        for topic in new {
            *groups.entry(subject::canonical(&topic)).or_default().entry(Arc::new(topic)).or_default() += 1;
        }
        for topic in old {
            let canonical = subject::canonical(topic);
            let Some(group) = groups.get_mut(&canonical) else { continue };
            match group.get_mut(topic) {
                Some(users) if *users > 1 => *users -= 1,
                _ => drop(group.remove(topic)),
            }
            if group.is_empty() {
                groups.remove(&canonical);
            }
        }
    }

    /// The known topics that match the same events as `canonical`.
    pub(crate) fn of(&self, canonical: &Topic) -> Vec<Arc<Topic>> {
        self.0.read().get(canonical).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spelling_is_known_until_its_last_user_goes_and_nothing_is_left_behind() {
        let [plain, slashed] = ["shop", "/shop"].map(|source| Topic::unversioned(source, "order.v1"));
        let spellings = TopicAliases::default();
        spellings.replace(&[], vec![plain.clone()]);
        spellings.replace(&[], vec![plain.clone(), slashed.clone()]);
        assert_eq!(spellings.of(&plain), [slashed.clone().into(), plain.clone().into()]);

        spellings.replace(&[plain.clone(), slashed], Vec::new());
        assert_eq!(spellings.of(&plain), [plain.clone().into()]);
        spellings.replace(&[plain], Vec::new());
        assert!(spellings.0.read().is_empty());
    }
}
