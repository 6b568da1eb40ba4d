//! The publisher's own tokens, one for each channel that has an audience.

use std::{collections::HashMap, sync::Arc};

use http_security::{MintError, Minter, Token, TokenSlot};
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::Key;

/// How many tokens are kept before those that are due for renewal are dropped. Their channels may be gone.
const PRUNE_AT: usize = 1024;

pub(super) struct Tokens {
    account: Option<Key>,
    minter: Minter,
    slots: Mutex<HashMap<String, Arc<TokenSlot>>>,
}

impl Tokens {
    /// `account` is in the client's own namespace.
    pub(super) fn new(client: &Client, account: Option<&str>) -> Self {
        let account = account.map(|name| Key::namespaced(client.default_namespace(), name));
        Self { account, minter: Minter::new(client.clone()), slots: Mutex::default() }
    }

    pub(super) async fn get(&self, audience: &str) -> Result<Token, MintError> {
        let none = || MintError::Denied("the publisher sends no tokens without --service-account".to_owned());
        let (account, slot) = (self.account.as_ref().ok_or_else(none)?, self.slot(audience));
        match slot.fresh() {
            Some(token) => Ok(token),
            None => Box::pin(slot.get(self.minter.mint(account, audience))).await,
        }
    }

    /// Drops a token that its channel has refused, if a new one may fare better.
    pub(super) fn discard(&self, audience: &str, token: &Token) {
        self.slot(audience).discard(token);
    }

    fn slot(&self, audience: &str) -> Arc<TokenSlot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(audience) {
            return Arc::clone(slot);
        }
        if slots.len() >= PRUNE_AT {
            slots.retain(|_, slot| slot.fresh().is_some());
        }
        Arc::clone(slots.entry(audience.to_owned()).or_default())
    }
}
