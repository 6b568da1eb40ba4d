//! Serves every kcp workspace, through the `topology.kcp.io` virtual workspace of each shard.
//!
//! An APIExportEndpointSlice in the root workspace lists one URL for each shard. Sets and Partitions
//! are watched and written there. Events and slices are not served there, so they go to the front
//! proxy, which is the server of the kubeconfig.

pub(crate) mod routing;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use http::{Uri, uri::Scheme};
use kube::{Client, Config};
use reconcile_core::{
    Meta,
    runtime::{Metrics, Source, Tasks},
    service::{ServiceArgs, connect, load_config},
};
use tokio::{sync::Notify, time::sleep};
use tracing::{info, warn};

use self::routing::{routed, set_namespace};
use crate::{
    api::{PartitionKind, PartitionSetKind},
    cli::NAME,
    endpoint::Endpoints,
    slices::{SliceCache, SliceKind},
};

/// Advice for `/readyz` while the server does not serve slices.
pub(crate) const MISSING_KIND_HINT: &str = "--all-workspaces needs --kubeconfig to point at kcp's root workspace";
/// How often the shards' watches are checked for the log.
const HEALTH_CHECK: Duration = Duration::from_secs(2);

/// Makes clients for kcp's servers, all with the credentials and CA of one kubeconfig.
pub(crate) struct Kcp {
    config: Config,
    metrics: Metrics,
}

/// What to cache of one shard.
pub(crate) struct ShardSources {
    pub(crate) sets: Source,
    pub(crate) partitions: Source,
}

impl Kcp {
    pub(crate) async fn new(args: &ServiceArgs, metrics: Metrics) -> anyhow::Result<Self> {
        Ok(Self { config: load_config(args.kubeconfig.as_deref()).await?, metrics })
    }

    /// The client for any workspace's own kinds, such as its Events.
    pub(crate) fn front_proxy(&self) -> anyhow::Result<Client> {
        let url = self.config.cluster_url.to_string();
        let Some((base, _workspace)) = url.rsplit_once("/clusters/") else {
            bail!("{MISSING_KIND_HINT}: its server's URL must end in /clusters/root");
        };
        self.client(base)
    }

    pub(crate) fn shard(&self, url: &str) -> anyhow::Result<ShardSources> {
        let client = self.client(url)?;
        let trim_partition = |meta: &mut Meta| {
            set_namespace(meta);
            meta.annotations.clear();
            meta.labels.clear();
        };
        Ok(ShardSources {
            sets: Source::of::<PartitionSetKind>(&client).trimmed(set_namespace),
            partitions: Source::of::<PartitionKind>(&client).trimmed(trim_partition),
        })
    }

    fn client(&self, url: &str) -> anyhow::Result<Client> {
        let mut config = self.config.clone();
        config.cluster_url = parse_url(url, &self.config.cluster_url)?;
        connect(NAME, config, &self.metrics).map(routed)
    }
}

/// Checks a URL that the credentials for `root` are about to be sent to.
fn parse_url(url: &str, root: &Uri) -> anyhow::Result<Uri> {
    let parsed: Uri = url.parse().with_context(|| format!("{url:?} is not a URL"))?;
    if parsed.scheme() != Some(&Scheme::HTTPS) && parsed.scheme() != root.scheme() {
        bail!("{url:?} is not an https URL, so it is not sent the credentials");
    }
    Ok(parsed)
}

/// The source of the one slice that lists the shards to serve.
pub(crate) fn slice_source(root: &Client, name: &str) -> Source {
    Source::of::<SliceKind>(root).only(name)
}

/// The message for a slice that does not exist.
pub(crate) fn missing_slice(name: &str) -> String {
    format!("there is no APIExportEndpointSlice {name}, so no workspace is served; check --endpoint-slice")
}

/// Starts and stops each shard's watches as its URL enters and leaves the slice.
pub(crate) struct ShardWatcher {
    pub(crate) kcp: Kcp,
    pub(crate) slice: SliceCache,
    pub(crate) slice_name: String,
    pub(crate) endpoints: Arc<Endpoints>,
    pub(crate) tasks: Tasks,
}

impl ShardWatcher {
    /// Runs for ever. The slice's cache must have filled.
    pub(crate) async fn run(self) {
        let changed = Arc::new(Notify::new());
        let notify = Arc::clone(&changed);
        self.slice.on_change(move |_, _| notify.notify_one());

        let mut failing = BTreeSet::new();
        self.follow_slice();
        loop {
            tokio::select! {
                () = changed.notified() => self.follow_slice(),
                () = sleep(HEALTH_CHECK) => failing = self.log_failing_shards(&failing),
            }
        }
    }

    fn follow_slice(&self) {
        let urls = if let Some(slice) = self.slice.all().first() {
            slice.status.urls()
        } else {
            warn!("{}", missing_slice(&self.slice_name));
            BTreeSet::new()
        };
        let served = self.endpoints.all();
        for url in served.keys().filter(|&url| !urls.contains(url)) {
            info!(url, "no longer serving shard");
            self.endpoints.remove(url);
        }
        for url in urls.iter().filter(|&url| !served.contains_key(url)) {
            match self.kcp.shard(url) {
                Ok(ShardSources { sets, partitions }) => {
                    info!(url, "serving shard");
                    self.endpoints.insert(url, &self.tasks.watch(sets), &self.tasks.watch(partitions));
                }
                Err(error) => warn!(%error, "cannot serve shard"),
            }
        }
    }

    /// Logs each shard that has begun to fail, because a cache's own warning does not name its server.
    /// Returns the URLs of all that fail now.
    fn log_failing_shards(&self, known: &BTreeSet<String>) -> BTreeSet<String> {
        let mut failing = BTreeSet::new();
        for (url, endpoint) in self.endpoints.all() {
            let Some(error) = endpoint.sets.error().or_else(|| endpoint.partitions.error()) else { continue };
            if !known.contains(&url) {
                warn!(url, %error, "shard is down; its workspaces wait");
            }
            failing.insert(url);
        }
        failing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_that_were_sent_over_tls_are_never_sent_without_it() {
        for (root, url, is_accepted) in [
            ("https://kcp.test/clusters/root", "https://shard.test:6443/services", true),
            ("https://kcp.test/clusters/root", "http://shard.test/services", false),
            ("https://kcp.test/clusters/root", "shard.test", false),
            ("https://kcp.test/clusters/root", "not a url", false),
            ("http://kcp.test/clusters/root", "http://shard.test/services", true),
        ] {
            assert_eq!(parse_url(url, &root.parse().unwrap()).is_ok(), is_accepted, "{url}");
        }
    }
}
