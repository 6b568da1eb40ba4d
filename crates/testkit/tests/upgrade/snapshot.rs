//! A file of `stored/`: all that a release kept in Kubernetes and in JetStream.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::BASE64;
use kube::core::{ApiResource, GroupVersion};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use testkit::{Cluster, Context, Received, Result, Sink, ensure, eventually, http_client};

use crate::jetstream::{JetStream, Stream};

/// Stands in the file for the subscriber's address, which differs in each run.
pub(crate) const SUBSCRIBER: &str = "http://subscriber.example";

/// The folder of these files, from the workspace's root.
pub(crate) const STORED: &str = "crates/testkit/tests/upgrade/stored";

/// Each kind in the version in which it was stored.
const KINDS: [(&str, &str); 10] = [
    ("v1", "Node"),
    ("apps.openyurt.io/v1beta2", "NodePool"),
    ("topology.kcp.io/v1alpha1", "PartitionSet"),
    ("topology.kcp.io/v1alpha1", "Partition"),
    ("applicationconnector.kyma-project.io/v1alpha1", "EventActivation"),
    ("eventing.kyma-project.io/v1alpha1", "Subscription"),
    ("messaging.knative.dev/v1", "Subscription"),
    ("messaging.cloud.google.com/v1alpha1", "Channel"),
    ("pubsub.cloud.google.com/v1alpha1", "Topic"),
    ("pubsub.cloud.google.com/v1alpha1", "PullSubscription"),
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) objects: Vec<Value>,
    pub(crate) streams: Vec<Stream>,
    /// The requests in which the release tried to deliver the waiting messages.
    pub(crate) deliveries: BTreeSet<Delivery>,
}

/// An event as a subscriber gets it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Delivery {
    path: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Delivery {
    pub(crate) fn of(request: &Received) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers = request.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
        Self {
            path: request.uri.path().to_owned(),
            headers: headers.filter(|(name, _)| name.starts_with("ce-") || name == "content-type").collect(),
            body: text(&request.body),
        }
    }
}

impl Snapshot {
    pub(crate) fn parse(yaml: &str, subscriber: &str) -> Result<Self> {
        Ok(serde_saphyr::from_str(&yaml.replace(SUBSCRIBER, subscriber))?)
    }

    /// The CRDs must be installed.
    pub(crate) async fn restore(&self, cluster: &Cluster, jetstream: &JetStream) -> Result {
        for object in &self.objects {
            write_to_etcd(cluster, object).await?;
        }
        for stream in &self.streams {
            jetstream.restore(stream).await?;
        }
        Ok(())
    }

    /// Waits until `sink` has had every waiting event, as the release would have sent it.
    pub(crate) async fn expect_deliveries(&self, sink: &Sink) -> Result {
        eventually(async || {
            let arrived: BTreeSet<_> = sink.received().iter().map(Delivery::of).collect();
            ensure!(arrived == self.deliveries, "{arrived:#?} have arrived, not {:#?}", self.deliveries);
            Ok(())
        })
        .await
    }
}

/// The API server would give the object a new UID, and the names on the broker derive from the old one.
async fn write_to_etcd(cluster: &Cluster, object: &Value) -> Result {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let version: GroupVersion = text("/apiVersion").context("an object has no apiVersion")?.parse()?;
    let resource = ApiResource::from_gvk(&version.with_kind(text("/kind").context("an object has no kind")?));
    let prefix = match resource.kind.as_str() {
        "Node" => "/registry/minions".to_owned(),
        _ => format!("/registry/{}/{}", resource.group, resource.plural),
    };
    let key = [Some(prefix.as_str()), text("/metadata/namespace"), text("/metadata/name")];
    let key = key.into_iter().flatten().collect::<Vec<_>>().join("/");
    let put = json!({ "key": BASE64.encode(key.as_bytes()), "value": BASE64.encode(object.to_string().as_bytes()) });
    http_client()?.post(cluster.etcd_url() + "/v3/kv/put").json(&put).send().await?.error_for_status()?;
    Ok(())
}

pub(crate) async fn list_objects(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (api_version, kind) in KINDS {
        for mut object in cluster.objects(api_version, kind).list().await? {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            let metadata = object["metadata"].as_object_mut().context("an object has no metadata")?;
            metadata.retain(|field, _| field != "managedFields" && field != "resourceVersion");
            objects.push(object);
        }
    }
    Ok(objects)
}
