//! Delivers the events of every PullSubscription, on every replica.
//!
//! ```text
//! Dispatcher --one for each PullSubscription--> Subscriber --one for each event--> Delivery --> Attempt
//! ```

mod clients;
mod delivery;
mod limits;
mod reader;
mod request;
mod subscriber;

use std::{collections::HashMap, panic::resume_unwind, sync::Arc};

use reconcile_core::{Key, service::Labels};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    clients::Clients,
    limits::MemoryPool,
    subscriber::{DispatchContext, Subscriber},
};
use crate::{
    data::{context::Context, metrics::child_labels},
    model::target::Target,
    state::State,
};

pub(crate) struct Dispatcher {
    dispatch: Arc<DispatchContext>,
    changes: mpsc::UnboundedReceiver<Key>,
    handles: HashMap<Key, SubscriberHandle>,
    subscribers: JoinSet<()>,
}

/// Dropping it ends its subscriber, and every delivery that is not in a request.
struct SubscriberHandle {
    uid: String,
    labels: Labels,
    target: watch::Sender<Option<Arc<Target>>>,
}

impl Dispatcher {
    pub(crate) fn new(context: &Arc<Context>, max_reply_size: usize) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        context.state.caches.pull_subscriptions.on_change(move |old, new| {
            // There is no receiver once the dispatcher has stopped.
            let _ = new.or(old).map(|pull| sender.send(pull.meta.key()));
        });
        let dispatch = DispatchContext {
            context: Arc::clone(context),
            clients: Clients::new(context.egress),
            memory: MemoryPool::default(),
            reply_memory: MemoryPool::default(),
            max_reply_size,
            deliveries: TaskTracker::new(),
        };
        Self { dispatch: Arc::new(dispatch), changes, handles: HashMap::new(), subscribers: JoinSet::new() }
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
        self.handles.clear();
        self.subscribers.join_all().await;
        self.dispatch.deliveries.close();
        self.dispatch.deliveries.wait().await;
        self.dispatch.context.state.broker.close().await;
    }

    fn sync(&mut self, key: Key) {
        let Context { state, egress, metrics, .. } = &*self.dispatch.context;
        let State { caches, broker, .. } = &**state;
        let pull = caches.pull_subscriptions.get(&key).filter(|pull| !pull.meta.is_terminating());
        let gone = |handle: &&SubscriberHandle| pull.as_ref().is_none_or(|pull| pull.meta.uid != handle.uid);
        if let Some(handle) = self.handles.get(&key).filter(gone) {
            metrics.forget_deliveries(&handle.labels);
            self.handles.remove(&key);
        }
        let Some(pull) = pull else { return };

        let handle = self.handles.entry(key).or_insert_with_key(|key| {
            let (labels, (target, targets)) = (child_labels("subscription", &pull.meta), watch::channel(None));
            self.subscribers
                .spawn(Subscriber::new(&self.dispatch, key.clone(), metrics.deliveries(&labels)).run(targets));
            SubscriberHandle { uid: pull.meta.uid.clone(), labels, target }
        });
        let target = Target::of(&pull, broker.kind(), *egress);
        if handle.target.borrow().as_deref() != target.as_ref() {
            handle.target.send_replace(target.map(Arc::new));
        }
    }
}
