//! Gives each Subscription a ServiceAccount of its own, as which the dispatcher sends its events.

use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PostParams},
};
use reconcile_core::{ApiError, Meta, labels::MAX_NAME_LEN};

use super::status::Identity;
use crate::api::{Auth, NotReady, Subscription, SubscriptionObject};

/// How much of a Subscription's UID the name of its account has.
const UID_LEN: usize = 8;

/// The name of a Subscription's account. It has part of the UID, so that no account is ever taken over: not a tenant's
/// own, and not that of an earlier Subscription.
fn account_name(subscription: &Meta) -> String {
    let suffix = format!("-oidc-{:.UID_LEN$}", subscription.uid);
    let stem = format!("{:.*}", MAX_NAME_LEN - suffix.len(), subscription.name);
    format!("{}{suffix}", stem.trim_end_matches(['.', '-']))
}

/// The identities of one pass, whose Subscriptions are all in one namespace.
pub(super) struct Identities<'a> {
    client: &'a Client,
    are_wanted: bool,
    /// The pass's first failure. The other Subscriptions would meet it too.
    failure: Option<ApiError>,
}

impl<'a> Identities<'a> {
    pub(super) fn new(client: &'a Client, are_wanted: bool) -> Self {
        Self { client, are_wanted, failure: None }
    }

    /// Creates the account unless the status records it. A condition that names it says that someone has deleted it.
    pub(super) async fn ensure(&mut self, subscription: &SubscriptionObject) -> Identity {
        if !self.are_wanted {
            return Ok(None);
        }
        let (name, status) = (account_name(&subscription.meta), &subscription.status);
        let is_missed = status.conditions.iter().any(|condition| condition.message.contains(&name));
        let auth = Auth::of(name);
        let is_recorded = status.auth.as_ref() == Some(&auth);
        if is_recorded && !is_missed {
            return Ok(Some(auth));
        }
        if self.failure.is_none() {
            self.failure = self.create(&subscription.meta).await.err().filter(|error| !error.is_stale());
        }
        match &self.failure {
            Some(error) if !is_recorded => Err(NotReady::failed("ServiceAccountCreateFailed", error.cause())),
            _ => Ok(Some(auth)),
        }
    }

    async fn create(&self, subscription: &Meta) -> Result<(), ApiError> {
        let name = account_name(subscription);
        let owner = OwnerReference {
            api_version: Subscription::api_version(&()).into(),
            kind: Subscription::kind(&()).into(),
            name: subscription.name.clone(),
            uid: subscription.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        let account = ServiceAccount {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                owner_references: Some(vec![owner]),
                ..ObjectMeta::default()
            },
            automount_service_account_token: Some(false),
            ..ServiceAccount::default()
        };
        let accounts = Api::namespaced(self.client.clone(), subscription.namespace.as_deref().unwrap_or_default());
        let created = accounts.create(&PostParams::default(), &account).await;
        created.map(drop).map_err(|error| ApiError::new("create", format!("ServiceAccount {name}"), &error))
    }
}

#[cfg(test)]
mod tests {
    use reconcile_core::labels::is_dns_subdomain;

    use super::*;

    #[test]
    fn the_longest_name_gives_a_legal_account() {
        let named = |name: &str| {
            account_name(&Meta { name: name.to_owned(), uid: "0a1b2c3d-4e5f".to_owned(), ..Meta::default() })
        };
        assert_eq!(named("billing"), "billing-oidc-0a1b2c3d");
        for name in ["a".repeat(253), format!("{}a", "a.".repeat(126)), format!("a{}a", "a.".repeat(125))] {
            assert!(is_dns_subdomain(&named(&name)), "{name}");
        }
    }
}
