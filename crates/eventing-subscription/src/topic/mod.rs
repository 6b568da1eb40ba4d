//! What producers publish and Subscriptions ask for, whatever the API version or wire format.

pub(crate) mod names;
pub(crate) mod spec;
pub(crate) mod subject;
pub(crate) mod uri;

use std::fmt;

/// The events of one source, type and version. Each topic has one channel, for all namespaces.
///
/// A topic of `v1alpha2` is *unversioned*: its version is empty, and its source and type may be any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Topic([String; 3]);

/// One of the three values that make a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Source,
    Type,
    Version,
}

/// A value that no topic can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidTopic {
    #[error("the {} must be at most {} characters", .0.noun(), .0.max_len())]
    TooLong(Part),
    #[error("the {} must be {}", .0.noun(), .0.syntax())]
    Malformed(Part),
}

impl Topic {
    pub(crate) fn new(source: &str, type_: &str, version: &str) -> Result<Self, InvalidTopic> {
        let parts = [(Part::Source, source), (Part::Type, type_), (Part::Version, version)];
        if let Some((part, _)) = parts.iter().find(|(part, value)| value.len() > part.max_len()) {
            return Err(InvalidTopic::TooLong(*part));
        }
        if let Some((part, _)) = parts.iter().find(|(part, value)| !part.allows(value)) {
            return Err(InvalidTopic::Malformed(*part));
        }
        Ok(Self(parts.map(|(_, value)| value.to_owned())))
    }

    pub(crate) fn unversioned(source: &str, type_: &str) -> Self {
        Self([source.to_owned(), type_.to_owned(), String::new()])
    }

    pub(crate) fn is_versioned(&self) -> bool {
        !self.0[2].is_empty()
    }

    pub(crate) fn source(&self) -> &str {
        &self.0[0]
    }

    pub(crate) fn type_(&self) -> &str {
        &self.0[1]
    }

    /// The source, the type and the version.
    pub(crate) fn parts(&self) -> [&str; 3] {
        self.0.each_ref().map(String::as_str)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            [source, type_, ""] => write!(f, "{type_:?} from {source:?}"),
            [source, type_, version] => write!(f, "{type_} {version} from {source}"),
        }
    }
}

impl Part {
    pub(crate) const fn max_len(self) -> usize {
        match self {
            Self::Source | Self::Type => 253,
            Self::Version => 4,
        }
    }

    fn allows(self, value: &str) -> bool {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_segment = |segment: &str| {
            !segment.is_empty()
                && !segment.starts_with('-')
                && !segment.ends_with('-')
                && segment.split('-').all(|word| word.is_empty() || is_word(word))
        };
        match self {
            Self::Source | Self::Type => value.split('.').all(is_segment),
            Self::Version => is_word(value),
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Type => "event type",
            Self::Version => "event type version",
        }
    }

    fn syntax(self) -> &'static str {
        match self {
            Self::Source | Self::Type => "letters, digits and inner hyphens, in segments joined by dots",
            Self::Version => "letters and digits",
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::v1alpha1::DOTTED_PATTERN;

    #[test]
    fn a_bad_value_is_named_and_lengths_are_checked_first() {
        use {InvalidTopic::*, Part::*};
        let long = "a".repeat(254);
        for (parts, error) in [
            (["", "t", "v1"], Malformed(Source)),
            (["https://shop", "t", "v1"], Malformed(Source)),
            (["s", "order..created", "v1"], Malformed(Type)),
            (["s", "order-.created", "v1"], Malformed(Type)),
            (["s", "order_created", "v1"], Malformed(Type)),
            (["s", "t", "v1.0"], Malformed(Version)),
            (["s", "t", "v1000"], TooLong(Version)),
            (["-", &long, "v1"], TooLong(Type)),
        ] {
            assert_eq!(Topic::new(parts[0], parts[1], parts[2]), Err(error), "{parts:?}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn the_controller_and_the_crd_take_the_same_values(value in "[aZ9._é-]{0,6}") {
            static PATTERN: std::sync::LazyLock<regex::Regex> =
                std::sync::LazyLock::new(|| regex::Regex::new(DOTTED_PATTERN).unwrap());
            prop_assert_eq!(Part::Source.allows(&value), PATTERN.is_match(&value));
        }
    }
}
