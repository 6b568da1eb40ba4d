//! The cache against a scripted server, on a paused clock.

use std::{convert::Infallible, time::Duration};

use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use k8s_openapi::api::core::v1::Node;
use kube::{Client, client::Body};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::runtime::tasks::Tasks;

/// The lines of a response's body.
type Replies = mpsc::UnboundedSender<String>;
type Answer = oneshot::Sender<(u16, mpsc::UnboundedReceiver<String>)>;

/// An API server whose every answer the test gives.
struct Server(mpsc::UnboundedReceiver<(String, Answer)>);

impl Server {
    fn start() -> (Self, Source) {
        let (requests, received) = mpsc::unbounded();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (sender, answer) = oneshot::channel();
            requests.unbounded_send((format!("{} {}", request.method(), request.uri()), sender)).unwrap();
            async move {
                let (status, lines): (u16, mpsc::UnboundedReceiver<String>) = answer.await.unwrap();
                let frames = lines.map(|line| Ok::<_, Infallible>(Frame::data(Bytes::from(format!("{line}\n")))));
                Response::builder().status(status).body(StreamBody::new(frames))
            }
        });
        (Self(received), Source::of::<Node>(&Client::new(service, "default")))
    }

    /// Answers the next request, which must contain `expected`. The body ends when the result is dropped.
    async fn open(&mut self, expected: &str, status: u16) -> Replies {
        let (request, answer) = timeout(Duration::from_mins(5), self.0.next()).await.expect("no request came").unwrap();
        assert!(request.contains(expected), "{request} lacks {expected}");
        let (replies, lines) = mpsc::unbounded();
        answer.send((status, lines)).unwrap();
        replies
    }

    async fn answer(&mut self, expected: &str, status: u16, body: Value) {
        self.open(expected, status).await.unbounded_send(body.to_string()).unwrap();
        settle().await;
    }

    async fn page(&mut self, expected: &str, names: &[&str], next: &str) {
        let items: Vec<_> = names.iter().map(|name| node(name, 1, "a")).collect();
        self.answer(expected, 200, json!({ "metadata": { "resourceVersion": "5", "continue": next }, "items": items }))
            .await;
    }

    async fn refuse(&mut self, expected: &str, code: u16) {
        self.answer(expected, code, status(code)).await;
    }
}

fn node(name: &str, version: u32, team: &str) -> Value {
    json!({ "metadata": { "name": name, "uid": name, "resourceVersion": version.to_string(), "labels": { "team": team } } })
}

fn status(code: u16) -> Value {
    json!({ "status": "Failure", "code": code, "message": "refused" })
}

