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
use reconcile_core::{
    Key, Object,
    runtime::{Cache, Part},
};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tracing::debug;

use super::{Rejection, callers::Protection};
use crate::{
    api::{AppliedPolicy, ChannelStatus, TopicObject, TopicStatus},
    data::context::Context,
    model::{
        access::ingress_url::IngressTarget,
        event::{Event, fingerprint::Fingerprint},
        storage::{
            backlogs,
            broker::{Admission, BrokerTopic, TopicName},
            placement::BrokerObject,
        },
    },
    state::{State, repair::MISSING_AT, topics::TopicState},
};

/// Anyone can ask for any path, so live reads are made one at a time, with this pause between.
const READ_PAUSE: Duration = Duration::from_millis(50);
const READ_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_WAITING_READS: usize = 50;
const MAX_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Route {
    /// The object's path below the base URL.
    pub path: String,
    pub topic: BrokerTopic,
    pub name: TopicName,
    pub state: Arc<TopicState>,
    pub protection: Arc<Protection>,
    /// Whether the topic can have subscriptions that no PullSubscription stands for.
    has_unseen_readers: bool,
    pub received: Counter,
    pub discarded: Counter,
    pub deduplication: Option<Deduplication>,
}

/// How a route leaves out repeats.
pub(super) struct Deduplication {
    window: Duration,
    /// When the topic was last found missing. An event that meets the new topic before its subscriptions is refused,
    /// and its repeat must then be stored, although the broker has seen its id.
    salt: String,
    pub left_out: Counter,
}

impl Route {
    /// The terms on which a producer's event is stored.
    pub(super) fn admission(&self, event: &Event) -> Admission {
        let unique = |it: &Deduplication| Some(Admission::Unique(Fingerprint::of(event, &it.salt)?, it.window));
        self.deduplication.as_ref().and_then(unique).unwrap_or(Admission::Plain)
    }

    /// Whether a subscriber would get an event that is stored now.
    pub(super) fn is_read(&self, state: &State) -> bool {
        self.has_unseen_readers
            || state.caches.pull_subscriptions_by_topic.any(&self.name, |pull| pull.status.broker.is_some())
    }
}

/// The status of a kind that has routes.
trait RouteStatus: Part + Default {
    fn policies(&self) -> &[AppliedPolicy];
}

impl RouteStatus for ChannelStatus {
    fn policies(&self) -> &[AppliedPolicy] {
        &self.policies
    }
}

impl RouteStatus for TopicStatus {
    fn policies(&self) -> &[AppliedPolicy] {
        &self.policies
    }
}

type Answer = Result<Arc<Route>, Rejection>;

