//! The Kubernetes ServiceAccount that stands for a Google one, and its owners.
//!
//! One that was made for Channels, Topics and PullSubscriptions is owned by those that use it, and
//! goes with the last. Any other is used as it is, if its annotation fits, and never changed.

use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::json;

use crate::{
    api::{Channel, Topic},
    google::{Account, call::from_cluster},
    model::storage::broker::BrokerError,
};

/// Manages the ServiceAccounts of a namespace on behalf of one user.
pub(super) struct ServiceAccounts<'a> {
    api: Api<ServiceAccount>,
    namespace: &'a str,
    user: OwnerReference,
}

/// What a user must do to use a ServiceAccount that exists.
#[derive(Debug, PartialEq)]
enum Step {
    Use,
    Join,
    /// It stands for the account that its only user has just moved away from.
    Replace,
    Refuse,
}

fn step(found: &ServiceAccount, account: &Account, user: &OwnerReference) -> Step {
    let owners = found.owner_references();
    let is_user = |owner: &OwnerReference| owner.uid == user.uid;
    let is_of_our_kinds = |owner: &OwnerReference| {
        owner
            .api_version
            .split_once('/')
            .is_some_and(|(group, _)| group == Channel::group(&()) || group == Topic::group(&()))
    };
    if found.annotations().get(Account::ANNOTATION).map(String::as_str) != Some(account.as_str()) {
        if matches!(owners, [only] if is_user(only)) { Step::Replace } else { Step::Refuse }
    } else if owners.iter().any(is_of_our_kinds) && !owners.iter().any(is_user) {
        Step::Join
    } else {
        Step::Use
    }
}

impl<'a> ServiceAccounts<'a> {
    pub(super) fn new(client: &Client, namespace: &'a str, user: OwnerReference) -> Self {
        let user = OwnerReference { controller: Some(false), block_owner_deletion: Some(true), ..user };
        Self { api: Api::namespaced(client.clone(), namespace), namespace, user }
    }

    /// Creates the ServiceAccount of `account` if it is absent, and makes the user one of its owners.
    pub(super) async fn join(&self, account: &Account) -> Result<(), BrokerError> {
        let name = account.service_account_name();
        let Some(found) = self.find(name).await? else { return self.create(account).await };
        match step(&found, account, &self.user) {
            Step::Use => Ok(()),
            Step::Join => self.set_owners(&found, found.owner_references().iter().chain([&self.user]).collect()).await,
            Step::Replace => {
                self.delete(&found).await?;
                self.create(account).await
            }
            Step::Refuse => Err(BrokerError::Refused(format!(
                "{} exists, and its annotation {} is not {account}",
                self.subject(name),
                Account::ANNOTATION
            ))),
        }
    }

    /// Removes a user that no longer needs it from a ServiceAccount's owners. For a deleted user, the garbage
    /// collector does this.
    pub(super) async fn leave(&self, name: &str) -> Result<(), BrokerError> {
        let Some(found) = self.find(name).await? else { return Ok(()) };
        let (own, others): (Vec<_>, Vec<_>) =
            found.owner_references().iter().partition(|owner| owner.uid == self.user.uid);
        match (own.is_empty(), others.is_empty()) {
            (true, _) => Ok(()),
            (false, true) => self.delete(&found).await,
            (false, false) => self.set_owners(&found, others).await,
        }
    }

    async fn find(&self, name: &str) -> Result<Option<ServiceAccount>, BrokerError> {
        self.api.get_opt(name).await.map_err(|error| from_cluster("read", self.subject(name), &error))
    }

    async fn create(&self, account: &Account) -> Result<(), BrokerError> {
        let name = account.service_account_name();
        let metadata = ObjectMeta {
            name: Some(name.to_owned()),
            annotations: Some([(Account::ANNOTATION.to_owned(), account.to_string())].into()),
            owner_references: Some(vec![self.user.clone()]),
            ..ObjectMeta::default()
        };
        let created = self.api.create(&PostParams::default(), &ServiceAccount { metadata, ..Default::default() }).await;
        created.map(drop).map_err(|error| from_cluster("create", self.subject(name), &error))
    }

    async fn set_owners(&self, seen: &ServiceAccount, owners: Vec<&OwnerReference>) -> Result<(), BrokerError> {
        let patch = json!({ "metadata": { "resourceVersion": seen.resource_version(), "ownerReferences": owners } });
        let patched = self.api.patch(&seen.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).map_err(|error| from_cluster("patch", self.subject(&seen.name_any()), &error))
    }

    async fn delete(&self, seen: &ServiceAccount) -> Result<(), BrokerError> {
        let unchanged = Preconditions { uid: seen.uid(), resource_version: seen.resource_version() };
        let deleted = self.api.delete(&seen.name_any(), &DeleteParams::default().preconditions(unchanged)).await;
        deleted.map(drop).map_err(|error| from_cluster("delete", self.subject(&seen.name_any()), &error))
    }

    fn subject(&self, name: &str) -> String {
        format!("the ServiceAccount {}/{name}", self.namespace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixture;

    #[test]
    fn only_a_service_account_that_was_made_for_its_users_is_changed_and_owners_count_by_uid() {
        let (ours, namesake) = ("orders@my-shop.iam.gserviceaccount.com", "orders@my-bank.iam.gserviceaccount.com");
        let owner = |group: &str, uid: &str| json!({ "apiVersion": format!("{group}/v1"), "kind": "K", "name": "same", "uid": uid });
        let (user, other) = (owner("messaging.cloud.google.com", "1"), owner("pubsub.cloud.google.com", "2"));
        let cases = [
            (Some(ours), json!([]), Step::Use),
            (Some(ours), json!([owner("apps", "3")]), Step::Use),
            (Some(ours), json!([other, user]), Step::Use),
            (Some(ours), json!([other]), Step::Join),
            (None, json!([]), Step::Refuse),
            (Some(namesake), json!([other]), Step::Refuse),
            (Some(namesake), json!([other, user]), Step::Refuse),
            (Some(namesake), json!([user]), Step::Replace),
        ];
        for (annotation, owners, expected) in cases {
            let annotations = annotation.map(|account| json!({ Account::ANNOTATION: account }));
            let found = fixture(&json!({ "metadata": { "annotations": annotations, "ownerReferences": owners } }));
            assert_eq!(step(&found, &ours.parse().unwrap(), &fixture(&user)), expected, "{annotation:?} {owners}");
        }
    }
}