async fn send(watch: &Replies, type_: &str, object: Value) {
    // The type goes first, as the API server sends it.
    watch.unbounded_send(format!(r#"{{"type":"{type_}","object":{object}}}"#)).unwrap();
    settle().await;
}

/// The paused clock moves only once every task waits.
pub(crate) async fn settle() {
    sleep(Duration::from_millis(2)).await;
}

fn names(cache: &Cache) -> Vec<String> {
    cache.all().iter().map(|object| object.meta.name.clone()).collect()
}

/// A cache that only [`put`] changes.
pub(crate) fn offline() -> Cache {
    Cache::new(Server::start().1)
}

/// Stores a Node with the label `team`, or removes it.
pub(crate) fn put(cache: &Cache, name: &str, version: u32, team: Option<&str>) {
    cache.update(
        Key::cluster(name),
        team.map(|team| serde_json::from_str(&node(name, version, team).to_string()).unwrap()),
    );
}

/// A cache that has listed `a` and `b`, and its open watch.
async fn watching() -> (Server, Cache, Replies, Tasks) {
    let ((mut server, source), tasks) = (Server::start(), Tasks::new());
    let cache = tasks.watch(source);
    server.page("limit=50", &["a", "b"], "").await;
    let watch = server.open("resourceVersion=5", 200).await;
    (server, cache, watch, tasks)
}

#[tokio::test]
async fn handlers_see_what_was_there_and_each_change_but_not_a_new_version_alone() {
    let (cache, changes) = (offline(), Arc::new(Mutex::new(Vec::new())));
    put(&cache, "n", 1, Some("a"));
    let (log, team) =
        (Arc::clone(&changes), |it: Option<&Object>| it.and_then(|it| it.meta.label("team")).unwrap_or("-").to_owned());
    cache.on_change(move |old, new| log.lock().push(team(old) + &team(new)));

    put(&cache, "n", 2, Some("a"));
    assert_eq!(cache.all()[0].meta.resource_version, "2");
    for (version, team) in [(3, Some("b")), (4, None), (5, None)] {
        put(&cache, "n", version, team);
    }
    assert_eq!(*changes.lock(), ["-a", "ab", "b-"]);
}

#[tokio::test]
async fn an_index_follows_objects_from_group_to_group() {
    let cache = offline();
    put(&cache, "one", 1, Some("a"));
    let by_team = cache.index(|object| object.meta.label("team").map(str::to_owned));
    put(&cache, "two", 2, Some("a"));
    assert_eq!(by_team.keys("a"), [Key::cluster("one"), Key::cluster("two")]);

    put(&cache, "one", 3, Some("b"));
    put(&cache, "two", 4, None);
    assert_eq!((by_team.keys("a"), by_team.keys("b")), (vec![], vec![Key::cluster("one")]));
}

#[tokio::test(start_paused = true)]
async fn a_page_that_fails_is_retried_and_only_an_expired_one_begins_the_list_again() {
    let (mut server, source) = Server::start();
    let cache: Cache = Tasks::new().watch(source);
    server.page("limit=50", &["a"], "two").await;
    server.refuse("continue=two", 429).await;
    server.refuse("continue=two", 500).await;
    server.page("continue=two", &["b"], "three").await;
    assert!(cache.filled().now_or_never().is_none());

    server.refuse("continue=three", 410).await;
    assert!(cache.filled().await.is_err());
    server.page("limit=50", &["b", "c"], "").await;
    assert_eq!(cache.filled().await, Ok(()));
    assert_eq!(names(&cache), ["b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_cache_is_not_current_from_the_moment_that_its_watch_expires() {
    let (mut server, cache, watch, _) = watching().await;
    assert!(!cache.is_listing());
    send(&watch, "ERROR", status(410)).await;
    assert!(cache.is_listing() && cache.error().is_none());

    server.page("limit=50", &["b"], "").await;
    assert!(!cache.is_listing());
    assert_eq!(names(&cache), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_goes_silent_or_is_throttled_resumes_without_a_list() {
    let (mut server, cache, watch, _) = watching().await;
    send(&watch, "DELETED", node("a", 6, "a")).await;
    drop(watch);

    let silent = server.open("resourceVersion=6", 200).await;
    let since = Instant::now();
    send(&silent, "BOOKMARK", json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "resourceVersion": "9" } }))
        .await;
    server.refuse("resourceVersion=9", 429).await;
    assert_eq!(since.elapsed().as_secs(), MAX_SILENCE.as_secs());
    send(&server.open("resourceVersion=9", 200).await, "ADDED", node("c", 10, "a")).await;
    assert_eq!((names(&cache), cache.error()), (vec!["b".to_owned(), "c".to_owned()], None));

    // Throttling that goes on leaves the cache out of date, and it must say so.
    for _ in 0..25 {
        server.refuse("GET", 429).await;
    }
    assert!(cache.error().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_write_returns_once_the_cache_has_it() {
    let (mut server, cache, watch, _) = watching().await;
    let (writer, seen) = (cache.clone(), cache.all()[0].meta.clone());
    let write = tokio::spawn(async move { writer.patch(&seen, json!({})).await });
    server.answer("PATCH /api/v1/nodes/a", 200, node("a", 7, "b")).await;
    assert!(!write.is_finished());

    send(&watch, "MODIFIED", node("a", 7, "b")).await;
    assert!(write.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_stopped_cache_asks_for_nothing_more_keeps_its_objects_and_says_that_they_are_old() {
    let (mut server, cache, watch, tasks) = watching().await;
    cache.stop();
    assert!(timeout(Duration::from_mins(5), server.0.next()).await.is_err());
    assert!(watch.is_closed());
    assert_eq!(names(&cache), ["a", "b"]);
    assert_eq!(cache.error().unwrap().to_string(), "cannot watch nodes: the watch was stopped");
    assert!(!tasks.stopping().is_cancelled(), "the watch counts as a task that died");

    let weak = cache.downgrade();
    drop(cache);
    assert!(weak().is_none());
}
