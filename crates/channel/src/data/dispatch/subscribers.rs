//! The running subscribers, and what others may ask about them.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::{Key, runtime::Labels};
use tokio::sync::{OwnedMutexGuard, watch};

use super::{
    plan::Plan,
    subscriber::{DispatchContext, Subscriber},
};
use crate::{
    api::PullSubscriptionObject,
    model::{
        delivery::{
            scheduler::{Attempts, Stage},
            source::Source,
            target::Target,
        },
        storage::{broker::BrokerSubscription, child::SubscriberNames},
    },
};

#[derive(Clone)]
pub(crate) struct Subscribers {
    pub(super) dispatch: Arc<DispatchContext>,
    pub(super) handles: Arc<Mutex<HashMap<Key, SubscriberHandle>>>,
}

/// Dropping it ends its subscriber, and every delivery that is not in a request.
pub(super) struct SubscriberHandle {
    pub uid: String,
    /// The `replayFrom` of its last target.
    pub replayed: Option<Timestamp>,
    pub subscriber: Arc<Subscriber>,
    pub plan: watch::Sender<Option<Arc<Plan>>>,
}

impl Subscribers {
    /// When the oldest event that waits on this replica was stored.
    pub(crate) fn oldest(&self, pull: &Key) -> Option<SystemTime> {
        self.handles.lock().get(pull)?.subscriber.scheduler.lock().oldest()
    }

    /// The attempts of the events that this replica holds, by their position.
    pub(crate) fn attempts(&self, pull: &Key) -> HashMap<u64, Attempts> {
        self.handles.lock().get(pull).map(|handle| handle.subscriber.scheduler.lock().attempts()).unwrap_or_default()
    }

    /// When this replica's last request for a subscriber failed, and why.
    pub(crate) fn last_failure(&self, pull: &Key) -> Option<(SystemTime, String)> {
        let subscriber = Arc::clone(&self.handles.lock().get(pull)?.subscriber);
        let failed =
            |stage| Some((subscriber.scheduler.lock().destination(stage).flow.last_failure()?, stage as usize));
        let (time, stage) = Stage::ALL.into_iter().filter_map(failed).max()?;
        let cause = subscriber.trouble.lock().causes[stage].clone();
        Some((SystemTime::now() - time.elapsed(), cause))
    }

    /// Waits until this process has no ordered receiver of `subscription`, and keeps it from opening one.
    pub(crate) async fn lock_for_reading(&self, subscription: &BrokerSubscription) -> OwnedMutexGuard<()> {
        self.dispatch.lock_for_reading(subscription).await
    }

    /// The age of each subscriber's oldest event in seconds, on this replica or as the broker last told.
    pub(super) fn backlog_ages(&self) -> Vec<(Labels, usize)> {
        let sampled = self.dispatch.context.metrics.backlog_ages.lock();
        let age = |(key, SubscriberHandle { subscriber, .. }): (&Key, &SubscriberHandle)| {
            let here = subscriber.scheduler.lock().oldest().and_then(|published| published.elapsed().ok());
            let age = here.max(sampled.get(key).copied()).unwrap_or_default();
            (subscriber.names.labels(), age.as_secs().try_into().unwrap_or(usize::MAX))
        };
        self.handles.lock().iter().map(age).collect()
    }
}

impl SubscriberHandle {
    pub(super) fn is_for(&self, pull: &PullSubscriptionObject) -> bool {
        self.uid == pull.meta.uid && self.subscriber.names == SubscriberNames::of(&pull.meta)
    }

    /// Whether all that it holds must be read again, as the order has changed or a replay has been made.
    pub(super) fn must_restart_for(&self, source: &Source, target: Option<&Target>) -> bool {
        let replay = target.and_then(|target| target.settings.options.replay_from);
        self.plan.borrow().as_ref().is_some_and(|plan| {
            plan.source.options.order != source.options.order || (replay.is_some() && replay != self.replayed)
        })
    }

    /// Without a source the last one stays, and its events wait.
    pub(super) fn set_plan(&mut self, source: Option<Source>, target: Option<Target>) {
        let old = self.plan.borrow().clone();
        let Some(source) = source.map(Arc::new).or_else(|| Some(Arc::clone(&old.as_ref()?.source))) else { return };
        let options = &source.options;
        if target.is_some() {
            self.replayed = options.replay_from;
        }
        // The series start at zero, so that a scrape sees their first increase.
        if !options.filters.is_empty() {
            self.subscriber.filtered();
        }
        if options.park {
            self.subscriber.parked();
        }
        let plan = Plan { source, target: target.map(Arc::new) };
        if old.as_deref() != Some(&plan) {
            self.plan.send_replace(Some(Arc::new(plan)));
        }
    }
}
