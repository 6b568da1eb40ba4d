//! From a request's path to a topic on the broker.
//!
//! Routes come from the caches, so events flow while the API server is down. But a cache can be
//! behind the status that a producer has seen, so a miss is checked with a live read.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use reconcile_core::{Cache, Key, Object, cache::Part};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tracing::debug;

use super::Refusal;
use crate::{
    data::context::Context,
    model::{broker::Topic, ingress_url::Entrance, placement::Placed, throttle::Throttle},
};

/// Anyone can ask for any path, so live reads are made one at a time, with this pause between.
const READ_PAUSE: Duration = Duration::from_millis(50);
const READ_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_WAITING_READS: usize = 50;
const MAX_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Route {
    pub topic: Topic,
    pub received: Counter,
    pub complaints: Throttle,
}

type Answer = Result<Arc<Route>, Refusal>;

pub(super) struct Routes {
    context: Arc<Context>,
    /// By path.
    known: RwLock<HashMap<String, Arc<Route>>>,
    /// Reads that have not begun. One that has may predate what a new request's sender saw.
    waiting: Mutex<VecDeque<(Entrance, watch::Sender<Option<Answer>>)>>,
    wanted: Notify,
}

impl Routes {
    pub(super) fn new(context: &Arc<Context>) -> Arc<Self> {
        let routes = Arc::new(Self {
            context: Arc::clone(context),
            known: RwLock::default(),
            waiting: Mutex::default(),
            wanted: Notify::new(),
        });
        routes.follow(&context.state.caches.channels, Entrance::Channel);
        routes.follow(&context.state.caches.topics, Entrance::Topic);
        routes
    }

    pub(super) async fn find(&self, path: &str) -> Answer {
        if let Some(route) = self.known.read().get(path) {
            return Ok(Arc::clone(route));
        }
        let mut answer = self.join_read(Entrance::from_path(path).ok_or(Refusal::NotFound)?)?;
        let answer = timeout(MAX_WAIT, answer.wait_for(Option::is_some)).await;
        answer.ok().and_then(|answer| answer.ok()?.clone()).unwrap_or(Err(Refusal::Unknown))
    }

    /// Makes the live reads that requests wait for, for ever.
    pub(super) async fn read_live(self: Arc<Self>) {
        loop {
            let next = self.waiting.lock().pop_front();
            match next {
                Some((_, askers)) if askers.is_closed() => {}
                Some((entrance, askers)) => {
                    askers.send_replace(Some(match &entrance {
                        Entrance::Channel(key) => self.read(&self.context.state.caches.channels, key, &entrance).await,
                        Entrance::Topic(key) => self.read(&self.context.state.caches.topics, key, &entrance).await,
                    }));
                    sleep(READ_PAUSE).await;
                }
                None => self.wanted.notified().await,
            }
        }
    }

    fn join_read(&self, entrance: Entrance) -> Result<watch::Receiver<Option<Answer>>, Refusal> {
        let mut waiting = self.waiting.lock();
        if let Some((_, askers)) = waiting.iter().find(|(wanted, _)| *wanted == entrance) {
            return Ok(askers.subscribe());
        }
        if waiting.len() >= MAX_WAITING_READS {
            return Err(Refusal::Unknown);
        }
        let (askers, answer) = watch::channel(None);
        waiting.push_back((entrance, askers));
        self.wanted.notify_one();
        Ok(answer)
    }

    async fn read<Spec: Part, Status: Part + Default>(
        &self,
        cache: &Cache<Spec, Status>,
        key: &Key,
        entrance: &Entrance,
    ) -> Answer
    where
        Object<Spec, Status>: Placed<OnBroker = Topic>,
    {
        match timeout(READ_TIMEOUT, cache.fetch(key)).await {
            Ok(Ok(object)) => self.route(entrance, object.as_ref()),
            Ok(Err(error)) => {
                debug!(%error, "live read failed");
                Err(Refusal::Unknown)
            }
            Err(_) => Err(Refusal::Unknown),
        }
    }

    fn follow<Spec: Part, Status: Part + Default>(
        self: &Arc<Self>,
        cache: &Cache<Spec, Status>,
        kind: fn(Key) -> Entrance,
    ) where
        Object<Spec, Status>: Placed<OnBroker = Topic>,
    {
        let routes = Arc::clone(self);
        cache.on_change(move |old, new| {
            let Some(entrance) = new.or(old).map(|object| kind(object.meta.key())) else { return };
            if let Ok(route) = routes.route(&entrance, new) {
                routes.known.write().insert(entrance.path(), route);
            } else {
                routes.known.write().remove(&entrance.path());
                routes.context.metrics.forget_received(&entrance.labels());
            }
        });
    }

    fn route<Spec, Status>(&self, entrance: &Entrance, object: Option<&Object<Spec, Status>>) -> Answer
    where
        Object<Spec, Status>: Placed<OnBroker = Topic>,
    {
        let object = object.filter(|object| !object.meta.is_terminating()).ok_or(Refusal::NotFound)?;
        let topic = object.provisioned(self.context.state.broker.kind()).ok_or(Refusal::NotReady)?;
        let received = self.context.metrics.received(&entrance.labels());
        Ok(Arc::new(Route { topic, received, complaints: Throttle::default() }))
    }
}
