//! From a destination and the object that it refers to, to an address. All of it is pure.

use serde::Deserialize;
use url::Url;

use crate::api::{Address, Auth, Destination, NotReady, Reference, Requeue};

/// The status of any object that takes events, or sends them under an identity.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Addressable {
    address: Option<Box<Address>>,
    addresses: Option<Vec<Address>>,
    pub auth: Option<Auth>,
}

impl Addressable {
    /// Every URL that it publishes.
    pub(crate) fn urls(&self) -> impl Iterator<Item = &str> {
        self.address.as_deref().into_iter().chain(self.addresses.iter().flatten()).map(|address| address.url.as_str())
    }
}

/// Why a destination has no address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unresolved {
    #[error("it needs a ref or a uri")]
    Empty,
    #[error("without a ref, its uri needs a scheme and a host")]
    NotAbsolute,
    #[error("with a ref, its uri must be relative")]
    NotRelative,
    #[error("{0} does not exist")]
    Absent(String),
    #[error("{0} has no address")]
    NoAddress(String),
    /// The kind is not served, or may not be read. Either can change unannounced.
    #[error("{0}")]
    Unreadable(String),
}

impl Unresolved {
    /// The error as a condition about the destination in `field`.
    pub(crate) fn not_ready(&self, reason: &str, field: &str) -> NotReady {
        let requeue = match self {
            Self::Empty | Self::NotAbsolute | Self::NotRelative => Requeue::OnEdit,
            Self::Absent(_) | Self::NoAddress(_) => Requeue::OnChange,
            Self::Unreadable(_) => Requeue::WithBackoff,
        };
        NotReady::new(requeue, reason, format!("cannot resolve {field}: {self}"))
    }
}

/// The address of a destination that has no ref.
pub(crate) fn direct(destination: &Destination) -> Result<Address, Unresolved> {
    let uri = given(destination.uri.as_deref()).ok_or(Unresolved::Empty)?;
    if !Url::parse(uri).is_ok_and(|url| url.has_host()) {
        return Err(Unresolved::NotAbsolute);
    }
    Ok(overridden(Address { url: uri.to_owned(), ..Address::default() }, destination))
}

/// The address of a Service, which does not tell it in its status.
pub(crate) fn of_service(destination: &Destination, name: &str, namespace: &str, cluster_domain: &str) -> Address {
    let scheme = if given(destination.ca_certs.as_deref()).is_some() { "https" } else { "http" };
    Address { url: format!("{scheme}://{name}.{namespace}.svc.{cluster_domain}"), ..Address::default() }
}

/// The address that `reference` picks from a status.
pub(crate) fn of_addressable(reference: &Reference, status: &Addressable) -> Option<Address> {
    let mut listed = status.addresses.iter().flatten();
    let picked = match given(reference.address.as_deref()) {
        Some(name) => listed.chain(status.address.as_deref()).find(|address| address.name.as_deref() == Some(name)),
        None => listed.next().or(status.address.as_deref()),
    }?;
    Address::from_fields(Some(&picked.url), picked.ca_certs.as_deref(), picked.audience.as_deref())
}

/// Applies the rest of a destination to the address of the object that it refers to.
pub(crate) fn relative_to(mut base: Address, destination: &Destination) -> Result<Address, Unresolved> {
    if let Some(uri) = given(destination.uri.as_deref()) {
        let url = Url::parse(&base.url).map_err(|_| Unresolved::NoAddress(base.url.clone()))?;
        let joined = url.join(uri).ok().filter(|joined| Url::parse(uri).is_err() && joined.origin() == url.origin());
        base.url = joined.ok_or(Unresolved::NotRelative)?.into();
    }
    Ok(overridden(base, destination))
}

fn overridden(address: Address, destination: &Destination) -> Address {
    let own = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    Address {
        ca_certs: own(&destination.ca_certs).or(address.ca_certs),
        audience: own(&destination.audience).or(address.audience),
        ..address
    }
}

fn given(field: Option<&str>) -> Option<&str> {
    field.map(str::trim).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    fn uri(uri: &str) -> Destination {
        Destination { uri: Some(uri.to_owned()), ..Destination::default() }
    }

    #[test]
    fn a_uri_alone_needs_a_scheme_and_a_host() {
        assert_eq!(direct(&uri(" http://sink/a?b ")).unwrap().url, "http://sink/a?b");
        assert_eq!(direct(&uri("")), Err(Unresolved::Empty));
        for text in ["/path", "sink.default", "sink:8080", "http://"] {
            assert_eq!(direct(&uri(text)), Err(Unresolved::NotAbsolute), "{text}");
        }
    }

    #[test]
    fn a_uri_beside_a_ref_is_resolved_against_it_and_cannot_leave_its_host() {
        let base = Address { url: "http://sink/a/b".to_owned(), ..Address::default() };
        for (text, url) in [("", "http://sink/a/b"), ("/c", "http://sink/c"), ("c?d=1", "http://sink/a/c?d=1")] {
            assert_eq!(relative_to(base.clone(), &uri(text)).unwrap().url, url);
        }
        for text in ["http://sink/c", "//other/c", r"\\other"] {
            assert_eq!(relative_to(base.clone(), &uri(text)), Err(Unresolved::NotRelative), "{text}");
        }
    }

    #[test]
    fn the_named_address_is_picked_else_the_first_listed_else_the_single_one() {
        let listed = json!([{ "name": "http", "url": "http://first" }, { "name": "https", "url": "https://second" }]);
        let both = json!({ "address": { "url": "http://single" }, "addresses": listed });
        let cases = [
            (Some("https"), &both, Some("https://second")),
            (Some("ftp"), &both, None),
            (None, &both, Some("http://first")),
            (None, &json!({ "address": { "url": "http://single" }, "addresses": [] }), Some("http://single")),
            (None, &json!({ "address": {} }), None),
        ];
        for (name, status, url) in cases {
            let reference = Reference { address: name.map(str::to_owned), ..Reference::default() };
            assert_eq!(of_addressable(&reference, &fixture(status)).map(|address| address.url).as_deref(), url);
        }
    }

    #[test]
    fn a_destinations_certificates_override_its_targets_and_make_a_service_https() {
        let destination = Destination { ca_certs: Some("own".to_owned()), ..Destination::default() };
        let base = Address::from_fields(Some("https://sink"), Some("theirs"), Some("them")).unwrap();
        let expected = Address::from_fields(Some("https://sink"), Some("own"), Some("them"));
        assert_eq!(relative_to(base, &destination).ok(), expected);
        assert_eq!(of_service(&destination, "a", "b", "c.local").url, "https://a.b.svc.c.local");
        assert_eq!(of_service(&Destination::default(), "a", "b", "c.local").url, "http://a.b.svc.c.local");
    }
}
