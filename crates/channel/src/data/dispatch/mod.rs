//! Delivers the events of every PullSubscription, on every replica.
//!
//! ```text
//! Dispatcher --one for each PullSubscription--> Subscriber --one for each event--> Delivery --> Attempt
//!                                                  `--while it fails--> Monitor, Reporter
//! ```

mod clients;
mod concurrency;
mod delivery;
mod held;
mod limits;
mod monitor;
mod reader;
mod report;
mod request;
mod subscriber;
mod waiting;

use std::{collections::HashMap, panic::resume_unwind, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{
    Key,
    service::{Labels, Metrics},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    clients::Clients,
    limits::{EventLimits, MemoryPool},
    monitor::Monitor,
    subscriber::{DispatchContext, Subscriber, Targets},
    waiting::Stage,
};
use crate::{
    api::PullSubscriptionObject,
    data::context::Context,
    model::{child::SubscriberNames, failing::Failing, ingress_url::IngressTarget, target::Target},
};

pub(crate) struct Dispatcher {
    dispatch: Arc<DispatchContext>,
    changes: mpsc::UnboundedReceiver<Key>,
    /// The handles are shared with the gauge of the backlogs' ages.
    handles: Arc<Mutex<HashMap<Key, SubscriberHandle>>>,
    subscribers: JoinSet<()>,
}

/// Dropping it ends its subscriber, and every delivery that is not in a request.
struct SubscriberHandle {
    uid: String,
    subscriber: Arc<Subscriber>,
    target: watch::Sender<Option<Arc<Target>>>,
}

impl Dispatcher {
    pub(crate) fn new(context: &Arc<Context>, registry: &Metrics, max_reply_size: usize, shed_after: Duration) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        context.state.caches.pull_subscriptions.on_change(move |old, new| {
            // There is no receiver once the dispatcher has stopped.
            let _ = new.or(old).map(|pull| sender.send(pull.meta.key()));
        });
        let handles = Arc::<Mutex<HashMap<_, _>>>::default();
        registry.gauge("channel_backlog_age_seconds", "The age of the oldest event that waits on this replica", {
            let handles = Arc::clone(&handles);
            move || handles.lock().values().map(SubscriberHandle::backlog_age).collect()
        });
        let dispatch = DispatchContext {
            context: Arc::clone(context),
            clients: Clients::new(context.egress),
            limits: EventLimits::default(),
            reply_memory: MemoryPool::default(),
            max_reply_size,
            shed_after,
            large_probes_until: Mutex::new(Instant::now()),
            deliveries: TaskTracker::new(),
        };
        Self { dispatch: Arc::new(dispatch), changes, handles, subscribers: JoinSet::new() }
    }

    /// Follows the cache until `stop`. Then requests under way finish, and other events go back to the broker.
    pub(crate) async fn run(mut self, stop: CancellationToken) {
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(key) = self.changes.recv() => self.sync(key),
                Some(ended) = self.subscribers.join_next() => {
                    if let Err(Ok(panic)) = ended.map_err(tokio::task::JoinError::try_into_panic) {
                        resume_unwind(panic);
                    }
                }
            }
        }
        self.handles.lock().clear();
        self.subscribers.join_all().await;
        self.dispatch.deliveries.close();
        self.dispatch.deliveries.wait().await;
        self.dispatch.context.state.broker.close().await;
    }

    /// Starts, updates or ends the subscriber of one PullSubscription.
    fn sync(&mut self, key: Key) {
        let Context { state, metrics, .. } = &*self.dispatch.context;
        let pull = state.caches.pull_subscriptions.get(&key).filter(|pull| !pull.meta.is_terminating());
        let mut handles = self.handles.lock();
        if let Some(handle) = handles.get(&key)
            && pull.as_ref().is_none_or(|pull| !handle.is_for(pull))
        {
            metrics.forget_deliveries(&handle.subscriber.names.labels());
            state.drops.retire(&handle.subscriber.names);
            handles.remove(&key);
        }
        let Some(pull) = pull else { return };

        let handle = handles.entry(key).or_insert_with_key(|key| {
            let subscriber = Subscriber::new(&self.dispatch, key.clone(), SubscriberNames::of(&pull.meta));
            let (target, targets) = watch::channel(None);
            self.subscribers.spawn(serve(Arc::clone(&subscriber), targets));
            SubscriberHandle { uid: pull.meta.uid.clone(), subscriber, target }
        });
        handle.set_target(target_of(&self.dispatch.context, &pull));
        if Failing::of(&pull.meta).is_some() {
            handle.subscriber.trouble.notify_one();
        }
    }
}

impl SubscriberHandle {
    fn is_for(&self, pull: &PullSubscriptionObject) -> bool {
        self.uid == pull.meta.uid && self.subscriber.names == SubscriberNames::of(&pull.meta)
    }

    fn set_target(&self, new: Option<Target>) {
        let old = self.target.borrow().clone();
        if old.as_deref() == new.as_ref() {
            return;
        }
        if old.as_deref().map(Target::endpoints) != new.as_ref().map(Target::endpoints) {
            for stage in Stage::ALL {
                self.subscriber.limiter(stage).reset();
            }
        }
        self.target.send_replace(new.map(Arc::new));
    }

    fn backlog_age(&self) -> (Labels, usize) {
        let age = self.subscriber.waiting.oldest().and_then(|published| published.elapsed().ok()).unwrap_or_default();
        (self.subscriber.names.labels(), age.as_secs().try_into().unwrap_or(usize::MAX))
    }
}

async fn serve(subscriber: Arc<Subscriber>, targets: Targets) {
    tokio::select! {
        () = subscriber.read_all(targets.clone()) => {}
        never = Monitor::new(&subscriber, targets).run() => match never {},
    }
}

fn target_of(Context { state, egress, ingress_url, .. }: &Context, pull: &PullSubscriptionObject) -> Option<Target> {
    let target = Target::of(pull, state.broker.kind(), *egress)?;
    // The host is not compared, as a Service has many names.
    let is_subscriber_a_channel = match ingress_url.target_at(target.subscriber().uri.path()) {
        Some(IngressTarget::Channel(key)) => state.caches.channels.get(&key).is_some(),
        Some(IngressTarget::Topic(key)) => state.caches.topics.get(&key).is_some(),
        None => false,
    };
    Some(Target { is_subscriber_a_channel, ..target })
}
