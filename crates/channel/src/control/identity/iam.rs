//! Reads and writes the policies of Google service accounts, as the controller itself.

use std::time::Duration;

use google_cloud_gax::{
    error::rpc::Code,
    retry_policy::{Aip194Strict, RetryPolicyExt},
};
use google_cloud_iam_admin_v1::client::Iam as Client;
use google_cloud_iam_v1::model::{GetPolicyOptions, Policy};
use reconcile_core::backoff::Backoff;
use tokio::{sync::OnceCell, time::sleep};
use tracing::info;

use super::policy;
use crate::{
    google::{
        Account, Credential,
        call::{call, connect},
    },
    model::storage::broker::BrokerError,
};

/// The version that has conditions. A lower one would hide them, and a write would then erase them.
const VERSION: i32 = 3;
const WRITE_PERMISSION: &str = "iam.serviceAccounts.setIamPolicy";
const ATTEMPTS: u32 = 6;
const AFTER_CONFLICT: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(2) };

pub(super) struct Iam {
    endpoint: String,
    credential: Credential,
    client: OnceCell<Client>,
}

impl Iam {
    pub(super) fn new(endpoint: &str, credential: Credential) -> Self {
        Self { endpoint: endpoint.to_owned(), credential, client: OnceCell::new() }
    }

    pub(super) async fn grants(&self, account: &Account, member: &str) -> Result<bool, BrokerError> {
        Ok(policy::grants(&self.read(account).await?, member))
    }

    /// Whether the controller has the right to change the account's policy.
    pub(super) async fn may_write(&self, account: &Account) -> Result<bool, BrokerError> {
        let request = self.client().await?.test_iam_permissions().set_resource(account.resource_name());
        let answer = call(request.set_permissions([WRITE_PERMISSION]).send()).await;
        let answer = answer.map_err(|error| error.doing(format_args!("learn the controller's rights to {account}")))?;
        Ok(answer.permissions.iter().any(|permission| permission == WRITE_PERMISSION))
    }

    /// Grants or revokes the role. The policy goes back with its etag, so no one else's change is lost.
    pub(super) async fn set(&self, account: &Account, member: &str, granted: bool) -> Result<(), BrokerError> {
        let mut conflicts = 0;
        while let Some(changed) = policy::changed(self.read(account).await?, member, granted) {
            let request = self.client().await?.set_iam_policy().set_resource(account.resource_name());
            match call(request.set_policy(changed.set_version(VERSION)).send()).await {
                Ok(_) => {
                    info!(%account, member, granted, "changed an IAM policy");
                    break;
                }
                Err(error) if error.is(Code::Aborted) && conflicts + 1 < ATTEMPTS => {
                    sleep(AFTER_CONFLICT.jittered(conflicts)).await;
                    conflicts += 1;
                }
                Err(error) => return Err(error.doing(format_args!("change the IAM policy of {account}"))),
            }
        }
        Ok(())
    }

    async fn read(&self, account: &Account) -> Result<Policy, BrokerError> {
        let request = self.client().await?.get_iam_policy().set_resource(account.resource_name());
        let answer = call(request.set_options(GetPolicyOptions::new().set_requested_policy_version(VERSION)).send());
        answer.await.map_err(|error| error.doing(format_args!("read the IAM policy of {account}")))
    }

    async fn client(&self) -> Result<&Client, BrokerError> {
        self.credential.confirm().await?;
        let builder = || Client::builder().with_retry_policy(Aip194Strict.with_attempt_limit(1));
        self.client.get_or_try_init(|| connect!(builder(), &self.endpoint, self.credential.clone())).await
    }
}
