//! The stand-in's HTTP servers: which requests each takes, and where it sends them.

use std::{
    collections::{HashMap, HashSet},
    io,
    net::Ipv4Addr,
    sync::Arc,
};

use axum::{
    Json, Router,
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::rewrite;
use crate::{Context, Result};

/// The bearer token of [`USER`].
pub(super) const TOKEN: &str = "stand-in";
const USER: &str = "partitionset";
const VIRTUAL_WORKSPACE: &str = "/services/apiexport/root/topology.kcp.io";

/// How a shard answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShardState {
    /// It serves.
    #[default]
    Up,
    /// It ends its watches, and answers 503.
    Down,
    /// It keeps its watches open, and answers no other request.
    Silent,
    /// It serves, but holds back the events of its Partition watches.
    PartitionsLag,
}

/// One request to the stand-in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KcpRequest {
    /// The shard whose virtual workspace took it, or `None` for the front proxy.
    pub shard: Option<usize>,
    /// The workspace in its path, or `*`.
    pub workspace: String,
    /// Such as `get`, `list`, `create`, `patch` or `delete`.
    pub verb: &'static str,
    /// Such as `partitions`.
    pub resource: String,
    /// The HTTP status of the answer.
    pub code: u16,
}

impl KcpRequest {
    /// Whether it asked for a change.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list")
    }
}

pub(super) struct State {
    /// The administrator's client for each shard's API server.
    clients: [Client; 2],
    pub(super) states: [watch::Sender<ShardState>; 2],
    /// Each open watch holds a clone of its shard's entry.
    pub(super) watches: [Arc<()>; 2],
    /// The shard of each workspace.
    pub(super) placements: Mutex<HashMap<String, usize>>,
    /// The workspaces that the user may enter through the front proxy.
    pub(super) granted: Mutex<HashSet<String>>,
    /// The verbs that the user has been found to have on the export's content.
    allowed_verbs: Mutex<HashSet<&'static str>>,
    pub(super) requests: Mutex<Vec<KcpRequest>>,
}

/// One server on loopback.
pub(super) struct Server {
    pub(super) url: String,
    _task: AbortOnDropHandle<io::Result<()>>,
}

impl Server {
    pub(super) async fn front_proxy(kcp: &Arc<State>) -> Result<Self> {
        Self::start(kcp, None, "").await
    }

    pub(super) async fn shard(kcp: &Arc<State>, shard: usize) -> Result<Self> {
        Self::start(kcp, Some(shard), VIRTUAL_WORKSPACE).await
    }

    async fn start(kcp: &Arc<State>, shard: Option<usize>, prefix: &'static str) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let kcp = Arc::clone(kcp);
        let router =
            Router::new().fallback(async move |head: Parts, body: Bytes| match Call::parse(head, body, prefix) {
                Some(call) => kcp.answer(shard, call).await,
                None => refusal(StatusCode::NOT_FOUND),
            });
        Ok(Self { url, _task: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())) })
    }
}

/// A request, with its path taken apart.
struct Call {
    head: Parts,
    body: Bytes,
    workspace: String,
    /// The segments after the workspace.
    segments: Vec<String>,
    /// Which segment names the resource. The object's name, if any, is the next.
    resource_at: usize,
}

impl Call {
    fn parse(head: Parts, body: Bytes, prefix: &str) -> Option<Self> {
        let (workspace, path) = head.uri.path().strip_prefix(prefix)?.strip_prefix("/clusters/")?.split_once('/')?;
        let segments: Vec<_> = path.split('/').map(str::to_owned).collect();
        let resource_at = if segments.get(3).is_some_and(|segment| segment == "namespaces") { 5 } else { 3 };
        Some(Self { workspace: workspace.to_owned(), segments, resource_at, head, body })
    }

    fn resource(&self) -> &str {
        self.segments.get(self.resource_at).map_or("", String::as_str)
    }

    fn verb(&self) -> &'static str {
        match self.head.method {
            Method::POST => "create",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            Method::PUT => "update",
            _ if self.head.uri.query().is_some_and(|query| query.contains("watch=true")) => "watch",
            _ if self.segments.len() > self.resource_at + 1 => "get",
            _ => "list",
        }
    }

    /// The request for an API server, without the caller's credentials.
    fn upstream(&self) -> Result<Request<kube::client::Body>> {
        let uri = format!("/{}?{}", self.segments.join("/"), self.head.uri.query().unwrap_or_default());
        let mut request = Request::builder().method(&self.head.method).uri(uri).body(self.body.clone().into())?;
        for name in [header::ACCEPT, header::CONTENT_TYPE] {
            request.headers_mut().extend(self.head.headers.get(&name).map(|value| (name.clone(), value.clone())));
        }
        Ok(request)
    }
}

impl State {
    pub(super) fn new(clients: [Client; 2]) -> Self {
        Self {
            clients,
            states: Default::default(),
            watches: [Arc::new(()), Arc::new(())],
            placements: Mutex::default(),
            granted: Mutex::default(),
            allowed_verbs: Mutex::default(),
            requests: Mutex::default(),
        }
    }

