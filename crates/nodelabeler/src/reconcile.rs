//! One Node: observe, plan, apply, report.

use std::{sync::Arc, time::Instant};

use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use reconcile_core::{Events, Key, Next, Outcome, contest::Contests, service::Metrics};
use tracing::info;

use crate::{api::Nodes, config::Config, plan, status};

pub(crate) struct Context {
    pub(crate) nodes: Nodes,
    pub(crate) config: RwLock<Arc<Config>>,
    pub(crate) contests: Contests,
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
        // The writes that a new configuration causes are no sign of another writer.
        for node in self.nodes.all() {
            self.contests.forget(&node.meta.key());
        }
    }
}

pub(crate) async fn node(context: Arc<Context>, key: Key) -> Outcome {
    let Context { nodes, contests, events, counters, .. } = &*context;
    let Some(node) = nodes.get(&key) else {
        contests.forget(&key);
        events.forget(&key);
        return Ok(Next::OnChange);
    };

    let config = context.config();
    let mut pauses = contests.contested(&key, Instant::now());
    pauses.retain(|_, left| !left.is_zero());
    let plan = plan::labels(&config, &node, &pauses.keys().cloned().collect());

    let mut notices = status::warnings(&plan);
    let mut outcome =
        Ok(plan.deferred.iter().filter_map(|key| pauses.get(key).copied()).min().map_or(Next::OnChange, Next::After));
    if let Some(patch) = plan.patch(&config.installation) {
        match nodes.patch(&node.meta, patch).await {
            Ok(_) => {
                info!(changes = %serde_json::json!(plan.changes), "labels written");
                for label in &plan.repairs {
                    contests.repaired(&key, label, Instant::now());
                }
            }
            Err(error) if error.is_stale() => return Err(error.into()),
            Err(error) => {
                counters.write_failures.inc();
                notices.push(status::write_failed(&error));
                outcome = Err(error.into());
            }
        }
    }

    notices.extend(contests.contested(&key, Instant::now()).keys().map(|label| status::contested(label)));
    events.report(&nodes.reference(&node.meta), notices);
    outcome
}
