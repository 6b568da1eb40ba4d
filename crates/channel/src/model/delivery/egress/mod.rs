//! Where events may be sent. All of it is pure.
//!
//! Tenants choose the URLs, we fetch them from our place in the network, and replies and dead letters hand the answer
//! back. So a tenant reaches public addresses and its own Services, and the rest only if an administrator allows it.
//! A URL is judged as it is written, for the status, and again by what it resolves to, for each connection.

use std::{net::IpAddr, str::FromStr, sync::Arc};

use ipnet::IpNet;
use reconcile_core::{Key, labels::is_dns_subdomain};
use url::{Host, Url};

use super::{
    address_class::{AddressClass, canonical},
    service_name::ServiceName,
};
use crate::{
    api::PullSubscriptionObject,
    model::access::ingress_url::{BaseUrl, IngressTarget},
};

const BROKER_FILTER: &str = "broker-filter";
/// How many ExternalName Services in a row are followed.
const MAX_ALIASES: usize = 8;

#[derive(Debug)]
pub(crate) struct EgressPolicy {
    pub allow_loopback: bool,
    pub allowed: Vec<Allowed>,
    /// The namespaces whose Channels deliver for the tenants of the event bus.
    pub bus_namespaces: Vec<String>,
    pub own_namespace: String,
    pub knative_namespace: String,
    pub cluster_domain: String,
    pub ingress_url: BaseUrl,
}

/// An item of `--allowed-destinations`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Allowed {
    Everything,
    Namespace(String),
    Network(IpNet),
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        match text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)) {
            Some(network) => Ok(Self::Network(network)),
            None if text == "*" => Ok(Self::Everything),
            None if is_dns_subdomain(&text) && !text.contains('.') => Ok(Self::Namespace(text)),
            None => Err("expected a namespace, a CIDR such as 10.20.0.0/16, or *"),
        }
    }
}

/// What a destination may lead to, besides public addresses and what an administrator allows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    /// The Services of this namespace.
    Namespace(Arc<str>),
    /// Any Service or private address, as an Addressable of the tenant's has published the URL.
    Published,
}

/// What the cluster has under a Service's name.
pub(crate) enum Found {
    Nothing,
    Service,
    ExternalName(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Forbidden {
    #[error(
        "it leads to the Service {0} of another namespace; an administrator can add that namespace to --allowed-destinations"
    )]
    OtherNamespace(Key),
    #[error("{0} is a private address; an administrator can add its range to --allowed-destinations")]
    Private(IpAddr),
    #[error("{0} is a loopback address, which needs --allow-loopback-destinations")]
    Loopback(IpAddr),
    #[error("{0} is a link-local, unspecified or metadata address, which is never allowed")]
    Reserved(IpAddr),
    #[error("its host ends in .invalid, which stands for no address yet")]
    Placeholder,
    #[error("it leads through more than {MAX_ALIASES} ExternalName Services")]
    AliasLoop,
}