pub(super) struct Routes {
    context: Arc<Context>,
    /// The routes of provisioned objects, by request path.
    known: RwLock<HashMap<String, Arc<Route>>>,
    /// Queued API reads. A request joins only a queued read: a running one may have started before the
    /// Channel was Ready.
    waiting: Mutex<VecDeque<(IngressTarget, watch::Sender<Option<Answer>>)>>,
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
        routes.follow(&context.state.caches.channels, IngressTarget::Channel);
        routes.follow(&context.state.caches.topics, IngressTarget::Topic);
        routes.follow_shared_settings();
        let state = Arc::clone(&context.state);
        context.state.caches.topics.on_change(move |old, new| {
            if let (Some(old), Some(new)) = (old, new)
                && missing_at(old) != missing_at(new)
                && let Some(topic) = new.on_broker()
            {
                state.topics.get(&TopicName::from(&topic)).subscription_check.note_loss();
            }
        });
        routes
    }

    pub(super) async fn find(&self, path: &str) -> Answer {
        if let Some(route) = self.known.read().get(path) {
            return Ok(Arc::clone(route));
        }
        let mut answer = self.join_read(IngressTarget::from_path(path).ok_or(Rejection::NotFound)?)?;
        let answer = timeout(MAX_WAIT, answer.wait_for(Option::is_some)).await;
        match answer {
            Ok(Ok(answer)) => answer.clone().unwrap_or(Err(Rejection::Unknown)),
            _ => Err(Rejection::Unknown),
        }
    }

    /// Makes the live reads that requests wait for, for ever.
    pub(super) async fn read_live(self: Arc<Self>) {
        loop {
            let next = self.waiting.lock().pop_front();
            match next {
                Some((_, waiters)) if waiters.is_closed() => {}
                Some((target, waiters)) => {
                    waiters.send_replace(Some(match &target {
                        IngressTarget::Channel(key) => {
                            self.read(&self.context.state.caches.channels, key, &target).await
                        }
                        IngressTarget::Topic(key) => self.read(&self.context.state.caches.topics, key, &target).await,
                    }));
                    sleep(READ_PAUSE).await;
                }
                None => self.wanted.notified().await,
            }
        }
    }

    fn join_read(&self, target: IngressTarget) -> Result<watch::Receiver<Option<Answer>>, Rejection> {
        let mut waiting = self.waiting.lock();
        if let Some((_, waiters)) = waiting.iter().find(|(wanted, _)| *wanted == target) {
            return Ok(waiters.subscribe());
        }
        if waiting.len() >= MAX_WAITING_READS {
            return Err(Rejection::Unknown);
        }
        let (waiters, answer) = watch::channel(None);
        waiting.push_back((target, waiters));
        self.wanted.notify_one();
        Ok(answer)
    }

    async fn read<Spec: Part, Status: RouteStatus>(
        &self,
        cache: &Cache<Spec, Status>,
        key: &Key,
        target: &IngressTarget,
    ) -> Answer
    where
        Object<Spec, Status>: BrokerObject<OnBroker = BrokerTopic>,
    {
        match timeout(READ_TIMEOUT, cache.fetch(key)).await {
            Ok(Ok(object)) => self.route(target, object.as_ref()),
            Ok(Err(error)) => {
                debug!(%error, "live read failed");
                Err(Rejection::Unknown)
            }
            Err(_) => Err(Rejection::Unknown),
        }
    }

    fn follow<Spec: Part, Status: RouteStatus>(
        self: &Arc<Self>,
        cache: &Cache<Spec, Status>,
        kind: fn(Key) -> IngressTarget,
    ) where
        Object<Spec, Status>: BrokerObject<OnBroker = BrokerTopic>,
    {
        let routes = Arc::clone(self);
        cache.on_change(move |old, new| {
            if let Some(object) = new.or(old) {
                routes.update(&kind(object.meta.key()), new);
            }
        });
    }

    /// Updates the routes of all objects that share a topic, when a Topic's settings for it come, change or go.
    fn follow_shared_settings(self: &Arc<Self>) {
        let routes = Arc::clone(self);
        self.context.state.caches.topics.on_change(move |old, new| {
            let live = |it: Option<&TopicObject>| it.filter(|it| !it.meta.is_terminating())?.on_broker();
            let was_lost = old.and_then(missing_at) != new.and_then(missing_at);
            let (old, new, caches) = (live(old), live(new), &routes.context.state.caches);
            for name in old.iter().chain(&new).filter(|_| old != new || was_lost).map(TopicName::from) {
                for topic in caches.topics_by_id.get(&name) {
                    routes.update(&IngressTarget::Topic(topic.meta.key()), Some(&*topic));
                }
                for channel in caches.channels_by_topic.get(&name) {
                    routes.update(&IngressTarget::Channel(channel.meta.key()), Some(&*channel));
                }
            }
        });
    }

    fn update<Spec, Status: RouteStatus>(&self, target: &IngressTarget, object: Option<&Object<Spec, Status>>)
    where
        Object<Spec, Status>: BrokerObject<OnBroker = BrokerTopic>,
    {
        if let Ok(route) = self.route(target, object) {
            let protection = Arc::clone(&route.protection);
            if let Some(replaced) = self.known.write().insert(target.path(), route) {
                replaced.protection.replace_with(protection);
            }
        } else {
            self.known.write().remove(&target.path());
            self.context.metrics.forget_route(&target.labels());
        }
    }

    fn route<Spec, Status: RouteStatus>(&self, target: &IngressTarget, object: Option<&Object<Spec, Status>>) -> Answer
    where
        Object<Spec, Status>: BrokerObject<OnBroker = BrokerTopic>,
    {
        let object = object.filter(|object| !object.meta.is_terminating()).ok_or(Rejection::NotFound)?;
        let Context { state, metrics, .. } = &*self.context;
        let topic = object.provisioned(state.broker.kind()).ok_or(Rejection::NotReady)?;
        let topic = state.caches.with_shared_settings(topic, &object.meta);
        let (name, labels) = (TopicName::from(&topic), target.labels());
        let has_unseen_readers = match target {
            IngressTarget::Channel(_) => object.meta.annotation(backlogs::ANNOTATION).is_some(),
            IngressTarget::Topic(_) => state.broker.kind().is_google(),
        };
        let deduplication = topic.deduplication_window.map(|window| {
            let topics = state.caches.topics_by_id.get(&name);
            let salt = topics.iter().filter_map(|topic| missing_at(topic)).max().unwrap_or_default().to_owned();
            Deduplication { window, salt, left_out: metrics.deduplicated(&labels) }
        });
        Ok(Arc::new(Route {
            deduplication,
            path: target.path(),
            state: state.topics.get(&name),
            protection: Protection::new(target, &object.meta, object.status.policies(), &topic).into(),
            topic,
            name,
            has_unseen_readers,
            received: metrics.received(&labels),
            discarded: metrics.discarded(&labels),
        }))
    }
}

fn missing_at(topic: &TopicObject) -> Option<&str> {
    topic.meta.annotation(MISSING_AT)
}
