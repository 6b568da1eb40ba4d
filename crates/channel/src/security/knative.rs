//! Follows Knative Eventing's switches and trust bundles, which are ConfigMaps in its namespace.

use std::{collections::BTreeMap, future::ready, sync::Arc};

use futures::{StreamExt, stream, stream::BoxStream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use reconcile_core::ApiError;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::sync::watch;
use tracing::{debug, info, warn};

use crate::model::access::features::KnativeFeatures;

const FEATURES: &str = "metadata.name=config-features";
const TRUST_BUNDLES: &str = "networking.knative.dev/trust-bundle=true";
/// The server ends each watch before the client would give up on its silence.
const WATCH_SECONDS: u32 = 15;

/// The authorities of all trust bundles.
pub(crate) type TrustBundles = Arc<[CertificateDer<'static>]>;

/// All the ConfigMaps that a watch selects, after each change, or why they cannot be listed.
type Snapshots = BoxStream<'static, Result<Vec<ConfigMap>, ApiError>>;

/// Runs for ever. What has been read once is kept through any failure.
pub(super) async fn follow(
    client: Client,
    namespace: String,
    publish: impl Fn(&KnativeFeatures),
    trust: watch::Sender<TrustBundles>,
) {
    let watch = |config: watcher::Config| snapshots(&client, &namespace, config.timeout(WATCH_SECONDS));
    let mut features = watch(watcher::Config::default().fields(FEATURES));
    let (mut bundles, mut has_bundles): (Snapshots, _) = (stream::pending().boxed(), false);
    let mut has_read = false;
    loop {
        tokio::select! {
            Some(snapshot) = features.next() => match snapshot.map(|mut maps| maps.pop()) {
                Ok(map) => {
                    // The bundles come first, so that no delivery is tried without them.
                    if map.is_some() && !has_bundles {
                        (bundles, has_bundles) = (watch(watcher::Config::default().labels(TRUST_BUNDLES)), true);
                        match bundles.next().await {
                            Some(Ok(maps)) => publish_bundles(&maps, &trust),
                            Some(Err(error)) => warn!(%error, "cannot read Knative's trust bundles; retrying"),
                            None => {}
                        }
                    }
                    has_read = true;
                    publish(&map.map_or(KnativeFeatures::Absent, |map| KnativeFeatures::Present(map.data.unwrap_or_default())));
                }
                Err(error) if !has_read && error.code() == Some(http::StatusCode::FORBIDDEN) => {
                    without_the_right(&client, &error).await.inspect(&publish);
                }
                Err(error) => debug!(%error, "cannot read Knative's config-features; retrying"),
            },
            Some(snapshot) = bundles.next() => snapshot.iter().for_each(|maps| publish_bundles(maps, &trust)),
        }
    }
}

/// What to conclude when the switches may not be read. Roles that were written for a cluster without Knative need not
/// grant that.
async fn without_the_right(client: &Client, error: &ApiError) -> Option<KnativeFeatures> {
    match client.list_api_group_resources("eventing.knative.dev/v1").await {
        Ok(_) => Some(KnativeFeatures::Unreadable(error.to_string())),
        Err(kube::Error::Api(status)) if status.code == 404 => Some(KnativeFeatures::Absent),
        Err(_) => None,
    }
}

fn publish_bundles(maps: &[ConfigMap], trust: &watch::Sender<TrustBundles>) {
    let texts = maps.iter().flat_map(|map| map.data.iter().flatten().map(|(_, text)| text.as_bytes()));
    let binaries = maps.iter().flat_map(|map| map.binary_data.iter().flatten().map(|(_, bytes)| &bytes.0[..]));
    let without_bom = texts.chain(binaries).map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
    let authorities: TrustBundles = without_bom.flat_map(CertificateDer::pem_slice_iter).flatten().collect();
    if *trust.borrow() != authorities {
        info!(bundles = maps.len(), certificates = authorities.len(), "loaded Knative's trust bundles");
        trust.send_replace(authorities);
    }
}

/// Uses kube's watcher, as a [`reconcile_core::runtime::Cache`] holds only a spec and a status, and a ConfigMap has neither.
fn snapshots(client: &Client, namespace: &str, config: watcher::Config) -> Snapshots {
    let subject = format!("ConfigMaps in {namespace}");
    let (mut maps, mut listed) = (BTreeMap::new(), BTreeMap::new());
    let mut apply = move |event: Result<Event<ConfigMap>, watcher::Error>| {
        match event {
            Ok(Event::Init) => {
                listed.clear();
                return None;
            }
            Ok(Event::InitApply(map)) => {
                listed.insert(map.name_any(), map);
                return None;
            }
            Ok(Event::InitDone) => maps = std::mem::take(&mut listed),
            Ok(Event::Apply(map)) => drop(maps.insert(map.name_any(), map)),
            Ok(Event::Delete(map)) => drop(maps.remove(&map.name_any())),
            Err(watcher::Error::InitialListFailed(error)) => return Some(Err(ApiError::new("list", &subject, &error))),
            Err(error) => {
                debug!(%error, subject, "watch failed; retrying");
                return None;
            }
        }
        Some(Ok(maps.values().cloned().collect()))
    };
    let events = watcher(Api::namespaced(client.clone(), namespace), config).default_backoff();
    events.filter_map(move |event| ready(apply(event))).boxed()
}
