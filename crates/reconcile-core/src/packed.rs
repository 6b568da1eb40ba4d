//! The form in which caches hold labels and annotations.

use std::{collections::BTreeMap, fmt};

use internment::ArcIntern;
use serde::Deserialize;

/// A small map of strings, in the order of its keys.
///
/// Most objects of a kind have the same labels, so the process holds each distinct entry once, and a map points to it.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct PackedMap(Box<[Entry]>);

type Entry = ArcIntern<(Box<str>, Box<str>)>;

impl PackedMap {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(present, value)| (present == key).then_some(value))
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|entry| (&*entry.0, &*entry.1))
    }

    /// Keeps only the entries that pass `keep`.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &str) -> bool) {
        self.0 = self.0.iter().filter(|entry| keep(&entry.0, &entry.1)).cloned().collect();
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// A copy that can be edited.
    pub fn unpack(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

impl From<BTreeMap<String, String>> for PackedMap {
    fn from(map: BTreeMap<String, String>) -> Self {
        Self(map.into_iter().map(|(key, value)| Entry::new((key.into(), value.into()))).collect())
    }
}

impl fmt::Debug for PackedMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(json: &str) -> PackedMap {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn any_text_comes_back_as_it_went_in() {
        let entries = [("", "first"), ("a", ""), ("ab", "c"), ("é", "=\n\0ü")];
        let map: BTreeMap<_, _> = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let packed = PackedMap::from(map.clone());
        assert_eq!(packed.unpack(), map);
        assert_eq!(["a", "ab", "abc", "c"].map(|key| packed.get(key)), [Some(""), Some("c"), None, None]);
    }

    #[test]
    fn an_entry_is_held_once_for_as_long_as_a_map_has_it() {
        let (first, mut second) = (decode(r#"{"shared":"1"}"#), decode(r#"{"other":"2","shared":"1"}"#));
        assert_eq!(first.0[0].refcount(), 2);
        second.retain(|key, _| key == "other");
        assert_eq!(first.0[0].refcount(), 1);
    }

    #[test]
    fn maps_with_the_same_entries_are_equal_however_they_came_about() {
        let mut map = decode(r#"{"c":"3","b":"2","a":"1"}"#);
        map.retain(|key, _| key != "b");
        assert_eq!(map, decode(r#"{"a":"1","c":"3"}"#));
        assert_ne!(map, decode(r#"{"a1":"","c":"3"}"#));
        map.retain(|_, _| false);
        assert_eq!(map, PackedMap::default());
    }
}
