//! Who made a grant, and so who must take it back.
//!
//! Each user of a grant that we made carries an annotation, written before the grant is. The last
//! one to give up its annotation revokes. A grant that was there already gets none, and stays.

use reconcile_core::{ApiError, Cache, Meta, cache::Part};
use serde_json::json;

use super::{User, workload::WorkloadIdentity};
use crate::{
    broker::BrokerError,
    google::{Account, Leftover},
};

/// Its value is the Google service account.
pub(super) const GRANTED: &str = "quintet.internal/granted-account";

/// A user's annotation, read from the API server: a cache that lags could leak a grant.
pub(super) struct Record<'a, Spec, Status> {
    cache: &'a Cache<Spec, Status>,
    pub meta: Meta,
}

impl<'a, Spec: Part, Status: Part + Default> Record<'a, Spec, Status> {
    pub(super) async fn read(cache: &'a Cache<Spec, Status>, user: &Meta) -> Result<Self, BrokerError> {
        let live = cache.fetch(&user.key()).await.map_err(|error| from_api(&error))?;
        let live = live.filter(|live| live.meta.uid == user.uid);
        live.map(|live| Self { cache, meta: live.meta })
            .ok_or_else(|| BrokerError::Unavailable("it is gone".to_owned()))
    }

    pub(super) fn account(&self) -> Option<&str> {
        self.meta.annotation(GRANTED)
    }

    pub(super) async fn set(&mut self, account: Option<&str>) -> Result<(), BrokerError> {
        if self.account() != account {
            let patch = json!({ "metadata": { "annotations": { GRANTED: account } } });
            self.meta = self.cache.patch(&self.meta, patch).await.map_err(|error| from_api(&error))?;
        }
        Ok(())
    }
}

fn from_api(error: &ApiError) -> BrokerError {
    BrokerError::Unavailable(error.to_string())
}

impl WorkloadIdentity {
    /// Sees to it that the user's ServiceAccount may act as `account`. The caller has that account's turn.
    pub(super) async fn grant<Spec: Part, Status: Part + Default>(
        &self,
        user: &User<'_>,
        record: &mut Record<'_, Spec, Status>,
        account: &Account,
    ) -> Result<(), BrokerError> {
        let member = self.member(user, account);
        if record.account().is_none() && self.has_other_holder(user, account).await? {
            record.set(Some(account.as_str())).await?;
        }
        if self.iam.grants(account, &member).await? {
            return Ok(());
        }
        // Or the annotation would claim the grant that an administrator then makes by hand.
        if !self.iam.may_write(account).await? {
            return Err(BrokerError::Refused(format!(
                "the controller may not change the IAM policy of {account}; \
                 grant roles/iam.workloadIdentityUser on it to {member}"
            )));
        }
        record.set(Some(account.as_str())).await?;
        self.iam.set(account, &member, true).await
    }

    /// Gives up the user's annotation, after revoking the grant if no one else has one.
    pub(super) async fn revoke<Spec: Part, Status: Part + Default>(
        &self,
        user: &User<'_>,
        record: &mut Record<'_, Spec, Status>,
    ) -> Result<(), BrokerError> {
        let Some(address) = record.account() else { return Ok(()) };
        // Tenants can write annotations, so this one counts only for an account that they may use.
        let account = match self.args.allowed_account(user.namespace(), address) {
            Ok(account) => account,
            Err(error) => return self.abandon(user, record, &error).await,
        };
        let _turn = self.turn(account).await;
        if !self.has_other_holder(user, account).await? {
            self.iam.set(account, &self.member(user, account), false).await?;
        }
        record.set(None).await
    }

    /// Gives up the user's annotation, and reports the grant as left behind.
    pub(super) async fn abandon<Spec: Part, Status: Part + Default>(
        &self,
        user: &User<'_>,
        record: &mut Record<'_, Spec, Status>,
        cause: &BrokerError,
    ) -> Result<(), BrokerError> {
        if let Some(leftover) = record.account().and_then(|address| self.leftover(user, address)) {
            self.leftovers.abandon(user.meta, &leftover, cause);
        }
        record.set(None).await
    }

    pub(super) fn leftover(&self, user: &User<'_>, address: &str) -> Option<Leftover> {
        let account = address.parse().ok()?;
        Some(Leftover { kind: "grant", resource: format!("{} on {account}", self.member(user, &account)) })
    }

    fn member(&self, user: &User<'_>, account: &Account) -> String {
        let pool = self.args.workload_identity_provider.as_ref();
        pool.map(|pool| pool.member(user.namespace(), account.service_account_name())).unwrap_or_default()
    }

    async fn has_other_holder(&self, user: &User<'_>, account: &Account) -> Result<bool, BrokerError> {
        let grant = (user.namespace().to_owned(), account.to_string());
        Ok(self.channels.has_other(user, &grant).await?
            || self.topics.has_other(user, &grant).await?
            || self.pull_subscriptions.has_other(user, &grant).await?)
    }
}

/// A namespace, and the address of a Google service account.
type Grant = (String, String);

/// The objects of one kind that carry the annotation.
pub(super) struct Holders<Spec, Status> {
    cache: Cache<Spec, Status>,
    index: reconcile_core::Index<Grant, Spec, Status>,
}

impl<Spec: Part, Status: Part + Default> Holders<Spec, Status> {
    pub(super) fn new(cache: &Cache<Spec, Status>) -> Self {
        Self { cache: cache.clone(), index: cache.index(|object| held(&object.meta)) }
    }

    /// Two users that go together must not each leave the grant to the other, so the cache is not believed.
    async fn has_other(&self, user: &User<'_>, grant: &Grant) -> Result<bool, BrokerError> {
        for other in self.index.get(grant).iter().filter(|other| other.meta.uid != user.meta.uid) {
            let live = self.cache.fetch(&other.meta.key()).await.map_err(|error| from_api(&error))?;
            if live.is_some_and(|live| held(&live.meta).as_ref() == Some(grant)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn held(object: &Meta) -> Option<Grant> {
    Some((object.namespace.clone()?, object.annotation(GRANTED)?.to_owned()))
}
