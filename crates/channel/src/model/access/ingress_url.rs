//! The URLs at which Channels and Topics take events.

use std::str::FromStr;

use reconcile_core::{Key, labels::is_dns_subdomain, runtime::Labels};
use url::Url;

const CHANNEL: (&str, &str) = ("messaging.cloud.google.com", "channel");
const TOPIC: (&str, &str) = ("pubsub.cloud.google.com", "topic");

/// An object that takes events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum IngressTarget {
    Channel(Key),
    Topic(Key),
}

impl IngressTarget {
    pub(crate) fn key(&self) -> &Key {
        let (Self::Channel(key) | Self::Topic(key)) = self;
        key
    }

    /// Its API group, and its kind in lower case.
    pub(crate) fn group_and_kind(&self) -> (&'static str, &'static str) {
        match self {
            Self::Channel(_) => CHANNEL,
            Self::Topic(_) => TOPIC,
        }
    }

    /// The audience that its senders' tokens must have.
    pub(crate) fn audience(&self) -> String {
        let (group, kind) = self.group_and_kind();
        format!("{group}/{kind}/{}", self.key())
    }

    /// Its path below the base URL.
    pub(crate) fn path(&self) -> String {
        match self {
            Self::Channel(key) => key.to_string(),
            Self::Topic(key) => format!("{}/topics/{}", key.namespace.as_deref().unwrap_or_default(), key.name),
        }
    }

    /// `None` for a path that can name no object, and so is not worth asking the API server about.
    pub(crate) fn from_path(path: &str) -> Option<Self> {
        let key = |namespace, name| {
            (is_dns_subdomain(namespace) && is_dns_subdomain(name)).then(|| Key::namespaced(namespace, name))
        };
        match *path.splitn(4, '/').collect::<Vec<_>>() {
            [namespace, name] => key(namespace, name).map(Self::Channel),
            [namespace, "topics", name] => key(namespace, name).map(Self::Topic),
            _ => None,
        }
    }

    pub(crate) fn labels(&self) -> Labels {
        let (key, channel, topic) = match self {
            Self::Channel(key) => (key, key.name.clone(), String::new()),
            Self::Topic(key) => (key, String::new(), key.name.clone()),
        };
        vec![("namespace", key.namespace.clone().unwrap_or_default()), ("channel", channel), ("topic", topic)]
    }
}

/// Where producers reach the ingress.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BaseUrl {
    origin: String,
    /// The origin of the TLS port, if there is one.
    tls_origin: Option<String>,
    /// Starts and ends with a slash.
    prefix: String,
}

impl FromStr for BaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && plain(url));
        let url = url.ok_or("expected an http or https URL without credentials or a query")?;
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            tls_origin: None,
            prefix: format!("{}/", url.path().trim_end_matches('/')),
        })
    }
}

impl BaseUrl {
    /// Adds the URL of the TLS port. `None` unless that is https, with the same path.
    pub(crate) fn with_tls(self, tls: Self) -> Option<Self> {
        (tls.origin.starts_with("https:") && tls.prefix == self.prefix)
            .then_some(Self { tls_origin: Some(tls.origin), ..self })
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// An object's address on the TLS port.
    pub(crate) fn tls_of(&self, target: &IngressTarget) -> Option<String> {
        Some(format!("{}{}{}", self.tls_origin.as_ref()?, self.prefix, target.path()))
    }

    /// An object's address.
    pub(crate) fn of(&self, target: &IngressTarget) -> String {
        format!("{}{}{}", self.origin, self.prefix, target.path())
    }

    /// The object whose address has this path, on whichever host.
    pub(crate) fn target_at(&self, path: &str) -> Option<IngressTarget> {
        IngressTarget::from_path(self.below(path)?)
    }

    /// The origins of the plain port and of the TLS port.
    pub(crate) fn origins(&self) -> impl Iterator<Item = &String> {
        [&self.origin].into_iter().chain(&self.tls_origin)
    }

    /// The part of a request's path that names an object.
    pub(crate) fn below<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.prefix).map(|rest| rest.strip_suffix('/').unwrap_or(rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_back_to_its_object() {
        let (channel, topic) =
            (IngressTarget::Channel(Key::namespaced("a", "topics")), IngressTarget::Topic(Key::namespaced("a", "b")));
        for (base, target, path) in [
            ("http://host", &channel, "/a/topics"),
            ("http://host/", &topic, "/a/topics/b"),
            ("http://host/events/", &channel, "/events/a/topics"),
        ] {
            let base: BaseUrl = base.parse().unwrap();
            assert_eq!(base.of(target), format!("http://host{path}"));
            for path in [path, &format!("{path}/")] {
                assert_eq!(base.below(path).and_then(IngressTarget::from_path).as_ref(), Some(target));
            }
        }
    }

    #[test]
    fn paths_that_no_object_can_have_name_nothing() {
        for path in ["", "a", "a/", "a/B", "a/..", "a/b%2fc", "a/b/c", "a/topics/b/c"] {
            assert_eq!(IngressTarget::from_path(path), None, "{path}");
        }
    }
}
