//! One Node: observe, plan, apply, report.

use std::{collections::HashMap, sync::Arc, time::Instant};

use k8s_openapi::jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use reconcile_core::{
    ApiError, Key, Next, Outcome,
    runtime::{Events, Metrics},
};
use tracing::info;

use crate::{
    api::{Node, Nodes},
    brakes::Brakes,
    config::Config,
    plan::{self, History},
    record::Record,
    rollout::Rollout,
    status,
};

/// For how many seconds after its creation a Node counts as just registered.
const REGISTRATION_SECONDS: i64 = 60;

pub(crate) struct Context {
    pub(crate) nodes: Nodes,
    pub(crate) config: RwLock<Arc<Config>>,
    pub(crate) brakes: Brakes,
    pub(crate) rollout: Mutex<Rollout>,
    /// When this process started.
    pub(crate) started: Timestamp,
    /// Our records that were deleted from a Node, until it has been reconciled.
    pub(crate) deleted_records: Mutex<HashMap<Key, Record>>,
    pub(crate) events: Events,
    pub(crate) counters: Counters,
}

pub(crate) struct Counters {
    pub(crate) write_failures: Counter,
}

impl Counters {
    pub(crate) fn register(metrics: &Metrics) -> Self {
        let help = "Patches of a Node that failed, conflicts aside";
        Self { write_failures: metrics.register("nodelabeler_write_failures", help, Counter::default()) }
    }
}

impl Context {
    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.read())
    }

    pub(crate) fn reconfigure(&self, config: Config) {
        *self.config.write() = Arc::new(config);
        self.rollout.lock().reconfigured();
        // The writes that a new configuration causes are no sign of another writer.
        for node in self.nodes.all() {
            self.brakes.forget(&node.meta.key());
        }
    }

    /// Remembers a record that disappears, so that the labels in it are not taken for the Node's own.
    pub(crate) fn node_changed(&self, old: Option<&Node>, new: Option<&Node>) {
        let Some(old) = old else { return };
        let installation = &self.config().installation;
        let has_record = |node: &Node| node.meta.annotations.contains_key(installation.annotation());
        let lacks_record = new.is_some_and(|new| new.meta.uid == old.meta.uid && !has_record(new));
        if !lacks_record {
            self.deleted_records.lock().remove(&old.meta.key());
        } else if has_record(old) {
            self.deleted_records.lock().insert(old.meta.key(), installation.record(&old.meta).unwrap_or_default());
        }
    }

    /// Whether the Node has registered just now, under our eyes, and is about to get its first labels. No pod
    /// relies on its values yet, so they are replaced without a wait.
    fn is_new(&self, node: &Node, config: &Config) -> bool {
        let since = self.started.as_second().max(Timestamp::now().as_second() - REGISTRATION_SECONDS);
        node.meta.creation_timestamp.as_ref().is_some_and(|created| created.0.as_second() >= since)
            && !node.meta.annotations.contains_key(config.installation.annotation())
            && !self.deleted_records.lock().contains_key(&node.meta.key())
    }

    /// The Node with all that `config` reads. After a reload that needs more than was cached, the
    /// Node is read from the API server, until its next update reaches the cache.
    async fn observe(&self, key: &Key, config: &Config) -> Result<Option<Arc<Node>>, ApiError> {
        match self.nodes.get(key) {
            Some(node) if config.reads_details() && !node.status.has_details => {
                Ok(self.nodes.fetch(key).await?.map(Arc::new))
            }
            cached => Ok(cached),
        }
    }
}

pub(crate) async fn node(context: Arc<Context>, key: Key) -> Outcome {
    let Context { nodes, brakes, rollout, deleted_records, events, counters, .. } = &*context;
    let config = context.config();
    let Some(node) = context.observe(&key, &config).await? else {
        brakes.forget(&key);
        rollout.lock().forget(&key, Instant::now());
        events.forget(&key);
        return Ok(Next::OnChange);
    };

    let mut history =
        History { deleted_record: deleted_records.lock().get(&key).cloned().unwrap_or_default(), ..History::default() };
    let mut plan = plan::labels_after(&config, &node, &history);
    if context.is_new(&node, &config) {
        plan.disruptive.clear();
    }
    let mut pauses = brakes.pauses(&key, &plan, Instant::now());
    pauses.extend(rollout.lock().pauses(&node.meta, &plan, Instant::now()));
    let mut outcome = Ok(Next::OnChange);
    if let Some(&shortest) = pauses.values().min() {
        history.paused = pauses.into_keys().collect();
        plan = plan::labels_after(&config, &node, &history);
        outcome = Ok(Next::After(shortest));
    }

    let mut notices = status::warnings(&plan);
    if let Some(patch) = plan.patch(&config.installation) {
        match nodes.patch(&node.meta, patch).await {
            Ok(_) => {
                info!(changes = %serde_json::json!(plan.changes), "labels written");
                brakes.note(&key, &plan, Instant::now());
            }
            Err(error) if error.is_stale() => return Err(error.into()),
            Err(error) => {
                counters.write_failures.inc();
                notices.push(status::write_failed(&error));
                outcome = Err(error.into());
            }
        }
    } else if history.paused.is_empty() {
        // No record is needed, so it was we who deleted the last one.
        deleted_records.lock().remove(&key);
    }

    notices.extend(brakes.contests.contested(&key, Instant::now()).keys().map(|label| status::contested(label)));
    events.report(&nodes.reference(&node.meta), notices);
    outcome
}
