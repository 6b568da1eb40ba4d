//! Workload identity: a ServiceAccount for each Google service account that a namespace uses, and
//! the IAM grant that lets the one act as the other.
//!
//! A Channel does this for its children. A Topic or PullSubscription without one does it itself.

mod grant;
mod iam;
mod leftovers;
mod policy;
mod service_account;
mod user;
mod workload;

use std::{sync::Arc, time::Duration};

use reconcile_core::{
    Failure, Meta, Next,
    runtime::{Cache, Events, Notice, Part},
    service::Service,
};

use self::{leftovers::Leftovers, workload::WorkloadIdentity};
use crate::{
    google::{CredentialCache, GoogleArgs},
    model::storage::broker::BrokerError,
    state::caches::Caches,
};

pub(crate) use self::{
    leftovers::Leftover,
    user::{Identity, User},
};

const DELETE_FAILED: &str = "WorkloadIdentityDeleteFailed";

/// What the reconcilers ask about identities. The default is for the other brokers, which have none.
#[derive(Default)]
pub(crate) struct Identities {
    /// Workload identity, which is off with the emulator as well as on other brokers.
    workload: Option<WorkloadIdentity>,
    leftovers: Option<Leftovers>,
}

impl Identities {
    pub(crate) fn new(
        service: &Service,
        caches: &Caches,
        args: &GoogleArgs,
        credential_cache: Option<Arc<CredentialCache>>,
        check_interval: Duration,
    ) -> Self {
        let leftovers = Leftovers::register(service.metrics(), args.cleanup_timeout);
        let workload = credential_cache.map(|credential_cache| {
            WorkloadIdentity::new(args, service.client(), credential_cache, leftovers.clone(), caches, check_interval)
        });
        Self { workload, leftovers: Some(leftovers) }
    }

    /// Sets up what `user` needs, and takes down what it needed before.
    pub(crate) async fn configure<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        user: User<'_>,
    ) -> Identity {
        let Some(workload) = &self.workload else { return Identity::Unused };
        Box::pin(workload.configure(cache, user)).await
    }

    /// When to look at an identity again. Neither ServiceAccounts nor IAM are watched.
    pub(crate) fn next_check(&self, identity: &Identity) -> Next {
        let workload = self.workload.as_ref().filter(|_| *identity != Identity::Unused);
        workload.map_or(Next::OnChange, |workload| Next::After(workload.check_interval))
    }

    /// Revokes the grant of a `user` that is being deleted, and returns the user's metadata as it is then.
    pub(crate) async fn release<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        user: User<'_>,
        events: &Events,
    ) -> Result<Meta, Failure> {
        let Some(workload) = &self.workload else { return Ok(user.meta.clone()) };
        let regarding = cache.reference(user.meta);
        Box::pin(workload.release(cache, user)).await.map_err(|error| {
            events.report(&regarding, vec![Notice::warning(DELETE_FAILED, error.to_string())]);
            Failure::Transient(error.to_string())
        })
    }

    /// See [`Leftovers::gives_up`].
    pub(crate) fn gives_up(&self, object: &Meta, leftover: Option<&Leftover>, error: &BrokerError) -> bool {
        self.leftovers.as_ref().is_some_and(|leftovers| leftovers.gives_up(object, leftover, error))
    }
}
