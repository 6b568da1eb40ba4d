//! Where the Shards are, which kind stands for them, and how little of it is kept.

use std::{fmt, mem, str::FromStr};

use kube::{
    Client,
    core::{ApiResource, GroupVersionKind},
};
use reconcile_core::{Meta, labels::is_dns_subdomain, runtime::Source};

/// Advice for `/readyz` and `plan` while the server does not serve the Shard kind.
pub(crate) const MISSING_KIND_HINT: &str =
    "--shard-resource takes a plural name; on kcp, point --shards-kubeconfig at the root workspace";

/// A resource as RBAC and CRDs name it: `<plural>.<group>`, or a plural of the core group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShardResource {
    plural: String,
    group: String,
}

impl ShardResource {
    pub(crate) fn group(&self) -> &str {
        &self.group
    }

    /// The kind of a well-known resource, and else nothing.
    pub(crate) fn usual_kind(&self) -> &'static str {
        ["Shard", "Node"].into_iter().find(|kind| self.is_plural_of(kind)).unwrap_or_default()
    }

    /// Whether this is what `kind` is usually called in the plural. Only an API server knows for sure.
    pub(crate) fn is_plural_of(&self, kind: &str) -> bool {
        ApiResource::from_gvk(&GroupVersionKind::gvk(&self.group, "v1", kind)).plural == self.plural
    }

    /// The source of the Shard cache. It keeps only names and labels, so that no other change to a
    /// Shard is even noticed.
    pub(crate) fn source(&self, client: &Client) -> Source {
        Source::preferred(client, &self.group, &self.plural).metadata_only().trimmed(|meta| {
            let Meta { name, namespace, resource_version, labels, .. } = mem::take(meta);
            *meta = Meta { name, namespace, resource_version, labels, ..Meta::default() };
        })
    }
}

impl fmt::Display for ShardResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.plural) } else { write!(f, "{}.{}", self.plural, self.group) }
    }
}

impl FromStr for ShardResource {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_ascii_lowercase();
        if !is_dns_subdomain(&name) {
            return Err("expected <plural>.<group> without a version, such as shards.core.kcp.io, or nodes");
        }
        let (plural, group) = name.split_once('.').unwrap_or((&name, ""));
        Ok(Self { plural: plural.to_owned(), group: group.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_a_plural_and_an_optional_group() {
        for (text, plural, group) in [("shards.core.kcp.io", "shards", "core.kcp.io"), (" Nodes\r\n", "nodes", "")] {
            assert_eq!(text.parse(), Ok(ShardResource { plural: plural.to_owned(), group: group.to_owned() }));
        }
        for text in ["", ".io", "v1/nodes", "nodes?watch=1", "../secrets"] {
            assert!(text.parse::<ShardResource>().is_err(), "{text}");
        }
    }
}