impl EgressPolicy {
    /// The namespace by which a subscriber is judged and identified. Only on the bus is it that of another object.
    pub(crate) fn tenant_of<'a>(&self, pull: &'a PullSubscriptionObject) -> &'a str {
        let on_the_bus = self.bus_subscription_of(pull).and_then(|subscription| subscription.split('/').next());
        on_the_bus.or(pull.meta.namespace.as_deref()).unwrap_or_default()
    }

    /// The Kyma Subscription that `pull` delivers for, as `<namespace>/<name>`. Only the bus's namespaces are believed.
    pub(crate) fn bus_subscription_of<'a>(&self, pull: &'a PullSubscriptionObject) -> Option<&'a str> {
        let is_on_the_bus = pull.meta.namespace.as_ref().is_some_and(|own| self.bus_namespaces.contains(own));
        pull.spec.as_ref().ok()?.on_behalf_of.as_deref().filter(|_| is_on_the_bus)
    }

    /// The Channel or Topic of ours that `url` is the address of, however it spells the ingress's Service.
    pub(crate) fn own_target(&self, url: &str) -> Option<IngressTarget> {
        let url = Url::parse(url).ok()?;
        let service = |url: &Url| Some((self.service_at(url)?, url.port_or_known_default()));
        let is_ingress =
            |own: Url| own.origin() == url.origin() || (self.is_in_cluster(&own) && service(&own) == service(&url));
        let is_ours = self.ingress_url.origins().filter_map(|origin| Url::parse(origin).ok()).any(is_ingress);
        self.ingress_url.target_at(url.path()).filter(|_| is_ours)
    }

    /// The Service that the host of `url` stands for, if there is one of that name.
    pub(crate) fn service_at(&self, url: &Url) -> Option<Key> {
        self.service_name(url.domain()?).map(ServiceName::into_key)
    }

    /// Judges a URL as far as that can be done without DNS.
    pub(crate) fn check(&self, scope: &Scope, url: &Url, find: impl Fn(&Key) -> Found) -> Result<(), Forbidden> {
        let mut host = url.host().map(|host| host.to_owned());
        for _ in 0..=MAX_ALIASES {
            let name = match host {
                Some(Host::Ipv4(address)) => return self.check_address(address.into(), *scope == Scope::Published),
                Some(Host::Ipv6(address)) => return self.check_address(address.into(), *scope == Scope::Published),
                Some(Host::Domain(name)) => name,
                None => return Ok(()),
            };
            match name.trim_end_matches('.').rsplit('.').next() {
                Some("localhost") => return self.check_address([127, 0, 0, 1].into(), false),
                Some("invalid") => return Err(Forbidden::Placeholder),
                _ => {}
            }
            let service = match self.service_name(&name) {
                Some(ServiceName::Qualified(service)) => service,
                Some(ServiceName::Short(service)) if !matches!(find(&service), Found::Nothing) => service,
                _ => return Ok(()),
            };
            self.check_service(scope, &service)?;
            let Found::ExternalName(target) = find(&service) else { return Ok(()) };
            host = Host::parse(&target).ok();
        }
        Err(Forbidden::AliasLoop)
    }

    /// The addresses of a name that may be dialled, or else the reason for one. `name` is the canonical one, at the end
    /// of the search path and of every alias, so a Service that has changed since it was judged gains nothing.
    pub(crate) fn filter(&self, scope: &Scope, name: &str, addresses: &[IpAddr]) -> Result<Vec<IpAddr>, Forbidden> {
        let name = format!("{}.", name.trim_end_matches('.').to_ascii_lowercase());
        let may_be_private = match self.service_name(&name) {
            Some(service) => self.check_service(scope, &service.into_key()).map(|()| true)?,
            None => *scope == Scope::Published,
        };
        let checked = addresses.iter().map(|&address| self.check_address(address, may_be_private).map(|()| address));
        let allowed: Vec<_> = checked.clone().flatten().collect();
        if allowed.is_empty() { checked.collect() } else { Ok(allowed) }
    }

    fn service_name(&self, host: &str) -> Option<ServiceName> {
        ServiceName::of(host, &self.own_namespace, &self.cluster_domain)
    }

    fn is_in_cluster(&self, url: &Url) -> bool {
        matches!(url.domain().and_then(|host| self.service_name(host)), Some(ServiceName::Qualified(_)))
    }

    fn check_service(&self, scope: &Scope, service: &Key) -> Result<(), Forbidden> {
        let Scope::Namespace(tenant) = scope else { return Ok(()) };
        let namespace = service.namespace.as_deref().unwrap_or_default();
        let allows = |allowed: &Allowed| match allowed {
            Allowed::Everything => true,
            Allowed::Namespace(name) => name == namespace,
            Allowed::Network(_) => false,
        };
        let is_broker_filter = namespace == self.knative_namespace && service.name == BROKER_FILTER;
        if namespace == &**tenant || is_broker_filter || self.allowed.iter().any(allows) {
            Ok(())
        } else {
            Err(Forbidden::OtherNamespace(service.clone()))
        }
    }

    fn check_address(&self, address: IpAddr, may_be_private: bool) -> Result<(), Forbidden> {
        let address = canonical(address);
        let allows = |allowed: &Allowed| match allowed {
            Allowed::Everything => true,
            Allowed::Namespace(_) => false,
            Allowed::Network(network) => network.contains(&address),
        };
        match AddressClass::of(address) {
            AddressClass::Reserved => Err(Forbidden::Reserved(address)),
            AddressClass::Loopback if !self.allow_loopback => Err(Forbidden::Loopback(address)),
            AddressClass::Private if !may_be_private && !self.allowed.iter().any(allows) => {
                Err(Forbidden::Private(address))
            }
            _ => Ok(()),
        }
    }
}

/// Whether `url` is the `published` one or below it. Many Addressables share a host, and differ by path.
pub(crate) fn is_at_or_below(url: &Url, published: &str) -> bool {
    Url::parse(published).is_ok_and(|published| {
        let rest = url.path().strip_prefix(published.path().trim_end_matches('/'));
        // A server may read an escape or a parameter as a step upwards.
        published.origin() == url.origin()
            && rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !rest.contains(['%', ';']))
    })
}

#[cfg(test)]
pub(crate) mod tests;
