//! Which Service a host name leads to, through the search path of a pod's resolver.

use reconcile_core::Key;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum ServiceName {
    /// The name ends in `svc`, with or without the cluster's domain, and so can be nothing else.
    Qualified(Key),
    /// The name is this Service's if that exists, and otherwise one outside the cluster, as `example.com` is.
    Short(Key),
}

impl ServiceName {
    /// `host` is in lower case. A bare name is in `own_namespace`, which is that of the pod that looks it up.
    pub(super) fn of(host: &str, own_namespace: &str, cluster_domain: &str) -> Option<Self> {
        let in_domain = host.strip_suffix('.').unwrap_or(host).strip_suffix(cluster_domain);
        let in_domain = in_domain.and_then(|rest| rest.strip_suffix('.'));
        // A final dot turns the search path off, and leaves an empty label that matches nothing below.
        let labels: Vec<_> = in_domain.unwrap_or(host).split('.').collect();
        match labels[..] {
            [.., name, namespace, "svc"] => Some(Self::Qualified(Key::namespaced(namespace, name))),
            _ if in_domain.is_some() || labels.contains(&"") => None,
            [name] => Some(Self::Short(Key::namespaced(own_namespace, name))),
            // The label before the name is a pod of a headless Service.
            [name, namespace] | [_, name, namespace] => Some(Self::Short(Key::namespaced(namespace, name))),
            _ => None,
        }
    }

    pub(super) fn into_key(self) -> Key {
        let (Self::Qualified(key) | Self::Short(key)) = self;
        key
    }
}
