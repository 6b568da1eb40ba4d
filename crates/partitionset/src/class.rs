//! Classes, which let several releases share a cluster: each serves only the sets of its own class.

use std::{fmt, str::FromStr};

use reconcile_core::{Meta, labels::is_dns_subdomain};

/// The annotation that gives a set its class.
pub(crate) const ANNOTATION: &str = "quintet.internal/class";

/// The class of a release or of a set, in lower case. It is empty for no class.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Class(String);

impl Class {
    fn of(set: &Meta) -> Self {
        Self::normalized(set.annotation(ANNOTATION).unwrap_or_default())
    }

    /// Whether a release of this class reconciles `set`.
    pub(crate) fn serves(&self, set: &Meta) -> bool {
        *self == Self::of(set)
    }

    /// The message for a set that this release does not serve.
    pub(crate) fn why_not_served(&self, set: &Meta) -> String {
        format!("left out, as it has {} and this release has {self}", Self::of(set))
    }

    fn normalized(text: &str) -> Self {
        Self(text.trim().to_ascii_lowercase())
    }
}

impl FromStr for Class {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let class = Self::normalized(text);
        if class.0.is_empty() || is_dns_subdomain(&class.0) {
            Ok(class)
        } else {
            Err("expected one name of letters, digits, '-' and '.', such as nodes")
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("no class") } else { write!(f, "the class {:?}", self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Labels;

    #[test]
    fn a_release_serves_only_its_own_class_whatever_the_case_and_spaces() {
        for (flag, annotation, serves) in [
            ("", None, true),
            ("", Some(" "), true),
            ("", Some("nodes"), false),
            ("nodes", None, false),
            ("nodes", Some("node"), false),
            ("Nodes", Some(" NODES\r\n"), true),
        ] {
            let annotations = Labels::from_iter(annotation.map(|class| (ANNOTATION.to_owned(), class.to_owned())));
            let set = Meta { annotations: annotations.into(), ..Meta::default() };
            assert_eq!(flag.parse::<Class>().unwrap().serves(&set), serves, "{flag:?} {annotation:?}");
        }
        assert!("a,b".parse::<Class>().is_err() && "*".parse::<Class>().is_err());
    }
}
