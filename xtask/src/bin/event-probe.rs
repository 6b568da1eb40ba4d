//! The workload of `cargo xtask e2e`. With `serve` it publishes numbered events and subscribes to
//! them. With no argument it waits, as a pod's sandbox container must.

use std::{collections::HashSet, env, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

const PAUSE: Duration = Duration::from_millis(20);
/// The load ends by itself, whatever becomes of the test.
const MAX_EVENTS: usize = 30_000;

type Shared = Arc<Mutex<Tally>>;

#[derive(Default)]
struct Tally {
    producing: bool,
    accepted: HashSet<String>,
    refusals: Vec<String>,
    received: Vec<String>,
}

/// Where to publish, and how to get in.
#[derive(Deserialize)]
struct Target {
    url: String,
    ca: Option<String>,
    token: Option<String>,
}

impl Target {
    fn client(&self) -> Result<reqwest::Client> {
        testkit::https_client(self.ca.as_deref().unwrap_or_default())
    }

    fn event(&self, client: &reqwest::Client, id: &str) -> reqwest::RequestBuilder {
        let attributes = [("ce-specversion", "1.0"), ("ce-id", id), ("ce-source", "probe"), ("ce-type", "tick")];
        let request = self.token.iter().fold(client.post(&self.url).json(id), reqwest::RequestBuilder::bearer_auth);
        attributes.into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    if env::args().nth(1).is_some_and(|mode| mode == "serve") {
        let router = Router::new()
            .route("/events", post(receive))
            .route("/try", post(async |target| try_once(target).await.unwrap_or_else(|error| format!("{error:#}"))))
            .route("/start", post(start))
            .route("/stop", post(async |State(tally): State<Shared>| tally.lock().producing = false))
            .route("/report", get(report));
        let listener = TcpListener::bind("0.0.0.0:8080").await?;
        tokio::spawn(axum::serve(listener, router.with_state(Shared::default())).into_future());
    }
    terminate.recv().await;
    Ok(())
}

async fn receive(State(tally): State<Shared>, headers: HeaderMap) -> StatusCode {
    tally.lock().received.extend(headers.get("ce-id").and_then(|id| id.to_str().ok()).map(str::to_owned));
    StatusCode::ACCEPTED
}

/// Posts one event that is not counted, and gives the status of the answer.
async fn try_once(target: String) -> Result<String> {
    let target: Target = serde_json::from_str(&target)?;
    Ok(target.event(&target.client()?, "try").send().await?.status().as_str().to_owned())
}

/// Begins to publish, with a new tally.
async fn start(State(tally): State<Shared>, target: String) {
    *tally.lock() = Tally { producing: true, ..Tally::default() };
    tokio::spawn(async move {
        if let Err(error) = produce(&tally, &target).await {
            tally.lock().refusals.push(format!("{error:#}"));
        }
    });
}

/// Keeps its connection open and never retries, so it sees every request that an upgrade drops.
async fn produce(tally: &Shared, target: &str) -> Result<()> {
    let target: Target = serde_json::from_str(target)?;
    let client = target.client()?;
    for id in (0..MAX_EVENTS).map(|number| number.to_string()).take_while(|_| tally.lock().producing) {
        let answer = async { anyhow::Ok(target.event(&client, &id).send().await?.error_for_status()?.bytes().await?) };
        match answer.await {
            Ok(_) => drop(tally.lock().accepted.insert(id)),
            Err(error) => tally.lock().refusals.push(format!("event {id}: {error:#}")),
        }
        sleep(PAUSE).await;
    }
    Ok(())
}

async fn report(State(tally): State<Shared>) -> Json<Value> {
    let tally = tally.lock();
    let received: HashSet<_> = tally.received.iter().cloned().collect();
    Json(json!({
        "accepted": tally.accepted.len(),
        "missing": tally.accepted.difference(&received).count(),
        "duplicates": tally.received.len() - received.len(),
        "refusals": tally.refusals,
    }))
}
