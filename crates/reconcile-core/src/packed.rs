//! A read-only map of strings for caches that must keep every key of thousands of objects.

use std::{collections::BTreeMap, iter};

/// Two allocations in all, where a `BTreeMap` has two for each entry. That more than halves the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PackedMap {
    /// Each key, followed by its value.
    text: Box<str>,
    /// Where in `text` each key and its value end.
    ends: Box<[(usize, usize)]>,
}

impl PackedMap {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries().find_map(|(present, value)| (present == key).then_some(value))
    }

    /// The map that this was made from.
    pub fn unpack(&self) -> BTreeMap<String, String> {
        self.entries().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let starts = iter::once(0).chain(self.ends.iter().map(|&(_, end)| end));
        starts.zip(&self.ends).map(|(start, &(middle, end))| (&self.text[start..middle], &self.text[middle..end]))
    }
}

impl From<BTreeMap<String, String>> for PackedMap {
    fn from(map: BTreeMap<String, String>) -> Self {
        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut append = |part: &str| {
            text.push_str(part);
            text.len()
        };
        let ends = map.iter().map(|(key, value)| (append(key), append(value))).collect();
        Self { text: text.into(), ends }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_as_it_went_in() {
        let entries = [("", "first"), ("a", ""), ("ab", "c"), ("é", "=\n\0ü")];
        let map: BTreeMap<_, _> = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let packed = PackedMap::from(map.clone());
        assert_eq!(packed.unpack(), map);
        assert_eq!(["a", "ab", "abc", "c"].map(|key| packed.get(key)), [Some(""), Some("c"), None, None]);
    }
}
