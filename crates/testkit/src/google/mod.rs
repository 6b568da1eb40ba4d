//! A strict stand-in for the parts of Google Cloud that have no emulator, written from their published APIs.
//!
//! One loopback address serves IAM, the two token services and Pub/Sub. It checks who makes each
//! Pub/Sub call, and passes the call on to the emulator.

mod iam;
mod keys;
mod pubsub;
mod tokens;

use std::{
    collections::{BTreeSet, HashMap},
    net::Ipv4Addr,
    sync::Arc,
};

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use self::{iam::Policy, keys::PublicKey, tokens::Holder};
use crate::{
    Cluster, Emulator, Result,
    emulator::{Gateway, serve},
};

/// The stand-in. It knows no one until it is told of them.
pub struct Google {
    url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

/// A call that was let through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    /// The address of the service account that made it.
    pub caller: String,
    /// Such as `Publish`, `StreamingPull` or `setIamPolicy`. For Pub/Sub's REST API, the HTTP method.
    pub method: String,
    /// The project, or for IAM the service account.
    pub target: String,
}

struct Shared {
    cluster: kube::Client,
    gateway: Gateway,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By their ids.
    keys: HashMap<String, PublicKey>,
    tokens: HashMap<String, Holder>,
    /// Each account with a project that it may use, or an IAM permission that it has on all accounts.
    rights: BTreeSet<(String, String)>,
    policies: HashMap<String, Policy>,
    /// How many more writes find that someone else has just written.
    conflicts: usize,
    calls: Vec<Call>,
}

/// An error answer: its HTTP status and its message.
struct Refusal(StatusCode, String);

type Answer<T = Value> = std::result::Result<T, Refusal>;

fn require(holds: bool, status: StatusCode, message: &str) -> Answer<()> {
    if holds { Ok(()) } else { Err(Refusal(status, message.to_owned())) }
}

impl Google {
    /// The GKE cluster whose ServiceAccounts it trusts.
    pub const CLUSTER: &str = "projects/cluster-project/locations/europe-west1/clusters/tests";
    /// The right to read IAM policies.
    pub const READ_POLICIES: &str = "iam.serviceAccounts.getIamPolicy";
    /// The right to write them.
    pub const WRITE_POLICIES: &str = "iam.serviceAccounts.setIamPolicy";

    /// Starts one that has `cluster` check its ServiceAccounts' tokens.
    pub async fn start(cluster: &Cluster, emulator: &Emulator) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let gateway = Gateway::new(emulator);
        let shared = Arc::new(Shared { cluster: cluster.client(), gateway, state: Mutex::default() });
        let served = Arc::clone(&shared);
        Ok(Self { url, shared, _server: serve(listener, move |request| Arc::clone(&served).answer(request)) })
    }

    /// The endpoint of every service.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A ServiceAccount as IAM names it.
    pub fn member(namespace: &str, name: &str) -> String {
        format!("serviceAccount:{}[{namespace}/{name}]", tokens::POOL)
    }

    /// Makes a service account if there is none, and adds to its rights: projects, and those to policies.
    pub fn allow(&self, account: &str, rights: &[&str]) {
        let mut state = self.shared.state.lock();
        state.policies.entry(account.to_owned()).or_default();
        state.rights.extend(rights.iter().map(|&right| (account.to_owned(), right.to_owned())));
    }

    /// Takes a right away.
    pub fn forbid(&self, account: &str, right: &str) {
        self.shared.state.lock().rights.remove(&(account.to_owned(), right.to_owned()));
    }

    /// A key file for the account. Its earlier keys stop working.
    pub fn new_key(&self, account: &str) -> Result<String> {
        let (id, public, file) = keys::generate(account)?;
        let keys = &mut self.shared.state.lock().keys;
        keys.retain(|_, key| key.account != account);
        keys.insert(id, public);
        Ok(file)
    }

    /// The bindings of the account's policy.
    pub fn bindings(&self, account: &str) -> Value {
        json!(self.shared.state.lock().policies.get(account).map(|policy| &policy.bindings))
    }

    /// Replaces those bindings, as an administrator would.
    pub fn set_bindings(&self, account: &str, bindings: &Value) -> Result {
        let bindings = serde_json::from_value(bindings.clone())?;
        self.shared.state.lock().policies.entry(account.to_owned()).or_default().replace(bindings);
        Ok(())
    }

    /// Has someone else write a policy just before each of the next `count` writes.
    pub fn contest_writes(&self, count: usize) {
        self.shared.state.lock().conflicts = count;
    }

    /// The calls to IAM and Pub/Sub so far.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.state.lock().calls.clone()
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Body>) -> Response {
        let path = request.uri().path().to_owned();
        let about_account = path.strip_prefix("/v1/projects/-/serviceAccounts/").and_then(|rest| rest.split_once(':'));
        if request.method() != Method::POST || (about_account.is_none() && path != "/v1/token") {
            return self.pubsub(request).await;
        }
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(http_body_util::Collected::to_bytes).unwrap_or_default();
        let Some((account, method)) = about_account else { return self.exchange(&head.headers, &body).await };

        let (mut state, body) = (self.state.lock(), serde_json::from_slice(&body).unwrap_or_default());
        let answer = match method {
            "generateAccessToken" => state.generate_access_token(&head.headers, account, &body),
            _ => state.iam(&head, account, method, &body),
        };
        answer.map(Json).into_response()
    }
}

impl State {
    /// The service account that signed a request to the service `audience`.
    fn caller(&self, headers: &HeaderMap, audience: &str) -> Answer<String> {
        let caller = bearer(headers).and_then(|token| match self.tokens.get(token) {
            Some(Holder::Account(account)) => Some(account.clone()),
            Some(Holder::Member(_)) => None,
            None => keys::signer_of(token, &self.keys, audience),
        });
        caller.ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, "The credentials are not valid".to_owned()))
    }

    fn may(&self, account: &str, right: &str) -> bool {
        self.rights.contains(&(account.to_owned(), right.to_owned()))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

impl Refusal {
    /// The name and number of its gRPC code.
    fn code(&self) -> (&'static str, u8) {
        match self.0 {
            StatusCode::UNAUTHORIZED => ("UNAUTHENTICATED", 16),
            StatusCode::FORBIDDEN => ("PERMISSION_DENIED", 7),
            StatusCode::NOT_FOUND => ("NOT_FOUND", 5),
            StatusCode::CONFLICT => ("ABORTED", 10),
            StatusCode::SERVICE_UNAVAILABLE => ("UNAVAILABLE", 14),
            _ => ("INVALID_ARGUMENT", 3),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let error = json!({ "code": self.0.as_u16(), "status": self.code().0, "message": self.1 });
        (self.0, Json(json!({ "error": error }))).into_response()
    }
}
