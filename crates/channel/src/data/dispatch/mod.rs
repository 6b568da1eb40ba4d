//! Delivers the events of every PullSubscription, on every replica.
//!
//! ```text
//! Dispatcher --one for each PullSubscription--> Driver <--inputs, actions--> Scheduler (in `model`)
//!                                                 |--> Reader, Pass: the channel's events and the parked ones
//!                                                 `--> jobs: one request, or one parked event, each
//! ```

mod clients;
mod connector;
mod discard;
mod driver;
mod filtering;
mod jobs;
mod pass;
mod plan;
mod pool;
mod reader;
mod replies;
mod report;
mod request;
mod space;
mod subscriber;
mod subscribers;
mod tokens;

use std::{panic::resume_unwind, sync::Arc, time::Duration};

use reconcile_core::{
    Key,
    runtime::{KeyedLock, Metrics},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub(super) use self::subscribers::Subscribers;
use self::{
    clients::Clients,
    driver::Driver,
    plan::Plans,
    replies::ReplyMemory,
    report::Reporter,
    subscriber::{DispatchContext, Subscriber},
    subscribers::SubscriberHandle,
};
use crate::{
    api::PullSubscriptionObject,
    data::{context::Context, ingress::Ingress},
    model::{
        access::ingress_url::IngressTarget,
        delivery::{failing::Failing, source::Source, target::Target},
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
        context.state.webhooks.on_change({
            let sender = sender.clone();
            move |pull| drop(sender.send(pull))
        });
        context.state.caches.pull_subscriptions.on_change(move |old, new| {
            // There is no receiver once the dispatcher has stopped.
            let _ = new.or(old).map(|pull| sender.send(pull.meta.key()));
        });
        let dispatch = DispatchContext {
            context: Arc::clone(context),
            ingress,
            clients: Clients::new(Arc::clone(&context.state.egress), context.state.security.trust_bundles.subscribe()),
            budget: Arc::default(),
            reply_memory: ReplyMemory::default(),
            max_reply_size,
            shed_after,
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
        let source = Source::of(&pull, state.broker.kind(), &state.default_options);
        if handles
            .get(&key)
            .zip(source.as_ref())
            .is_some_and(|(it, source)| it.must_restart_for(source, target.as_ref()))
        {
            handles.remove(&key);
        }
        let handle = handles.entry(key).or_insert_with_key(|key| {
            let subscriber = Subscriber::new(dispatch, key.clone(), SubscriberNames::of(&pull.meta));
            let (plan, plans) = watch::channel(None);
            self.tasks.spawn(serve(Arc::clone(&subscriber), plans));
            SubscriberHandle { uid: pull.meta.uid.clone(), replayed: None, subscriber, plan }
        });
        handle.set_plan(source, target);
        if Failing::of(&pull.meta).is_some() {
            handle.subscriber.wake_reporter.notify_one();
        }
    }
}

async fn serve(subscriber: Arc<Subscriber>, plans: Plans) {
    tokio::select! {
        () = Driver::run(Arc::clone(&subscriber), plans) => {}
        never = Reporter::new(&subscriber).run() => match never {},
    }
}

fn target_of(Context { state, .. }: &Context, pull: &PullSubscriptionObject) -> Option<Target> {
    let mut target = Target::of(pull, state.broker.kind(), &state.egress, &state.default_options)?;
    target.subscriber_mut().webhook = state.webhooks.get(pull, &target.subscriber().written).ok()?;
    // The host is not compared, as a proxy in front of the ingress has another.
    let is_subscriber_a_channel = match state.egress.ingress_url.target_at(target.subscriber().uri.path()) {
        _ if target.subscriber().own_target.is_some() => true,
        Some(IngressTarget::Channel(key)) => state.caches.channels.get(&key).is_some(),
        Some(IngressTarget::Topic(key)) => state.caches.topics.get(&key).is_some(),
        None => false,
    };
    Some(Target { is_subscriber_a_channel, ..target })
}
