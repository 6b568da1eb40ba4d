//! Brings one user's ServiceAccount and grant to what its spec asks for.

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{
    Meta,
    runtime::{Cache, KeyedLock, Part},
};
use tokio::time::Instant;

use super::{
    Identity, User,
    grant::{GRANTED, Holders, Record},
    iam::Iam,
    leftovers::{Leftover, Leftovers},
    service_account::ServiceAccounts,
    user,
};
use crate::{
    api::{
        ChannelSpec, ChannelStatus, NotReady, PullSubscriptionSpec, PullSubscriptionStatus, TopicSpec, TopicStatus,
        is_ready,
    },
    google::{Account, CredentialCache, GoogleArgs, Principal},
    model::storage::broker::BrokerError,
    state::caches::Caches,
};

pub(super) struct WorkloadIdentity {
    args: GoogleArgs,
    client: Client,
    credential_cache: Arc<CredentialCache>,
    leftovers: Leftovers,
    iam: Iam,
    /// A lock for each account, so that its IAM policy has one writer in this process.
    locks: KeyedLock<Account>,
    channels: Holders<ChannelSpec, ChannelStatus>,
    topics: Holders<TopicSpec, TopicStatus>,
    pull_subscriptions: Holders<PullSubscriptionSpec, PullSubscriptionStatus>,
    /// For each user's UID: its account, and when its ServiceAccount and grant were last found correct.
    checked: Mutex<HashMap<String, (Account, Instant)>>,
    pub check_interval: Duration,
}

impl WorkloadIdentity {
    pub(super) fn new(
        args: &GoogleArgs,
        client: &Client,
        credential_cache: Arc<CredentialCache>,
        leftovers: Leftovers,
        caches: &Caches,
        check_interval: Duration,
    ) -> Self {
        Self {
            args: args.clone(),
            client: client.clone(),
            iam: Iam::new(&args.iam_endpoint, credential_cache.credential(&Principal::Controller)),
            credential_cache,
            leftovers,
            locks: KeyedLock::default(),
            channels: Holders::new(&caches.channels),
            topics: Holders::new(&caches.topics),
            pull_subscriptions: Holders::new(&caches.pull_subscriptions),
            checked: Mutex::default(),
            check_interval,
        }
    }

    pub(super) async fn configure<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        user: User<'_>,
    ) -> Identity {
        match self.converge(cache, &user).await {
            Ok(None) => Identity::Unused,
            Ok(Some(account)) => Identity::Configured(account.service_account_name().to_owned()),
            Err(error) => Identity::Failed(NotReady::failed(user::FAILED, error)),
        }
    }

    pub(super) async fn release<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        user: User<'_>,
    ) -> Result<Meta, BrokerError> {
        self.checked.lock().remove(&user.meta.uid);
        let Some(address) = user.meta.annotation(GRANTED).or(user.inherited()) else { return Ok(user.meta.clone()) };
        let mut record = self.record(cache, &user).await?;
        if let Err(error) = self.revoke(&user, &mut record).await
            && !self.leftovers.gives_up(user.meta, self.leftover(&user, address).as_ref(), &error)
        {
            return Err(error);
        }
        Ok(record.meta)
    }

    async fn converge<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        user: &User<'_>,
    ) -> Result<Option<&Account>, BrokerError> {
        let wanted = user.wanted().map(|address| self.args.allowed_account(user.namespace(), address)).transpose()?;
        let has_remains = user.meta.annotation(GRANTED).is_some() || user.service_account.is_some();
        if user.access.is_none() || wanted.map_or(!has_remains, |account| self.was_checked(user, account)) {
            return Ok(wanted);
        }
        let started = Instant::now();
        let mut record = self.record(cache, user).await?;
        if record.account() != wanted.map(Account::as_str) {
            match self.revoke(user, &mut record).await {
                // The old account may have been deleted, and that must not keep the new one from working.
                Err(error @ BrokerError::Refused(_)) => self.abandon(user, &mut record, &error).await?,
                result => result?,
            }
        }
        let accounts = ServiceAccounts::new(&self.client, user.namespace(), cache.controller_reference(user.meta));
        if let Some(earlier) =
            user.service_account.filter(|&name| Some(name) != wanted.map(Account::service_account_name))
        {
            accounts.leave(earlier).await?;
        }
        let Some(account) = wanted else { return Ok(None) };

        let lock = self.locks.lock(account.clone()).await;
        accounts.join(account).await?;
        let granted = self.grant(user, &mut record, account).await;
        drop(lock);
        if let Err(error) = granted {
            // A token from before the last revocation would pass for a grant that we have yet to make.
            if record.account().is_some() && !is_ready(user.conditions) && matches!(error, BrokerError::Unavailable(_))
            {
                return Err(error);
            }
            // A grant that works needs no right to IAM, and no IAM that answers.
            let principal = Principal::Workload { namespace: user.namespace().to_owned(), account: account.clone() };
            self.credential_cache.credential(&principal).confirm().await.map_err(|_| error.clone())?;
            if matches!(error, BrokerError::Unavailable(_)) {
                return Ok(Some(account));
            }
        }
        self.checked.lock().insert(user.meta.uid.clone(), (account.clone(), started));
        Ok(Some(account))
    }

    /// While all is well, ServiceAccount and policy are read once in an interval, not in every pass.
    fn was_checked(&self, user: &User<'_>, account: &Account) -> bool {
        let is_recent = |(checked, at): &(Account, Instant)| checked == account && at.elapsed() < self.check_interval;
        is_ready(user.conditions) && self.checked.lock().get(&user.meta.uid).is_some_and(is_recent)
    }

    /// The user's annotation, after writing one for a grant of knative-gcp's.
    async fn record<'a, Spec: Part, Status: Part + Default>(
        &self,
        cache: &'a Cache<Spec, Status>,
        user: &User<'_>,
    ) -> Result<Record<'a, Spec, Status>, BrokerError> {
        let mut record = Record::read(cache, user.meta).await?;
        if record.account().is_none() {
            record.set(user.inherited()).await?;
        }
        Ok(record)
    }

    /// Grants the user's ServiceAccount the right to act as `account`. The caller holds that account's lock.
    async fn grant<Spec: Part, Status: Part + Default>(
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
        // The right to write is checked before the annotation is set, or it would claim a grant that an
        // administrator makes by hand.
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
    async fn revoke<Spec: Part, Status: Part + Default>(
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
        let _lock = self.locks.lock(account.clone()).await;
        if !self.has_other_holder(user, account).await? {
            self.iam.set(account, &self.member(user, account), false).await?;
        }
        record.set(None).await
    }

    /// Gives up the user's annotation, and reports the grant as left behind.
    async fn abandon<Spec: Part, Status: Part + Default>(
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

    fn leftover(&self, user: &User<'_>, address: &str) -> Option<Leftover> {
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
