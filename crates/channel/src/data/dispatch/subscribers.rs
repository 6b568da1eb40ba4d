//! The running subscribers, and what others may ask about them.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::{Key, runtime::Labels};
use tokio::sync::{OwnedMutexGuard, watch};

use super::{
    subscriber::{DispatchContext, Subscriber},
    waiting::Stage,
};
use crate::{
    api::PullSubscriptionObject,
    model::{
        delivery::target::Target,
        event::order::Order,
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
    /// The order and the `replayFrom` of its last target. When either changes, all that it holds must be read again.
    pub position: Option<(Option<Order>, Option<Timestamp>)>,
    pub subscriber: Arc<Subscriber>,
    pub target: watch::Sender<Option<Arc<Target>>>,
}

impl Subscribers {
    /// When the oldest event that waits on this replica was stored.
    pub(crate) fn oldest(&self, pull: &Key) -> Option<SystemTime> {
        self.handles.lock().get(pull)?.subscriber.waiting.oldest()
    }

    /// When this replica's last request for a subscriber failed, and why.
    pub(crate) fn last_failure(&self, pull: &Key) -> Option<(SystemTime, String)> {
        let subscriber = Arc::clone(&self.handles.lock().get(pull)?.subscriber);
        let (time, cause) =
            Stage::ALL.into_iter().filter_map(|stage| subscriber.limiter(stage).last_failure()).max()?;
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
            let here = subscriber.waiting.oldest().and_then(|published| published.elapsed().ok());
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

    pub(super) fn must_restart_for(&self, target: &Target) -> bool {
        let options = &target.settings.options;
        self.position.as_ref().is_some_and(|(order, replayed)| {
            *order != options.order || options.replay_from.is_some_and(|from| Some(from) != *replayed)
        })
    }

    pub(super) fn set_target(&mut self, new: Option<Target>) {
        let (subscriber, old) = (&self.subscriber, self.target.borrow().clone());
        if old.as_deref() == new.as_ref() {
            return;
        }
        if let Some(new) = &new {
            let options = &new.settings.options;
            self.position = Some((options.order.clone(), options.replay_from));
            // The series start at zero, so that a scrape sees their first increase.
            if !options.filters.is_empty() {
                subscriber.filtered();
            }
            if options.park {
                subscriber.parked();
            }
            subscriber.limiter(Stage::Subscriber).set_max(options.max_concurrency);
            if old.as_deref().map(Target::endpoints) != Some(new.endpoints()) {
                for stage in Stage::ALL {
                    subscriber.limiter(stage).reset();
                }
            }
        }
        self.target.send_replace(new.map(Arc::new));
    }
}
