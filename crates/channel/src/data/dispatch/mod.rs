//! Delivers the events of every PullSubscription, on every replica.
//!
//! ```text
//! Dispatcher --one for each PullSubscription--> Subscriber --one for each event--> Delivery --> Attempt
//! ```

mod budget;
mod clients;
mod delivery;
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
    budget::SharedRoom,
    clients::Clients,
    subscriber::{Plane, Subscriber},
};
use crate::{
    data::{context::Context, metrics::child_labels},
    model::target::Target,
    state::State,
};

pub(crate) struct Dispatcher {
    plane: Arc<Plane>,
    changes: mpsc::UnboundedReceiver<Key>,
    assignments: HashMap<Key, Assignment>,
    subscribers: JoinSet<()>,
}

/// Dropping it ends its subscriber, and every delivery that is not in a request.
struct Assignment {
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
        let plane = Plane {
            context: Arc::clone(context),
            clients: Clients::new(context.guard),
            room: SharedRoom::default(),
            reply_room: SharedRoom::default(),
            max_reply_size,
            deliveries: TaskTracker::new(),
        };
        Self { plane: Arc::new(plane), changes, assignments: HashMap::new(), subscribers: JoinSet::new() }
    }

    /// Follows the cache until `stop`. Then requests under way finish, and other events go back to the broker.
    pub(crate) async fn run(mut self, stop: CancellationToken) {
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(key) = self.changes.recv() => self.assign(key),
                Some(ended) = self.subscribers.join_next() => {
                    if let Err(Ok(panic)) = ended.map_err(tokio::task::JoinError::try_into_panic) {
                        resume_unwind(panic);
                    }
                }
            }
        }
        self.assignments.clear();
        self.subscribers.join_all().await;
        self.plane.deliveries.close();
        self.plane.deliveries.wait().await;
        self.plane.context.state.broker.close().await;
    }

    fn assign(&mut self, key: Key) {
        let Context { state, guard, metrics, .. } = &*self.plane.context;
        let State { caches, broker, .. } = &**state;
        let pull = caches.pull_subscriptions.get(&key).filter(|pull| !pull.meta.is_terminating());
        let gone = |assignment: &&Assignment| pull.as_ref().is_none_or(|pull| pull.meta.uid != assignment.uid);
        if let Some(assignment) = self.assignments.get(&key).filter(gone) {
            metrics.forget_deliveries(&assignment.labels);
            self.assignments.remove(&key);
        }
        let Some(pull) = pull else { return };

        let assignment = self.assignments.entry(key).or_insert_with_key(|key| {
            let (labels, (target, targets)) = (child_labels("subscription", &pull.meta), watch::channel(None));
            self.subscribers.spawn(Subscriber::new(&self.plane, key.clone(), metrics.deliveries(&labels)).run(targets));
            Assignment { uid: pull.meta.uid.clone(), labels, target }
        });
        let target = Target::of(&pull, broker.kind(), *guard);
        if assignment.target.borrow().as_deref() != target.as_ref() {
            assignment.target.send_replace(target.map(Arc::new));
        }
    }
}
