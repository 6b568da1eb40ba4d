//! Leader election on a Lease, after client-go's algorithm.
//!
//! No other machine's clock is trusted: a Lease has expired when this process has seen no change
//! to it for the Lease's duration. Every write carries the resource version that it rests on.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use uuid::Uuid;

use super::args::ServiceArgs;
use crate::{
    error::ApiError,
    object::{Key, Object},
    runtime::{
        cache::Cache,
        events::instance_name,
        metrics::{Labels, Metrics},
        within,
    },
};

type LeaseCache = Cache<LeaseSpec>;

pub(super) struct Election {
    api: Api<Lease>,
    cache: LeaseCache,
    key: Key,
    identity: String,
    observed: watch::Sender<ObservedLease>,
    lease_seconds: i32,
    renew_deadline: Duration,
    retry_period: Duration,
    leading: Gauge,
}

/// The Lease as it was last read.
#[derive(Clone)]
struct ObservedLease {
    /// `None` if there is no Lease.
    version: Option<String>,
    transitions: i32,
    /// When its holder's claim runs out, by our clock.
    free_at: Instant,
}

impl ObservedLease {
    /// Notes a new version of the Lease. A deletion does not free it: the holder may not have noticed yet.
    fn update(&mut self, lease: Option<&Object<LeaseSpec>>, identity: &str) {
        let version = lease.map(|lease| lease.meta.resource_version.clone());
        if let Some(Ok(spec)) = lease.map(|lease| &lease.spec)
            && version != self.version
        {
            self.transitions = spec.lease_transitions.unwrap_or(0).saturating_add(1);
            let is_held = spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty() && holder != identity);
            let seconds = if is_held { spec.lease_duration_seconds.unwrap_or(0).unsigned_abs() } else { 0 };
            self.free_at = Instant::now() + Duration::from_secs(seconds.into());
        }
        self.version = version;
    }
}

impl Election {
    /// Contends for the Lease at `key`, which `cache` holds.
    pub(super) fn new(client: Client, key: Key, cache: LeaseCache, args: &ServiceArgs, metrics: &Metrics) -> Self {
        let identity = format!("{}_{}", instance_name(), Uuid::new_v4());
        let observed = watch::Sender::new(ObservedLease { version: None, transitions: 0, free_at: Instant::now() });
        cache.on_change({
            let (observed, identity) = (observed.clone(), identity.clone());
            move |_, lease| observed.send_modify(|observed| observed.update(lease, &identity))
        });

        let status = Family::<Labels, Gauge>::default();
        let status = metrics.register("leader_election_master_status", "1 on the leader, else 0", status);
        Self {
            api: Api::namespaced(client, key.namespace.as_deref().unwrap_or_default()),
            cache,
            leading: status.get_or_create_owned(&vec![("name", key.name.clone())]),
            key,
            identity,
            observed,
            lease_seconds: args
                .leader_election_lease_duration
                .as_millis()
                .div_ceil(1000)
                .try_into()
                .unwrap_or(i32::MAX),
            renew_deadline: args.leader_election_renew_deadline,
            retry_period: args.leader_election_retry_period,
        }
    }

    /// Runs `work` during each term as leader, until `stopping`.
    pub(super) async fn run<Work: Future>(self, work: impl Fn() -> Work, stopping: &CancellationToken) {
        while let Some(acquired) = stopping.run_until_cancelled(self.acquire()).await {
            info!(identity = self.identity, "leading");
            self.leading.set(1);
            // The select is biased, so that a process woken past its deadline stops before it writes again.
            tokio::select! {
                biased;
                () = self.renew(acquired) => warn!("lost the Lease; standing by"),
                _ = work() => {}
            }
            self.leading.set(0);
            if stopping.is_cancelled() {
                return self.release().await;
            }
        }
    }