    async fn answer(&self, shard: Option<usize>, call: Call) -> Response {
        let (workspace, verb, resource) = (call.workspace.clone(), call.verb(), call.resource().to_owned());
        let has_token = call.head.headers.get(header::AUTHORIZATION).is_some_and(|it| *it == format!("Bearer {TOKEN}"));
        let response = match shard {
            _ if !has_token => Ok(refusal(StatusCode::UNAUTHORIZED)),
            Some(shard) => self.virtual_workspace(shard, call).await,
            None => self.front_proxy(call).await,
        };
        let response = response.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response());
        if verb != "watch" && resource != "leases" {
            self.requests.lock().push(KcpRequest {
                shard,
                workspace,
                verb,
                resource,
                code: response.status().as_u16(),
            });
        }
        response
    }

    async fn front_proxy(&self, call: Call) -> Result<Response> {
        if call.workspace == "root" {
            let mut request = call.upstream()?;
            request.headers_mut().insert("impersonate-user", USER.parse()?);
            return Ok(self.clients[0].send(request).await?.map(Body::new));
        }
        let shard = self.placements.lock().get(&call.workspace).copied();
        let is_granted = self.granted.lock().contains(&call.workspace);
        match shard {
            Some(shard) if is_granted => self.forward(shard, call).await,
            _ => Ok(refusal(StatusCode::FORBIDDEN)),
        }
    }

    async fn virtual_workspace(&self, shard: usize, call: Call) -> Result<Response> {
        let state = *self.states[shard].subscribe().wait_for(|state| *state != ShardState::Silent).await?;
        if state == ShardState::Down {
            return Ok(refusal(StatusCode::SERVICE_UNAVAILABLE));
        }
        if !["partitionsets", "partitions"].contains(&call.resource()) || !self.is_allowed(call.verb()).await? {
            return Ok(refusal(StatusCode::FORBIDDEN));
        }
        let is_here = self.placements.lock().get(&call.workspace) == Some(&shard);
        match (call.workspace.as_str(), call.verb()) {
            ("*", "watch") => self.watch(shard, call).await,
            ("*", "list") => self.forward(shard, call).await,
            ("*", _) => Ok(refusal(StatusCode::METHOD_NOT_ALLOWED)),
            _ if is_here => self.forward(shard, call).await,
            _ => Ok(refusal(StatusCode::FORBIDDEN)),
        }
    }

    /// Asks the root workspace whether the user may use `verb` on the export's content, as kcp does.
    async fn is_allowed(&self, verb: &'static str) -> Result<bool> {
        if self.allowed_verbs.lock().contains(verb) {
            return Ok(true);
        }
        let attributes = json!({
            "group": "apis.kcp.io", "resource": "apiexports", "subresource": "content",
            "name": "topology.kcp.io", "verb": verb,
        });
        let review: SubjectAccessReview =
            serde_json::from_value(json!({ "spec": { "user": USER, "resourceAttributes": attributes } }))?;
        let review = Api::all(self.clients[0].clone()).create(&PostParams::default(), &review).await?;
        let is_allowed = review.status.context("the review has no status")?.allowed;
        self.allowed_verbs.lock().extend(is_allowed.then_some(verb));
        Ok(is_allowed)
    }

    /// Sends a request other than a watch to a shard's API server, translating names both ways.
    async fn forward(&self, shard: usize, mut call: Call) -> Result<Response> {
        if let Some(name) = call.segments.get_mut(call.resource_at + 1) {
            *name = rewrite::stored_name(&call.workspace, name);
        }
        if !call.body.is_empty() {
            let mut object = serde_json::from_slice(&call.body)?;
            rewrite::to_stored(&call.workspace, &mut object);
            call.body = object.to_string().into();
        }
        let (head, body) = self.clients[shard].send(call.upstream()?).await?.into_parts();
        let mut reply = serde_json::from_slice(&body.collect_bytes().await?)?;
        rewrite::from_stored(Some(call.workspace.as_str()).filter(|&name| name != "*"), &mut reply);
        Ok((head.status, Json(reply)).into_response())
    }

    /// Relays a wildcard watch until the shard goes down.
    async fn watch(&self, shard: usize, call: Call) -> Result<Response> {
        let (head, body) = self.clients[shard].send(call.upstream()?).await?.into_parts();
        let (state, open) = (self.states[shard].subscribe(), Arc::clone(&self.watches[shard]));
        let (mut until_down, can_lag) = (state.clone(), call.resource() == "partitions");

        let mut pending = Vec::new();
        let events = body.into_data_stream().map(move |chunk| {
            pending.extend(chunk?);
            let whole_lines = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            translate_events(pending.drain(..whole_lines).as_slice())
        });
        let events = events.then(move |events| {
            let mut state = state.clone();
            async move {
                state.wait_for(|state| !can_lag || *state != ShardState::PartitionsLag).await?;
                events
            }
        });
        let down = async move {
            drop(until_down.wait_for(|state| *state == ShardState::Down).await);
            drop(open);
        };
        Ok((head.status, Body::from_stream(events.take_until(down))).into_response())
    }
}

/// One line of a watch. kube can decode it only if `type` comes first, as it does from an API server.
#[derive(Serialize, Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Value,
}

fn translate_events(lines: &[u8]) -> Result<String> {
    let mut translated = String::new();
    for event in serde_json::Deserializer::from_slice(lines).into_iter::<WatchEvent>() {
        let mut event = event?;
        rewrite::from_stored(None, &mut event.object);
        translated.extend([serde_json::to_string(&event)?, "\n".to_owned()]);
    }
    Ok(translated)
}

fn refusal(code: StatusCode) -> Response {
    (code, Json(crate::proxy::status(code))).into_response()
}
