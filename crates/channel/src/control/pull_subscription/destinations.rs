//! Resolves a PullSubscription's destinations, and decides whether and as whom its events may go there.

use reconcile_core::{Key, labels::is_dns_subdomain};
use url::Url;

use super::status::{Checks, Resolved};
use crate::{
    api::{Address, ChannelObject, Destination, NotReady, PullSubscriptionObject, PullSubscriptionSpec, Reference},
    control::{
        context::Context,
        watches::{Kind, Referent, WatchError},
    },
    model::{
        access::policy::ACCOUNT_PREFIX,
        delivery::{
            egress::{EgressPolicy, Forbidden, Found, Scope, is_at_or_below},
            token_grant::{TokenGrant, claims_account},
        },
        storage::child::SUBSCRIBER_ANNOTATION,
    },
    security::tokens::AUTHENTICATION_OFF,
};

/// The sink, the transformer and the dead-letter sink. The first two are always looked up in its own namespace.
fn destinations(spec: &PullSubscriptionSpec) -> [Option<Destination>; 3] {
    let confined = |destination: &Destination| Destination {
        reference: destination.reference.clone().map(|it| Box::new(Reference { namespace: None, ..*it })),
        ..destination.clone()
    };
    [Some(confined(&spec.sink)), spec.transformer().map(confined), spec.dead_letter_sink().cloned()]
}

/// All the objects that the verdict on a PullSubscription's destinations may rest on.
pub(super) fn referents(egress: &EgressPolicy, pull: &PullSubscriptionObject) -> Vec<Referent> {
    let Ok(spec) = &pull.spec else { return Vec::new() };
    let mut referents: Vec<_> = spec.addressables.iter().map(|it| Referent::named(it, namespace(pull))).collect();
    for destination in destinations(spec).into_iter().flatten() {
        let uri = destination.uri.as_deref().unwrap_or_default();
        let named = Referent::of(&destination, &pull.meta);
        let service = match &named {
            Some(named) => Some(named.key.clone()),
            None if egress.own_target(uri).is_some() => {
                referents.extend(subscription_of(pull));
                None
            }
            None => Url::parse(uri).ok().and_then(|url| egress.service_at(&url)),
        };
        referents.extend(named);
        if let Some(key) = service {
            referents.extend([Kind::service(), Kind::route()].map(|kind| Referent { kind, key: key.clone() }));
        }
    }
    referents
}

fn namespace(pull: &PullSubscriptionObject) -> &str {
    pull.meta.namespace.as_deref().unwrap_or_default()
}

fn subscription_of(pull: &PullSubscriptionObject) -> Option<Referent> {
    let name = pull.meta.annotation(SUBSCRIBER_ANNOTATION).filter(|name| is_dns_subdomain(name))?;
    Some(Referent { kind: Kind::subscription(), key: pull.meta.key().sibling(name) })
}

/// Why a destination is not taken.
enum Refusal {
    /// Only an edit of the destination helps.
    Invalid(String),
    /// Another object or a flag has to change.
    Forbidden(String),
    /// A read has failed, which says nothing about the destination.
    Unknown(WatchError),
}

pub(super) struct Judge<'a> {
    pub context: &'a Context,
    pub pull: &'a PullSubscriptionObject,
    pub spec: &'a PullSubscriptionSpec,
    /// The Channel that owns the PullSubscription, if any does.
    pub channel: Option<&'a ChannelObject>,
}

