//! Brings one Node in line with its pool.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use reconcile_core::{ApiError, Events, Failure, Key, Meta, Next, Notice, Outcome, contest::Contests};
use tracing::info;

use crate::{
    api::{self, Caches, Node, Pool},
    attributes::{Attributes, Change},
    plan::{Plan, plan, plan_repair},
    status,
    template::{self, Template},
};

pub(crate) struct Context {
    caches: Caches,
    events: Events,
    contests: Arc<Contests>,
    repairs: Counter,
    write_nodes: bool,
    last_seen: Mutex<HashMap<Key, LastSeen>>,
    hasher: RandomState,
}

/// What this process last saw of a Node. It is used to recognise a move and a repair.
#[derive(Default)]
struct LastSeen {
    pool: Option<String>,
    /// A hash of what the Node was last brought in line with. While that stands, a write is a repair.
    synced_to: Option<u64>,
}

pub(crate) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Some(node) = context.caches.nodes.get(&key) else {
        context.forget(&key);
        return Ok(Next::OnChange);
    };
    context.announce_move(&node);

    let name = api::pool_name(&node);
    let pool = name.and_then(|name| context.caches.pools.get(&Key::cluster(name)));
    let mut warnings = Vec::new();
    if let Some(name) = name
        && pool.is_none()
    {
        warnings.push(status::pool_not_found(name));
    }
    let outcome = if context.write_nodes {
        context.sync(&node, pool.as_deref(), &mut warnings).await
    } else {
        Ok(Next::OnChange)
    };

    // Warnings that rest on an outdated read may be wrong, so the next pass reports instead.
    if !matches!(outcome, Err(Failure::Stale(_))) {
        warnings.extend(context.contests.contested(&key, Instant::now()).keys().map(|key| status::contested(key)));
        context.events.report(&context.caches.nodes.reference(&node.meta), warnings);
    }
    outcome
}

impl Context {
    pub(crate) fn new(
        caches: Caches,
        events: Events,
        contests: Arc<Contests>,
        repairs: Counter,
        write_nodes: bool,
    ) -> Self {
        Self { caches, events, contests, repairs, write_nodes, last_seen: Mutex::default(), hasher: RandomState::new() }
    }

    async fn sync(&self, node: &Node, pool: Option<&Pool>, warnings: &mut Vec<Notice>) -> Outcome {
        // The cause is reported on the pool. Applying the valid part could drop a taint over a typo.
        let Ok(template) = pool.map(Template::of).transpose() else {
            return Ok(Next::OnChange);
        };
        let key = node.meta.key();
        let inputs = self.hasher.hash_one((&node.meta.uid, pool.map(template::inputs)));
        let is_repair = self.was_synced_to(&key, inputs);

        let mut attributes = Attributes::of(node)?;
        let planner = if is_repair { plan_repair } else { plan };
        let plan = planner(&attributes, template.as_ref());
        if let Some(name) = api::pool_name(node)
            && !plan.is_empty()
        {
            self.confirm_pool(name, pool).await?;
        }
        let Plan { mut changes, second_patch, unreadable } = plan;
        warnings.extend(unreadable.iter().map(status::unreadable));

        let pause = if is_repair { self.defer_contested(&key, &mut changes) } else { None };

        let written = async {
            let seen = self.write(&node.meta, &mut attributes, &changes).await?;
            if is_repair {
                self.count_repairs(&key, &changes);
            }
            self.last_seen.lock().entry(key).or_default().synced_to = Some(inputs);
            self.write(seen.as_ref().unwrap_or(&node.meta), &mut attributes, &second_patch).await
        };
        written.await.inspect_err(|error| warnings.push(status::update_failed(error)))?;
        Ok(pause.map_or(Next::OnChange, Next::After))
    }

    /// Whether the Node was last synced to `inputs`. Any other hash is forgotten, because the coming write
    /// may be applied without a reply.
    fn was_synced_to(&self, node: &Key, inputs: u64) -> bool {
        self.last_seen.lock().get_mut(node).is_some_and(|seen| {
            seen.synced_to = seen.synced_to.filter(|&synced_to| synced_to == inputs);
            seen.synced_to.is_some()
        })
    }

    /// Fails unless `cached` can be trusted. An old spec could bring back a `NoExecute` taint, so the watch
    /// must be running. Releasing a member by mistake would open it to any pod, so absence is read live.
    async fn confirm_pool(&self, pool: &str, cached: Option<&Pool>) -> Result<(), Failure> {
        if let Some(error) = self.caches.pools.error() {
            return Err(Failure::Transient(error.to_string()));
        }
        if self.caches.pools.is_listing() {
            return Err(Failure::Stale("the NodePools are being listed".to_owned()));
        }
        if cached.is_some() {
            return Ok(());
        }
        match self.caches.pools.fetch(&Key::cluster(pool)).await? {
            Some(_) => Err(Failure::Stale(format!("the NodePool {pool} exists, but is not cached yet"))),
            None => Ok(()),
        }
    }

    /// Takes out the repairs that are not due yet, and returns the time until the first is.
    fn defer_contested(&self, node: &Key, changes: &mut Vec<Change>) -> Option<Duration> {
        let contested = self.contests.contested(node, Instant::now());
        let pause = |change: &Change| contested.get(&change.id.to_string()).copied().filter(|left| !left.is_zero());
        changes.extract_if(.., |change| pause(change).is_some()).filter_map(|change| pause(&change)).min()
    }

    fn count_repairs(&self, node: &Key, changes: &[Change]) {
        // A label and an annotation can share a key.
        for key in changes.iter().map(|change| change.id.to_string()).collect::<BTreeSet<_>>() {
            self.contests.repaired(node, &key, Instant::now());
            self.repairs.inc();
        }
    }

    /// Patches the Node if there are `changes`, and then returns its new metadata.
    async fn write(&self, seen: &Meta, node: &mut Attributes, changes: &[Change]) -> Result<Option<Meta>, ApiError> {
        if changes.is_empty() {
            return Ok(None);
        }
        let written = self.caches.nodes.patch(seen, node.apply(changes)).await?;
        let keys: Vec<_> = changes.iter().map(|change| change.id.to_string()).collect();
        info!(keys = keys.join(", "), "updated Node");
        Ok(Some(written))
    }

    fn announce_move(&self, node: &Node) {
        let now = api::pool_name(node);
        let mut last_seen = self.last_seen.lock();
        let before = std::mem::replace(&mut last_seen.entry(node.meta.key()).or_default().pool, now.map(str::to_owned));
        if let (Some(from), Some(to)) = (before.as_deref(), now)
            && from != to
        {
            self.events.publish(self.caches.nodes.reference(&node.meta), status::moved(&node.meta.name, from, to));
        }
    }

    fn forget(&self, node: &Key) {
        self.last_seen.lock().remove(node);
        self.contests.forget(node);
        self.events.forget(node);
    }
}
