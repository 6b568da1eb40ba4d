//! The part of a Channel's or a Topic's status that says how to send to it: addresses, policies, and their conditions.

use std::sync::Arc;

use kube::Resource;
use reconcile_core::service::tls::{Authentication, TransportEncryption};
use reconcile_core::{
    Key, Meta,
    runtime::{Cache, Part, Queue},
};

use super::context::Context;
use crate::{
    api::{Address, AppliedPolicy, Check, Condition, EventPolicy, NotReady},
    model::access::{
        ingress_url::{BaseUrl, IngressTarget},
        policy::{self, Access},
    },
    security::SecurityStatus,
};

const POLICIES_READY: &str = "EventPoliciesReady";

#[derive(Debug, Default)]
pub(super) struct EndpointStatus {
    /// `address` and `addresses`. `None` leaves them as they are, because it is not known what they should be.
    addresses: Option<(Address, Vec<Address>)>,
    pub policies: Vec<AppliedPolicy>,
    /// The conditions that Ready depends on.
    pub needed: Vec<(&'static str, Check)>,
    /// Those that only inform.
    pub informative: Vec<(&'static str, Check)>,
    /// Why EventPoliciesReady holds though there are no policies.
    reason_for_none: Option<&'static str>,
}

/// Reconciles the objects of `cache` that a changed policy applies to.
pub(super) fn follow_policies<Spec: Part, Status: Part + Default>(
    context: &Arc<Context>,
    queue: &Queue,
    cache: &Cache<Spec, Status>,
    kind: fn(Key) -> IngressTarget,
) {
    let (queue, by_namespace) = (queue.clone(), cache.index(|object| object.meta.namespace.clone()));
    context.state.security.policies.on_change(move |policy| {
        for object in policy.meta.namespace.iter().flat_map(|namespace| by_namespace.get(namespace)) {
            if policy::applies(policy, &kind(object.meta.key()), &object.meta.labels) {
                queue.add(object.meta.key());
            }
        }
    });
}

impl EndpointStatus {
    /// `has_policies` is false for a Channel's Topic, which admits nobody whatever they say.
    pub(super) async fn observe(context: &Context, target: &IngressTarget, object: &Meta, has_policies: bool) -> Self {
        let security = &context.state.security;
        let status = security.status().await;
        let access = has_policies.then(|| security.policies.access(target, &object.labels));
        Self::of(&status, &context.state.egress.ingress_url, target, access.as_ref())
    }

    fn of(security: &SecurityStatus, urls: &BaseUrl, target: &IngressTarget, access: Option<&Access>) -> Self {
        let features = &security.features;
        let mut status =
            Self { addresses: features.fault.is_none().then(|| addresses(security, urls, target)), ..Self::default() };
        // A Channel reports these faults itself, and its subscribers must not wait for its Topic because of them.
        let Some(access) = access else {
            status.needed.push(("Addressable", Ok(())));
            return status;
        };
        status.needed.push(("Addressable", features.fault.clone().map_or(Ok(()), Err)));
        status.informative.extend(security.certificate_valid.clone().map(|check| ("CertificateValid", check)));
        if features.uses_tokens() {
            let applied =
                |name: &String| AppliedPolicy { api_version: EventPolicy::api_version(&()).into(), name: name.clone() };
            status.policies = access.rules.iter().map(|rule| applied(&rule.name)).collect();
            status.reason_for_none = access.rules.is_empty().then_some("DefaultAuthorizationMode");
            let is_audit = features.authentication == Authentication::Audit;
            let conditions = if is_audit { &mut status.informative } else { &mut status.needed };
            conditions.push((POLICIES_READY, security.can_check.clone().and(check_policies(access))));
        } else {
            status.reason_for_none = Some("OIDCDisabled");
            status.needed.push((POLICIES_READY, Ok(())));
        }
        status
    }

    /// With neither TLS nor tokens.
    #[cfg(test)]
    pub(super) fn plain(url: &str) -> Self {
        let addresses = Some((Address { url: url.to_owned(), ..Address::default() }, Vec::new()));
        Self { addresses, needed: vec![("Addressable", Ok(()))], ..Self::default() }
    }

    /// Completes a status whose `conditions` have been made with [`Self::needed`].
    pub(super) fn write(
        &self,
        address: &mut Option<Address>,
        addresses: &mut Vec<Address>,
        conditions: &mut [Condition],
    ) {
        if let Some((first, all)) = self.addresses.clone() {
            (*address, *addresses) = (Some(first), all);
        }
        let holding = conditions.iter_mut().find(|it| it.state.type_ == POLICIES_READY && it.check().is_ok());
        if let (Some(condition), Some(reason)) = (holding, self.reason_for_none) {
            condition.edit(|state| reason.clone_into(&mut state.reason));
        }
    }
}

fn check_policies(access: &Access) -> Check {
    match access.unusable.first() {
        Some((name, cause)) => {
            Err(NotReady::blocked("EventPoliciesNotReady", format!("EventPolicy {name} admits nobody: {cause}")))
        }
        None => Ok(()),
    }
}

fn addresses(security: &SecurityStatus, urls: &BaseUrl, target: &IngressTarget) -> (Address, Vec<Address>) {
    let features = &security.features;
    let address = |name: &str, url, ca_certs| Address {
        name: Some(name.to_owned()),
        url,
        ca_certs,
        audience: features.uses_tokens().then(|| target.audience()),
    };
    let http = address("http", urls.of(target), None);
    let https = urls.tls_of(target).map(|url| address("https", url, security.authority.clone()));
    match (features.transport_encryption, https) {
        (TransportEncryption::Permissive, Some(https)) => (http.clone(), vec![https, http]),
        (TransportEncryption::Strict, Some(https)) => (https.clone(), vec![https]),
        _ => (http, Vec::new()),
    }
}