impl Judge<'_> {
    /// Records the verdict on every destination in `checks`.
    pub(super) async fn check_all(&self, checks: &mut Checks) {
        let [sink, transformer, dead_letter_sink] = destinations(self.spec);
        checks.sink = self.check(&sink.unwrap_or_default(), "InvalidSink", "the sink", checks).await;
        if let Some(transformer) = transformer {
            checks.transformer = Some(self.check(&transformer, "InvalidTransformer", "the transformer", checks).await);
        }
        if let Some(sink) = dead_letter_sink {
            checks.dead_letter_sink =
                Some(self.check(&sink, "InvalidDeadLetterSink", "the dead-letter sink", checks).await);
        }
    }

    async fn check(&self, destination: &Destination, reason: &str, field: &str, checks: &mut Checks) -> Resolved {
        let address = self.context.resolver.resolve(destination, &self.pull.meta).await;
        let address = address.map_err(|error| error.not_ready(reason, field))?;
        let message = |cause: &str| format!("cannot deliver to {field}: {cause}");
        match self.allow(destination, &address, checks).await {
            Ok(()) => Ok(address),
            Err(Refusal::Invalid(cause)) => Err(NotReady::invalid(reason, message(&cause))),
            Err(Refusal::Forbidden(cause)) => Err(NotReady::blocked(reason, message(&cause))),
            Err(Refusal::Unknown(error)) => Err(NotReady::failed(reason, message(&error.to_string()))),
        }
    }

    async fn allow(&self, destination: &Destination, address: &Address, checks: &mut Checks) -> Result<(), Refusal> {
        let state = &self.context.state;
        // The widest scope leaves only the faults that no object can mend.
        let endpoint = state.egress.endpoint(address, Scope::Published);
        let endpoint = endpoint.map_err(|error| Refusal::Invalid(error.to_string()))?;
        if endpoint.own_target.is_some() {
            checks.identity = Some(self.identity(address).await?);
            return Ok(());
        }
        if let Ok(url) = Url::parse(&address.url)
            && let Err(forbidden) = self.check_scope(&url).await?
        {
            if !self.is_published(&url, destination).await? {
                return Err(Refusal::Forbidden(self.explain(&forbidden)));
            }
            checks.published.push(address.url.clone());
        }
        match endpoint.token_for {
            Some(_) if !state.security.features().await.uses_tokens() => {
                Err(Refusal::Invalid(AUTHENTICATION_OFF.to_owned()))
            }
            // A Subscription's destinations arrive here as plain URLs.
            Some(_) if destination.reference.is_some() => Err(Refusal::Invalid(
                "it has an OIDC audience, and only a Subscription to a Channel has an identity".to_owned(),
            )),
            _ => Ok(()),
        }
    }

    fn tenant(&self) -> &str {
        self.context.state.egress.tenant_of(self.pull)
    }

    async fn check_scope(&self, url: &Url) -> Result<Result<(), Forbidden>, Refusal> {
        let egress = &self.context.state.egress;
        let services = match egress.service_at(url) {
            Some(_) => Some(self.context.watches.cache(&Kind::service(), None).await.map_err(Refusal::Unknown)?),
            None => None,
        };
        let find = |key: &Key| match services.as_ref().and_then(|services| services.get(key)) {
            Some(service) => {
                let target = service.spec.as_ref().ok().and_then(|spec| spec.external_name.clone());
                target.map_or(Found::Service, Found::ExternalName)
            }
            None => Found::Nothing,
        };
        Ok(egress.check(&Scope::Namespace(self.tenant().into()), url, find))
    }

    /// Whether an Addressable of the tenant's has published `url`: one that is referred to, or the Route behind it.
    async fn is_published(&self, url: &Url, destination: &Destination) -> Result<bool, Refusal> {
        let references = self.spec.addressables.iter().chain(destination.reference.as_deref());
        let named = references.map(|it| (Referent::named(it, namespace(self.pull)), it.group_and_version().1));
        let route = self.context.state.egress.service_at(url).map(|key| Referent { kind: Kind::route(), key });
        let candidates: Vec<_> = named.chain(route.map(|route| (route, None))).collect();
        for (Referent { kind, key }, version) in candidates {
            if kind.is_service() || key.namespace.as_deref() != Some(self.tenant()) {
                continue;
            }
            let found = match self.context.watches.cache(&kind, version).await {
                Ok(cache) => cache.get(&key),
                Err(WatchError::Unavailable(_)) => None,
                Err(error) => return Err(Refusal::Unknown(error)),
            };
            if found.is_some_and(|found| found.status.urls().any(|published| is_at_or_below(url, published))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn explain(&self, forbidden: &Forbidden) -> String {
        let own = namespace(self.pull);
        if self.spec.on_behalf_of.is_some() && !self.context.state.egress.bus_namespaces.iter().any(|bus| bus == own) {
            return format!("{forbidden}, or {own} to --bus-namespaces if it holds the channels of the event bus");
        }
        forbidden.to_string()
    }

    /// The subject as which events go to one of our own Channels. An entry's account counts only if its Subscription
    /// confirms it, since whoever writes the Channel can name any.
    async fn identity(&self, destination: &Address) -> Result<String, Refusal> {
        let (meta, tenant) = (&self.pull.meta, self.tenant());
        if tenant != namespace(self.pull) || !claims_account(self.channel, meta) {
            return Ok(format!("{ACCOUNT_PREFIX}{tenant}:"));
        }
        let grant = TokenGrant::of(self.channel, meta, destination).map_err(Refusal::Forbidden)?;
        let subscriptions = self.context.watches.cache(&Kind::subscription(), None).await.map_err(Refusal::Unknown)?;
        let is_confirmed = subscriptions.get(&grant.subscription).is_some_and(|found| {
            let channel = found.spec.as_ref().ok().and_then(|spec| spec.channel.as_deref());
            channel.is_some_and(|channel| grant.check_subscription(&found.meta.uid, channel).is_ok())
                && found.status.auth.iter().any(|auth| auth.accounts().any(|name| name == grant.account.name))
        });
        if !is_confirmed {
            return Err(Refusal::Forbidden(format!(
                "Subscription {} does not have the entry's account",
                grant.subscription
            )));
        }
        Ok(format!("{ACCOUNT_PREFIX}{tenant}:{}", grant.account.name))
    }
}
