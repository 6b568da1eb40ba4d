//! Resolves destinations to addresses.

use super::watches::{Referent, Watches};
use crate::{
    api::{Address, Destination},
    model::delivery::destination::{self, Unresolved, direct},
};
use reconcile_core::Meta;

pub(super) struct Resolver {
    watches: Watches,
    cluster_domain: String,
}

impl Resolver {
    pub(super) fn new(watches: &Watches, cluster_domain: &str) -> Self {
        Self { watches: watches.clone(), cluster_domain: cluster_domain.to_owned() }
    }

    /// The address of a `destination` that is part of `owner`.
    pub(super) async fn resolve(&self, destination: &Destination, owner: &Meta) -> Result<Address, Unresolved> {
        let (Some(reference), Some(Referent { kind, key })) =
            (&destination.reference, Referent::of(destination, owner))
        else {
            return direct(destination);
        };
        let described = || format!("{} {key}", kind.name);
        let cache = self.watches.cache(&kind, reference.group_and_version().1).await;
        let cache = cache.map_err(|error| Unresolved::Unreadable(error.to_string()))?;
        let target = cache.get(&key).ok_or_else(|| match cache.error() {
            Some(error) => Unresolved::Unreadable(error.to_string()),
            None => Unresolved::Absent(described()),
        })?;
        let base = if kind.is_service() {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            destination::of_service(destination, &key.name, namespace, &self.cluster_domain)
        } else {
            destination::of_addressable(reference, &target.status).ok_or_else(|| Unresolved::NoAddress(described()))?
        };
        destination::relative_to(base, destination)
    }
}
