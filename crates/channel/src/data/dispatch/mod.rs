//! Delivers the events of every PullSubscription, on every replica.
//!
//! ```text
//! Dispatcher --one for each PullSubscription--> Subscriber --one for each event--> Delivery --> Attempt
//!                                                  |--if it is ordered--> OrderedDeliveries --in turn--> Delivery
//!                                                  `--while it fails--> Monitor, Reporter
//! ```

mod clients;
mod concurrency;
mod connector;
mod delivery;
mod held;
mod key_queues;
mod limits;
mod monitor;
mod ordered;
mod pacer;
mod parking;
mod pool;
mod reader;
mod report;
mod request;
mod subscriber;
mod subscribers;
mod tokens;
mod waiting;

use std::{panic::resume_unwind, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{
    Key,
    runtime::{KeyedLock, Metrics},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(super) use self::subscribers::Subscribers;
use self::{
    clients::Clients,
    limits::{EventLimits, MemoryPool},
    monitor::Monitor,
    subscriber::{DispatchContext, Subscriber, Targets},
    subscribers::SubscriberHandle,
};
use crate::{
    api::PullSubscriptionObject,
    data::{context::Context, ingress::Ingress},
    model::{
        access::ingress_url::IngressTarget,
        delivery::{failing::Failing, target::Target},
        storage::child::SubscriberNames,
    },
};

pub(crate) struct Dispatcher {
    subscribers: Subscribers,
    changes: mpsc::UnboundedReceiver<Key>,
    tasks: JoinSet<()>,
}

impl Dispatcher {
    pub(crate) fn new(
        context: &Arc<Context>,
        ingress: Arc<Ingress>,
        registry: &Metrics,
        max_reply_size: usize,
        shed_after: Duration,
    ) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        context.state.caches.pull_subscriptions.on_change(move |old, new| {
            // There is no receiver once the dispatcher has stopped.
            let _ = new.or(old).map(|pull| sender.send(pull.meta.key()));
        });
        let dispatch = DispatchContext {
            context: Arc::clone(context),
            ingress,
            clients: Clients::new(Arc::clone(&context.state.egress), context.state.security.trust_bundles.subscribe()),
            limits: EventLimits::default(),
            reply_memory: MemoryPool::default(),
            max_reply_size,
            shed_after,
            large_probes_until: Mutex::new(Instant::now()),
            deliveries: TaskTracker::new(),
            ordered_readers: KeyedLock::default(),
        };
        let subscribers = Subscribers { dispatch: Arc::new(dispatch), handles: Arc::default() };
        registry.gauge("channel_backlog_age_seconds", "The age of the oldest event that waits", {
            let subscribers = subscribers.clone();
            move || subscribers.backlog_ages()
        });
        Self { subscribers, changes, tasks: JoinSet::new() }
    }

    pub(crate) fn subscribers(&self) -> Subscribers {
        self.subscribers.clone()
    }

    /// Follows the cache until `stop`. Then requests under way finish, and other events go back to the broker.
    pub(crate) async fn run(mut self, stop: CancellationToken) {
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(key) = self.changes.recv() => self.sync(key),
                Some(ended) = self.tasks.join_next() => {
                    if let Err(Ok(panic)) = ended.map_err(tokio::task::JoinError::try_into_panic) {
                        resume_unwind(panic);
                    }
                }
            }
        }
        let Subscribers { dispatch, handles } = self.subscribers;
        handles.lock().clear();
        self.tasks.join_all().await;
        dispatch.deliveries.close();
        dispatch.deliveries.wait().await;
        dispatch.context.state.broker.close().await;
    }

    /// Starts, updates or ends the subscriber of one PullSubscription.
    fn sync(&mut self, key: Key) {
        let Subscribers { dispatch, handles } = &self.subscribers;
        let Context { state, metrics, .. } = &*dispatch.context;
        let pull = state.caches.pull_subscriptions.get(&key).filter(|pull| !pull.meta.is_terminating());
        let mut handles = handles.lock();
        if let Some(handle) = handles.get(&key)
            && pull.as_ref().is_none_or(|pull| !handle.is_for(pull))
        {
            metrics.forget_deliveries(&handle.subscriber.names.labels());
            state.drops.retire(&handle.subscriber.names);
            handles.remove(&key);
        }
        let Some(pull) = pull else { return };

        let target = target_of(&dispatch.context, &pull);
        if handles.get(&key).zip(target.as_ref()).is_some_and(|(handle, target)| handle.must_restart_for(target)) {
            handles.remove(&key);
        }
        let handle = handles.entry(key).or_insert_with_key(|key| {
            let subscriber = Subscriber::new(dispatch, key.clone(), SubscriberNames::of(&pull.meta));
            let (target, targets) = watch::channel(None);
            self.tasks.spawn(serve(Arc::clone(&subscriber), targets));
            SubscriberHandle { uid: pull.meta.uid.clone(), position: None, subscriber, target }
        });
        handle.set_target(target);
        if Failing::of(&pull.meta).is_some() {
            handle.subscriber.trouble.notify_one();
        }
    }
}

async fn serve(subscriber: Arc<Subscriber>, targets: Targets) {
    tokio::select! {
        () = subscriber.read_all(targets.clone()) => {}
        never = subscriber.redrive_on_request(targets.clone()) => match never {},
        never = Monitor::new(&subscriber, targets).run() => match never {},
    }
}

fn target_of(Context { state, .. }: &Context, pull: &PullSubscriptionObject) -> Option<Target> {
    let target = Target::of(pull, state.broker.kind(), &state.egress, &state.default_options)?;
    // The host is not compared, as a proxy in front of the ingress has another.
    let is_subscriber_a_channel = match state.egress.ingress_url.target_at(target.subscriber().uri.path()) {
        _ if target.subscriber().own_target.is_some() => true,
        Some(IngressTarget::Channel(key)) => state.caches.channels.get(&key).is_some(),
        Some(IngressTarget::Topic(key)) => state.caches.topics.get(&key).is_some(),
        None => false,
    };
    Some(Target { is_subscriber_a_channel, ..target })
}