    /// Waits until the Lease is ours, and returns when the winning request was sent.
    async fn acquire(&self) -> Instant {
        let mut changes = self.observed.subscribe();
        loop {
            let ObservedLease { version, transitions, free_at } = changes.borrow_and_update().clone();
            tokio::select! {
                biased;
                Ok(()) = changes.changed() => continue,
                () = sleep_until(free_at) => {}
            }

            let sent = Instant::now();
            let acquire_time = Some(MicroTime(Timestamp::now()));
            let spec = LeaseSpec { acquire_time, lease_transitions: Some(transitions), ..self.renewed_spec() };
            match self.with_deadline(self.write(version, spec)).await {
                Ok(()) => return sent,
                Err(error) if error.is_stale() || error.is_not_found() => self.read_again(&error).await,
                Err(error) => warn!(%error, "cannot take the Lease"),
            }
            let _ = timeout(self.retry_period, changes.changed()).await;
        }
    }

    /// Reads the Lease after a refused write, because the watch may have died with the leader's machine.
    async fn read_again(&self, refusal: &ApiError) {
        let known = self.observed.borrow().version.clone();
        match timeout(self.renew_deadline / 2, self.cache.fetch(&self.key)).await {
            Ok(Ok(lease)) if lease.as_ref().map(|lease| &lease.meta.resource_version) != known.as_ref() => {
                self.observed.send_modify(|observed| observed.update(lease.as_ref(), &self.identity));
            }
            _ if refusal.is_stale() => debug!(error = %refusal, "another replica was faster"),
            _ => warn!(error = %refusal, "cannot take the Lease"),
        }
    }

    /// Renews the Lease, and returns when it is lost or may be.
    async fn renew(&self, mut renewed: Instant) {
        loop {
            let attempt = async {
                sleep(self.retry_period).await;
                (Instant::now(), self.with_deadline(self.write_if_ours(self.renewed_spec())).await)
            };
            match timeout_at(renewed + self.renew_deadline, attempt).await {
                Ok((sent, Ok(true))) => renewed = sent,
                Ok((_, Err(error))) => warn!(%error, "cannot renew the Lease"),
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    async fn release(&self) {
        let free = LeaseSpec { holder_identity: Some(String::new()), ..LeaseSpec::default() };
        let mut released = self.with_deadline(self.write_if_ours(free.clone())).await;
        // A renewal that was cut off may still have landed between the read and the write.
        if released.as_ref().is_err_and(ApiError::is_stale) {
            released = self.with_deadline(self.write_if_ours(free)).await;
        }
        match released {
            Ok(_) => info!("released the Lease"),
            Err(error) => warn!(%error, "cannot release the Lease; it will expire"),
        }
    }

    /// Writes `spec` unless another replica holds the Lease. A deleted Lease is made again.
    async fn write_if_ours(&self, spec: LeaseSpec) -> kube::Result<bool> {
        let lease = self.api.get_opt(&self.key.name).await?;
        let holder = lease.as_ref().map(|lease| lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()));
        if holder.is_some_and(|holder| holder != Some(&self.identity)) {
            return Ok(false);
        }
        self.write(lease.and_then(|lease| lease.metadata.resource_version), spec).await.map(|()| true)
    }

    /// Patches the Lease at `version`, or creates it if there is none.
    async fn write(&self, version: Option<String>, spec: LeaseSpec) -> kube::Result<()> {
        if let Some(version) = version {
            let patch = Patch::Merge(json!({ "metadata": { "resourceVersion": version }, "spec": spec }));
            self.api.patch(&self.key.name, &PatchParams::default(), &patch).await.map(drop)
        } else {
            let metadata = ObjectMeta { name: Some(self.key.name.clone()), ..ObjectMeta::default() };
            self.api.create(&PostParams::default(), &Lease { metadata, spec: Some(spec) }).await.map(drop)
        }
    }

    /// Gives `call` half the renew deadline, which leaves time for a second try.
    async fn with_deadline<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        let result = within(self.renew_deadline / 2, call).await;
        result.map_err(|error| ApiError::new("write", format!("Lease {}", self.key), &error))
    }

    fn renewed_spec(&self) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.lease_seconds),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }
    }
}
