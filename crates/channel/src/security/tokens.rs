//! The tokens that the dispatcher sends. The leader asks for them too, to tell whether a subscriber is ready.

use std::sync::Arc;

use crate::{
    api::ChannelObject,
    security::mint::{MintError, Minter, Token, TokenSlot},
};
use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PostParams},
    core::{ApiResource, NotUsed, Object},
};
use reconcile_core::{ApiError, Meta};
use reconcile_core::{Key, service::tls::Authentication};
use serde::Deserialize;

use crate::{
    api::{Address, Reference, Subscription},
    model::{delivery::token_grant::TokenGrant, expiring_map::ExpiringMap},
};

pub(crate) const AUTHENTICATION_OFF: &str = "it has an OIDC audience, and authentication is off, so no tokens are sent";

pub(crate) struct Tokens {
    client: Client,
    minter: Minter,
    has_binder: bool,
    slots: ExpiringMap<TokenGrant, TokenSlot>,
}

/// A token, and the slot that keeps it fresh.
pub(crate) struct Bearer {
    pub token: Token,
    pub slot: Arc<TokenSlot>,
}

#[derive(Clone, Debug, Deserialize)]
struct SubscribedChannel {
    channel: Reference,
}

impl Tokens {
    pub(super) fn new(client: &Client, has_binder: bool) -> Self {
        let (minter, slots) = (Minter::new(client.clone()), ExpiringMap::default());
        Self { client: client.clone(), minter, has_binder, slots }
    }

    /// The token for a destination that has an audience.
    pub(crate) async fn get(
        &self,
        channel: Option<&ChannelObject>,
        pull: &Meta,
        destination: &Address,
        authentication: Authentication,
    ) -> Result<Bearer, MintError> {
        if authentication == Authentication::Off {
            return Err(MintError::Denied(AUTHENTICATION_OFF.to_owned()));
        }
        let grant = TokenGrant::of(channel, pull, destination).map_err(MintError::Denied)?;
        let slot = self.slots.get(&grant, TokenSlot::default);
        Ok(Bearer { token: slot.get(self.mint(&grant)).await?, slot })
    }

    async fn mint(&self, grant: &TokenGrant) -> Result<Token, MintError> {
        let TokenGrant { subscription, account, audience, .. } = grant;
        let namespace = account.namespace.as_deref().unwrap_or_default();
        let subscriptions: Api<Object<SubscribedChannel, NotUsed>> =
            Api::namespaced_with(self.client.clone(), namespace, &ApiResource::erase::<Subscription>(&()));
        let owner = subscriptions.get(&subscription.name).await;
        let owner = owner.map_err(|error| ApiError::new("get", format!("Subscription {subscription}"), &error))?;
        let uid = owner.metadata.uid.unwrap_or_default();
        grant.check_subscription(&uid, &owner.spec.channel).map_err(MintError::Denied)?;

        let found = self.account(grant, uid).await.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 403 => MintError::Denied(format!(
                "the controller has no right to ServiceAccounts in {namespace}; list it in the chart's security.tokenNamespaces"
            )),
            error => ApiError::new("get", format!("ServiceAccount {account}"), &error).into(),
        })?;
        grant.check_account(&found).map_err(MintError::Denied)?;
        self.minter.mint(account, audience).await
    }

    /// Reads the grant's account. The binder only names its accounts, so each is made here, for its first token.
    async fn account(&self, grant: &TokenGrant, subscription_uid: String) -> kube::Result<ObjectMeta> {
        let Key { namespace, name } = &grant.account;
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace.as_deref().unwrap_or_default());
        match accounts.get_metadata(name).await {
            Err(kube::Error::Api(status)) if status.code == 404 && self.has_binder && grant.is_binders() => {}
            found => return found.map(|found| found.metadata),
        }
        let owner = OwnerReference {
            api_version: Subscription::api_version(&()).into(),
            kind: Subscription::kind(&()).into(),
            name: grant.subscription.name.clone(),
            uid: subscription_uid,
            controller: Some(true),
            block_owner_deletion: None,
        };
        let metadata =
            ObjectMeta { name: Some(name.clone()), owner_references: Some(vec![owner]), ..ObjectMeta::default() };
        let account =
            ServiceAccount { metadata, automount_service_account_token: Some(false), ..ServiceAccount::default() };
        Ok(accounts.create(&PostParams::default(), &account).await?.metadata)
    }
}
