//! The tokens that the dispatcher sends. The leader asks for them too, to tell whether a subscriber is ready.

use std::sync::Arc;

use crate::{
    api::ChannelObject,
    security::mint::{MintError, Minter, Token, TokenSlot},
};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{
    Api, Client,
    core::{ApiResource, NotUsed, Object},
};
use reconcile_core::service::tls::Authentication;
use reconcile_core::{ApiError, Meta};
use serde::Deserialize;

use crate::{
    api::{Address, Reference, Subscription},
    model::{access::ingress_url::IngressTarget, delivery::token_grant::TokenGrant, expiring_map::ExpiringMap},
};

pub(crate) const AUTHENTICATION_OFF: &str = "it has an OIDC audience, and authentication is off, so no tokens are sent";

pub(crate) struct Tokens {
    client: Client,
    minter: Minter,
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

/// Whether events may go to `destination` without a token. In audit mode our own ingress takes them, and names the
/// sender in its log.
pub(crate) fn is_token_optional(destination: &Address, authentication: Authentication) -> bool {
    let is_ours = |audience| authentication == Authentication::Audit && IngressTarget::is_audience(audience);
    destination.audience.as_deref().is_none_or(is_ours)
}

impl Tokens {
    pub(super) fn new(client: &Client) -> Self {
        let (minter, slots) = (Minter::new(client.clone()), ExpiringMap::default());
        Self { client: client.clone(), minter, slots }
    }

    /// The token for a destination that has an audience. `None` if there is none, and none is needed.
    pub(crate) async fn get(
        &self,
        channel: Option<&ChannelObject>,
        pull: &Meta,
        destination: &Address,
        authentication: Authentication,
    ) -> Result<Option<Bearer>, MintError> {
        if authentication == Authentication::Off {
            return Err(MintError::Denied(AUTHENTICATION_OFF.to_owned()));
        }
        match self.granted(channel, pull, destination).await {
            Err(_) if is_token_optional(destination, authentication) => Ok(None),
            bearer => bearer.map(Some),
        }
    }

    async fn granted(
        &self,
        channel: Option<&ChannelObject>,
        pull: &Meta,
        destination: &Address,
    ) -> Result<Bearer, MintError> {
        let grant = TokenGrant::of(channel, pull, destination);
        let grant = grant.map_err(MintError::Denied)?;
        let slot = self.slots.get(&grant, TokenSlot::default);
        Ok(Bearer { token: slot.get(self.mint(&grant)).await?, slot })
    }

    async fn mint(&self, grant: &TokenGrant) -> Result<Token, MintError> {
        let TokenGrant { subscription, account, audience, .. } = grant;
        let (client, namespace) = (self.client.clone(), account.namespace.as_deref().unwrap_or_default());
        let found = Api::<ServiceAccount>::namespaced(client.clone(), namespace).get_metadata(&account.name).await;
        let found = found.map_err(|error| ApiError::new("get", format!("ServiceAccount {account}"), &error))?;
        let subscriptions: Api<Object<SubscribedChannel, NotUsed>> =
            Api::namespaced_with(client, namespace, &ApiResource::erase::<Subscription>(&()));
        let owner = subscriptions.get(&subscription.name).await;
        let owner = owner.map_err(|error| ApiError::new("get", format!("Subscription {subscription}"), &error))?;
        grant.check(&owner.metadata, &owner.spec.channel, &found.metadata).map_err(MintError::Denied)?;
        self.minter.mint(account, audience).await
    }
}
