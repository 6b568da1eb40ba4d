//! The form in which caches hold labels and annotations.

use std::{collections::BTreeMap, fmt, iter};

use serde::Deserialize;

/// A small map of strings, in the order of its keys.
///
/// It has two allocations in all, where a `BTreeMap` has two for each entry. That more than halves the memory.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct PackedMap {
    /// Each key, followed by its value.
    text: Box<str>,
    /// Where in `text` each key and its value end.
    ends: Box<[(usize, usize)]>,
}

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
        let starts = iter::once(0).chain(self.ends.iter().map(|&(_, end)| end));
        starts.zip(&self.ends).map(|(start, &(middle, end))| (&self.text[start..middle], &self.text[middle..end]))
    }

    /// Keeps only the entries that pass `keep`.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &str) -> bool) {
        let kept: Vec<_> = self.iter().filter(|(key, value)| keep(key, value)).collect();
        if kept.len() < self.ends.len() {
            *self = Self::pack(&kept);
        }
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// A copy that can be edited.
    pub fn unpack(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn pack(sorted: &[(&str, &str)]) -> Self {
        let mut text = String::with_capacity(sorted.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut append = |part: &str| {
            text.push_str(part);
            text.len()
        };
        let ends = sorted.iter().map(|(key, value)| (append(key), append(value))).collect();
        Self { text: text.into(), ends }
    }
}

impl From<BTreeMap<String, String>> for PackedMap {
    fn from(map: BTreeMap<String, String>) -> Self {
        Self::pack(&map.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>())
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
    fn maps_with_the_same_entries_are_equal_however_they_came_about() {
        let mut map = decode(r#"{"c":"3","b":"2","a":"1"}"#);
        map.retain(|key, _| key != "b");
        assert_eq!(map, decode(r#"{"a":"1","c":"3"}"#));
        assert_ne!(map, decode(r#"{"a1":"","c":"3"}"#));
        map.retain(|_, _| false);
        assert_eq!(map, PackedMap::default());
    }
}
